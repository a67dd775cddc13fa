"""Props: free bodies that share a world with the character."""

from __future__ import annotations

from dataclasses import dataclass

# A prop's state is 13 numbers, all in the world frame.
POSITION, ROTATION, VELOCITY, SPIN = slice(0, 3), slice(3, 7), slice(7, 10), slice(10, 13)
COLOUR = (0.95, 0.8, 0.15)


@dataclass(frozen=True)
class Ball:
    """A solid sphere that the character can push."""

    radius: float  # metres
    mass: float  # kg
    friction: float  # the coefficient of sliding friction
    damping: float  # the share of its velocity and of its spin that it loses per second

    @property
    def inertia(self) -> float:
        """The moment of inertia about its centre, in kg m²."""
        return 0.4 * self.mass * self.radius**2

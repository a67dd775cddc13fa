"""Free bodies that share a world with the character."""

from __future__ import annotations

from dataclasses import dataclass

# A prop's state is 13 numbers, all in the world frame.
POSITION, ROTATION, VELOCITY, SPIN = slice(0, 3), slice(3, 7), slice(7, 10), slice(10, 13)
COLOUR = (0.95, 0.8, 0.15)


@dataclass(frozen=True)
class Ball:
    radius: float
    mass: float
    friction: float
    damping: float  # the share of its velocity and of its spin that it loses, a second

    @property
    def inertia(self) -> float:
        return 0.4 * self.mass * self.radius**2

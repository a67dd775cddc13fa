"""Values that change over a run."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """A value that goes linearly from `start` to `end`, and then stays there.

    Attributes:
        until: The share of the run at which it arrives. With 0, it is `end` from the start.
    """

    start: float
    end: float
    until: float = 1.0

    def __call__(self, progress: float) -> float:
        """Return the value when `progress`, from 0 to 1, of the run is done."""
        if progress >= self.until:
            return self.end
        return self.start + (self.end - self.start) * progress / self.until

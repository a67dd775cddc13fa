"""What the pipeline makes of one motion file: its clip, and the faults that are left in it."""

from __future__ import annotations

from dataclasses import dataclass

from amp_isaac.mocap.audit.faults import LIMITS
from amp_isaac.motion.clip import Clip


@dataclass(frozen=True)
class Audit:
    """The measurements of a clip, by the keys of `LIMITS`.

    Attributes:
        figures: The value of each.
        places: For some, the worst joint, or the worst frames by the file's own numbers.
    """

    figures: dict[str, float]
    places: dict[str, str]

    @property
    def faults(self) -> list[str]:
        """The keys whose figures are past their limits."""
        return [key for key, value in self.figures.items() if value > LIMITS[key][1]]

    def size_and_place(self, key: str) -> str:
        """Say how large a fault is and where, as in "0.03 m (frame 12)"."""
        place = f" ({self.places[key]})" if self.places.get(key) else ""
        return f"{figure_text(self.figures[key])} {LIMITS[key][2]}".rstrip() + place

    def describe(self) -> str:
        """List the faults in words, each with its size and place."""
        return "; ".join(f"{LIMITS[key][0]} {self.size_and_place(key)}" for key in self.faults)


@dataclass(frozen=True)
class Loaded:
    """A motion file as a repaired clip, with what was found out on the way.

    Attributes:
        weight: The sampling weight, if the file gives one.
        is_finished: Whether it is our own clip of this character, whose feet training leaves alone.
        first_frame: The file's number of the clip's first frame.
        audit: The measurements of `clip`.
        unrepaired: Those from before the repair, if they were asked for.
    """

    clip: Clip
    weight: float | None
    is_finished: bool
    first_frame: int
    audit: Audit
    unrepaired: Audit | None


def figure_text(value: float) -> str:
    """Round a figure to two digits, or to a whole number if it has more before the point."""
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"

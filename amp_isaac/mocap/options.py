"""The options with which a user cuts, loops and mirrors a clip."""

from __future__ import annotations

from dataclasses import dataclass

from amp_isaac.errors import ClipError


@dataclass(frozen=True)
class ClipOptions:
    """What to take of one motion file. docs/motions.md explains each option."""

    frames: list[int] | None = None  # the first and the last, counted from 0
    loop: bool | None = None  # None: as the file says
    mirror: bool = False
    mapping: str | None = None
    animation: str | None = None  # its name, in a file that holds several

    def __post_init__(self) -> None:
        frames = self.frames
        if frames is not None and not (is_list_of(frames, int) and len(frames) == 2):
            raise ClipError("`frames` must be [first, last]")
        if frames is not None and not 0 <= frames[0] < frames[1]:
            raise ClipError(f"the frames {frames} must count up, from 0 or more")
        if not isinstance(self.loop, (bool, type(None))) or not isinstance(self.mirror, bool):
            raise ClipError("`loop` and `mirror` must be true or false")


@dataclass(frozen=True)
class Treatment:
    """What a command asks of the pipeline, for all of its files.

    Attributes:
        ground: Whether to put the clips on the ground and pin their feet.
        always_pin: Whether to pin the feet even of a finished clip, which training never does.
        audit_unrepaired: Whether to measure each clip before its repair too.
    """

    ground: bool = True
    always_pin: bool = False
    audit_unrepaired: bool = False


def is_list_of(values: object, kind: type) -> bool:
    """Whether `values` is a list of exactly that type, so that `True` is no integer."""
    return isinstance(values, list) and all(type(value) is kind for value in values)

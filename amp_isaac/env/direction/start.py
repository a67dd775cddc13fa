"""The moment of a clip in which a directed episode starts."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from amp_isaac.errors import require
from amp_isaac.motion.clip import Clip

_MOST_NAMED = 8  # clips, in a message


@dataclass(frozen=True)
class Start:
    """A clip, its index among the run's clips, and the seconds from its first frame."""

    clip: Clip
    index: int
    seconds: float

    @property
    def seconds_left(self) -> float | None:
        """The time until the clip ends, or None if it loops."""
        return None if self.clip.loop else self.clip.duration - self.seconds


def find_start(
    clips: Sequence[Clip], name: str | None, frame: int | None, style: str | None = None
) -> Start:
    """Return the start in a frame of a clip.

    Args:
        name: The clip's. By default it is the first clip in `style`, or else the first of all.
        frame: By the numbers of the clip's file. By default it is the clip's first.
    """
    whole = [index for index, clip in enumerate(clips) if not clip.joints]
    if name is None:
        index = next((i for i in whole if clips[i].style == style), whole[0])
    else:
        names = [clips[i].name for i in whole]
        require(name in names, "--clip", name, _choices(str(name), names))
        index = whole[names.index(name)]
    clip = clips[index]
    first, last = clip.first_frame, clip.first_frame + len(clip.root_pos) - 1
    frame = first if frame is None else frame
    rule = f"a frame of {clip.name} before its last: {first} to {last - 1}"
    require(isinstance(frame, Integral) and first <= frame < last, "--start", frame, rule)
    return Start(clip, index, (int(frame) - first) / clip.fps)


def frame_at(clip: Clip, seconds: float) -> int:
    """Return the number, in the clip's file, of the frame that is due so long after its first."""
    frame, last = round(seconds * clip.fps), len(clip.root_pos) - 1
    return clip.first_frame + (frame % last if clip.loop else min(frame, last))


def _choices(name: str, names: list[str]) -> str:
    if len(names) <= _MOST_NAMED:
        return f"one of {', '.join(names)}"
    nearest = difflib.get_close_matches(name, names, _MOST_NAMED, cutoff=0)
    return f"one of the {len(names)} clips' names, such as {', '.join(nearest)}"

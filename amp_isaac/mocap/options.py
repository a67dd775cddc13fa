"""What a user may say about a motion file, in place of what would be worked out from it."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from amp_isaac.character.limbs import LIMB_PARTS
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import containers

PARTS = ["head", *(f"{s}_{p}" for s in ("left", "right") for ps in LIMB_PARTS.values() for p in ps)]
AXES = ("x", "y", "z", "-x", "-y", "-z")


@dataclass(frozen=True)
class Mapping:
    """A mapping file. docs/motions.md explains each key."""

    joints: dict[str, str] = field(default_factory=dict)  # the file's joint for each of `PARTS`
    up: str | None = None
    scale: float | None = None
    rest_frame: int | None = None
    fps: float | None = None
    quaternion: str | None = None
    columns: list[str] | None = None
    character: str | None = None


@dataclass(frozen=True)
class ClipOptions:
    frames: list[int] | None = None  # the first and the last, counted from 0
    loop: bool | None = None  # None: as the file says
    mirror: bool = False
    mapping: str | None = None

    def __post_init__(self) -> None:
        frames = self.frames
        if frames is not None and not (_all(frames, int) and len(frames) == 2):
            raise ClipError("`frames` must be [first, last]")
        if frames is not None and not 0 <= frames[0] < frames[1]:
            raise ClipError(f"the frames {frames} must count up, from 0 or more")
        if not isinstance(self.loop, (bool, type(None))) or not isinstance(self.mirror, bool):
            raise ClipError("`loop` and `mirror` must be true or false")


def load_mapping(name: str | None) -> Mapping:
    if name is None:
        return Mapping()
    path = Path(os.path.expanduser(name))
    with containers.reading(path):
        data = containers.load_yaml(path)
        known = [key.name for key in fields(Mapping)]
        if not isinstance(data, dict) or set(data) - set(known):
            odd = (
                f"{min(map(str, set(data) - set(known)))!r} is no key. "
                if isinstance(data, dict)
                else ""
            )
            raise ClipError(f"{odd}The keys of a mapping file are {', '.join(known)}")
        for key in {"scale", "fps"} & set(data):
            with suppress(TypeError, ValueError):
                data[key] = float(data[key])  # YAML takes 1e-2 for text
        for key, value in data.items():
            is_valid, rule = _RULES[key]
            if not is_valid(value):
                raise ClipError(f"`{key}` must be {rule}")
        if data.get("character", "").endswith((".yaml", ".yml")):
            data["character"] = str(path.parent / os.path.expanduser(data["character"]))
        return Mapping(**data)


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and all(type(value) is kind for value in values)


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


_RULES = {
    "joints": (
        lambda v: isinstance(v, dict) and set(v) <= set(PARTS) and _all([*v.values()], str),
        f"the file's joint names for some of {', '.join(PARTS)}",
    ),
    "up": (lambda v: v in AXES, f"one of {', '.join(AXES)}"),
    "scale": (_is_positive, "a positive number"),
    "rest_frame": (lambda v: type(v) is int and v >= 0, "the number of a frame"),
    "fps": (_is_positive, "a positive number"),
    "quaternion": (lambda v: v in ("wxyz", "xyzw"), "wxyz or xyzw"),
    "columns": (lambda v: _all(v, str), "a list of joint names"),
    "character": (lambda v: isinstance(v, str), "a character's name or file"),
}

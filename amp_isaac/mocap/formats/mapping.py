"""Mapping files, in which a user states what would otherwise be worked out from a motion file."""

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
from amp_isaac.mocap.options import is_list_of

PARTS = ["head", *(f"{s}_{p}" for s in ("left", "right") for ps in LIMB_PARTS.values() for p in ps)]
AXES = ("x", "y", "z", "-x", "-y", "-z")


@dataclass(frozen=True)
class MappingFile:
    """The contents of a mapping file. Every key is optional, and docs/motions.md explains each."""

    joints: dict[str, str] = field(default_factory=dict)  # the file's joint for each of `PARTS`
    up: str | None = None
    scale: float | None = None
    rest_frame: int | None = None
    fps: float | None = None
    quaternion: str | None = None
    columns: list[str] | None = None
    character: str | None = None
    animation: str | None = None


def load_mapping(name: str | None) -> MappingFile:
    """Read and validate the mapping file at the path `name`. None gives an empty mapping."""
    if name is None:
        return MappingFile()
    path = Path(os.path.expanduser(name))
    with containers.reading(path):
        data = containers.load_yaml(path)
        known = [key.name for key in fields(MappingFile)]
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
        return MappingFile(**data)


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


_RULES = {
    "joints": (
        lambda v: isinstance(v, dict) and set(v) <= set(PARTS) and is_list_of([*v.values()], str),
        f"the file's joint names for some of {', '.join(PARTS)}",
    ),
    "up": (lambda v: v in AXES, f"one of {', '.join(AXES)}"),
    "scale": (_is_positive, "a positive number"),
    "rest_frame": (lambda v: type(v) is int and v >= 0, "the number of a frame"),
    "fps": (_is_positive, "a positive number"),
    "quaternion": (lambda v: v in ("wxyz", "xyzw"), "wxyz or xyzw"),
    "columns": (lambda v: is_list_of(v, str), "a list of joint names"),
    "character": (lambda v: isinstance(v, str), "a character's name or file"),
    "animation": (lambda v: isinstance(v, str), "the name of an animation"),
}

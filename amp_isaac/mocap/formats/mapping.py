"""Mapping files, in which a user states what would otherwise be worked out from a motion file."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

from amp_isaac.character.limbs import LIMB_PARTS
from amp_isaac.errors import ClipError
from amp_isaac.yaml_file import Value, read_yaml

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
    stated = read_yaml(Path(os.path.expanduser(name)), ClipError).mapping(_READERS)
    return MappingFile(**{key: _READERS[key](value) for key, value in stated.items()})


def _positive(value: Value) -> float:
    rule = "a positive number"
    if not 0 < value.number(rule) < math.inf:
        raise value.wrong(rule)
    return value.number()


def _frame(value: Value) -> int:
    if type(value.content) is not int or value.content < 0:
        raise value.wrong("the number of a frame")
    return value.content


def _one_of(value: Value, choices: Sequence[str]) -> str:
    if (value.text or "").lower() not in choices:
        raise value.wrong(f"one of {', '.join(choices)}")
    return value.name().lower()


def _character(value: Value) -> str:
    """Return a bundled character's name, or the path of a file from the mapping file's folder."""
    name = value.name()
    is_file = name.endswith((".yaml", ".yml"))
    return str(value.path.parent / os.path.expanduser(name)) if is_file else name


_READERS: dict[str, Callable[[Value], Any]] = {
    "joints": lambda v: {part: joint.name() for part, joint in v.mapping(PARTS, "part").items()},
    "up": lambda v: _one_of(v, AXES),
    "scale": _positive,
    "rest_frame": _frame,
    "fps": _positive,
    "quaternion": lambda v: _one_of(v, ("wxyz", "xyzw")),
    "columns": lambda v: [joint.name() for joint in v.items()],
    "character": _character,
    "animation": Value.name,
}

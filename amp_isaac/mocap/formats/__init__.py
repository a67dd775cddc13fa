"""Motion file readers, one module for each format.

To add a format, add a module here. It is found by itself, and must define the following.

Attributes:
    NAME: The format's name, for error messages.
    SUFFIXES: The file suffixes that it reads, in lower case. `containers.load` must know them.
    KEYS: The top-level keys, in lower case, that tell its files from others with that suffix.
    IS_FINISHED: Optional. True if its clips are already repaired, so that training neither pins
        their feet nor restores their travel.
    read: The function `read(content, character, mapping)`, described below.

Args:
    content: The file's data by top-level key, from `containers.load`. Plain text is under `text`.
    character: The character whose joints the file holds, if it holds joint angles.
    mapping: What the user has stated about the file. The caller applies its frame rate.

Returns:
    A `Take` if the file has a skeleton of its own, with world positions [frames, joints, 3] and
        rotations [frames, joints, 4]. Otherwise a `Clip` in metres and radians with z up: the
        root's position [frames, 3] and rotation [frames, 4], and joint angles [frames, joints] in
        the character's order. Quaternions are wxyz in both.

Raises:
    ClipError: With the cause alone. The caller adds the file's path.
"""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import containers
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.take import Take
from amp_isaac.motion.clip import Clip


class FileMotion(NamedTuple):
    """What a motion file holds."""

    motion: Take | Clip
    is_finished: bool  # whether its format holds clips whose feet are to be left as they are


def readers() -> list[ModuleType]:
    """List the reader modules. Those without `SUFFIXES` hold what the readers share."""
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [module for module in map(importlib.import_module, names) if hasattr(module, "SUFFIXES")]


def suffixes() -> list[str]:
    """List the file suffixes that some reader knows."""
    return sorted({suffix for reader in readers() for suffix in reader.SUFFIXES})


def read(path: Path, character: Character, mapping: MappingFile) -> FileMotion:
    """Read a motion file with the reader whose suffix and keys fit it best."""
    candidates = [reader for reader in readers() if path.suffix.lower() in reader.SUFFIXES]
    if not candidates:
        raise ClipError(f"unknown kind of clip. The kinds are {', '.join(suffixes())}")
    content = containers.load(path)
    lacks = {reader: [k for k in reader.KEYS if k not in content] for reader in candidates}
    reader = min(candidates, key=lambda r: (len(lacks[r]) / len(r.KEYS), -len(r.KEYS)))
    if lacks[reader]:
        kinds = " or ".join(reader.NAME for reader in candidates)
        raise ClipError(f"it is not a clip of {kinds}: it lacks {', '.join(lacks[reader])}")
    motion: Take | Clip = reader.read(content, character, mapping)
    return FileMotion(motion, getattr(reader, "IS_FINISHED", False))

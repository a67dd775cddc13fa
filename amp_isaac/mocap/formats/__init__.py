"""Motion file readers, one module for each format.

To add a format, add a module here. It is found by itself, and must define the following.

Attributes:
    NAME: The format's name, for error messages.
    SUFFIXES: The file suffixes that it reads, in lower case.
    KEYS: The top-level keys, in lower case, that tell its files from others with that suffix.
        `a|b` stands for either of two keys.
    IS_FINISHED: Optional. True if its clips are already repaired, so that training neither pins
        their feet nor restores their travel.
    read: The function `read(content, character, mapping)`, described below.
    fits: Optional. `fits(content)` tells its files from those of a format with the same keys.
    animations: Optional, if a file may hold many motions. `animations(content)` lists their names,
        and `read` takes the one in `mapping.animation`.

Args:
    content: The file's data by top-level key, from `containers.load`. A file that is not a set
        of named values is left for its reader to open, and its path is under `file`.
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
from typing import Any, NamedTuple

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import containers, unread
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
    reader, content = _open(path)
    if mapping.animation is not None and not hasattr(reader, "animations"):
        raise ClipError(f"it holds one motion with no name, so no animation {mapping.animation!r}")
    motion: Take | Clip = reader.read(content, character, mapping)
    return FileMotion(motion, getattr(reader, "IS_FINISHED", False))


def animations(path: Path) -> list[str]:
    """List the names of a file's animations. A format that holds a single motion has none.

    Raises:
        ClipError: With the file's path, if a file that may hold animations cannot be opened.
    """
    if not any(hasattr(reader, "animations") for reader in _readers_of(path)):
        return []
    with containers.reading(path):
        reader, content = _open(path)
        return reader.animations(content) if hasattr(reader, "animations") else []


def _readers_of(path: Path) -> list[ModuleType]:
    return [reader for reader in readers() if path.suffix.lower() in reader.SUFFIXES]


def _open(path: Path) -> tuple[ModuleType, dict[str, Any]]:
    """Return a file's reader and its content."""
    candidates = _readers_of(path)
    if not candidates:
        raise unread.refusal(path, suffixes())
    content = containers.load(path)
    fitting = [r for r in candidates if not hasattr(r, "fits") or r.fits(content)]
    lacks = {r: [k for k in r.KEYS if not set(k.split("|")) & set(content)] for r in fitting}
    reader = min(
        fitting,
        key=lambda r: (len(lacks[r]) / max(len(r.KEYS), 1), -len(r.KEYS), not hasattr(r, "fits")),
    )
    if lacks[reader]:
        kinds = " or ".join(reader.NAME for reader in candidates)
        keys = ", ".join(key.split("|")[0] for key in lacks[reader])
        raise ClipError(f"it is not a clip of {kinds}: it lacks {keys}")
    for key in "|".join(reader.KEYS).split("|"):
        if isinstance(content.get(key), ClipError):
            raise content[key]
    return reader, content

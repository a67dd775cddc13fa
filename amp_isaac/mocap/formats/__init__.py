"""Motion file readers, one module each.

A reader has a `NAME`, its `SUFFIXES`, the `KEYS` by which its files are told from others, and
`read(content, character, mapping)`. That returns a `Take` on the file's own skeleton, or a `Clip`
of the character's joints. It raises `ClipError` with the cause, and the caller adds the path.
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
    """The modules of this package that have `SUFFIXES`. The others hold what readers share."""
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [module for module in map(importlib.import_module, names) if hasattr(module, "SUFFIXES")]


def suffixes() -> list[str]:
    return sorted({suffix for reader in readers() for suffix in reader.SUFFIXES})


def read(path: Path, character: Character, mapping: MappingFile) -> FileMotion:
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

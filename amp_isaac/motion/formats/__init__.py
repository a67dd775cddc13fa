"""Motion file readers, one module each, found by their `SUFFIX`.

A reader has `read(path, character) -> Clip`. It raises `ClipError` with the cause, and the
caller adds the file's name.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path

from amp_isaac.character.model import Character
from amp_isaac.motion.clip import Clip


def readers() -> dict[str, Callable[[Path, Character], Clip]]:
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return {module.SUFFIX: module.read for module in modules}

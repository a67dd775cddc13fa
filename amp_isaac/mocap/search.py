"""Finds the files of a data set, in a folder and its subfolders or by a glob."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from amp_isaac.mocap.formats import suffixes

_HIDDEN = (".", "__MACOSX", "__pycache__")  # how the names begin that a search leaves out


def files_in(folder: Path) -> list[Path]:
    """List the files in a folder and below it, in order. A link is followed once."""
    return list(_walk([folder], set()))


def files_matching(pattern: str) -> list[Path]:
    """List the files that a glob matches or, if no motion file does, those in its folders too."""
    found = [Path(match) for match in glob.glob(pattern, recursive=True)]
    found.sort(key=lambda path: (len(path.parts), path))  # Of a file's names, the shortest counts.
    top = fixed_part(pattern)
    shown = [p for p in found if not any(n.startswith(_HIDDEN) for n in p.parts[len(top.parts) :])]
    plain = [path for path in shown if not path.is_dir()]
    has_motion = not {path.suffix.lower() for path in plain}.isdisjoint(suffixes())
    return sorted(_walk(plain if has_motion else shown, set()))


def fixed_part(pattern: str) -> Path:
    """Return the folder that a glob begins with, before its first wildcard. A path is all fixed."""
    if os.path.exists(pattern):
        return Path(pattern)
    unescaped = (part.replace("[[]", "\0") for part in Path(pattern).parts)
    fixed = takewhile(lambda part: not glob.has_magic(part), unescaped)
    return Path(*(part.replace("\0", "[") for part in fixed))


def _walk(paths: Sequence[Path], seen: set[str]) -> Iterator[Path]:
    for path in paths:
        real = os.path.realpath(path)
        if real in seen:
            continue
        seen.add(real)
        if path.is_dir():
            inside = [p for p in sorted(path.iterdir()) if not p.name.startswith(_HIDDEN)]
            yield from _walk(inside, seen)
        else:
            yield path

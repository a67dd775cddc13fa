"""Chooses where each clip of a data set is saved, so that none replaces another file."""

from __future__ import annotations

import os
from collections import Counter
from itertools import count
from pathlib import Path

from amp_isaac.errors import UserError
from amp_isaac.mocap.data_set import DataSet
from amp_isaac.mocap.sets import Entry

_SUFFIX = ".npz"


def without_earlier_output(entries: list[Entry], folder: Path) -> list[Entry]:
    """Leave out what a search found in the output folder, if that is inside the searched one."""
    output = folder.resolve()
    kept = [
        entry
        for entry in entries
        if not (
            entry.found_in
            and entry.found_in.resolve() in output.parents
            and output in entry.path.resolve().parents
        )
    ]
    return kept or entries


def output_paths(data_set: DataSet, folder: Path, force: bool) -> list[Path]:
    """Return a path in `folder` for each clip, with the subfolders that its file has.

    Files that differ only in their suffix keep it, as in `walk.bvh.npz`. Any that still share a
    name, in any letter case, are numbered.

    Raises:
        UserError: A path is that of an input file, or it exists and `force` is not set.
    """
    outcomes = [outcome for outcome in data_set.outcomes if outcome.loaded or outcome.error]
    labels = [Path(outcome.entry.label) for outcome in outcomes]
    stems = Counter(str(label.with_suffix("")).casefold() for label in set(labels))
    paths, taken = [], set()
    for outcome, label in zip(outcomes, labels):
        stem = str(label.with_suffix(""))
        stem = stem if stems[stem.casefold()] == 1 else str(label)
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        if outcome.loaded:
            paths.append(folder / f"{name}{_SUFFIX}")
    _require_free(paths, [outcome.entry.path for outcome in data_set.outcomes], force)
    return paths


def _require_free(paths: list[Path], inputs: list[Path], force: bool) -> None:
    sources = {_identity(path) for path in inputs if path.exists()}
    existing = [path for path in paths if os.path.lexists(path)]
    for path in existing:
        if path.exists() and _identity(path) in sources:
            raise UserError(f"{path} is one of the files to import. Choose another --output")
    if existing and not force:
        others = f" and {len(existing) - 1} more exist" if existing[1:] else " exists"
        raise UserError(f"{existing[0]}{others}, so nothing was written. To replace, add --force")


def _identity(path: Path) -> tuple[int, int]:
    """Return what is the same for all names of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino

"""Where the bundled data is, and how files are written."""

from __future__ import annotations

import itertools
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from amp_isaac.errors import UserError, require

PACKAGE = Path(__file__).resolve().parent
# The data folders are inside the package in a wheel, and beside it in a checkout.
_DATA = PACKAGE if (PACKAGE / "cfg").is_dir() else PACKAGE.parent

CONFIGS = _DATA / "cfg"
CHARACTERS = _DATA / "assets" / "characters"
POLICIES = _DATA / "assets" / "policies"
REPORT = _DATA / "assets" / "report"
MOTIONS = _DATA / "motions"
SCRATCH_PREFIX = ".partial-"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def bundled(folder: Path, suffix: str) -> dict[str, Path]:
    """Return the files of one kind in a data folder, by the name that users type."""
    return {path.stem: path for path in sorted(folder.glob(f"*{suffix}"))}


def refuse_lfs_pointer(path: Path) -> None:
    """Refuse the placeholder that a clone without Git LFS holds in place of a large file.

    The message gives the cause alone. The caller adds the path.
    """
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UserError(
                "it is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository"
            )


def new_output(output: str | os.PathLike[str], suffixes: Collection[str], force: bool) -> Path:
    """Check the path of a file that is about to be written. Only with `force` may it exist."""
    path = Path(os.path.expanduser(output))
    require(path.suffix.lower() in suffixes, "--output", path, f"a {' or '.join(suffixes)} file")
    if path.exists() and not force:
        raise UserError(f"{path} exists. To replace it, add --force (in Python, force=True)")
    return path


def unused_folder(first: Path) -> Path:
    """Make `first`, else `first_2`, and so on. Two processes never get the same one."""
    first.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = first if number == 1 else first.with_name(f"{first.name}_{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{SCRATCH_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)

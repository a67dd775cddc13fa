"""The file that a command is to write."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from amp_isaac.errors import UserError, require


def new_output(options: Namespace, suffixes: Collection[str]) -> Path:
    """`--output`, which replaces a file only with `--force`."""
    path = Path(os.path.expanduser(options.output))
    require(path.suffix.lower() in suffixes, "--output", path, f"a {' or '.join(suffixes)} file")
    refuse_to_replace(path, options)
    return path


def refuse_to_replace(path: Path, options: Namespace) -> None:
    if path.exists() and not options.force:
        raise UserError(f"{path} exists. To replace it, add --force")

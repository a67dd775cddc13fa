"""Finds the vendors' robot models, which come in a published package and not with amp_isaac."""

from __future__ import annotations

from importlib import metadata
from pathlib import Path

from amp_isaac.errors import CharacterError

PREFIX = "package://example-robot-data/"
_DISTRIBUTION = "example-robot-data"
_ROBOTS = "cmeel.prefix/share/example-robot-data/robots"


def locate(name: str, folder: Path) -> Path:
    """Return the path of a model that is named in the package, or else relative to `folder`."""
    if not name.startswith(PREFIX):
        return folder / name
    try:
        robots = metadata.distribution(_DISTRIBUTION).locate_file(_ROBOTS)
    except metadata.PackageNotFoundError as error:
        raise CharacterError(
            f"this robot's model comes with the [robots] extra: pip install {_DISTRIBUTION}"
        ) from error
    return Path(str(robots)) / name[len(PREFIX) :]

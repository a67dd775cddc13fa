"""Finds the vendors' robot models, which come in a published package and not with amp_isaac."""

from __future__ import annotations

from importlib import metadata
from pathlib import Path

from amp_isaac.errors import CharacterError

PREFIX = "package://example-robot-data/"
_DISTRIBUTION = "example-robot-data"
_ROBOTS = "cmeel.prefix/share/example-robot-data/robots"


class MissingRobotsError(CharacterError):
    """A vendor's model is needed, and the [robots] extra is not installed."""


def has_robots() -> bool:
    """Whether the [robots] extra is installed."""
    return any(True for _ in metadata.distributions(name=_DISTRIBUTION))


def require_robots() -> None:
    """Say how to install the [robots] extra, if it is missing."""
    if not has_robots():
        raise MissingRobotsError(
            "this robot's model comes with the [robots] extra, on Python 3.11 or later: "
            f"pip install {_DISTRIBUTION}"
        )


def locate(name: str, folder: Path) -> Path:
    """Return the path of a model that is named in the package, or else relative to `folder`."""
    if not name.startswith(PREFIX):
        return folder / name
    require_robots()
    robots = metadata.distribution(_DISTRIBUTION).locate_file(_ROBOTS)
    return Path(str(robots)) / name[len(PREFIX) :]


def lasting_name(name: str, folder: Path) -> str:
    """Return a name under which `locate` finds the same model from any folder."""
    if name.startswith(PREFIX):
        return name
    path = folder / name
    return str(path.parent.resolve() / path.name)  # A linked model has its meshes beside the link.

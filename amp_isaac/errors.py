"""Mistakes that a user can fix. The command line prints them without a traceback."""

from __future__ import annotations


class UserError(Exception):
    """The message names the file or key, the bad value and the valid choices."""


class ConfigError(UserError):
    """A setting is unknown or has an invalid value."""


class CharacterError(UserError):
    """A character file or its model cannot be used."""


class ClipError(UserError):
    """A motion file is missing, damaged or does not fit the character."""


class CheckpointError(UserError):
    """A checkpoint is missing, damaged or does not fit the request."""


class EngineError(UserError):
    """A simulator or device is not available."""


class ViewerError(UserError):
    """Nothing can be drawn on this machine as it is set up."""


def one_line(error: BaseException) -> str:
    """Return a library's exception as a short phrase for one of our messages."""
    return " ".join(str(error).split())[:240] or type(error).__name__


def require(holds: bool, key: str, value: object, rule: str) -> None:
    """Refuse a setting unless `holds`. `rule` completes "it must be ..."."""
    if not holds:
        raise ConfigError(f"{key}={value}: it must be {rule}")

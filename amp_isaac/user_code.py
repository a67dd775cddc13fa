"""Imports a user's own task or term by its dotted path."""

from __future__ import annotations

import importlib
from typing import Any

from amp_isaac.errors import ConfigError, one_line, require


def import_dotted(key: str, path: str) -> Any:
    """Return what `path`, such as "my_tasks.Crouch", names. `key` is the setting that gave it."""
    module, _, attribute = path.rpartition(".")
    require(bool(module) and not module.startswith("."), key, path, "a dotted path, module.name")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"{key}={path}: {one_line(error)}") from error

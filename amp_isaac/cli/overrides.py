"""Parses `key=value` arguments, in Hydra's override grammar, into a plain dict of settings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from amp_isaac.config.reading import is_text
from amp_isaac.errors import ConfigError, one_line


def parse_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the settings by their dotted keys. Of a key that is given twice, the last counts."""
    settings: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.lstrip("+").partition("=")
        if not equals or key.startswith(("-", "~")):
            raise ConfigError(f"cannot read {argument!r}: settings are written as key=value")
        if text in ("null", "None"):  # A wandb sweep writes null as None.
            settings[key] = None
        else:
            settings[key] = text if is_text(key) else _parse_value(argument, text)
    return settings


def _parse_value(argument: str, text: str) -> Any:
    try:
        parsed = OverridesParser.create().parse_override(f"value={text}")
        if parsed.is_sweep_override():
            raise ConfigError(f"{argument} is a sweep, which needs --multirun. A list is [a,b]")
        # OmegaConf resolves what the user has typed, such as ${oc.env:SEED}.
        resolved: Any = OmegaConf.to_object(OmegaConf.create([parsed.value()]))
    except OmegaConfBaseException as error:
        raise ConfigError(
            f"cannot resolve {argument}. Write the value out, or use a variable that is set"
        ) from error
    except HydraException as error:
        raise ConfigError(f"cannot read {argument}: {one_line(error)}") from error
    return resolved[0]

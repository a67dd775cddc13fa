"""From `key=value` arguments, and a checkpoint's stored settings, to a checked `Config`."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from amp_isaac import files
from amp_isaac.errors import CheckpointError, ConfigError, one_line, require
from amp_isaac.run.config import Config, dotted
from amp_isaac.tasks import task_names

_GROUPS = ("task", "engine", "randomisation", "train", "recipe")
_WANDB_NAMES = ("wandb_project", "wandb_entity", "wandb_group", "wandb_name")
TEXT_KEYS = (
    "character",
    "motion",
    "motion_mapping",
    "checkpoint",
    "initial_weights",
    "experiment",
    *_WANDB_NAMES,
)
_COUNT_KEYS = ("max_samples", "max_iterations")
# These describe one launch on one machine, so a checkpoint does not pass them on.
_LAUNCH_KEYS = (
    "sim_device",
    "rl_device",
    "num_threads",
    "headless",
    "test",
    "checkpoint",
    "initial_weights",
    "experiment",
    "multi_gpu",
)


def given(overrides: Sequence[str], key: str) -> str | None:
    """The last value typed for `key`."""
    values = [value for name, value in map(_split, overrides) if name == key]
    return values[-1] if values else None


def typed_keys(overrides: Sequence[str]) -> set[str]:
    return {_split(override)[0] for override in overrides}


def compose(overrides: Sequence[str], stored: Mapping[str, Any] | None = None) -> Config:
    """Lay `overrides` over the defaults, or over the settings of a checkpoint."""
    with hydra.initialize_config_dir(str(files.CONFIGS), version_base=None):
        defaults, name = hydra.compose("config"), "config"
        if stored is not None:
            name = _register(defaults, stored, overrides)
            # Naming the stored task again keeps its stored settings.
            overrides = [o for o in overrides if o != f"task={stored['task']['name']}"]
        prepared = [_prepare(override) for override in overrides]
        try:
            groups = [o for o in prepared if _split(o)[0] in _GROUPS]
            _check_keys(hydra.compose(name, groups), overrides)
            composed = OmegaConf.merge(OmegaConf.structured(Config), hydra.compose(name, prepared))
            config = OmegaConf.to_object(composed)
        except OmegaConfBaseException as error:
            cause = str(error).splitlines()[0]
            if "is not a ListConfig" in cause or "not a subclass of List" in cause:
                cause = "it takes a list, written as [a,b]"
            raise ConfigError(f"{error.full_key or 'settings'}: {cause}") from error
        except HydraException as error:
            raise ConfigError(f"cannot read {' '.join(overrides)}: {one_line(error)}") from error
    assert isinstance(config, Config)
    return config


def _split(override: str) -> tuple[str, str]:
    key, _, value = override.partition("=")
    return key.lstrip("+"), value


def _literal(text: str) -> str:
    """Escape what OmegaConf would take for an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _prepare(override: str) -> str:
    """Rewrite what users type into Hydra's grammar."""
    if "=" not in override or override.startswith(("-", "~")):
        raise ConfigError(f"cannot read {override!r}: settings are written as key=value")
    key, value = _split(override)
    if value in ("null", "None") and key not in _GROUPS:  # a wandb sweep writes null as None
        return f"{override.partition('=')[0]}=null"
    if key in TEXT_KEYS:  # spaces, brackets and commas are part of a path
        return f"{key}={QuotedString(_literal(value), Quote.single).with_quotes()}"
    if key in _COUNT_KEYS and re.fullmatch(r"[\d.]+[eE]\+?\d{1,2}", value) and value.count(".") < 2:
        return f"{key}={round(float(value))}"
    if key == "task" and "." in value:
        return f"task.name={value}"
    if key in _GROUPS:
        options = list(files.bundled(files.CONFIGS / key, ".yaml"))
        require(value in options, key, value, f"one of {', '.join(options)}")
        return f"{key}={value}"
    return override


def _check_keys(base: DictConfig, overrides: Sequence[str]) -> None:
    known = [*_GROUPS, *dotted(cast(dict, OmegaConf.to_container(base)))]
    for override in overrides:
        key, _ = _split(override)
        if key not in known and not (override.startswith("+") and key.startswith("task.")):
            near = [k for k in known if k.endswith(f".{key}")] or difflib.get_close_matches(
                key, known
            )
            hint = f"Did you mean {' or '.join(near)}?" if near else "`train --help` lists them."
            if key.startswith("task.") and "." in (given(overrides, "task") or ""):
                hint = f"For a task of your own, write +{key}."
            raise ConfigError(f"{key!r} is not a setting. {hint}")


def _register(defaults: DictConfig, stored: Mapping[str, Any], overrides: Sequence[str]) -> str:
    """Make a checkpoint's settings a primary config, and return its name.

    They are data from a file: they may not interpolate, reach Hydra's own keys or import code.
    """

    def inert(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: inert(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [inert(item) for item in value]
        return _literal(value) if isinstance(value, str) else value

    try:
        kept = inert({key: value for key, value in stored.items() if key not in _LAUNCH_KEYS})
        if given(overrides, "motion") not in (None, kept.get("motion")):
            kept = {key: value for key, value in kept.items() if not key.startswith("motion_")}
        task = kept.pop("task")
        node = cast(dict, OmegaConf.to_container(OmegaConf.merge(defaults, kept)))
        trained_on = task["name"]
    except (OmegaConfBaseException, AttributeError, KeyError, TypeError) as error:
        raise CheckpointError(
            f"the checkpoint's settings are damaged: {one_line(error)}"
        ) from error
    asked_for = given(overrides, "task") or given(overrides, "task.name")
    if trained_on not in task_names() and asked_for is None:
        raise CheckpointError(
            f"the checkpoint's task is {trained_on!r}, and a checkpoint alone never runs code. "
            f"To import it, add task={trained_on}"
        )
    node["task"] = task
    if asked_for not in (None, trained_on):
        node.update(task={"name": asked_for}, task_weight=None, style_weight=None)
    node["defaults"] = ["_self_", *({group: None} for group in _GROUPS)]
    ConfigStore.instance().store("checkpoint", node)
    return "checkpoint"

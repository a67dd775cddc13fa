"""Turns what a user, a recipe or a checkpoint says into a checked layer of settings."""

from __future__ import annotations

import difflib
import glob
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from amp_isaac import files
from amp_isaac.config.layers import SETTINGS, TUNED_FOR, Layer, dotted, section
from amp_isaac.config.names import builtin_rewards, builtin_tasks
from amp_isaac.config.schema import Config
from amp_isaac.config.values import converted, plain
from amp_isaac.errors import ConfigError, require
from amp_isaac.yaml_file import Value, read_yaml, repeated

PRESET_GROUPS = ("train", "randomisation")  # `train=paper` stands for cfg/train/paper.yaml
_SHORT_FOR_NAME = ("task", "engine")  # `task=heading` stands for `task.name=heading`
CHOICE_KEYS = ("recipe", *PRESET_GROUPS, *_SHORT_FOR_NAME)
_PATH_KEYS = ("character", "motion", "motion_mapping", "initial_weights")


@dataclass(frozen=True)
class Request:
    """What a user has asked for: their own settings, and those of the recipe that they named."""

    recipe: Layer
    user: Layer

    @property
    def chosen(self) -> Layer:
        """Both together, with the user's own on top."""
        return {**self.recipe, **self.user}

    def with_settings(self, layer: Layer) -> Request:
        return Request(self.recipe, {**self.user, **layer})


def read_request(
    settings: Mapping[str, Any], policy: str | os.PathLike[str] | None = None
) -> Request:
    """Check a user's settings, which may be nested or dotted, and read their recipe.

    Args:
        policy: The policy to play, which then is the setting `checkpoint`.
    """
    if not isinstance(settings, Mapping):
        raise ConfigError(f"settings are a dict such as {{'seed': 1}}, not {settings!r}")
    user = read_layer(settings if policy is None else {**settings, "checkpoint": policy})
    name = user.pop("recipe", None)
    request = Request(read_recipe(name) if name else {}, user)
    # A checkpoint brings its own task, whose settings are checked once it has been read.
    chosen = request.chosen
    task = chosen.get("task.name", None if chosen.get("checkpoint") else Config().task["name"])
    _check_task_keys(user, task)
    return request


def read_layer(settings: Mapping[str, Any]) -> Layer:
    """Check each key and convert each value. A preset's values go beneath the layer's own."""
    presets: Layer = {}
    layer: Layer = {}
    for key, value in dotted(settings).items():
        key = _full_key(key)
        layer[key] = _checked(key, value)
        if key in PRESET_GROUPS:
            presets.update(read_preset(key, layer[key]))
    return {**presets, **layer}


def read_preset(group: str, name: str) -> Layer:
    known = files.bundled(files.CONFIGS / group, ".yaml")
    require(name in known, group, name, f"one of {', '.join(known)}")
    return read_file(known[name])


def read_recipe(name: str) -> Layer:
    """Read a bundled recipe by its name, or a recipe file.

    A path in a recipe file is taken from the recipe's folder, if there is such a file there.
    """
    known = files.bundled(files.CONFIGS / "recipe", ".yaml")
    if name in known:
        return read_file(known[name])
    path = Path(os.path.expanduser(name))
    require(path.is_file(), "recipe", name, f"a YAML file, or one of {', '.join(known)}")
    layer = read_file(path)
    require(bool(layer), "recipe", name, "a file with settings in it")
    if "recipe" in layer:
        raise ConfigError(f"{path}: a recipe cannot name another recipe")
    if layer.get("checkpoint"):  # Each use of the recipe would go on in that checkpoint's folder.
        raise ConfigError(f"{path}: a recipe cannot name a checkpoint. Give that beside the recipe")
    layer.setdefault(TUNED_FOR, layer.get("control_hz"))
    for key in _PATH_KEYS:
        if layer.get(key) and os.path.exists(path.parent / layer[key]):
            layer[key] = str(path.parent / layer[key])
    pattern = os.path.join(glob.escape(str(path.parent)), layer.get("motion", ""))
    if glob.has_magic(layer.get("motion", "")) and glob.glob(pattern, recursive=True):
        layer["motion"] = pattern
    return layer


def read_file(path: Path) -> Layer:
    """Read a YAML file whose keys are those of the command line, nested or dotted."""
    values: dict[str, Value] = {}
    stated: Layer = {}
    for written, value in _dotted_values(read_yaml(path, ConfigError)):
        key = _full_key(written)
        if key in values:
            raise repeated(written, values[key], value)
        values[key] = value
        stated[key] = (is_text(key) and value.text) or value.data()  # A name like 007 is no number.
    for key, value in values.items():
        with value.blamed():
            _check_task_keys(read_layer({key: stated[key]}), str(stated.get("task.name")))
    return read_layer(stated)


def is_text(key: str) -> bool:
    """Whether a setting's value is taken as it is typed. Spaces and commas are part of a path."""
    return key in CHOICE_KEYS or (key in SETTINGS and SETTINGS[key].is_text)


def _dotted_values(group: Value, prefix: str = "") -> Iterator[tuple[str, Value]]:
    for key, value in group.mapping().items():
        if isinstance(value.content, dict):
            yield from _dotted_values(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _full_key(key: str) -> str:
    return f"{key}.name" if key in _SHORT_FOR_NAME else key


def _check_task_keys(layer: Layer, task: str | None) -> None:
    """Refuse a setting that a built-in task does not have."""
    if task in builtin_tasks():
        known = ["name", *builtin_tasks()[task]]
        for key in set(section(layer, "task.")) - set(known):
            raise ConfigError(
                f"'task.{key}' is not a setting of task={task}. "
                f"Its settings: {', '.join(known[1:]) or 'none'}"
            )


def _checked(key: str, value: Any) -> Any:
    if key in SETTINGS:
        return SETTINGS[key].checked(value)
    if key == TUNED_FOR:
        return replace(SETTINGS["control_hz"], key=key).checked(value)
    if key in CHOICE_KEYS:
        return None if value is None else converted(key, value, str)
    if key == "task.name":
        name = converted("task", value, str)
        choices = f"one of {', '.join(builtin_tasks())}, or the dotted path of a Task class"
        require(name in builtin_tasks() or "." in name, "task", name, choices)
        return name
    group, _, name = key.partition(".")
    if group == "task":
        return plain(key, value)
    if group == "rewards" and (name in builtin_rewards() or "." in name):
        if value is None:  # It takes a recipe's or a checkpoint's term away.
            return None
        weight = converted(key, value, float)
        require("." in name or weight <= 0, key, value, "negative, as this term is a penalty")
        return weight

    known = [*SETTINGS, *CHOICE_KEYS, *(f"rewards.{name}" for name in builtin_rewards())]
    near = [k for k in known if k.endswith(f".{key}")] or difflib.get_close_matches(key, known)
    hint = f"Did you mean {' or '.join(near)}?" if near else "`train --help` lists them."
    raise ConfigError(f"{key!r} is not a setting. {hint}")

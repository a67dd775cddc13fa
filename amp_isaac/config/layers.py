"""Layers of settings, and the pure function that merges them into a `Config`.

A layer is a flat dict by the dotted keys that users type, such as `{"train.discount": 0.98}`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, is_dataclass
from typing import Any, Dict, get_type_hints

from amp_isaac.config.schema import DEFAULT_CONTROL_HZ, Config
from amp_isaac.config.values import Setting, round_up

Layer = Dict[str, Any]
TUNED_FOR = "tuned_for_hz"  # the key of the control rate that a layer's values were chosen for


def _settings_of(schema: Any, prefix: str) -> Iterator[Setting]:
    defaults, kinds = schema(), get_type_hints(schema)
    for field in fields(schema):
        key, kind = prefix + field.name, kinds[field.name]
        if is_dataclass(kind):
            yield from _settings_of(kind, f"{key}.")
        elif "about" in field.metadata:
            yield Setting(key, kind, getattr(defaults, field.name), field.metadata["about"])


# Every setting but `task.*` and `rewards.*`, whose names are not fixed.
SETTINGS = {setting.key: setting for setting in _settings_of(Config, "")}


def dotted(settings: Mapping[str, Any]) -> Layer:
    """Flatten nested settings into a layer."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{name}": item for name, item in dotted(value).items()})
        else:
            flat[str(key)] = value
    return flat


def as_layer(config: Config) -> Layer:
    return dotted(asdict(config))


def section(layer: Layer, prefix: str) -> Layer:
    """Return the settings whose keys begin with `prefix`, by the rest of their keys."""
    return {key[len(prefix) :]: value for key, value in layer.items() if key.startswith(prefix)}


def merge(*layers: Layer) -> Config:
    """Lay each layer over the ones before it, and the first over the schema's defaults.

    A layer may say which control rate its step counts and per-step factors are tuned for. At any
    other rate they are converted, so that they mean the same in seconds.
    """
    defaults = {**as_layer(Config()), TUNED_FOR: DEFAULT_CONTROL_HZ}
    stack = [defaults, *map(without_automatic, layers)]
    stated = {key: value for layer in stack for key, value in layer.items()}
    merged: Layer = {}
    for layer in stack:
        merged.update(_at_rate(layer, stated["control_hz"], stated["train.minibatches"]))
    return _build(Config, merged)


def without_automatic(layer: Layer) -> Layer:
    """Leave out the settings that ask for their automatic default, so that lower layers decide."""
    return {
        key: value
        for key, value in layer.items()
        if not (value is None and key in SETTINGS and SETTINGS[key].about.automatic)
    }


def _at_rate(layer: Layer, control_hz: int, minibatches: int) -> Layer:
    """Convert the settings that are really times from the layer's own control rate to another."""
    speedup = control_hz / (layer.get(TUNED_FOR) or control_hz)
    if speedup == 1:
        return layer
    conversions = {
        "train.discount": lambda factor: factor ** (1 / speedup),
        "train.gae_lambda": lambda factor: factor ** (1 / speedup),
        "train.horizon": lambda steps: max(
            2, minibatches * max(1, round(steps * speedup / minibatches))
        ),
        "train.prior.window": lambda states: 1 + max(1, round((states - 1) * speedup)),
        "train.world_model.imagined_steps": lambda steps: max(1, round(steps * speedup)),
        # With the longer horizon, an iteration then has about as many samples as before.
        "num_envs": lambda count: max(1, round(count / speedup)),
        "engine.physics_hz": lambda hz: round_up(hz, control_hz),
    }
    changed = {key: convert(layer[key]) for key, convert in conversions.items() if key in layer}
    return {**layer, **changed}


def _build(schema: Any, layer: Layer) -> Any:
    values = {}
    for name, kind in get_type_hints(schema).items():
        if is_dataclass(kind):
            values[name] = _build(kind, section(layer, f"{name}."))
        elif name == "task":
            values[name] = _nested(section(layer, "task."))
        elif name == "rewards":
            values[name] = {k: w for k, w in section(layer, "rewards.").items() if w is not None}
        else:
            values[name] = layer[name]
    return schema(**values)


def _nested(layer: Layer) -> dict[str, Any]:
    """The inverse of `dotted`."""
    heads = dict.fromkeys(key.partition(".")[0] for key in layer)
    return {h: layer[h] if h in layer else _nested(section(layer, f"{h}.")) for h in heads}

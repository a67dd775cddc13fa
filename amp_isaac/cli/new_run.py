"""The settings of a new run, with the defaults that its device, weights and clips call for."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict

import yaml

from amp_isaac import files
from amp_isaac.cli.compose import compose, given, typed_keys
from amp_isaac.motion.styles import style_names
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.run.config import Config, dotted, simulates_on_gpu
from amp_isaac.run.setup import Setup
from amp_isaac.tasks import task_class

_log = logging.getLogger(__name__)
_OF_WEIGHTS = ("train.hidden", "damping_factor")


def new_run(overrides: Sequence[str]) -> Setup:
    config = compose_new_run(overrides)
    setup = Setup(config)
    if not _is_acrobatic(setup):
        return setup
    implied = _acrobatic_overrides(config, overrides)
    _log.info("For acrobatics: %s. To do without, add acrobatic=False.", " ".join(implied))
    return Setup(compose_new_run([*implied, *overrides]), clips=setup.clips)


def compose_new_run(overrides: Sequence[str]) -> Config:
    """Unless the user says otherwise, with `train=gpu` if the simulator will be on a GPU, and with
    the layers and the damping that `initial_weights` were trained with.
    """
    config, implied = compose(overrides), []
    if given(overrides, "train") is None and simulates_on_gpu(config):
        implied.append("train=gpu")
    if config.initial_weights:
        stored = dotted(load_checkpoint(find_checkpoint(config.initial_weights)).config)
        implied += [f"{key}={stored[key]}" for key in _OF_WEIGHTS if key in stored]
    return compose([*implied, *overrides]) if implied else config


def _is_acrobatic(setup: Setup) -> bool:
    config = setup.config
    if config.acrobatic is not None:
        return config.acrobatic
    # A goal or a change of style would lead away from the clip that is followed.
    is_free = not task_class(config.task["name"]).has_goal
    is_free &= len(style_names(setup.clips, config.empty_styles)) == 1
    return is_free and any(clip.is_acrobatic() for clip in setup.clips)


def _acrobatic_overrides(config: Config, overrides: Sequence[str]) -> list[str]:
    now, plain = dotted(asdict(config)), dotted(asdict(compose([])))
    kept = typed_keys(overrides) | {key for key in plain if now.get(key) != plain[key]}
    if config.max_samples:
        kept.add("max_iterations")
    if simulates_on_gpu(config):
        kept.add("num_envs")
    changes = dotted(yaml.safe_load((files.CONFIGS / "acrobatic.yaml").read_bytes()))
    return [f"{key}={value}".replace(" ", "") for key, value in changes.items() if key not in kept]

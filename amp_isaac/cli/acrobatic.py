"""Other defaults for clips that turn over or spin, which those for a gait do not teach whole."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict

import yaml

from amp_isaac import files
from amp_isaac.cli.compose import compose, compose_new_run, typed_keys
from amp_isaac.motion.styles import style_names
from amp_isaac.run.config import Config, dotted, simulates_on_gpu
from amp_isaac.run.setup import Setup
from amp_isaac.tasks import task_class

_log = logging.getLogger(__name__)


def new_run(overrides: Sequence[str]) -> Setup:
    config = compose_new_run(overrides)
    setup, wanted = Setup(config), config.acrobatic
    if wanted is None:
        # A goal or a change of style would lead away from the clip that is followed.
        is_free = not task_class(config.task["name"]).has_goal
        is_free &= len(style_names(setup.clips, config.empty_styles)) == 1
        wanted = is_free and any(clip.is_acrobatic() for clip in setup.clips)
    if not wanted:
        return setup
    implied = _implied(config, overrides)
    _log.info("For acrobatics: %s. To do without, add acrobatic=False.", " ".join(implied))
    return Setup(compose_new_run([*implied, *overrides]), clips=setup.clips)


def _implied(config: Config, overrides: Sequence[str]) -> list[str]:
    now, plain = dotted(asdict(config)), dotted(asdict(compose([])))
    kept = typed_keys(overrides) | {key for key in plain if now.get(key) != plain[key]}
    if config.max_samples:
        kept.add("max_iterations")
    if simulates_on_gpu(config):
        kept.add("num_envs")
    changes = dotted(yaml.safe_load((files.CONFIGS / "acrobatic.yaml").read_bytes()))
    return [f"{key}={value}".replace(" ", "") for key, value in changes.items() if key not in kept]

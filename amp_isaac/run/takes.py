"""What is particular to a tracker's recording of a take: its physics, length and outcome."""

from __future__ import annotations

import json
import logging
import shlex
from dataclasses import replace

import torch

from amp_isaac.config.layers import as_layer, without_automatic
from amp_isaac.config.recording import MAX_RECORD_SECONDS
from amp_isaac.config.schema import Config, Randomisation
from amp_isaac.config.values import round_up
from amp_isaac.env.direction.director import Direction
from amp_isaac.env.direction.start import find_start, frame_at
from amp_isaac.errors import UserError
from amp_isaac.evaluation.verdict import ACCURATE_HZ
from amp_isaac.run.experiment import Experiment
from amp_isaac.run.performance import Performance
from amp_isaac.tasks import tracks_frames

_log = logging.getLogger(__name__)
_OTHER_CLIP_KEYS = ("character", "ground_clips", "ground_bodies")


def is_tracker(config: Config) -> bool:
    """Whether a policy with these settings keeps to its clip's time and path."""
    return tracks_frames(config.task["name"], config.task.get("phase"))


def in_accurate_physics(experiment: Experiment) -> Experiment:
    """Return the experiment at an accurate physics rate, and with no domain randomisation.

    Either stays as it is if the user has asked for it.
    """
    config, chosen = experiment.config, without_automatic(experiment.request.chosen)
    if "engine.physics_hz" not in chosen:
        hz = max(config.engine.physics_hz, round_up(ACCURATE_HZ, config.control_hz))
        config = replace(config, engine=replace(config.engine, physics_hz=hz))
    if not any(key.startswith("randomisation") for key in chosen):
        config = replace(config, randomisation=Randomisation())
    return replace(experiment, config=config)


def length(experiment: Experiment, direction: Direction, seconds: float | None) -> float | None:
    """Return the seconds to record: the rest of the take, or the user's `seconds` if fewer."""
    start = find_start(experiment.clips, direction.clip, direction.start, direction.style)
    name, left = start.clip.name, start.seconds_left
    if direction.clip is None and len(experiment.clips) > 1:
        _log.info(
            "Performing %s, of %d clips. --clip chooses another.", name, len(experiment.clips)
        )
    if left is None or (seconds and seconds < left):
        return seconds
    if left > MAX_RECORD_SECONDS:
        raise UserError(
            f"{name} lasts {left:.0f} s, past the limit of {MAX_RECORD_SECONDS} s for a recording. "
            "Record it in parts, with --start and --seconds"
        )
    return left


def log_outcome(experiment: Experiment, performance: Performance) -> None:
    """Say how near to the take's path the tracker kept, or where it failed and what to do."""
    start = performance.take
    assert start
    take = start.clip
    if performance.has_failed:
        _log.warning(
            "The character fell or strayed after %.2f s, at frame %d of %s, where the recording "
            "ends. To fine-tune the policy on it:\n  %s",
            performance.seconds,
            frame_at(take, start.seconds + performance.seconds),
            take.name,
            _fine_tuning_command(experiment),
        )
        return
    played = performance.recording(take.name).clip
    wanted = take.sample(start.seconds + torch.arange(len(played.root_pos)).double() / take.fps)
    apart = 100 * (played.root_pos - wanted.root_pos)[:, :2].norm(dim=-1)
    _log.info(
        "Performed %.2f s of %s from frame %d, %.0f cm from its path on average and %.0f at most.",
        played.duration,
        take.name,
        frame_at(take, start.seconds),
        apart.mean(),
        apart.max(),
    )


def _fine_tuning_command(experiment: Experiment) -> str:
    now, defaults = as_layer(experiment.config), as_layer(Config())
    keys = [key for key in now if key.startswith("motion_") or key in _OTHER_CLIP_KEYS]
    settings = {
        "task": now["task.name"],
        "initial_weights": now["checkpoint"],
        "motion": now["motion"],
        **{key: now[key] for key in keys if now[key] != defaults[key]},
    }
    typed = [f"{key}={_typed(value)}" for key, value in settings.items()]
    return shlex.join(["amp-isaac", "train", "--headless", *typed])


def _typed(value: object) -> str:
    """Write a setting's value as the command line reads it."""
    is_list = isinstance(value, list)
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False) if is_list else str(value)

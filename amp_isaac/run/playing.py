"""Plays a stored policy: to measure it, to record it or to watch it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from amp_isaac.config.layers import section
from amp_isaac.config.recording import RECORD_SECONDS
from amp_isaac.env.direction.director import Direction, Director
from amp_isaac.env.direction.held import Command, read_command
from amp_isaac.env.environment import Environment
from amp_isaac.evaluation import metrics
from amp_isaac.evaluation.episodes import SEED, run_episodes
from amp_isaac.evaluation.resemblance import CLIP_SHARES
from amp_isaac.evaluation.verdict import judge
from amp_isaac.learn.networks import Actor
from amp_isaac.mocap.formats.writers import CLIP_SUFFIXES, write_clip
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.user_skeleton import Followed, UserSkeleton
from amp_isaac.run import building, takes
from amp_isaac.run.experiment import Experiment
from amp_isaac.run.performance import Performance
from amp_isaac.viewing import live, video

_log = logging.getLogger(__name__)


@contextmanager
def playing(
    experiment: Experiment, num_envs: int, seconds: float | None = None, watched: bool = False
) -> Iterator[tuple[Environment, Actor]]:
    """Yield an environment under evaluation's conditions, and the stored actor."""
    with building.torch_threads(experiment.config.num_threads):
        seed = _seed(experiment)
        env = building.make_environment(experiment, num_envs, seconds, seed, watched=watched)
        with closing(env):
            yield env, building.stored_actor(experiment, env)


def evaluate(experiment: Experiment, command: Command | None = None) -> dict[str, Any]:
    """Return the metrics and the verdict. The clips' shares are one dict, "clip_shares".

    A held `command` calls for too few of the clips to judge a policy by, so it gets no verdict.
    """
    assert experiment.stored
    count = experiment.request.user.get("num_envs") or metrics.EPISODES
    with playing(experiment, count) as (env, actor):
        held = None if command is None else read_command(command, env.task)
        with building.torch_threads(1):  # Idle ones would spin on the physics' cores.
            episodes = run_episodes(env, actor, _seed(experiment), held)
        found = metrics.measure(episodes, experiment.character, experiment.clips, env.task.has_goal)
    verdict = None if held else judge(found, episodes, experiment.character, experiment.clips)
    shares = section(found, CLIP_SHARES)
    others = {name: value for name, value in found.items() if not name.startswith(CLIP_SHARES)}
    return {
        **others,
        "samples": experiment.stored.checkpoint.samples,
        "clip_shares": shares or None,
        "learned": verdict and verdict.learned,
        "verdict": verdict and verdict.text,
    }


def record(
    experiment: Experiment,
    path: Path,
    direction: Direction,
    seconds: float | None,
    loop: bool,
    ghost: bool,
    skeleton: str | None,
) -> None:
    """Write one episode as a clip or a video, by the suffix of `path`."""
    if path.suffix.lower() not in CLIP_SUFFIXES:
        video.check_rendering()
        perform(experiment, direction, seconds, ghost).write_video(path)
        return
    own = None if skeleton is None else user_skeleton(experiment, skeleton)
    recording = perform(experiment, direction, seconds).recording(path.stem)
    recording = recording.looped() if loop else recording
    if own:
        start = recording.start
        followed = Followed(start.clip, start.seconds) if start else None
        own.write(path, recording.clip, recording.scene, recording.props, followed)
    else:
        write_clip(path, recording.clip, recording.scene, recording.props)


def user_skeleton(experiment: Experiment, source: str) -> UserSkeleton:
    """Open a file for its skeleton. If it is the run's motion, that one's options hold for it."""
    config, options = experiment.config, ClipOptions()
    if Path(source).name == Path(config.motion).name:
        options = ClipOptions(mapping=config.motion_mapping, animation=config.motion_animation)
    return UserSkeleton(source, experiment.character, options, config.ground_clips)


def perform(
    experiment: Experiment, direction: Direction, seconds: float | None, ghost: bool = False
) -> Performance:
    """Play one directed episode, and say how it went. `seconds` is as in `amp_isaac.record`."""
    if takes.is_tracker(experiment.config):
        experiment = takes.in_accurate_physics(experiment)
        seconds = takes.length(experiment, direction, seconds)
    with playing(experiment, 1, seconds or RECORD_SECONDS) as (env, actor):
        director = Director(env, direction)
        env.generator.manual_seed(_seed(experiment))
        seconds = seconds or (director.script.seconds if director.script else RECORD_SECONDS)
        performance = Performance(env, actor, director, seconds, ghost)
    if performance.take:
        takes.log_outcome(experiment, performance)
    elif performance.has_failed:
        _log.warning(
            "The character fell after %.2f s, where the recording ends.", performance.seconds
        )
    if director.script and (outcome := director.script.outcome()):
        _log.log(logging.INFO if director.has_arrived else logging.WARNING, "%s", outcome)
    return performance


def watch(experiment: Experiment, direction: Direction, browser: bool, seconds: float) -> None:
    with playing(experiment, 1, watched=not browser) as (env, actor):
        director = Director(env, direction)
        viewer = live.open_viewer(env, browser, is_playing=True)
        with closing(viewer), suppress(KeyboardInterrupt):
            live.play(env, actor, viewer, seconds, director)


def _seed(experiment: Experiment) -> int:
    """Return the fixed seed of evaluation, unless the user asks for other episodes."""
    seed: int = experiment.request.user.get("seed", SEED)
    return seed

"""Plays a stored policy: to measure it, to record it or to watch it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from amp_isaac.config.layers import section
from amp_isaac.env.environment import Environment
from amp_isaac.evaluation import metrics
from amp_isaac.evaluation.episodes import SEED, run_episodes
from amp_isaac.evaluation.recording import as_clip, one_cycle
from amp_isaac.evaluation.resemblance import CLIP_SHARES
from amp_isaac.evaluation.verdict import judge
from amp_isaac.learn.networks import Actor
from amp_isaac.mocap.formats.writers import WRITERS
from amp_isaac.run import building
from amp_isaac.run.experiment import Experiment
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


def evaluate(experiment: Experiment) -> dict[str, Any]:
    """Return the metrics and the verdict. The clips' shares are one dict, "clip_shares"."""
    assert experiment.stored
    count = experiment.request.user.get("num_envs") or metrics.EPISODES
    with playing(experiment, count) as (env, actor):
        with building.torch_threads(1):  # Idle ones would spin on the physics' cores.
            episodes = run_episodes(env, actor, _seed(experiment))
        found = metrics.measure(episodes, experiment.character, experiment.clips, env.task.has_goal)
    verdict = judge(found, episodes, experiment.character, experiment.clips)
    shares = section(found, CLIP_SHARES)
    others = {name: value for name, value in found.items() if not name.startswith(CLIP_SHARES)}
    return {
        **others,
        "samples": experiment.stored.checkpoint.samples,
        "clip_shares": shares or None,
        "learned": verdict.learned,
        "verdict": verdict.text,
    }


def record(experiment: Experiment, path: Path, seconds: float, loop: bool) -> None:
    """Write one episode as a clip or a video, by the suffix of `path`."""
    write_clip = WRITERS.get(path.suffix.lower())
    if write_clip is None:
        video.check_rendering()
    with playing(experiment, 1, seconds) as (env, actor):
        episodes = run_episodes(env, actor, _seed(experiment))
    if not episodes.survived[0]:
        steps = len(episodes.alive)
        _log.warning("The character fell after %d steps, where the recording ends.", steps)
    if write_clip:
        clip = as_clip(episodes, path.stem)
        write_clip(path, one_cycle(clip) if loop else clip, experiment.character)
    else:
        video.write_video(path, env, episodes)


def watch(experiment: Experiment, browser: bool, seconds: float) -> None:
    with playing(experiment, 1, watched=not browser) as (env, actor):  # noqa: SIM117
        with closing(live.open_viewer(env, browser)) as viewer, suppress(KeyboardInterrupt):
            live.play(env, actor, viewer, seconds)


def _seed(experiment: Experiment) -> int:
    """Return the fixed seed of evaluation, unless the user asks for other episodes."""
    seed: int = experiment.request.user.get("seed", SEED)
    return seed

"""Builds an experiment's engines and environments, and its stored policy."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import torch

from amp_isaac import ranks
from amp_isaac.config.schema import Config
from amp_isaac.engines import engine_class
from amp_isaac.engines.base import Engine, EngineSettings
from amp_isaac.engines.subset import FirstWorlds
from amp_isaac.env.environment import Environment
from amp_isaac.env.reference import Reference
from amp_isaac.errors import CheckpointError, ViewerError
from amp_isaac.evaluation import metrics
from amp_isaac.evaluation.episodes import SEED
from amp_isaac.learn.networks import Actor
from amp_isaac.run.experiment import Experiment
from amp_isaac.tasks import task_class
from amp_isaac.viewing.display import display_is_named
from amp_isaac.world.scene import Scene

_log = logging.getLogger(__name__)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Give torch this many CPU threads, and the caller's number back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def engine_settings(config: Config, num_envs: int, graphics: bool = False) -> EngineSettings:
    return EngineSettings(
        num_envs=num_envs,
        device=torch.device(config.sim_device),
        physics_hz=config.engine.physics_hz,
        threads=config.num_threads,
        graphics=graphics,
        control_hz=config.control_hz,
        integrator=config.engine.integrator,
    )


def make_reference(experiment: Experiment, device: str) -> Reference:
    config = experiment.config
    character = experiment.character.damped(config.damping_factor)
    window = config.train.prior.window
    return Reference(experiment.clips, character, window, config.control_hz, torch.device(device))


def make_environment(
    experiment: Experiment,
    num_envs: int,
    seconds: float | None = None,
    seed: int = SEED,
    training: bool = False,
    watched: bool = False,
) -> Environment:
    """Build an environment with no training aids. The caller closes it.

    Args:
        seconds: The time limit of an episode. None: the task's own.
        training: The task draws its goals as for training.
        watched: A viewer is to be opened on it.
    """
    config = experiment.config
    reference = make_reference(experiment, config.sim_device)
    seconds = seconds or task_class(config.task["name"]).episode_seconds
    with ExitStack() as on_failure:
        engine = on_failure.enter_context(closing(_make_engine(experiment, num_envs, watched)))
        env = Environment(engine, reference, config, seconds, seed, training)
        on_failure.pop_all()
    return env


@contextmanager
def training_environments(
    experiment: Experiment, seed: int, watched: bool
) -> Iterator[tuple[Environment, Environment]]:
    """Yield an environment to train in and one to evaluate in.

    They share a simulator if a process can have only one, or on a rank that never evaluates.
    """
    config = experiment.config
    counts = [config.num_envs] if ranks.index() else [config.num_envs, metrics.EPISODES]
    reference = make_reference(experiment, config.sim_device)
    with ExitStack() as stack:
        is_shared = engine_class(config.engine.name).one_per_process
        if is_shared:
            whole = stack.enter_context(closing(_make_engine(experiment, max(counts), watched)))
            engines: list[Engine] = [FirstWorlds(whole, count) for count in counts]
        else:
            engines = [_make_engine(experiment, count, watched) for count in counts]
        seconds = task_class(config.task["name"]).episode_seconds
        evaluation = Environment(engines[-1], reference, config, seconds, SEED)
        seconds = config.train.episode_seconds
        training = Environment(engines[0], reference, config, seconds, seed, training=True)
        if not is_shared:  # An environment may replace its engine, so it does the closing.
            stack.callback(training.close)
            stack.callback(evaluation.close)
        yield training, evaluation


def stored_actor(experiment: Experiment, env: Environment) -> Actor:
    """Return the actor of the experiment's checkpoint, on the device of `env`.

    It is refused unless its inputs and outputs are as many as the environment's. If they only
    have other names, the user may have meant it, so that is a warning.
    """
    assert experiment.stored
    checkpoint = experiment.stored.checkpoint
    actor = checkpoint.load_actor()
    then, now = checkpoint.inputs.actor_names, env.inputs.actor_names
    joints = actor.joints, len(env.character.joint_names)
    if len(then) != len(now) or joints[0] != joints[1]:
        raise CheckpointError(
            f"the checkpoint's networks do not fit these settings: its actor has {len(then)} "
            f"inputs and {joints[0]} joints, and they give {len(now)} and {joints[1]}. To start a "
            "new run from it, use initial_weights="
        )
    changed = [(a, b) for a, b in zip(then, now) if a != b and not a.startswith("goal ")]
    if changed:
        _log.warning("Where the policy was trained on %r, it now gets %r.", *changed[0])
    return actor.to(env.device)


def _make_engine(experiment: Experiment, num_envs: int, watched: bool) -> Engine:
    config = experiment.config
    engine, task = engine_class(config.engine.name), task_class(config.task["name"])
    if watched and engine.needs_display and not display_is_named():
        raise ViewerError("This engine's viewer needs a display. To train without, add --headless")
    character = experiment.character.damped(config.damping_factor)
    scene = Scene(character, config.randomisation, task.props, task.terrain())
    return engine(scene, engine_settings(config, num_envs, graphics=watched))

"""One process's training state: its environments, its learner and its counters."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from amp_isaac import ranks
from amp_isaac.config.layers import Layer, as_layer
from amp_isaac.env.environment import Environment
from amp_isaac.errors import CheckpointError, UserError, one_line
from amp_isaac.learn.learners import make_learner
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.nested import map_tensors
from amp_isaac.run import building
from amp_isaac.run.checkpoint import Checkpoint, TrainingState
from amp_isaac.run.experiment import Experiment, Stored
from amp_isaac.run.initial_weights import take_weights

_log = logging.getLogger(__name__)
# Schedules take at least this many iterations, so a trial run is the start of a longer one.
_SHORTEST_SCHEDULE = 100
_RANK_STRIDE = 1_000_003  # between seeds. On the CPU, torch uses only a seed's low 32 bits.
# Stored episodes go on only in a run that has the same settings under these keys and prefixes.
_EPISODE_KEYS = (
    "num_envs",
    "seed",
    "engine.name",
    "train.horizon",
    "train.prior.replay_size",
    "randomisation.",
    "observations.",
    "rewards.",
)
_DEVICE_KEYS = ("sim_device", "rl_device")


@contextmanager
def make_trainer(experiment: Experiment, watched: bool = False) -> Iterator[Trainer]:
    """Yield a trainer that is ready to iterate, and close its simulators afterwards."""
    config, stored = experiment.config, experiment.stored
    samples = stored.checkpoint.samples if stored else 0
    seed = (config.seed + samples + _RANK_STRIDE * ranks.index()) % 2**63
    torch.manual_seed(seed)
    with building.torch_threads(config.num_threads):  # noqa: SIM117
        with building.training_environments(experiment, seed, watched) as environments:
            yield Trainer(experiment, *environments)


class Trainer:
    """Runs the learner's iterations, and moves the schedules on. It writes no files.

    Attributes:
        iteration: The iterations so far, over all resumes. `samples` counts all ranks' too.
        progress: How far the schedules have come, from 0 to 1.
    """

    def __init__(self, experiment: Experiment, env: Environment, eval_env: Environment) -> None:
        self.experiment = experiment
        self.config = config = experiment.config
        self.env = env
        self.eval_env = eval_env
        reference = env.reference
        if config.rl_device != config.sim_device:
            reference = building.make_reference(experiment, config.rl_device)
        self.parts = TrainingParts(config, env, reference)
        self.learner = make_learner(self.parts)
        self.samples_per_iteration = ranks.count() * config.num_envs * config.train.horizon
        self.iteration = 0
        self.samples = 0
        self.progress = 0.0
        if experiment.stored:
            self._resume(experiment.stored)
        elif experiment.initial_weights:
            take_weights(self.parts, experiment.initial_weights)

    def iterations_left(self) -> int:
        config, limits = self.config, []
        if config.max_samples:
            limits.append(-((self.samples - config.max_samples) // self.samples_per_iteration))
        if config.max_iterations:
            limits.append(config.max_iterations - self.iteration)
        return min(limits)

    def iterate(self) -> dict[str, float]:
        """Run one iteration, and return its figures."""
        start = time.perf_counter()
        schedule_left = max(self.iterations_left(), _SHORTEST_SCHEDULE - self.iteration)
        self.parts.set_progress(self.progress)
        figures = self.learner.iterate(self.progress)
        self.iteration += 1
        self.samples += self.samples_per_iteration
        if not all(map(math.isfinite, figures.values())):
            raise UserError(
                f"training diverged in iteration {self.iteration}, and nothing of it was saved. "
                "Check the learning rates, and that the task's reward and each term are finite"
            )
        self.parts.average.update(self.iteration)
        # What remains of the schedules is spread over what remains of the run, so a resume with
        # a larger budget never turns them back.
        self.progress += (1 - self.progress) / schedule_left
        rate = self.samples_per_iteration / (time.perf_counter() - start)
        return {**figures, "samples_per_second": rate}

    def checkpoint(self, rank_states: list[dict[str, Any]], wandb_id: str | None) -> Checkpoint:
        """Return the run as it is now. `rank_states` holds each rank's `rank_state`, or none."""
        priors = [member.prior.training_state() for member in self.parts.priors]
        actor, learner = self.parts.actor.state_dict(), self.learner.state_dict()
        return Checkpoint(
            settings=as_layer(self.config),
            character=self.experiment.character.source,
            clips=self.experiment.clips,
            inputs=self.env.inputs,
            actor=self.learner.policy().state_dict(),
            critic=self.parts.critic.state_dict(),
            samples=self.samples,
            training=TrainingState(
                self.iteration, self.progress, actor, learner, priors, rank_states, wandb_id
            ),
        )

    def rank_state(self) -> dict[str, Any]:
        """Return a copy, on the CPU, of what differs between the ranks of a run."""
        random = {"cpu": torch.get_rng_state()}
        if self.parts.device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(self.parts.device)

        def copy(state: Mapping[str, Any]) -> Any:
            return map_tensors(lambda tensor: tensor.detach().to("cpu", copy=True), state)

        return {
            "environment": copy(self.env.state_dict()),
            "collector": copy(self.parts.collector.state_dict()),
            "learner": copy(self.learner.rank_state()),
            "replay": [copy(member.prior.replay.state_dict()) for member in self.parts.priors],
            "random": random,
        }

    def _resume(self, stored: Stored) -> None:
        checkpoint, state = stored.checkpoint, stored.checkpoint.training
        if state is None:
            raise CheckpointError(
                f"{stored.path} holds no training state. To play it, add test=True. To start a "
                "new run from it, give it as initial_weights="
            )
        policy, weights = building.stored_actor(self.experiment, self.env), state.actor
        if checkpoint.character != self.experiment.character.source:
            policy.target_bounds.copy_(self.parts.actor.target_bounds)
            weights = {**weights, "target_bounds": policy.target_bounds}
        self.parts.average.go_on_from(policy)
        self.iteration = state.iteration
        self.samples = checkpoint.samples
        self.progress = state.progress
        try:
            self.parts.actor.load_state_dict(weights)
            self.parts.critic.load_state_dict(checkpoint.critic)
            self.learner.load_state_dict({**state.learner, **self._given_again(checkpoint)})
            for index, member in enumerate(self.parts.priors):
                member.prior.load_training_state(state.priors[index])
            if len(state.ranks) == ranks.count() and self._can_continue_episodes(checkpoint):
                self._load_rank_state(state.ranks[ranks.index()])
            else:
                _log.info("Episodes and the replay buffer start afresh.")
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise CheckpointError(
                "the checkpoint's networks do not fit these settings. The sizes of its inputs, "
                f"layers and outputs cannot change ({one_line(error)[:160]})"
            ) from error

    def _given_again(self, checkpoint: Checkpoint) -> Layer:
        """Return the settings that the learner adapts, where the resume has given them anew."""
        now, typed = as_layer(self.config), self.experiment.request.user
        adapted = [key for key in self.learner.state_dict() if key in now]
        return {k: now[k] for k in adapted if k in typed or now[k] != checkpoint.settings[k]}

    def _can_continue_episodes(self, checkpoint: Checkpoint) -> bool:
        assert checkpoint.training
        then, now = checkpoint.settings, as_layer(self.config)
        keys = [key for key in {**then, **now} if key.startswith(_EPISODE_KEYS)]
        environment = checkpoint.training.ranks[ranks.index()]["environment"]
        return (
            self.experiment.is_unchanged()
            and all(then.get(key) == now.get(key) for key in keys)
            and all((then[key] == "cpu") == (now[key] == "cpu") for key in _DEVICE_KEYS)
            and _covers(environment, self.env.state_dict())
        )

    def _load_rank_state(self, state: Mapping[str, Any]) -> None:
        self.env.load_state_dict(state["environment"])
        self.parts.collector.load_state_dict(state["collector"])
        self.learner.load_rank_state(state["learner"])
        for member, replay in zip(self.parts.priors, state["replay"]):
            member.prior.replay.load_state_dict(replay)
        torch.set_rng_state(state["random"]["cpu"])
        if self.parts.device.type == "cuda":
            torch.cuda.set_rng_state(state["random"]["cuda"], self.parts.device)


def _covers(stored: Any, needed: Any) -> bool:
    """Whether `stored` has a tensor of the same shape for each one in the nested dicts `needed`."""
    if isinstance(needed, Tensor):
        return isinstance(stored, Tensor) and stored.shape == needed.shape
    return all(_covers(stored.get(key, {}), item) for key, item in needed.items())

"""Collects rollouts by running the actor, with exploration noise, in the environment."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Callable

import torch
from torch import Tensor

from amp_isaac.capture import Region, outside, switches
from amp_isaac.env.environment import Environment
from amp_isaac.learn.networks import Actor
from amp_isaac.learn.rollout import Rollout
from amp_isaac.nested import map_tensors
from amp_isaac.precision import fast_dtype

_RECENT_EPISODES = 100


class Collector:
    """Acts with its own copy of the actor, so that the learner is free to go on meanwhile.

    That copy is on the environment's device, so a step never waits for a GPU. It draws from the
    environment's generator alone.

    Args:
        actor: The learner's actor. Rollouts are handed over on its device.
        horizon: The steps in a rollout.
        may_capture: Whether a rollout may be replayed as CUDA graphs.

    Attributes:
        region: What runs the steps.
        waiting: A rollout that has been collected and not yet taken.
        mean_length: The steps in about the last 100 episodes, as a tensor with no dimensions.
    """

    def __init__(self, env: Environment, actor: Actor, horizon: int, may_capture: bool) -> None:
        self._env = env
        self._learners_actor = actor
        self._device = env.device
        self._actor = copy.deepcopy(actor).to(env.device)
        if fast_dtype(env.device) == torch.float32:
            self._actor.layers.use_float32()
        self._horizon = horizon
        self._noise = torch.zeros((), device=env.device)
        parts = list(env.parts().values())
        self.region = Region(
            "Collecting",
            self._run_steps,
            env.device,
            may_capture,
            variant=lambda: (env.engine, switches(parts), len(self._watchers)),
            owners=[env, *parts],
        )
        self._watchers: list[Callable[[], None]] = []
        self.waiting: Rollout | None = None
        self.mean_length = torch.zeros((), device=self._device)
        self.restart_episodes()

    def restart_episodes(self) -> None:
        self._env.reset()
        self._lengths = torch.zeros(self._env.num_envs, device=self._device)

    def call_after_each_step(self, watcher: Callable[[], None]) -> None:
        self._watchers.append(watcher)

    def copy_actor(self) -> None:
        """Act from now on as the learner's actor does at this moment."""
        self._actor.load_state_dict(self._learners_actor.state_dict())

    @torch.no_grad()
    def collect(self, noise: float) -> None:
        """Collect a rollout, with Gaussian noise of this deviation on each action."""
        self._noise.fill_(noise)
        self.waiting = self.region()
        self._count_lengths(self.waiting.steps.done)

    def take(self) -> Rollout:
        """Hand over the rollout that is waiting."""
        assert self.waiting
        device = self._learners_actor.target_bounds.device
        rollout: Rollout = map_tensors(lambda tensor: tensor.to(device), self.waiting)
        self.waiting = None
        return rollout

    def state_dict(self) -> dict[str, Any]:
        waiting = self.waiting and self.waiting.as_dict()
        return {"lengths": self._lengths, "mean_length": self.mean_length, "waiting": waiting}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = map_tensors(lambda tensor: tensor.to(self._device), state)
        self._lengths = state["lengths"]
        self.mean_length = state["mean_length"]
        self.waiting = state["waiting"] and Rollout.from_dict(state["waiting"])

    def _run_steps(self) -> Rollout:
        env, records = self._env, []
        shape = (self._horizon, env.num_envs, len(env.character.joint_names))
        for offset in self._noise * torch.randn(shape, generator=env.generator, device=env.device):
            observation, privileged = env.observation, env.privileged
            mean = self._actor.mean_action(observation)
            action = mean + offset
            _, transition = env.step(self._actor.bounded(action))
            records.append((observation, privileged, mean, action, transition))
            for watcher in self._watchers:
                outside(watcher)
        observation, privileged, mean, action, steps = map_tensors(
            lambda *each_step: torch.stack(each_step), *records
        )
        return Rollout(observation, privileged, mean, action, self._noise.clone(), steps)

    def _count_lengths(self, ended: Tensor) -> None:
        """Update the running mean of episode lengths, given where episodes ended [steps, envs]."""
        steps = torch.arange(1, len(ended) + 1, device=ended.device)[:, None]
        last_end = (ended * steps).amax(0)
        finished = (last_end + self._lengths) * (last_end > 0)
        self._lengths = self._lengths + len(ended) - finished
        count = ended.sum().float()
        share = torch.where(self.mean_length > 0, count / _RECENT_EPISODES, count).clamp(max=1)
        self.mean_length = self.mean_length.lerp(finished.sum() / count.clamp(min=1), share)

"""Runs the policy in the environment. rl-games' own loop waits for the device in every step."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from amp_isaac.rlgames.vecenv import AmpVecEnv

_RECENT_EPISODES = 100
_SCALARS = ("style", "task_reward", "follow_reward", "followed", "failed", "timed_out", "broken")


class Collector:
    """It acts with its own copy of the model, so the learner is free to go on meanwhile."""

    def __init__(self, vec_env: AmpVecEnv, model: Any, horizon: int) -> None:
        self._vec_env, self._model, self._horizon = vec_env, copy.deepcopy(model), horizon
        self._model.eval()  # or its normaliser would move
        env, device = vec_env.env, vec_env.device
        observations, actions = (env.observation_size,), (len(env.character.joint_names),)
        shapes = {
            **dict.fromkeys(["obses", "observation"], observations),
            **dict.fromkeys(["actions", "mus", "sigmas"], actions),
            **dict.fromkeys(_SCALARS, ()),
            "window": env.window_shape,
        }
        self._rollout, self._spare = (
            {k: torch.zeros(horizon, env.num_envs, *s, device=device) for k, s in shapes.items()}
            for _ in range(2)
        )
        self._rollout["next_obs"] = self._spare["next_obs"] = torch.zeros(0)
        self.has_rollout = False
        self.mean_length = torch.zeros((), device=device)  # of about the last 100 episodes
        self.restart_episodes()

    def restart_episodes(self) -> None:
        self.observation = self._vec_env.reset()
        self._lengths = torch.zeros_like(self.observation[:, 0])

    def follow(self, model: Any) -> None:
        """Act as `model` does now."""
        self._model.load_state_dict(model.state_dict())

    @torch.no_grad()
    def collect(self, noise: float) -> None:
        """`noise` is the actions' deviation. It draws from the environment's generator alone."""
        rollout, env, network = self._rollout, self._vec_env.env, self._model.a2c_network
        draws = torch.randn(rollout["mus"].shape, generator=env.generator, device=env.device)
        offsets = draws.to(self._vec_env.device) * rollout["sigmas"].fill_(noise)
        for step, offset in enumerate(offsets):
            mean = network.mu(network.actor_mlp(self._model.norm_obs(self.observation)))
            acted = {"obses": self.observation, "mus": mean, "actions": mean + offset}
            self.observation, _, _, transition = self._vec_env.step(acted["actions"])
            for name, value in {**acted, **transition}.items():
                rollout[name][step] = value
        rollout["next_obs"], self.has_rollout = self.observation, True
        self._count_lengths(rollout["failed"] + rollout["timed_out"])

    def take(self) -> dict[str, Tensor]:
        """The rollout, as [steps, envs, ...]. It stays as it is until the next one is taken."""
        self._rollout, self._spare, self.has_rollout = self._spare, self._rollout, False
        return self._spare

    def snapshot(self) -> dict[str, Tensor]:
        waiting = self._rollout if self.has_rollout else {}
        return {
            "observation": self.observation,
            "lengths": self._lengths,
            "mean_length": self.mean_length,
            **{f"rollout.{name}": tensor for name, tensor in waiting.items()},
        }

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        held = {name: tensor.to(self._vec_env.device) for name, tensor in snapshot.items()}
        self.observation, self._lengths = held["observation"], held["lengths"]
        self.mean_length = held["mean_length"].squeeze()
        self.has_rollout = "rollout.obses" in held
        if self.has_rollout:
            self._rollout = {name: held[f"rollout.{name}"].clone() for name in self._rollout}

    def _count_lengths(self, ended: Tensor) -> None:
        steps = torch.arange(1, len(ended) + 1, device=ended.device)[:, None]
        last_end = (ended * steps).amax(0)
        finished = (last_end + self._lengths) * (last_end > 0)
        self._lengths = self._lengths + len(ended) - finished
        count = ended.sum()
        share = torch.where(self.mean_length > 0, count / _RECENT_EPISODES, count).clamp(max=1)
        self.mean_length = self.mean_length.lerp(finished.sum() / count.clamp(min=1), share)

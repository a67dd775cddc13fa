"""Our environment in the form of an rl-games vectorised environment."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from rl_games.common.gym_compat import spaces
from rl_games.common.ivecenv import IVecEnv
from torch import Tensor

from amp_isaac.env.environment import Environment
from amp_isaac.errors import ConfigError
from amp_isaac.learn.rl_games.agent import WINDOW_KEY


class AmpVecEnv(IVecEnv):
    """Its actions are PD targets, and its action space is the joints' ranges.

    Observations are a dict, as for an asymmetric actor-critic: "obs" is the actor's, and "states"
    is for a central value network. The window of a broken world is NaN, so that the agent gives
    that step no reward.

    Args:
        term_weights: The weight of each reward term. The terms are added to the task's reward.
        device: The agent's device.
    """

    def __init__(self, env: Environment, term_weights: Mapping[str, float], device: str) -> None:
        if len(env.reference.groups) > 1 or len(env.styles.names) > 1:
            raise ConfigError("algo amp has one prior: for styles or body parts, use train.py")
        self._env = env
        self._term_weights = term_weights
        self._device = device

    def get_env_info(self) -> dict[str, Any]:
        inputs = self._env.inputs
        ranges = self._env.character.joint_range.nan_to_num(posinf=math.pi, neginf=-math.pi)
        return {
            "observation_space": spaces.Box(-np.inf, np.inf, (len(inputs.actor_names),)),
            "state_space": spaces.Box(-np.inf, np.inf, (len(inputs.critic_names),)),
            "action_space": spaces.Box(*ranges.T.cpu().numpy()),
        }

    def sample_reference_windows(self, count: int) -> Tensor:
        return self._env.reference.sample_windows(count)

    def reset(self) -> dict[str, Tensor]:
        self._env.reset()
        return self._observations()

    def step(self, actions: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor, dict[str, Tensor]]:
        _, step = self._env.step(actions)
        terms = (weight * step.rewards[name] for name, weight in self._term_weights.items())
        window = step.window.masked_fill(step.broken[:, None, None], math.nan)
        infos = {WINDOW_KEY: window, "time_outs": step.timed_out.to(self._device)}
        return self._observations(), sum(terms, step.task_reward), step.done, infos

    def render(self, mode: str) -> None:
        raise ConfigError("player.render: the environment amp_isaac has no viewer under rl-games")

    def _observations(self) -> dict[str, Tensor]:
        states = torch.cat([self._env.privileged, self._env.observation], -1)
        return {"obs": self._env.observation.to(self._device), "states": states.to(self._device)}

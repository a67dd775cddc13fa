"""Our environment as rl-games sees it, with its tensors on the learner's device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from rl_games.common.gym_compat import spaces
from rl_games.common.ivecenv import IVecEnv
from torch import Tensor

from amp_isaac.env.environment import Environment


class AmpVecEnv(IVecEnv):
    def __init__(self, env: Environment, device: torch.device) -> None:
        self.env, self.device = env, device
        self.after_step: Callable[[], object] = lambda: None  # where a viewer looks in

    def get_env_info(self) -> dict[str, Any]:
        actions = len(self.env.character.joint_names)
        return {
            "observation_space": spaces.Box(-np.inf, np.inf, (self.env.observation_size,)),
            "action_space": spaces.Box(-np.inf, np.inf, (actions,)),
        }

    def reset(self) -> Tensor:
        return self.env.reset().to(self.device)

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
        """The reward is the task's alone. The agent adds the style's, from the windows."""
        observation, transition = self.env.step(actions.to(self.env.device))
        self.after_step()
        infos = {name: value.to(self.device) for name, value in vars(transition).items()}
        return (
            observation.to(self.device),
            infos["task_reward"],
            transition.done.to(self.device),
            infos,
        )

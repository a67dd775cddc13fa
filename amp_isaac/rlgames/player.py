"""A trained actor as a function, and the rl-games player that restores one."""

from __future__ import annotations

from typing import Any

import torch
from rl_games.algos_torch.players import PpoPlayerContinuous
from torch import Tensor

from amp_isaac.evaluation.rollout import Policy


def mean_policy(model: Any) -> Policy:
    """The mean action of an rl-games model, in float32. It draws no random numbers."""
    network = model.a2c_network

    @torch.no_grad()
    def policy(observation: Tensor) -> Tensor:
        x: Tensor = model.norm_obs(observation.to(network.mu.weight.device))
        for layer in (*network.actor_mlp, network.mu):
            x = layer(x)
        return x.to(observation.device)

    return policy


class AmpPlayer(PpoPlayerContinuous):
    """Takes weights, not a path, since rl-games' own `restore` unpickles without limits."""

    def policy(self, weights: dict[str, Tensor]) -> Policy:
        self.model.load_state_dict(weights)
        return mean_policy(self.model)

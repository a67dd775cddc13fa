"""A trained actor as a function, and the rl-games player that restores one."""

from __future__ import annotations

import re
from typing import Any

import torch
from rl_games.algos_torch.players import PpoPlayerContinuous
from torch import Tensor, nn

from amp_isaac.evaluation.episodes import Policy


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


class _Normalize(nn.Module):
    """As rl-games' own, with the statistics frozen."""

    def __init__(self, mean: Tensor, variance: Tensor) -> None:
        super().__init__()
        self.mean, self.deviation = nn.Parameter(mean), nn.Parameter((variance + 1e-5).sqrt())

    def forward(self, observation: Tensor) -> Tensor:
        return ((observation - self.mean) / self.deviation).clamp(-5, 5)


def standalone_actor(weights: dict[str, Tensor]) -> nn.Module:
    """From the actor's own inputs to joint targets, in plain torch."""
    names = [key[: -len(".bias")] for key in weights if re.search(r"actor_mlp.*bias", key)]
    inputs = weights[f"{names[0]}.weight"].shape[1]
    moments = (weights[f"running_mean_std.running_{m}"][-inputs:].float() for m in ("mean", "var"))
    layers: list[nn.Module] = [_Normalize(*moments)]
    for name in [*names, "a2c_network.mu"]:
        rows, columns = weights[f"{name}.weight"].shape
        linear = nn.Linear(columns, rows)
        linear.load_state_dict({key: weights[f"{name}.{key}"] for key in ("weight", "bias")})
        layers += [linear, nn.ELU()]
    return nn.Sequential(*layers[:-1]).eval()


class AmpPlayer(PpoPlayerContinuous):
    """Takes weights, not a path, since rl-games' own `restore` unpickles without limits."""

    def policy(self, weights: dict[str, Tensor]) -> Policy:
        self.model.load_state_dict(weights)
        return mean_policy(self.model)

"""Keeps the first inputs from the actor. rl-games gives them all to both networks."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn


class LastInputs(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[..., -self.in_features :])


def blind_actor(network: Any, privileged: int) -> None:
    if privileged:
        whole = network.actor_mlp[0]
        first = LastInputs(whole.in_features - privileged, whole.out_features)
        nn.init.zeros_(first.bias)
        network.actor_mlp[0] = first.to(whole.weight.device)

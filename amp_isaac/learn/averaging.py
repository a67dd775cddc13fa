"""Moving averages of a network's weights. The policy that a run saves is one."""

from __future__ import annotations

import torch
from torch import nn

from amp_isaac.learn.networks import Actor


@torch.no_grad()
def move_toward_(average: nn.Module, network: nn.Module, share: float) -> None:
    """Move a copy's weights a share of the way to the network's, and take its buffers whole."""
    for weights, now in zip(average.parameters(), network.parameters()):
        weights.lerp_(now, share)
    for buffer, value in zip(average.buffers(), network.buffers()):
        buffer.copy_(value)


class AveragedActor:
    """An exponential moving average, which is free of the jitter that each update adds.

    Args:
        span: About how many iterations it reaches back. With 1, it is the actor itself.
    """

    def __init__(self, actor: Actor, span: int) -> None:
        self._actor = actor
        self._span = span
        self._average: Actor | None = None

    def policy(self) -> Actor:
        """Return a frozen copy of the average, or of the actor before its first iteration."""
        return (self._average or self._actor).frozen()

    def go_on_from(self, average: Actor) -> None:
        self._average = average.to(self._actor.target_bounds.device)

    def update(self, iteration: int) -> None:
        """Take in the actor as it is after this iteration, which counts from 1."""
        self._average = self._average or self._actor.frozen()
        move_toward_(self._average, self._actor, 1 / min(iteration, self._span))

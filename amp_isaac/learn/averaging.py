"""The policy that a run evaluates and saves: a moving average of the actor's weights."""

from __future__ import annotations

import torch

from amp_isaac.learn.networks import Actor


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

    @torch.no_grad()
    def update(self, iteration: int) -> None:
        """Take in the actor as it is after this iteration, which counts from 1."""
        average = self._average = self._average or self._actor.frozen()
        for weights, now in zip(average.parameters(), self._actor.parameters()):
            weights.lerp_(now, 1 / min(iteration, self._span))
        average.normalizer.load_state_dict(self._actor.normalizer.state_dict())

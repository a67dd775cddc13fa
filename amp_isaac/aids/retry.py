"""Retried starts, which spend more episodes on the hard moments of a clip."""

from __future__ import annotations

from torch import Tensor

from amp_isaac.env.aid import EpisodeAid
from amp_isaac.tasks import TaskContext

_SOON_SECONDS = 2.0  # A later fall is not the fault of the start.


class RetriedStarts(EpisodeAid):
    """With `chance`, starts an episode that failed soon from the same state again.

    Such episodes are short, so a clip's hard moments would otherwise get few samples.
    """

    name = "retried_starts"

    def __init__(self, chance: float, context: TaskContext) -> None:
        self._chance = chance
        self._context = context
        self._soon_steps = round(_SOON_SECONDS / context.control_period)

    def retries(self, fell: Tensor, age: Tensor) -> Tensor:
        return fell & (age <= self._soon_steps) & (self._context.uniform() < self._chance)

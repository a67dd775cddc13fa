"""How a training aid takes part in episodes. The aids themselves are in `amp_isaac.aids`."""

from __future__ import annotations

from typing import ClassVar

from torch import Tensor

from amp_isaac.env.step import Step
from amp_isaac.saved import Saved


class EpisodeAid(Saved):
    """A change to episodes that speeds up learning, and that evaluation never has.

    Every method does nothing by default. `name` is the aid's key in a checkpoint.
    """

    name: ClassVar[str]

    def set_progress(self, progress: float) -> None:
        """Follow the aid's schedule. `progress` is the share of the run that is done."""

    def choose_starts(self, rows: Tensor) -> Tensor:
        """Return the library's rows [envs] to start from, given some that were drawn at random."""
        return rows

    def reset(self, mask: Tensor, start_row: Tensor) -> None:
        """Take note that the episodes in `mask` [envs] start in these rows of the library."""

    def advance(self, step: Step) -> dict[str, Tensor]:
        """Take note of a step, and return any tensors [envs] to record with its transition."""
        return {}

    def failed(self, step: Step) -> Tensor | None:
        """Return which episodes [envs] the aid ends as failures. It follows `advance`."""
        return None

    def retries(self, fell: Tensor, age: Tensor) -> Tensor | None:
        """Return which episodes [envs] are to start from their last start again.

        Args:
            fell: [envs], true where an episode has just failed in a sound simulation.
            age: [envs], the steps that each episode has lasted.
        """
        return None

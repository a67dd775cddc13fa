"""Starts at rest in the standing pose, from which a robot's controller hands over to a policy."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.env.reference import Reference
from amp_isaac.state import Coordinates
from amp_isaac.tasks import TaskContext


class StandingStarts:
    """Makes a share of the episodes start in the standing pose, and not in a state of the clips.

    The row of the clips that is most like that pose stands for it. So such an episode has a style
    and a place in a clip, as any other has, and can be retried.
    """

    def __init__(self, share: float, reference: Reference, context: TaskContext) -> None:
        self._share = share
        self._context = context
        state, self._features, self._row = reference.standing()
        self._state = state.pack()

    def choose_starts(self, rows: Tensor) -> Tensor:
        return rows.masked_fill(self._context.uniform() < self._share, self._row)

    def replace(self, rows: Tensor, start: Coordinates, past: Tensor) -> tuple[Coordinates, Tensor]:
        """Return the start states of `rows` [envs], and their past [envs, any, features]."""
        stands = (rows == self._row)[:, None]
        packed = torch.where(stands, self._state, start.pack())
        return Coordinates.unpack(packed), torch.where(stands[..., None], self._features, past)

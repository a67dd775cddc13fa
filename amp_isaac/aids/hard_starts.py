"""Starts just before recent failures, which spend more of tracking's samples where it is hard."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.env.aid import EpisodeAid
from amp_isaac.tasks.track import Track

_RUN_UP_SECONDS = (0.3, 1.5)


class HardStarts(EpisodeAid):
    """Starts a `share` of the episodes shortly before the place where some episode last failed."""

    name = "hard_starts"
    saved = ("_failed_at",)

    def __init__(self, task: Track, share: float) -> None:
        self._task = task
        self._share = share
        self._failed_at = task.row.clone()

    def retries(self, fell: Tensor, age: Tensor) -> None:
        self._failed_at = torch.where(fell, self._task.row, self._failed_at)

    def choose_starts(self, rows: Tensor) -> Tensor:
        context = self._task.context
        library = context.library
        failed_at = self._failed_at[context.uniform(0, len(rows) - 1e-3).long()]
        run_up = (context.uniform(*_RUN_UP_SECONDS) / library.spacing).long()
        first = library.first_frames[library.clip_of_row[failed_at]]
        before = torch.maximum(failed_at - run_up, first)
        return torch.where(context.uniform() < self._share, before, rows)

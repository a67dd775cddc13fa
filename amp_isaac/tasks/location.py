"""Go to a place on the ground, and wait there for the next."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from amp_isaac.errors import require
from amp_isaac.state import State
from amp_isaac.tasks.base import TaskContext
from amp_isaac.tasks.targets import ARRIVED, TargetTask, direction, ring

_CHANGE_SECONDS = (5.0, 10.0)


class Location(TargetTask):
    """The AMP paper's target location task. A new target is at most `max_distance` metres away."""

    saved = ("_countdown",)

    def __init__(self, context: TaskContext, max_distance: float = 10.0) -> None:
        super().__init__(context)
        require(0 < max_distance < math.inf, "task.max_distance", max_distance, "positive")
        self._max_distance, self._countdown = max_distance, context.zeros()

    def reward(self, state: State) -> Tensor:
        return self.approach_reward(state)

    def reset(self, mask: Tensor, state: State) -> None:
        super().reset(mask, state)
        self._draw(mask, state)

    def advance(self, state: State) -> None:
        super().advance(state)
        if not self.steered:
            self._countdown -= self.context.control_period
            self._draw(self._countdown <= 0, state)

    def succeeded(self, state: State) -> Tensor:
        return self.offset(state).norm(dim=-1) < ARRIVED

    def markers(self, state: State) -> Tensor:
        return ring(self.target)

    def _draw(self, mask: Tensor, state: State) -> None:
        uniform = self.context.uniform
        offset = uniform(0, self._max_distance)[:, None] * direction(uniform(-math.pi, math.pi))
        target = pad(state.coordinates.root_pos[:, :2] + offset, (0, 1))
        self.target = torch.where(mask[:, None], target, self.target)
        self._countdown = torch.where(mask, uniform(*_CHANGE_SECONDS), self._countdown)


TASK = Location

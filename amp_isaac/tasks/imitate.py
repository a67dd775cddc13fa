"""No goal: the style reward alone."""

from __future__ import annotations

from torch import Tensor

from amp_isaac.state import State
from amp_isaac.tasks.base import Task


class Imitate(Task):
    has_goal = False

    def reward(self, state: State) -> Tensor:
        return self.context.zeros()


TASK = Imitate

"""Run straight ahead, over gaps and up and down steps."""

from __future__ import annotations

import random

from amp_isaac.tasks.courses import Course
from amp_isaac.world.terrain import Block

_SPACING, _GAP = (3.0, 5.0), (0.3, 0.7)  # metres
_STEP, _HIGHEST = 0.25, 0.5


class Obstacles(Course):
    saved = ()
    speed = 2.5
    width = 8.0
    counts = (60, 80, 50)
    foothold = (0.1, 0.4)

    @staticmethod
    def following(last: Block, difficulty: float, draws: random.Random) -> Block:
        end = last.end + draws.uniform(*_SPACING)
        if draws.random() < 0.5:
            return Block(last.end + difficulty * draws.uniform(*_GAP), end, last.top)
        step = difficulty * draws.uniform(-_STEP, _STEP)
        return Block(
            last.end, end, last.top + (step if 0 <= last.top + step <= _HIGHEST else -step)
        )


TASK = Obstacles

"""Walk straight ahead, from stone to stone."""

from __future__ import annotations

import random

from amp_isaac.tasks.courses import Course
from amp_isaac.world.terrain import Block

_LENGTH, _GAP = (0.5, 0.7), (0.15, 0.3)  # metres


class SteppingStones(Course):
    saved = ()
    speed = 1.0
    width = 1.0
    counts = (80, 120, 70)
    foothold = (0.3, 0.55)

    @staticmethod
    def following(last: Block, difficulty: float, draws: random.Random) -> Block:
        gap, length = draws.uniform(*_GAP), draws.uniform(*_LENGTH)
        return Block(last.end + difficulty * gap, last.end + gap + length, 0.0)


TASK = SteppingStones

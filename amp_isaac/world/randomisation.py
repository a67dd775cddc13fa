"""How worlds differ from each other and from the model, so that a policy copes with a real one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import List, NamedTuple, Optional

import torch
from torch import Tensor

from amp_isaac.errors import require, require_positive

_MAX_DELAY = 0.2  # seconds


class Variation(NamedTuple):
    """What each world [envs] keeps for a whole run."""

    friction: Tensor
    added_mass: Tensor  # kg, at the root's centre of mass
    gain: Tensor  # a factor on the stiffness and the damping of every drive
    delay: Tensor  # seconds


@dataclass
class Randomisation:
    """`randomisation`; see cfg/randomisation/robot.yaml."""

    friction: Optional[List[float]] = None
    added_mass: Optional[List[float]] = None
    gains: Optional[List[float]] = None
    action_delay: Optional[List[float]] = None
    push_speed: float = 0.0
    push_seconds: float = 15.0
    sensor_noise: float = 0.0

    def __post_init__(self) -> None:
        at = "randomisation."
        for key in ("friction", "added_mass", "gains", "action_delay"):
            span = getattr(self, key)
            is_range = span is None or (
                len(span) == 2 and -math.inf < span[0] <= span[1] < math.inf
            )
            require(is_range, at + key, span, "[low,high] or null")
        require_positive(self, at, "friction", "gains", "push_seconds")
        soonest, latest = self.action_delay or (0, 0)
        is_short = soonest >= 0 and latest <= _MAX_DELAY
        require(is_short, at + "action_delay", self.action_delay, f"0 to {_MAX_DELAY} s")
        for key in ("push_speed", "sensor_noise"):
            require(
                0 <= getattr(self, key) < math.inf, at + key, getattr(self, key), "zero or more"
            )

    def variation(self, count: int) -> Variation:
        """Spread evenly, so that a few worlds cover the ranges, whatever `count` is."""
        spans = [self.friction, self.added_mass, self.gains, self.action_delay]
        low, high = torch.tensor([s or [d, d] for s, d in zip(spans, (1, 0, 1, 0))]).float().T
        shares = torch.quasirandom.SobolEngine(len(spans), scramble=True, seed=0).draw(count)
        return Variation(*low.lerp(high, shares).T)

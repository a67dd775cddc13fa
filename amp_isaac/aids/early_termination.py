"""Early termination of an episode whose character has begun to fall."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.env.aid import EpisodeAid
from amp_isaac.env.reference import Reference
from amp_isaac.env.step import Step
from amp_isaac.motion.features import GRAVITY_UP, ROOT_HEIGHT

_HEIGHT_SHARE = 0.8  # of the lowest that the root is in any clip
_EXTRA_LEAN = 0.6  # radians past the most that the root leans in any clip
_SOFT_HEIGHT, _SOFT_LEAN = 0.04, 0.03  # of the least height, and of gravity's upward part


class EarlyTermination(EpisodeAid):
    """Fails an episode once the root is much lower, or leans much more, than in any clip.

    Without it a fall ends when a body lands. That takes some 20 steps more, which teach nothing.

    Args:
        until: The share of the run for which it acts.
    """

    name = "early_termination"

    def __init__(self, reference: Reference, until: float) -> None:
        self._until = until
        self._is_on = True
        self._least_height = _HEIGHT_SHARE * float(reference.features[:, ROOT_HEIGHT].min())
        lean = (-reference.features[:, GRAVITY_UP].max()).clamp(-1, 1).acos() + _EXTRA_LEAN
        self._most_gravity_up = -float(lean.cos()) if lean < torch.pi else torch.inf

    def set_progress(self, progress: float) -> None:
        self._is_on = progress < self._until

    def failed(self, step: Step) -> Tensor | None:
        if not self._is_on:
            return None
        too_low = step.features[:, ROOT_HEIGHT] < self._least_height
        return too_low | (step.features[:, GRAVITY_UP] > self._most_gravity_up)

    def survival(self, features: Tensor) -> Tensor:
        """Return a smooth step [...] from 1 to 0 where `failed` has a sharp one, for gradients."""
        if not self._is_on:
            return torch.ones_like(features[..., ROOT_HEIGHT])
        above = (features[..., ROOT_HEIGHT] / self._least_height - 1) / _SOFT_HEIGHT
        upright = (self._most_gravity_up - features[..., GRAVITY_UP]) / _SOFT_LEAN
        return above.sigmoid() * upright.sigmoid()

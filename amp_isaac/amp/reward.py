"""The reward that the policy maximises: a weighted sum of the task, the style and any terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class RewardWeights:
    task: float
    style: float
    terms: Mapping[str, float] = field(default_factory=dict)

    def total(self, task: Tensor, style: Tensor, terms: Mapping[str, Tensor]) -> Tensor:
        """Return the weighted sum of rewards that all have one shape."""
        total = self.task * task + self.style * style
        for name, weight in self.terms.items():
            total = total + weight * terms[name]
        return total

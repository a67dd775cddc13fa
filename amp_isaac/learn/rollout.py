"""A rollout: the experience of one iteration."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from amp_isaac.env.environment import Transition


@dataclass(frozen=True)
class Rollout:
    """`train.horizon` steps of every environment. Each tensor is [steps, envs, ...]."""

    observation: Tensor  # what the actor acted on
    privileged: Tensor  # what only the critic saw at that moment
    mean_action: Tensor  # the actor's output, before its bounds
    action: Tensor  # that output with exploration noise
    noise: Tensor  # with no dimensions: the standard deviation of the noise, in radians
    steps: Transition  # what each action led to

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "steps": vars(self.steps)}

    @staticmethod
    def from_dict(fields: Mapping[str, Any]) -> Rollout:
        return Rollout(**{**fields, "steps": Transition(**fields["steps"])})

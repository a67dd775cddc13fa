"""Clip following: a reward for keeping up with the clip that an episode began in.

A discriminator is content with any part of a clip, so a policy would stand instead of flipping.
The policy never sees its place in the clip, and must tell it from its own state.
"""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.env.aid import EpisodeAid
from amp_isaac.env.reference import Reference
from amp_isaac.env.step import Step
from amp_isaac.motion.cursor import Cursor
from amp_isaac.schedule import Schedule

# What it records with each transition.
REWARD = "follow_reward"  # from 0 to 1
ROW = "follow_row"  # the library's row that the episode has got to
ACTIVE = "follow_active"  # false once the episode has been asked for another style than its clip's

_PACES = (4, 3, 5, 2)  # rows in a step, of which 4 is the clip's own pace


def paced_cursor(reference: Reference) -> Cursor:
    return Cursor(reference.character, reference.library, reference.features, _PACES)


class ClipFollowing(EpisodeAid):
    """Keeps each episode's place in its clip, and records the reward for following it.

    Args:
        weight: The share of the style reward that is for following.
        strict_from: From this weight up, an episode that strays from its clip fails. None: never.
        device: The learner's, where `blend` is called.

    Attributes:
        weight: The share now, as a tensor with no dimensions.
        is_strict: Whether straying fails an episode now.
    """

    name = "clip_following"
    saved = ("row", "active")

    def __init__(
        self,
        reference: Reference,
        num_envs: int,
        weight: Schedule,
        strict_from: float | None,
        device: torch.device,
    ) -> None:
        self._reference = reference
        self._schedule = weight
        self._strict_from = strict_from
        self.row = reference.style_of_row.new_zeros(num_envs)
        self.active = torch.ones_like(self.row, dtype=torch.bool)
        self._strayed = ~self.active
        self._cursor = paced_cursor(reference)
        self.weight = torch.zeros((), device=device)
        self.set_progress(0)

    def set_progress(self, progress: float) -> None:
        weight = self._schedule(progress)
        self.weight.fill_(weight)
        self.is_strict = self._strict_from is not None and weight >= self._strict_from

    def reset(self, mask: Tensor, start_row: Tensor) -> None:
        self.row = torch.where(mask, start_row, self.row)
        self.active = self.active | mask

    def advance(self, step: Step) -> dict[str, Tensor]:
        followed = self._cursor.follow(self.row, step.features)
        self.row, self._strayed = followed.row, followed.has_strayed()
        recorded = {REWARD: followed.reward, ROW: self.row, ACTIVE: self.active}
        self.active = self.active & (step.style == self._reference.style_of_row[self.row])
        return recorded

    def failed(self, step: Step) -> Tensor | None:
        return self._strayed & self.active if self.is_strict else None

    def blend(self, style_reward: Tensor, recorded: dict[str, Tensor]) -> Tensor:
        """Return the style reward with its share for following, where an episode still follows."""
        return style_reward.lerp(recorded[REWARD], self.weight * recorded[ACTIVE])

"""Clip following: a reward for keeping up with the clip that an episode began in.

A discriminator is content with any part of a clip, so a policy would stand instead of flipping.
The policy never sees its place in the clip, and must tell it from its own state.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac.env.aid import EpisodeAid
from amp_isaac.env.features import (
    ROOT_HEIGHT,
    ROOT_SPIN,
    ROOT_TILT,
    ROOT_VELOCITY,
    described_features,
    joint_features,
)
from amp_isaac.env.reference import Reference
from amp_isaac.env.step import Step
from amp_isaac.motion.library import ROWS_PER_STEP
from amp_isaac.schedule import Schedule

# What it records with each transition.
REWARD = "follow_reward"  # from 0 to 1
ROW = "follow_row"  # the library's row that the episode has got to
ACTIVE = "follow_active"  # false once the episode has been asked for another style than its clip's

_PACES = (4, 3, 5, 2)  # rows in a step, of which 4 is the clip's own pace
_STRAYED = 3.0  # an error as when the root tilts 50° from the clip's, or the limbs are far off
_SOFT_STRAYED = 0.3
# The weights of squared errors. Lengths and speeds are taken relative to the root's mean height.
_TILT_WEIGHT = 4.0
_HEIGHT_WEIGHT = 15.0
_KEY_BODY_WEIGHT = 20.0
_VELOCITY_WEIGHT = 0.5
_SPIN_WEIGHT = 0.08
_JOINT_WEIGHT = 20.0


class Followed(NamedTuple):
    """Where a step has got to in its clip, and how well. Each tensor is [envs]."""

    row: Tensor
    reward: Tensor
    error: Tensor  # of the root's pose or of the hands and feet, whichever is larger

    def survival(self) -> Tensor:
        """Return a smooth step from 1 to 0 where an episode strays, for gradients."""
        return ((_STRAYED - self.error) / _SOFT_STRAYED).sigmoid()


class Follower:
    """Moves a place in the clips on by one step, at whichever pace fits a state best."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._later = torch.stack([reference.library.later(pace) for pace in _PACES], -1)
        # A slow pace earns less, or standing still would pass for following.
        self._credit = (self._later.new_tensor(_PACES) / ROWS_PER_STEP).clamp(max=1).sqrt()
        self._error_weights = error_weights(reference)

    def follow(self, row: Tensor, features: Tensor) -> Followed:
        """Go on from rows of the library [envs], given the features [envs, any] after a step."""
        rows = self._later.index_select(0, row)
        gaps = self._reference.features_at(rows) - features[:, None]
        errors = gaps.square() @ self._error_weights.T  # [envs, paces, 4]
        reward, pace = (torch.exp(-errors).mean(-1) * self._credit).max(-1, keepdim=True)
        error = errors[..., :2].amax(-1).gather(1, pace)
        return Followed(rows.gather(1, pace)[:, 0], reward[:, 0], error[:, 0])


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
        self._follower = Follower(reference)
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
        self.row, reward, error = self._follower.follow(self.row, step.features)
        self._strayed = error > _STRAYED
        recorded = {REWARD: reward, ROW: self.row, ACTIVE: self.active}
        self.active = self.active & (step.style == self._reference.style_of_row[self.row])
        return recorded

    def failed(self, step: Step) -> Tensor | None:
        return self._strayed & self.active if self.is_strict else None

    def blend(self, style_reward: Tensor, recorded: dict[str, Tensor]) -> Tensor:
        """Return the style reward with its share for following, where an episode still follows."""
        return style_reward.lerp(recorded[REWARD], self.weight * recorded[ACTIVE])


def error_weights(reference: Reference) -> Tensor:
    """Return [4, features]: for the root's pose, hands and feet, the root's motion, and joints."""
    character, size = reference.character, reference.features[:, ROOT_HEIGHT].mean()
    weights = reference.features.new_zeros(4, reference.features.shape[-1])
    root_pose, key_bodies, root_motion, joints = weights
    root_pose[ROOT_TILT] = _TILT_WEIGHT
    root_pose[ROOT_HEIGHT] = _HEIGHT_WEIGHT / size**2
    of_bodies = [i for i, f in enumerate(described_features(character)) if f.body is not None]
    key_bodies[of_bodies] = _KEY_BODY_WEIGHT / size**2 / max(1, len(character.key_bodies))
    root_motion[ROOT_VELOCITY] = _VELOCITY_WEIGHT / size
    root_motion[ROOT_SPIN] = _SPIN_WEIGHT
    angles, _ = joint_features(joints, len(character.joint_names))
    angles.fill_(_JOINT_WEIGHT / len(character.joint_names))
    return weights

"""A cursor into the clips, and the tracking reward: how near a state is to a row of the library.

`task=track` moves it at the clip's own pace. Clip following, a training aid, lets it go faster or
slower.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from amp_isaac.character.model import Character
from amp_isaac.motion.features import (
    ROOT_HEIGHT,
    ROOT_SPIN,
    ROOT_TILT,
    ROOT_VELOCITY,
    described_features,
    joint_features,
)
from amp_isaac.motion.library import ROWS_PER_STEP, MotionLibrary

_STRAYED = 3.0  # an error as when the root tilts 50° from the clip's, or the limbs are far off
_SOFT_STRAYED = 0.3
# The weights of squared errors. Lengths and speeds are taken relative to the root's mean height.
_TILT_WEIGHT = 4.0
_HEIGHT_WEIGHT = 15.0
_KEY_BODY_WEIGHT = 20.0
_VELOCITY_WEIGHT = 0.5
_SPIN_WEIGHT = 0.08
_JOINT_WEIGHT = 20.0
_LEAST_SQUARED_DISTANCE = 0.05


class Followed(NamedTuple):
    """Where a step has got to in its clip, and how well. Each tensor is [envs]."""

    row: Tensor
    reward: Tensor  # from 0 to 1
    error: Tensor  # of the root's pose or of the hands and feet, whichever is larger

    def has_strayed(self) -> Tensor:
        return self.error > _STRAYED

    def survival(self) -> Tensor:
        """Return a smooth step from 1 to 0 where an episode strays, for gradients."""
        return ((_STRAYED - self.error) / _SOFT_STRAYED).sigmoid()


class Cursor:
    """Moves places in the clips on by one control step, and scores states against them.

    Args:
        features: [rows, features], of each row of the library.
        paces: How many rows a step may move on. It takes whichever fits the state best.
    """

    def __init__(
        self,
        character: Character,
        library: MotionLibrary,
        features: Tensor,
        paces: Sequence[int] = (ROWS_PER_STEP,),
    ) -> None:
        self._features = features
        self._later = torch.stack([library.later(pace) for pace in paces], -1)
        # A slow pace earns less, or standing still would pass for following.
        self._credit = (self._later.new_tensor(paces) / ROWS_PER_STEP).clamp(max=1).sqrt()
        self._error_weights = error_weights(character, features)

    def next_row(self, row: Tensor) -> Tensor:
        """Return the rows one step on, at the first of the paces."""
        return embedding(row, self._later)[..., 0]

    def errors(self, row: Tensor, features: Tensor) -> Tensor:
        """Return the squared errors [..., 4] of `error_weights`, of states against rows [...]."""
        return (embedding(row, self._features) - features).square() @ self._error_weights.T

    def compare(self, row: Tensor, features: Tensor) -> Followed:
        """Score states [..., features] against rows [...] of the library."""
        errors = self.errors(row, features)
        return Followed(row, torch.exp(-errors).mean(-1), errors[..., :2].amax(-1))

    def follow(self, row: Tensor, features: Tensor) -> Followed:
        """Go on from rows [envs], given the features [envs, any] after a step."""
        rows, rewards, errors = self.compare(embedding(row, self._later), features[:, None])
        reward, pace = (rewards * self._credit).max(-1, keepdim=True)
        return Followed(rows.gather(1, pace)[:, 0], reward[:, 0], errors.gather(1, pace)[:, 0])


def rounded_distance(squared_error: Tensor) -> Tensor:
    """Return the root of a weighted squared error, with its point at zero rounded off."""
    return (squared_error + _LEAST_SQUARED_DISTANCE).sqrt()


def error_weights(character: Character, features: Tensor) -> Tensor:
    """Return [4, features]: for the root's pose, hands and feet, the root's motion, and joints."""
    size = features[:, ROOT_HEIGHT].mean()
    weights = features.new_zeros(4, features.shape[-1])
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

"""Keeps each episode's place in the clip that it began in, and rewards keeping up with the clip.

A discriminator is content with any part of a clip, so a policy would stand instead of flipping.
This is for training alone: the policy never sees the place, and must tell it from its own state.
"""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.env.features import ROOT_HEIGHT, ROOT_SPIN, ROOT_TILT, ROOT_VELOCITY, joint_features
from amp_isaac.env.reference import Reference
from amp_isaac.motion.library import ROWS_PER_STEP

_PACES = (4, 3, 5, 2)  # rows in a step, of which 4 is the clip's own pace
_STRAYED = 3.0  # as when the root tilts 50 degrees from the clip's, or hands and feet are far off


class Follower:
    def __init__(self, reference: Reference, rows: Tensor) -> None:
        self._reference, self.row = reference, rows
        self._later = torch.stack([reference.library.later(pace) for pace in _PACES], -1)
        self._credit = (rows.new_tensor(_PACES) / ROWS_PER_STEP).clamp(max=1).sqrt()
        # The error of the root's pose, of hands and feet, of the root's motion, and of the joints.
        self._terms = torch.zeros(4, reference.features.shape[-1], device=rows.device)
        root, ends, motion, joints = self._terms
        count, size = (
            len(reference.character.joint_names),
            reference.features[:, ROOT_HEIGHT].mean(),
        )
        root[ROOT_TILT], root[ROOT_HEIGHT] = 4, 15 / size**2
        motion[ROOT_VELOCITY], motion[ROOT_SPIN] = 0.5 / size, 0.08
        ends[ROOT_SPIN.stop : -2 * count] = (
            20 / size**2 / max(1, len(reference.character.key_bodies))
        )
        joint_features(joints, count)[0][:] = 20 / count

    def reset(self, mask: Tensor, rows: Tensor) -> None:
        self.row = torch.where(mask, rows, self.row)

    def advance(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Move on at the pace that fits best. Returns a reward from 0 to 1, and who has strayed."""
        rows = self._later.index_select(0, self.row)
        errors = (self._reference.features_at(rows) - features[:, None]).square() @ self._terms.T
        reward, pace = (torch.exp(-errors).mean(-1) * self._credit).max(-1, keepdim=True)
        self.row = rows.gather(1, pace)[:, 0]
        return reward[:, 0], errors[..., :2].amax(-1).gather(1, pace)[:, 0] > _STRAYED

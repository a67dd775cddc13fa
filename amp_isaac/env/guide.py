"""What a controller that tracked the clips would do. Early in a run the actor is drawn toward it.

The style reward is one number for all joints, so finding each joint's part takes many samples,
and a policy settles for a clip's easy moments first. The guide names a target for every joint.
It knows nothing of balance, which is left to the reward.
"""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.env.features import joint_features

CANDIDATES = 256  # windows of the clips, drawn afresh for each rollout


def nearest(states: Tensor, candidates: Tensor) -> Tensor:
    """For each of `states` [n, features], the index of the nearest of `candidates`."""
    return torch.addmm(candidates.square().sum(-1), states, candidates.T, alpha=-2).min(-1).indices


def guide_targets(character: Character, following: Tensor) -> Tensor:
    """The PD targets [n, joints] that lead to the states `following` [n, features]."""
    angle, velocity = joint_features(following, len(character.joint_names))
    # A drive lags its target by damping over stiffness.
    return angle + character.damping / character.stiffness * velocity

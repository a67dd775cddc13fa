"""What a controller that tracked the clips would do. Early in a run the actor is drawn toward it.

The style reward is one number for all joints, so finding each joint's part takes many samples,
and a policy settles for a clip's easy moments first. The guide names a target for every joint.
It knows nothing of balance, which is left to the reward.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.env.features import joint_features

CANDIDATES = 256  # windows of the clips, drawn afresh for each rollout


def guide_targets(
    character: Character, states: Tensor, candidates: Tensor, normalize: Callable[[Tensor], Tensor]
) -> Tensor:
    """PD targets [n, joints] that go on from `states` [n, features] as the nearest candidate does.

    `candidates` are windows [m, window, features].
    """
    starts = normalize(candidates[:, -2])
    distances = torch.addmm(starts.square().sum(-1), normalize(states), starts.T, alpha=-2)
    angle, velocity = joint_features(candidates[:, -1], len(character.joint_names))
    # A drive lags its target by damping over stiffness.
    targets = angle + character.damping / character.stiffness * velocity
    return targets.index_select(0, distances.min(-1).indices)

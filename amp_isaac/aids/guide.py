"""The guide: behaviour cloning toward the PD targets that would carry on the nearest clip.

The style reward is one number for all joints, so finding each joint's part takes many samples,
and a policy settles for a clip's easy moments first. The guide names a target for every joint.
It knows nothing of balance, which is left to the reward.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac.aids import following
from amp_isaac.amp.priors import Priors
from amp_isaac.character.model import Character
from amp_isaac.env.environment import Transition
from amp_isaac.env.features import joint_features
from amp_isaac.env.reference import Reference
from amp_isaac.schedule import Schedule

_CANDIDATES = 256  # windows of the clips to search, drawn afresh for each rollout


class Cloning(NamedTuple):
    """A behaviour cloning loss: target actions [..., joints], and the weight of each."""

    targets: Tensor
    weights: Tensor

    def loss(self, mean_action: Tensor) -> Tensor:
        """Return the weighted squared error [...], summed over joints."""
        return (self.weights * (mean_action - self.targets).square()).sum(-1)


class Guide:
    """Gives the actor a target action for each state that it has acted on.

    Args:
        reference: The clips, on the learner's device.
        priors: One for each of the reference's groups. Its normaliser defines "nearest".
        fading: The weight of the loss.
        least_weight: The weight never falls below this.
    """

    def __init__(
        self, reference: Reference, priors: Priors, fading: Schedule, least_weight: float
    ) -> None:
        self._reference = reference
        self._priors = priors
        self._fading = fading
        self._least_weight = least_weight
        shape = len(reference.groups), len(reference.character.joint_names)
        self._joints_of_group = reference.features.new_zeros(shape)
        for joints, group in zip(self._joints_of_group, reference.groups):
            joints[group.joints] = 1

    def weight(self, progress: float) -> float:
        return max(self._fading(progress), self._least_weight)

    def targets(self, steps: Transition, along_clip: bool) -> tuple[Tensor, Tensor]:
        """Find the target action for each step of a rollout.

        Args:
            steps: Transitions, as [steps, envs, ...].
            along_clip: Lead an episode that follows its clip to the frame that it has got to, in
                place of the nearest one.

        Returns:
            The PD targets [steps, envs, joints], and as many weights: 1 where there is a target.
        """
        character, acted_on = self._reference.character, steps.window[:, :, -2]
        targets = acted_on.new_zeros(*acted_on.shape[:2], len(character.joint_names))
        has_target = torch.zeros_like(targets)
        for index, (member, joints) in enumerate(zip(self._priors, self._joints_of_group)):
            candidates = self._reference.sample_windows(_CANDIDATES, index)
            states = (acted_on.flatten(0, 1), candidates[:, -2])
            rows = nearest(*(member.prior.normalized(member.select(x)) for x in states))
            own = (steps.style == member.style)[..., None] * joints
            leading = pd_targets(character, candidates[:, -1]).index_select(0, rows)
            targets.addcmul_(own, leading.view_as(targets))
            has_target += own
        if along_clip:
            followed = pd_targets(character, self._reference.features_at(steps.aids[following.ROW]))
            targets = torch.where(steps.aids[following.ACTIVE][..., None], followed, targets)
        return targets, has_target


def nearest(states: Tensor, candidates: Tensor) -> Tensor:
    """Return, for each of `states` [n, features], the index of the nearest of `candidates`."""
    return torch.addmm(candidates.square().sum(-1), states, candidates.T, alpha=-2).min(-1).indices


def pd_targets(character: Character, features: Tensor) -> Tensor:
    """Return the PD targets [..., joints] that lead to the states with these features."""
    angle, velocity = joint_features(features, len(character.joint_names))
    # A drive lags its target by damping over stiffness.
    return angle + character.damping / character.stiffness * velocity

"""The guide: behaviour cloning toward the PD targets that would carry on the nearest clip.

The style reward is one number for all joints, so finding each joint's part takes many samples,
and a policy settles for a clip's easy moments first. The guide names a target for every joint.
Its targets know nothing of balance, which is left to the learner.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac.aids import following
from amp_isaac.amp.priors import Priors
from amp_isaac.character.loads import firmness
from amp_isaac.env.environment import Transition
from amp_isaac.env.reference import Reference
from amp_isaac.motion.features import columns_of, joint_features, pd_targets
from amp_isaac.schedule import Schedule

_CANDIDATES = 256  # windows of the clips to search, drawn afresh for each rollout


class Cloning(NamedTuple):
    """A behaviour cloning loss: target actions [..., joints], and the weight of each."""

    targets: Tensor
    weights: Tensor

    def loss(self, mean_action: Tensor) -> Tensor:
        """Return the weighted squared error [...], summed over joints."""
        return (self.weights * (mean_action - self.targets).square()).sum(-1)


class Lead(NamedTuple):
    """Where the clips would have led in each step. Both tensors are [steps, envs, features]."""

    features: Tensor
    weights: Tensor  # the guide's present weight, or 0 for a feature that no clip speaks for


class Guide:
    """Gives the actor a target action for each state that it has acted on.

    Args:
        reference: The clips, on the learner's device.
        priors: One for each of the reference's groups. Its normaliser defines "nearest".
        fading: The weight of the loss.
        least_weight: The weight never falls below this.

    Attributes:
        weight: The weight now, as a tensor with no dimensions.
        is_on: Whether that is above 0.
    """

    def __init__(
        self, reference: Reference, priors: Priors, fading: Schedule, least_weight: float
    ) -> None:
        self._reference = reference
        self._priors = priors
        self._fading = fading
        self._least_weight = least_weight
        self._firmness = firmness(reference.character)
        shape = len(reference.groups), reference.features.shape[1]
        self._columns_of_group = reference.features.new_zeros(shape)
        for columns, group in zip(self._columns_of_group, reference.groups):
            columns[columns_of(reference.character, group.joints, group.has_root)] = 1
        self.weight = reference.features.new_zeros(())
        self.set_progress(0)

    def set_progress(self, progress: float) -> None:
        weight = max(self._fading(progress), self._least_weight)
        self.weight.fill_(weight)
        self.is_on = weight > 0

    @torch.no_grad()
    def lead(self, steps: Transition, along_clip: bool) -> Lead:
        """Find the state of a clip that each step of a rollout should have led to.

        Args:
            steps: Transitions, as [steps, envs, ...].
            along_clip: Lead an episode that follows its clip to the frame that it has got to, in
                place of the nearest one.
        """
        acted_on = steps.window[:, :, -2]
        features, is_led = acted_on.new_zeros(2, *acted_on.shape)
        for index, (member, columns) in enumerate(zip(self._priors, self._columns_of_group)):
            candidates = self._reference.sample_windows(_CANDIDATES, index)
            states = (acted_on.flatten(0, 1), candidates[:, -2])
            rows = nearest(*(member.prior.normalized(member.select(x)) for x in states))
            own = (steps.style == member.style)[..., None] * columns
            features.addcmul_(own, candidates[:, -1].index_select(0, rows).view_as(features))
            is_led += own
        if along_clip:
            followed = self._reference.features_at(steps.aids[following.ROW])
            features = torch.where(steps.aids[following.ACTIVE][..., None], followed, features)
        return Lead(features, self.weight * is_led)

    def cloning(self, lead: Lead) -> Cloning:
        """Return the loss toward the PD targets that go with a lead.

        The targets ignore the load under which a soft drive sags, so such a joint is guided less.
        """
        weights, _ = joint_features(lead.weights, len(self._firmness))
        targets = pd_targets(self._reference.character, lead.features)
        return Cloning(targets, weights * self._firmness)


def nearest(states: Tensor, candidates: Tensor) -> Tensor:
    """Return, for each of `states` [n, features], the index of the nearest of `candidates`."""
    return torch.addmm(candidates.square().sum(-1), states, candidates.T, alpha=-2).min(-1).indices

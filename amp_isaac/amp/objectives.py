"""What the discriminator minimises, and the reward that goes with it. Scores are [batch]."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, softplus


def least_squares_loss(reference: Tensor, policy: Tensor) -> Tensor:
    """Push reference scores to +1 and policy scores to -1."""
    return (reference - 1).square().mean() + (policy + 1).square().mean()


def least_squares_reward(score: Tensor) -> Tensor:
    return (1 - 0.25 * (score - 1).square()).clamp(min=0)


def sloped_least_squares_reward(score: Tensor) -> Tensor:
    """The same reward, but where that is 0 and flat, this one goes on falling along its tangent."""
    return 1 - 0.5 * huber_loss(score, torch.ones_like(score), reduction="none", delta=2.0)


def cross_entropy_loss(reference: Tensor, policy: Tensor) -> Tensor:
    """GAIL's loss: a score is the logit of coming from the reference."""
    return softplus(-reference).mean() + softplus(policy).mean()


def cross_entropy_reward(score: Tensor) -> Tensor:
    return -2 * (1 - score.sigmoid()).clamp(min=1e-4).log()


def gradient_penalty(scores: Tensor, inputs: Tensor) -> Tensor:
    """Return the mean squared length of each score's gradient with respect to its own input."""
    (gradient,) = torch.autograd.grad(scores.sum(), inputs, create_graph=True)
    return gradient.square().flatten(1).sum(-1).mean()


@dataclass(frozen=True)
class Objective:
    """A loss, with the reward and the gradient penalty's weights that go with it."""

    loss: Callable[[Tensor, Tensor], Tensor]
    reward: Callable[[Tensor], Tensor]
    sloped_reward: Callable[[Tensor], Tensor]  # for a learner that follows its gradient
    penalty_weights: tuple[float, float]  # at the start of a run, and at its end


# A strong penalty teaches balance quickly, and a weak one teaches detail. Near a score of zero,
# cross-entropy is least squares with 8 times the penalty.
OBJECTIVES = {
    "least_squares": Objective(
        least_squares_loss, least_squares_reward, sloped_least_squares_reward, (1000.0, 10.0)
    ),
    "cross_entropy": Objective(
        cross_entropy_loss, cross_entropy_reward, cross_entropy_reward, (125.0, 1.25)
    ),
}

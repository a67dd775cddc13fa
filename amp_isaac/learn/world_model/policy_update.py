"""Trains the actor by back-propagating imagined returns, and the critic on the same returns."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.character.loads import firmness
from amp_isaac.learn.muon import Muon
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.learn.rollout import Rollout
from amp_isaac.learn.world_model.imagination import Imagined
from amp_isaac.motion.cursor import error_weights, rounded_distance
from amp_isaac.motion.features import ROOT_HEIGHT
from amp_isaac.tasks.velocity import joystick_velocity

# Penalty terms could make a fall pay. With any, a step also earns this share of the style's weight.
_ALIVE_REWARD = 0.5
_STRAYING_WEIGHT = 5.0  # of the root's distance from the guide's lead, beside 1 for the guide
_EXCESS_WEIGHT = 0.02
# A tracker's loss, beside 1 for the return, whose gradient is too rough to give precision alone.
_DISTANCE_WEIGHT = 8.0  # of the distance from the clip
_CORRECTION_WEIGHT = 0.2  # of the squared correction to the clip's PD targets
_TURN_WEIGHT = 0.4  # of an error in rad/s, beside 1 for one in m/s
_LEAST_MISS = 0.08  # m/s and rad/s. It rounds off the point that `command_miss` has at zero.
_LARGE_MISS = 0.3  # m/s


def command_miss(features: Tensor, command: Tensor, weights: Tensor) -> Tensor:
    """Return how far the mean velocity over some steps is from each command: [starts].

    The task's reward is for every moment, and so is best for a shuffle, which does not sway.
    A large miss counts for less, or the policy would lunge after a new command, and fall later.

    Args:
        features: [steps, starts, features].
        weights: [steps, starts], of each step in the mean.
    """
    mean = (joystick_velocity(features) * weights[..., None]).sum(0) / weights.sum(0)[:, None]
    squares = (mean - command).square()
    speed, turn = ((x + _LEAST_MISS**2).sqrt() for x in (squares[:, :2].sum(-1), squares[:, 2]))
    return _LARGE_MISS * torch.log1p((speed + _TURN_WEIGHT * turn) / _LARGE_MISS)


def lambda_returns(
    rewards: Tensor, survival: Tensor, next_values: Tensor, discount: float, decay: float
) -> Tensor:
    """Return the lambda-return of each step. All tensors are [steps, starts].

    A step that fails earns nothing and has no future. `decay` is lambda.
    """
    certain = survival * (rewards + discount * (1 - decay) * next_values)
    carried = survival * (discount * decay)
    returns = [next_values[-1]]
    for own, share in zip(reversed(certain.unbind()), reversed(carried.unbind())):
        returns.append(own.addcmul(share, returns[-1]))
    return torch.stack(returns[:0:-1])


class PolicyUpdate:
    """The losses of the actor and the critic on imagined steps, and their optimisers."""

    def __init__(self, parts: TrainingParts) -> None:
        self._parts = parts
        config, train = parts.config, parts.config.train
        self.actor_optimizer = Muon.of(parts.actor, train.actor_learning_rate, parts.dtype)
        self.critic_optimizer = Muon.of(parts.critic, train.critic_learning_rate, parts.dtype)
        root_pose, _, root_motion, _ = error_weights(
            parts.reference.character, parts.reference.features
        )
        self._root_weights = root_pose + root_motion
        self._firmness = firmness(parts.reference.character)
        self._has_goal = parts.env.task.has_goal and config.task_weight > 0
        has_penalties = any(weight < 0 for weight in config.rewards.values())
        self._alive = has_penalties * _ALIVE_REWARD * (config.style_weight or config.task_weight)
        self._alive += train.world_model.alive_reward

    def train_on(self, imagined: Imagined, trust: float) -> dict[str, Tensor]:
        """Take one step for the actor and one for the critic, and return figures to log.

        Args:
            trust: The weight of the return in the actor's loss. With 0, only the guidance is left.
        """
        parts, rollout, survival = self._parts, imagined.rollout, imagined.survival
        config, steps = parts.config, rollout.steps
        rewards = parts.rewards(steps, sloped=True)["total"]
        values = parts.critic.value(steps.observation, steps.privileged)[..., 0]
        returns = lambda_returns(
            rewards + self._alive, survival, values, config.train.discount, config.train.gae_lambda
        )
        reached = torch.cat([torch.ones_like(survival[:1]), survival[:-1].detach().cumprod(0)])
        penalties = _EXCESS_WEIGHT * self._excess(imagined) + self._guidance(rollout)
        if imagined.distance is not None:
            penalties = penalties + trust * _DISTANCE_WEIGHT * imagined.distance
        if imagined.command is not None:
            penalties = penalties + trust * self._command_losses(imagined, reached)
        loss = (penalties * reached).mean() - trust * returns[0].mean() / len(returns)
        self.actor_optimizer.descend(loss)
        return {
            "imagined_reward": (rewards.detach() * reached).sum() / reached.sum(),
            "imagined_survival": reached[-1].mean(),
            "critic_loss": self._fit_critic(rollout, returns.detach(), reached),
        }

    def _command_losses(self, imagined: Imagined, reached: Tensor) -> Tensor:
        """Return the losses [steps, starts] for missing a joystick's command, and its match."""
        train, matching = self._parts.config.train, self._parts.aids.matching
        steps, command = imagined.rollout.steps, imagined.command
        assert command is not None
        miss = command_miss(steps.window[:, :, -1], command, reached)
        loss = self._has_goal * train.world_model.command_weight * miss / reached.mean(0)
        if matching:
            loss = loss + train.match_weight * matching.distance(
                steps.window, command, steps.style[0]
            )
        return loss

    def _excess(self, imagined: Imagined) -> Tensor:
        """Return how far actions are past the torque limit and the bounds, squared: in rad².

        Out there an action has no effect, so no gradient would bring it back.
        """
        character, mean = self._parts.reference.character, imagined.rollout.mean_action
        reach = character.torque_limit / character.stiffness
        past_limit = (imagined.torque_share.abs() - 1).relu() * reach
        past_bounds = mean - self._parts.actor.bounded(mean).detach()
        return (past_limit.square() + past_bounds.square()).sum(-1)

    def _guidance(self, rollout: Rollout) -> Tensor | float:
        """Return the guide's loss, plus the root's distance from where the guide leads.

        That distance grows from the first moment of a fall, long before the rewards drop. It is
        left out if there is a goal, as it would keep the character from turning toward it.
        A tracker has no guide, and is held near its clip's own targets instead.
        """
        aids, actor = self._parts.aids, self._parts.actor
        if actor.first_target is not None:  # A soft drive sags, and needs large corrections.
            correction = rollout.mean_action - actor.suggested(rollout.observation)
            return _CORRECTION_WEIGHT * (correction.square() @ self._firmness)
        lead = aids.lead(rollout.steps)
        cloning = aids.cloning(lead)
        if not (lead and cloning):
            return 0.0
        loss = cloning.loss(rollout.mean_action)
        if not self._has_goal:
            gap = rollout.steps.window[:, :, -1] - lead.features
            distance = rounded_distance(gap.square() @ self._root_weights)
            loss = loss + _STRAYING_WEIGHT * lead.weights[..., ROOT_HEIGHT] * distance
        return self._parts.config.style_weight * loss  # on the scale of the style reward

    def _fit_critic(self, rollout: Rollout, returns: Tensor, weights: Tensor) -> Tensor:
        """Take one step. With more, the critic's slope gets rough, and the actor learns later."""
        critic = self._parts.critic
        critic.value_normalizer.update(returns[..., None])
        targets = critic.value_normalizer(returns[..., None])
        values = critic(rollout.observation.detach(), rollout.privileged.detach())
        loss: Tensor = ((values - targets).square()[..., 0] * weights).mean()
        self.critic_optimizer.descend(loss)
        return loss.detach()

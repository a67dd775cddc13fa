"""The world model: a network that predicts what one control step leads to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, huber_loss

from amp_isaac.character.model import Character
from amp_isaac.env.features import joint_features
from amp_isaac.learn.world_model.experience import Record
from amp_isaac.normalizer import Normalizer
from amp_isaac.precision import MixedLayers

_SATURATION = 1.5  # in torque limits: where the input for a drive's torque levels off
_INPUT_LIMIT = 8.0  # standard deviations
_HUBER_DELTA = 0.5  # standard deviations. Impacts and new goals give errors that are far larger.
_REWARD_WEIGHT = 0.1  # in the loss, beside 1 for the whole state
_FAILURE_WEIGHT = 0.1
_FIRST_FAILURE_LOGIT = -3.0
_LONGEST_GRADIENT = 1.5  # times the mean length in its batch


class Prediction(NamedTuple):
    """What a step is expected to lead to."""

    state: Tensor  # [batch, state]
    outcome: Tensor  # [batch, rewards + 1], for `Dynamics.rewards` and `Dynamics.survival`


class Dynamics(nn.Module):
    """Predicts the change of the state, the rewards that have no formula, and failure.

    A state is the features, and then whatever else the networks observe that does not follow from
    them, such as the goal.

    Args:
        sizes: The widths of the features, the state, the conditions and the rewards. Conditions
            are what else a step depends on, such as a world's friction.
    """

    def __init__(
        self,
        character: Character,
        sizes: tuple[int, int, int, int],
        hidden: Sequence[int],
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self._features, state, conditions, rewards = sizes
        self._lag = character.damping / character.stiffness
        self._reach = character.torque_limit / character.stiffness
        self._outputs = [state, rewards + 1]
        inputs, outputs = state + len(self._lag) + conditions, sum(self._outputs)
        self.input_normalizer = Normalizer(inputs, variance_floor=1e-3, limit=_INPUT_LIMIT)
        self.change_normalizer = Normalizer(state, variance_floor=1e-7, limit=_INPUT_LIMIT, count=0)
        self.reward_normalizer = Normalizer(rewards, limit=_INPUT_LIMIT, count=0)
        layers: list[nn.Module] = []
        for before, after in zip([inputs, *hidden], hidden):
            layers += [nn.Linear(before, after), nn.SiLU()]
        output = nn.Linear([inputs, *hidden][-1], outputs)
        output.bias.data[-1] = _FIRST_FAILURE_LOGIT
        self.layers = MixedLayers(*layers, output, hidden=len(layers), dtype=dtype)
        self.skip = nn.Parameter(torch.zeros(inputs, outputs))  # Much of a step is linear.

    def forward(self, state: Tensor, action: Tensor, conditions: Tensor) -> Prediction:
        inputs = self.input_normalizer(self._inputs(state, action, conditions))
        change, outcome = self.layers(inputs).addmm(inputs, self.skip).split(self._outputs, -1)
        return Prediction(state.addcmul(change, self.change_normalizer.deviation()), outcome)

    def rewards(self, outcome: Tensor) -> Tensor:
        """Return the expected rewards [..., rewards]."""
        return self.reward_normalizer.inverse(outcome[..., :-1])

    def survival(self, outcome: Tensor) -> Tensor:
        """Return the chance [...] that the step does not fail."""
        return torch.sigmoid(-outcome[..., -1])

    def torque_share(self, state: Tensor, action: Tensor) -> Tensor:
        """Return the torque [..., joints] that an action asks for, as a share of the limit."""
        angle, speed = joint_features(state[..., : self._features], len(self._lag))
        return (action - angle.addcmul(self._lag, speed)) / self._reach

    def clipped_gradient(self, gradient: Tensor) -> Tensor:
        """Shorten the longest of the gradients [batch, state] with respect to imagined states.

        Near an impact or a fall a few are huge, and would drown all the others.
        """
        length = (gradient * self.change_normalizer.deviation()).norm(dim=-1, keepdim=True)
        return gradient * (_LONGEST_GRADIENT * length.mean() / (length + 1e-12)).clamp(max=1)

    def update_normalizers(self, before: Record, after: Record) -> None:
        """Take in real steps, each of which leads from a row of `before` to that of `after`."""
        inputs = self._inputs(before["state"], after["action"], before["conditions"])
        for normalizer, samples in (
            (self.input_normalizer, inputs),
            (self.change_normalizer, after["state"] - before["state"]),
            (self.reward_normalizer, after["rewards"]),
        ):
            # Clipped, or a world on its way to breaking would set the scale for the whole run.
            normalizer.update(normalizer.inverse(normalizer(samples)))

    def loss(self, sequence: Sequence[Record]) -> Tensor:
        """Return the mean loss along real steps, each predicted from the prediction before it."""
        state, scale, losses = sequence[0]["state"], self.change_normalizer.deviation(), []
        for before, real in zip(sequence, sequence[1:]):
            state, outcome = self(state, real["action"], before["conditions"])
            failed = real["failed"].float()
            rewards = self.reward_normalizer(real["rewards"])
            loss = (
                _huber((state - real["state"]) / scale).mean(-1)
                + _REWARD_WEIGHT * _huber(outcome[:, :-1] - rewards).sum(-1)
                + _FAILURE_WEIGHT
                * binary_cross_entropy_with_logits(outcome[:, -1], failed, reduction="none")
            )
            losses.append(loss * real["continues"])
        return torch.stack(losses).mean()

    @torch.no_grad()
    def error(self, before: Record, after: Record) -> Tensor:
        """Return the mean error in the features after one step, as a share of their mean change."""
        state, _ = self(before["state"], after["action"], before["conditions"])
        scale = self.change_normalizer.deviation()
        missed, moved = (
            ((after["state"] - guess) / scale)[:, : self._features].abs().mean()
            for guess in (state, before["state"])
        )
        return missed / moved.clamp(min=1e-6)

    def _inputs(self, state: Tensor, action: Tensor, conditions: Tensor) -> Tensor:
        torque = torch.tanh(self.torque_share(state, action) / _SATURATION)
        return torch.cat([state, torque, conditions], -1)


def _huber(error: Tensor) -> Tensor:
    return huber_loss(error, torch.zeros_like(error), reduction="none", delta=_HUBER_DELTA)

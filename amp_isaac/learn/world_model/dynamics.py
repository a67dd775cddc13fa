"""The world model: a network that predicts what one control step leads to."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, huber_loss, silu

from amp_isaac.env.reference import Reference
from amp_isaac.learn.world_model.experience import Record
from amp_isaac.motion.features import ROOT_HEIGHT, joint_features, key_body_heights
from amp_isaac.normalizer import Normalizer

_SATURATION = 1.5  # in torque limits: where the input for a drive's torque levels off
# Two scales for how far a hand or a foot is above its lowest point in the clips: one for leaving
# it, and one for being clear of it. They are shares of the root's mean height.
_LEAVING, _CLEAR = 0.05, 0.17
_INPUT_LIMIT = 8.0  # standard deviations
_HUBER_DELTA = 0.5  # standard deviations. Impacts and new goals give errors that are far larger.
_REWARD_WEIGHT = 0.1  # in the loss, beside 1 for the whole state
_FAILURE_WEIGHT = 0.1
_FIRST_FAILURE_LOGIT = -3.0
_LONGEST_GRADIENT = 3.0  # times the mean length in its batch


class Prediction(NamedTuple):
    """What a step is expected to lead to."""

    state: Tensor  # [batch, state]
    outcome: Tensor  # [batch, rewards + 1], for `Dynamics.rewards` and `Dynamics.survival`


class _Network(nn.Module):
    """A perceptron whose output layer also sees the inputs, as much of a step is linear.

    All of it runs in `dtype`, whose rounding is far smaller than the model's error.
    """

    def __init__(
        self, inputs: int, hidden: Sequence[int], outputs: int, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.dtype = dtype
        widths = [inputs, *hidden]
        self.hidden = nn.ModuleList(map(nn.Linear, widths, hidden))
        self.output = nn.Linear(widths[-1] + inputs, outputs)
        nn.init.zeros_(self.output.weight)
        self.output.bias.data[-1] = _FIRST_FAILURE_LOGIT

    def forward(self, inputs: Tensor) -> Tensor:
        x = inputs = inputs.to(self.dtype)
        with torch.autocast(x.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            for layer in self.hidden:
                x = silu(layer(x))
            outputs: Tensor = self.output(torch.cat([x, inputs], -1))
        return outputs.float()


class Dynamics(nn.Module):
    """Predicts the change of the state, the rewards that have no formula, and failure.

    A state is the features, and then whatever else the networks observe that does not follow from
    them, such as the goal.

    Args:
        sizes: The widths of the features, the state, the conditions and the rewards. Conditions
            are what else a step depends on, such as a world's friction.
    """

    lowest: Tensor
    root_height: Tensor

    def __init__(
        self,
        reference: Reference,
        sizes: tuple[int, int, int, int],
        hidden: Sequence[int],
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        character = reference.character
        self._features, state, conditions, rewards = sizes
        self._lag = character.damping / character.stiffness
        self._reach = character.torque_limit / character.stiffness
        self._outputs = [state, rewards + 1]
        heights = key_body_heights(reference.features, len(character.key_bodies))
        self.register_buffer("lowest", heights.amin(0))
        self.register_buffer("root_height", reference.features[:, ROOT_HEIGHT].mean())
        inputs = state + 2 * len(self._lag) + 2 * len(self.lowest) + conditions
        outputs = sum(self._outputs)
        self.input_normalizer = Normalizer(inputs, variance_floor=1e-3, limit=_INPUT_LIMIT)
        self.change_normalizer = Normalizer(state, variance_floor=1e-7, limit=_INPUT_LIMIT, count=0)
        self.reward_normalizer = Normalizer(rewards, limit=_INPUT_LIMIT, count=0)
        self.network = _Network(inputs, hidden, outputs, dtype)

    def forward(self, state: Tensor, action: Tensor, conditions: Tensor) -> Prediction:
        inputs = self.input_normalizer(self._inputs(state, action, conditions))
        change, outcome = self.network(inputs).split_with_sizes(self._outputs, -1)
        return Prediction(state.addcmul(change, self.change_normalizer.deviation()), outcome)

    def frozen(self) -> Dynamics:
        """Return a copy that takes no gradients, and runs in float32, which suits small batches."""
        model = copy.deepcopy(self)
        model.network.dtype = torch.float32
        return model.requires_grad_(False)

    def rewards(self, outcome: Tensor) -> Tensor:
        """Return the expected rewards [..., rewards]."""
        return self.reward_normalizer.inverse(outcome[..., :-1])

    def survival(self, outcome: Tensor) -> Tensor:
        """Return the chance [...] that the step does not fail."""
        return torch.sigmoid(-outcome[..., -1])

    def torque_share(self, state: Tensor, action: Tensor) -> Tensor:
        """Return the torque [..., joints] that an action asks for, as a share of the limit."""
        angle, speed = joint_features(state[..., : self._features], len(self._lag))
        return self._torque_share(action - angle, speed)

    def clipped_gradient(self, gradient: Tensor) -> Tensor:
        """Shorten the longest of the gradients [batch, state] with respect to imagined states.

        Near an impact or a fall a few are huge, and would drown all the others.
        """
        length = (gradient * self.change_normalizer.deviation()).norm(dim=-1, keepdim=True)
        return gradient * (_LONGEST_GRADIENT * length.mean() / (length + 1e-12)).clamp(max=1)

    def update_normalizers(self, real: Record) -> None:
        """Take in the first step of each of some sequences of real steps."""
        before, after = real["state"][:2]
        for normalizer, samples in (
            (
                self.input_normalizer,
                self._inputs(before, real["applied"][1], real["conditions"][0]),
            ),
            (self.change_normalizer, after - before),
            (self.reward_normalizer, real["rewards"][1]),
        ):
            # Clipped, or a world on its way to breaking would set the scale for the whole run.
            normalizer.update(normalizer.inverse(normalizer(samples)))

    def loss(self, real: Record) -> Tensor:
        """Return the mean loss along real steps, each predicted from the prediction before it."""
        state, path = real["state"][0], []
        for action, conditions in zip(real["applied"][1:], real["conditions"]):
            path.append(self(state, action, conditions))
            state = path[-1].state
        states, outcomes = map(torch.stack, zip(*path))
        missed = (states - real["state"][1:]) / self.change_normalizer.deviation()
        rewards, failed = self.reward_normalizer(real["rewards"][1:]), real["failed"][1:].float()
        failure = binary_cross_entropy_with_logits(outcomes[..., -1], failed, reduction="none")
        loss = (
            _huber(missed).mean(-1)
            + _REWARD_WEIGHT * _huber(outcomes[..., :-1] - rewards).sum(-1)
            + _FAILURE_WEIGHT * failure
        )
        return (loss * real["continues"][1:]).mean()

    @torch.no_grad()
    def error(self, real: Record) -> Tensor:
        """Return the mean error in the features after one step, as a share of their mean change."""
        before, after = real["state"][:2]
        state, _ = self(before, real["applied"][1], real["conditions"][0])
        scale = self.change_normalizer.deviation()
        missed, moved = (
            ((after - guess) / scale)[:, : self._features].abs().mean() for guess in (state, before)
        )
        return missed / moved.clamp(min=1e-6)

    def _torque_share(self, error: Tensor, speed: Tensor) -> Tensor:
        return error.addcmul(self._lag, speed, value=-1) / self._reach

    def _inputs(self, state: Tensor, action: Tensor, conditions: Tensor) -> Tensor:
        """Add what a small network is slow to work out: the drives' effort, and the contacts."""
        angle, speed = joint_features(state[..., : self._features], len(self._lag))
        error = action - angle
        torque = torch.tanh(self._torque_share(error, speed) / _SATURATION)
        lift = key_body_heights(state, len(self.lowest)) - self.lowest
        near = torch.tanh(lift / (_LEAVING * self.root_height) - 1)
        far = torch.tanh(lift / (_CLEAR * self.root_height))
        return torch.cat([state, error, torque, near, far, conditions], -1)


def _huber(error: Tensor) -> Tensor:
    return huber_loss(error, torch.zeros_like(error), reduction="none", delta=_HUBER_DELTA)

"""The actor and the critic. Every learner trains these, and a checkpoint stores them."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from amp_isaac.normalizer import Normalizer
from amp_isaac.precision import MixedLayers

FIRST_TARGET = "first_target_input"  # its key in a `state_dict`
_FIRST_OUTPUT_GAIN = 0.01  # so that a new actor gives nearly the same action in every state


class Actor(nn.Module):
    """The policy network, from observations [..., inputs] to PD targets [..., joints].

    Collecting, evaluating, playing and exporting all call this one module.

    Args:
        hidden: The width of each hidden layer.
        first_pose: [joints], the targets that it gives before any training.
        target_bounds: [joints, 2], the lowest and the highest target of each joint.
        dtype: The precision of the hidden layers.
        first_target: The input from which on there is a suggested target for each joint, if there
            are such. The network's output is then a correction to those.
    """

    target_bounds: Tensor

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        first_pose: Tensor,
        target_bounds: Tensor,
        dtype: torch.dtype = torch.float32,
        first_target: int | None = None,
    ) -> None:
        super().__init__()
        self.inputs = inputs
        self.joints = len(first_pose)
        output = nn.Linear([inputs, *hidden][-1], self.joints)
        nn.init.orthogonal_(output.weight, _FIRST_OUTPUT_GAIN)
        output.bias.data.copy_(first_pose * (first_target is None))
        self.first_target = first_target
        if first_target is not None:
            self.register_buffer(FIRST_TARGET, torch.tensor(first_target))
        self.normalizer = Normalizer(inputs)
        self.layers = _perceptron(inputs, hidden, output, dtype)
        self.register_buffer("target_bounds", target_bounds.clone())

    @staticmethod
    def from_weights(weights: Mapping[str, Tensor]) -> Actor:
        """Rebuild a frozen actor from its `state_dict` alone."""
        *hidden, joints = (len(bias) for name, bias in weights.items() if name.endswith(".bias"))
        with torch.random.fork_rng([]):  # Loading a policy leaves the caller's seed alone.
            inputs = len(weights["normalizer.mean"])
            first = int(weights[FIRST_TARGET]) if FIRST_TARGET in weights else None
            if first is not None and not 0 <= first <= inputs - joints:
                raise ValueError("its suggested targets are not among its inputs")
            pose, bounds = torch.zeros(joints), torch.zeros(joints, 2)
            actor = Actor(inputs, hidden, pose, bounds, first_target=first)
        actor.load_state_dict(weights)
        return actor.requires_grad_(False).eval()

    def frozen(self) -> Actor:
        """Return a copy that runs in float32 and takes no gradients."""
        actor = copy.deepcopy(self)
        actor.layers.use_float32()
        return actor.requires_grad_(False).eval()

    def forward(self, observation: Tensor) -> Tensor:
        return self.bounded(self.mean_action(observation))

    def mean_action(self, observation: Tensor) -> Tensor:
        """Return the targets before they are bounded. Exploration noise is added to these."""
        mean: Tensor = self.layers(self.normalizer(observation))
        return mean if self.first_target is None else mean + self.suggested(observation)

    def suggested(self, observation: Tensor) -> Tensor:
        """Return the PD targets [..., joints] that the goal suggests."""
        assert self.first_target is not None
        return observation.narrow(-1, self.first_target, self.joints)

    def bounded(self, action: Tensor) -> Tensor:
        """Return the PD targets that an action [..., joints] stands for."""
        return action.clamp(self.target_bounds[:, 0], self.target_bounds[:, 1])


class Critic(nn.Module):
    """The value network. It sees the privileged inputs, and then the actor's observation."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        output = nn.Linear([inputs, *hidden][-1], 1)
        nn.init.zeros_(output.bias)
        self.normalizer = Normalizer(inputs)
        self.layers = _perceptron(inputs, hidden, output, dtype)
        self.value_normalizer = Normalizer(1)

    def forward(self, observation: Tensor, privileged: Tensor) -> Tensor:
        """Return the normalised value [..., 1], which is what the critic is trained on."""
        value: Tensor = self.layers(self.normalizer(torch.cat([privileged, observation], -1)))
        return value

    def value(self, observation: Tensor, privileged: Tensor) -> Tensor:
        """Return the expected discounted return [..., 1]."""
        return self.value_normalizer.inverse(self(observation, privileged))

    def update_normalizer(self, observation: Tensor, privileged: Tensor) -> None:
        self.normalizer.update(torch.cat([privileged, observation], -1))


def _perceptron(
    inputs: int, hidden: Sequence[int], output: nn.Linear, dtype: torch.dtype
) -> MixedLayers:
    layers: list[nn.Module] = []
    for before, after in zip([inputs, *hidden], hidden):
        linear = nn.Linear(before, after)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ELU(inplace=True)]  # In place, its gradient needs no exponential.
    return MixedLayers(*layers, output, hidden=len(layers), dtype=dtype)

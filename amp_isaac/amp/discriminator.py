"""The network that scores windows, and the normaliser in front of it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from amp_isaac import ranks
from amp_isaac.precision import MixedLayers

_VARIANCE_FLOOR = 1e-4


class Normalizer(nn.Module):
    """Running statistics of each feature. They move only in `update`.

    A normalised feature is multiplied by its weight. Under a gradient penalty, the discriminator
    attends to it by the square of that weight.
    """

    mean: Tensor
    variance: Tensor
    count: Tensor
    weights: Tensor

    def __init__(self, features: int, weights: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("weights", torch.ones(features) if weights is None else weights, False)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("variance", torch.ones(features))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))

    def update(self, samples: Tensor) -> None:
        """Take in samples [..., features], and as many from each other rank."""
        samples = samples.flatten(0, -2)
        mean = samples.mean(0)
        variance = (samples - mean).square().mean(0)
        self.count += len(samples)
        share = (len(samples) / self.count).float()
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)
        ranks.pool_(self.mean, self.variance)

    def forward(self, samples: Tensor) -> Tensor:
        scaled = (samples - self.mean).mul_((self.variance + _VARIANCE_FLOOR).rsqrt())
        return scaled.clamp_(-10, 10).mul_(self.weights)


def discriminator(inputs: int, hidden: Sequence[int], dtype: torch.dtype) -> nn.Module:
    """Maps normalised windows [batch, window, features] to scores [batch]."""
    sizes = [inputs, *hidden]
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in zip(sizes, sizes[1:]):
        layers += [nn.Linear(before, after), nn.ReLU(inplace=True)]
    head = [nn.Linear(sizes[-1], 1), nn.Flatten(0)]
    return MixedLayers(*layers, *head, hidden=len(layers), dtype=dtype)

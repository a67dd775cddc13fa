"""Running normalisation, for the inputs of every network and for the critic's values."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import hardtanh

from amp_isaac import ranks


class Normalizer(nn.Module):
    """Scales each column by its running mean and variance, which change only in `update`.

    Args:
        size: The number of columns.
        variance_floor: It is added to each variance, so that a constant column stays finite.
        limit: The result is clipped to this many standard deviations.
        count: How many samples the first guess, a mean of 0 and a variance of 1, counts for.
    """

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(
        self, size: int, variance_floor: float = 1e-5, limit: float = 5.0, count: float = 1.0
    ) -> None:
        super().__init__()
        self._variance_floor = variance_floor
        self._limit = limit
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.tensor(count, dtype=torch.float64))

    def update(self, samples: Tensor) -> None:
        """Take in samples [..., size], and as many from each other rank."""
        samples = samples.flatten(0, -2)
        mean = samples.mean(0)
        variance = (samples - mean).square().mean(0)
        self.count += len(samples)
        share = (len(samples) / self.count).float()
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)
        ranks.pool_(self.mean, self.variance)

    def forward(self, samples: Tensor) -> Tensor:
        scaled = (samples - self.mean).div_(self.deviation())
        return hardtanh(scaled, -self._limit, self._limit)  # Its gradient is quicker than clamp's.

    def inverse(self, normalised: Tensor) -> Tensor:
        return normalised.clamp(-self._limit, self._limit) * self.deviation() + self.mean

    def deviation(self) -> Tensor:
        return (self.variance + self._variance_floor).sqrt()

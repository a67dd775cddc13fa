"""The discriminator: the network that tells the clips' windows from the policy's."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn

from amp_isaac.precision import MixedLayers


def discriminator(inputs: int, hidden: Sequence[int], dtype: torch.dtype) -> nn.Module:
    """Build a network from normalised windows [batch, window, features] to scores [batch]."""
    sizes = [inputs, *hidden]
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in zip(sizes, sizes[1:]):
        layers += [nn.Linear(before, after), nn.ReLU(inplace=True)]
    head = [nn.Linear(sizes[-1], 1), nn.Flatten(0)]
    return MixedLayers(*layers, *head, hidden=len(layers), dtype=dtype)

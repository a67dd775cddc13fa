"""Mixed precision, where it is safe: in the networks' hidden layers.

Weights, losses and the outputs of `MixedLayers` stay in float32. An action's mean in bfloat16 would
be off by a twentieth of the noise, which the PPO ratio would take for a change of policy.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if the device has instructions for it. Emulated, it is the slower."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        can_tell = hasattr(torch.cpu, "get_capabilities")  # older versions of torch cannot
        native = can_tell and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


class MixedLayers(nn.Sequential):
    """Runs its first `hidden` layers in `dtype`, and the rest in float32."""

    def __init__(self, *layers: nn.Module, hidden: int, dtype: torch.dtype) -> None:
        super().__init__(*layers)
        self.hidden = hidden
        self.dtype = dtype

    def use_float32(self) -> None:
        self.dtype = torch.float32

    def forward(self, input: Tensor) -> Tensor:
        layers, x = list(self), input
        with torch.autocast(x.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            for layer in layers[: self.hidden]:
                x = layer(x)
        x = x.float()
        for layer in layers[self.hidden :]:
            x = layer(x)
        return x

"""The optimiser of the actor and the critic: momentum, orthogonalised.

This is Muon (Jordan et al. 2024). A gradient is dominated by a few directions, and Muon moves as
far along the weak ones. torch's own is missing from the last torch for Python 3.8, and always
works in bfloat16, which most CPUs only emulate.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from amp_isaac import ranks

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3  # the usual 5 cost more, and learn no faster
_ADAM_RMS = 0.2  # the size of Adam's usual step, so that a learning rate means the same here


def orthogonalized(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Return matrices [batch, rows, columns] with the same singular vectors, and values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT, dtype).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype).contiguous()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Adam):
    """Muon for weight matrices, and fused Adam for the rest.

    Biases, and layers with one output, have no directions to even out. The learning rates are
    tensors, so that a CUDA graph sees them change.
    """

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, fused=True)
        for group in self.param_groups:
            group["lr"] = group["params"][0].new_tensor(group["lr"])
        self.dtype = dtype

    @staticmethod
    def of(network: nn.Module, learning_rate: float, dtype: torch.dtype) -> Muon:
        return Muon([{"params": list(network.parameters()), "lr": learning_rate}], dtype)

    def set_learning_rate(self, rate: float) -> None:
        """Set the rate of the first group of parameters."""
        self.param_groups[0]["lr"].fill_(rate)

    def descend(self, loss: Tensor) -> None:
        """Take a step down the ranks' mean loss. No other network's gradients are computed."""
        parameters = [weights for group in self.param_groups for weights in group["params"]]
        gradients = torch.autograd.grad(loss, parameters)
        ranks.average_(gradients)
        for weights, gradient in zip(parameters, gradients):
            weights.grad = gradient
        self.step()

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Take a step, and clear the matrices' gradients. Those of one shape go in one batch."""
        by_shape = defaultdict(list)
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.squeeze().dim() == 2:
                    by_shape[weights.shape].append((weights, group["lr"], self._ahead(weights)))
        for shape, members in by_shape.items():
            steps = orthogonalized(torch.stack([ahead for *_, ahead in members]), self.dtype)
            for (weights, rate, _), step in zip(members, steps):
                weights.addcmul_(step, rate, value=-_ADAM_RMS * max(shape) ** 0.5)
                weights.grad = None
        return super().step(closure)

    def _ahead(self, weights: Tensor) -> Tensor:
        """Return Nesterov's look-ahead gradient. The state has Adam's keys, as Adam loads it."""
        state, gradient = self.state[weights], weights.grad
        assert gradient is not None
        if not state:
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weights))
        return gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)

"""Which style each environment is asked for. The policy sees it, if there is a choice."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.tasks import TaskContext
from amp_isaac.world.scene import CONTROL_PERIOD

_HOLD_SECONDS = (3.0, 7.0)


class StyleSwitch:
    """An episode starts in the style of its clip, and changes to another every few seconds."""

    def __init__(self, context: TaskContext, names: list[str]) -> None:
        self.names, self._context, self._steered = names, context, False
        self.style, self._countdown = context.zeros().long(), context.zeros()
        self._inputs = torch.arange(len(names) if len(names) > 1 else 0, device=context.device)

    def observe(self) -> Tensor:
        return (self.style[:, None] == self._inputs).float()

    def reset(self, mask: Tensor, style: Tensor) -> None:
        if len(self.names) > 1 and not self._steered:
            self._change(mask, style)

    def advance(self) -> None:
        if len(self.names) > 1 and not self._steered:
            self._countdown = self._countdown - CONTROL_PERIOD
            other = self.style + self._context.uniform(1, len(self.names)).long()
            self._change(self._countdown <= 0, other % len(self.names))

    def steer(self) -> str:
        """Go to the next style, and stay there."""
        self.style, self._steered = (self.style + 1) % len(self.names), True
        return f"style {self.names[int(self.style[0])]}"

    def _change(self, mask: Tensor, style: Tensor) -> None:
        self.style = torch.where(mask, style, self.style)
        self._countdown = torch.where(mask, self._context.uniform(*_HOLD_SECONDS), self._countdown)

"""Chooses which style each environment is asked for."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.saved import Saved
from amp_isaac.tasks import TaskContext

_HOLD_SECONDS = (3.0, 7.0)
# Training episodes shorter than this hold a style for less in proportion, or it would never change.
_FULL_EPISODE_SECONDS = 10.0


class StyleSwitch(Saved):
    """An episode starts in the style of its clip, and changes to another every few seconds.

    Attributes:
        names: The styles. With only one, nothing ever changes.
        style: [envs], the index of the style that is asked for now.
    """

    saved = ("style", "_countdown")

    def __init__(self, context: TaskContext, names: list[str]) -> None:
        self.names = names
        self.style = context.zeros().long()
        self._context = context
        self._countdown = context.zeros()
        self._switches = len(names) > 1
        scale = min(1, context.episode_seconds / _FULL_EPISODE_SECONDS) if context.training else 1
        self._hold_seconds = [scale * seconds for seconds in _HOLD_SECONDS]

    def reset(self, mask: Tensor, style: Tensor) -> None:
        if self._switches:
            self._change(mask, style)

    def advance(self) -> None:
        if self._switches:
            self._countdown = self._countdown - self._context.control_period
            other = self.style + self._context.uniform(1, len(self.names)).long()
            self._change(self._countdown <= 0, other % len(self.names))

    def steer(self) -> str:
        """Go to the next style and stay there, as a user asks with a key."""
        self.style = (self.style + 1) % len(self.names)
        self._switches = False
        return f"style {self.names[int(self.style[0])]}"

    def hold(self, name: str) -> None:
        """Go to a style and stay there."""
        self.style = torch.full_like(self.style, self.names.index(name))
        self._switches = False

    def _change(self, mask: Tensor, style: Tensor) -> None:
        self.style = torch.where(mask, style, self.style)
        hold = self._context.uniform(*self._hold_seconds)
        self._countdown = torch.where(mask, hold, self._countdown)

"""Windows of earlier policies, which keep the discriminator from fitting only the latest."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def draw(rows: Tensor, count: int) -> Tensor:
    """Draw `count` of the rows at random, with replacement."""
    return rows.index_select(0, torch.randint(len(rows), (count,), device=rows.device))


class ReplayBuffer:
    """A ring buffer that overwrites its oldest windows."""

    def __init__(self, capacity: int, shape: Sequence[int], device: torch.device) -> None:
        self._windows = torch.zeros(capacity, *shape, device=device)
        self._stored = 0

    def __len__(self) -> int:
        return min(self._stored, len(self._windows))

    def store(self, windows: Tensor) -> None:
        capacity = len(self._windows)
        windows = windows[-capacity:]
        slots = torch.arange(self._stored, self._stored + len(windows), device=windows.device)
        self._windows[slots % capacity] = windows
        self._stored += len(windows)

    @property
    def windows(self) -> Tensor:
        """The windows that it holds now."""
        return self._windows[: len(self)]

    def state_dict(self) -> dict[str, Tensor]:
        return {"windows": self.windows, "stored": torch.tensor(self._stored)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._stored = int(state["stored"])
        self._windows[: len(self)] = state["windows"]

    def sample(self, count: int) -> Tensor:
        return draw(self.windows, count)

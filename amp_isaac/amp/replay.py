"""Windows of earlier policies, which keep the discriminator from fitting only the latest."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def draw(rows: Tensor, count: int) -> Tensor:
    """`count` of the rows at random, with replacement."""
    return rows.index_select(0, torch.randint(len(rows), (count,), device=rows.device))


class ReplayBuffer:
    """A ring that overwrites its oldest windows."""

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

    def snapshot(self) -> dict[str, Tensor]:
        return {"windows": self._windows[: len(self)], "stored": torch.tensor(self._stored)}

    def restore(self, snapshot: dict[str, Tensor]) -> None:
        self._stored = int(snapshot["stored"])
        self._windows[: len(self)] = snapshot["windows"]

    def sample(self, count: int) -> Tensor:
        return draw(self._windows[: len(self)], count)

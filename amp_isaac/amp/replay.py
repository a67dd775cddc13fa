"""Windows of earlier policies, which keep the discriminator from fitting only the latest."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def draw(rows: Tensor, count: int) -> Tensor:
    """Draw `count` of the rows at random, with replacement."""
    return rows.index_select(0, torch.randint(len(rows), (count,), device=rows.device))


def draw_where(usable: Tensor, count: int, generator: torch.Generator | None = None) -> Tensor:
    """Draw `count` flat indices of places where `usable` is true, without waiting for a GPU."""
    total = usable.flatten().cumsum(0)
    picks = torch.rand(count, generator=generator, device=total.device) * total[-1]
    return torch.searchsorted(total, picks, right=True).clamp(max=len(total) - 1)


class ReplayBuffer:
    """A ring buffer that overwrites its oldest windows. It counts them on the device."""

    def __init__(self, capacity: int, shape: Sequence[int], device: torch.device) -> None:
        self._windows = torch.zeros(capacity, *shape, device=device)
        self._stored = torch.zeros((), dtype=torch.long, device=device)

    def __len__(self) -> int:
        return min(int(self._stored), len(self._windows))

    def store(self, windows: Tensor) -> None:
        capacity = len(self._windows)
        windows = windows[-capacity:]
        slots = self._stored + torch.arange(len(windows), device=windows.device)
        self._windows[slots % capacity] = windows
        self._stored += len(windows)

    @property
    def windows(self) -> Tensor:
        """The windows that it holds now."""
        return self._windows[: len(self)]

    def state_dict(self) -> dict[str, Tensor]:
        return {"windows": self.windows, "stored": self._stored}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._stored.copy_(state["stored"])
        self._windows[: len(self)] = state["windows"]

    def sample(self, count: int) -> Tensor:
        draws = torch.randint(2**62, (count,), device=self._stored.device)
        return self._windows.index_select(0, draws % self._stored.clamp(max=len(self._windows)))

"""Runs the learner beside the physics. Its tensors are too small to fill several cores."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Callable, TypeVar

import torch

T = TypeVar("T")


class SideBySide:
    """Runs two jobs at once, on two threads.

    The jobs must share nothing that changes, so that timing has no effect on the result.
    """

    def __init__(self) -> None:
        self._threads = torch.get_num_threads()
        device = torch.cuda.current_device() if torch.cuda.is_initialized() else -1

        def start() -> None:  # each thread has its own of these
            torch.set_num_threads(self._threads // 2)
            torch.cuda.set_device(device)

        self._worker = ThreadPoolExecutor(1, "learner", start)

    def __call__(self, simulate: Callable[[], None], learn: Callable[[], T]) -> T:
        """Run both, and return what `learn` does. With one torch thread they take turns.

        `simulate` stays on the calling thread, which a viewer needs.
        """
        if self._threads == 1:
            simulate()
            return learn()
        torch.set_num_threads(1)  # idle ones would spin on the cores that the physics needs
        learning = self._worker.submit(learn)
        try:
            simulate()
        finally:
            learning.exception()  # waits
            torch.set_num_threads(self._threads)
        return learning.result()

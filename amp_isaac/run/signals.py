"""Turns Ctrl-C and a scheduler's signals into a request to stop once the iteration is saved."""

from __future__ import annotations

import signal

# SLURM is usually told to warn with one of the last two. Windows has neither.
_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")


class StopRequest:
    """Listens until it is closed. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.asked, self.status = False, 0
        numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
        self._previous = {number: signal.signal(number, self._note) for number in numbers}

    def close(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _frame: object) -> None:
        if number == signal.SIGINT and self.status == 128 + number:
            raise KeyboardInterrupt
        self.asked, self.status = True, 128 + number

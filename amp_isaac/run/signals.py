"""Turns Ctrl-C, a closed terminal and a scheduler's signals into a request to save and stop."""

from __future__ import annotations

import signal
import threading

# SLURM is usually told to warn with one of the last two. Windows has only the first two.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


class StopRequest:
    """Listens for signals until it is closed. A second Ctrl-C acts at once.

    Python delivers signals only to the main thread, so on any other it does not listen. Under
    `nohup`, SIGHUP stays ignored.

    Attributes:
        asked: Whether the run is to stop after this iteration.
        signal: The number of the signal that asked, if one did.
    """

    def __init__(self) -> None:
        self.asked = False
        self.signal: int | None = None
        self._previous = {}
        is_main = threading.current_thread() is threading.main_thread()
        for name in _NAMES if is_main else ():
            number = getattr(signal, name, None)
            if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                self._previous[number] = signal.signal(number, self._note)

    def ask(self) -> None:
        self.asked = True

    def close(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _frame: object) -> None:
        if number == self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.asked = True
        self.signal = number

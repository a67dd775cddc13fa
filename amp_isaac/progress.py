"""Progress bars for work that can take more than a few seconds."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Callable

from tqdm import tqdm

DELAY_SECONDS = 2.0  # Quicker work shows nothing.
_TERMINAL_INTERVAL, _LOG_INTERVAL = 0.25, 5.0  # seconds between redraws


@contextmanager
def progress(what: str, total: int | None = None, unit: str = "") -> Iterator[Callable[[], None]]:
    """Show a bar on stderr while the block runs, and yield the function that counts one step.

    A thread draws it, so its clock runs during a long step too. It is erased at the end. Under
    another bar, such as training's, it takes the next line of a terminal and stays out of a log.

    Args:
        what: The work, as in "Rendering".
        total: The number of steps. Without it, only the time is shown.
        unit: What a step is, in the plural.
    """
    steps: list[None] = []  # Any thread may append.
    over, is_terminal = threading.Event(), sys.stderr.isatty()
    bar = tqdm(
        desc=what,
        total=total,
        unit=f" {unit}",
        bar_format=None if total else "{desc}: {elapsed}",
        leave=False,
        delay=DELAY_SECONDS,
        mininterval=0,
        miniters=0,
        smoothing=0,
    )

    def draw() -> None:
        wait = DELAY_SECONDS
        while not over.wait(wait):
            if is_terminal or not bar.pos:
                bar.update(len(steps) - bar.n)
            wait = _TERMINAL_INTERVAL if is_terminal else _LOG_INTERVAL

    drawer = threading.Thread(target=draw, daemon=True)
    drawer.start()
    try:
        yield lambda: steps.append(None)
    finally:
        over.set()
        drawer.join()
        bar.close()

"""What the pipeline logs about a file, kept as data so that a cache or a worker can pass it on."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Note(NamedTuple):
    """One log message. Those with one `template` say the same of different files."""

    level: int
    template: str
    text: str


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.notes: list[Note] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.notes.append(Note(record.levelno, str(record.msg), record.getMessage()))


@contextmanager
def taking_notes() -> Iterator[list[Note]]:
    """Collect what this package logs in the block, at any log level, and show none of it."""
    log, keeper = logging.getLogger(__package__), _Keeper()
    handlers, propagate, level = log.handlers, log.propagate, log.level
    log.handlers, log.propagate = [keeper], False
    log.setLevel(logging.INFO)
    try:
        yield keeper.notes
    finally:
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)

"""What a run shows of itself: a progress bar, `metrics.jsonl` and TensorBoard."""

from __future__ import annotations

import json
import logging
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from amp_isaac.run.folder import RunFolder

_FLUSH_SECONDS = 10


class RunLog:
    """Writes each iteration's figures.

    It goes on from `samples`, and drops what a killed run logged after its last save.
    """

    def __init__(self, folder: RunFolder, samples: int, total_samples: int) -> None:
        self._open = ExitStack()
        hold = self._open.enter_context
        folder.rewind(samples)
        self._lines = hold(folder.metrics.open("a", 1, "utf-8"))
        # `SummaryWriter` writes from a thread, and hangs for good if a full disk ends that thread.
        summaries = folder.path.resolve() / "summaries"
        summaries.mkdir(exist_ok=True)
        self._board = hold(closing(EventsWriter(str(summaries / "events"), f".{samples:012d}")))
        self._flushed = time.monotonic()
        self._event(samples + 1, session_log=SessionLog(status=SessionLog.START))
        own = logging.getLogger("amp_isaac")  # The command line gives it a handler.
        hold(logging_redirect_tqdm([own if own.handlers else logging.getLogger()]))
        self._bar = hold(
            tqdm(
                initial=samples,
                total=total_samples,
                unit=" samples",
                unit_scale=True,
                smoothing=0.02,
                mininterval=0.5 if sys.stderr.isatty() else 30,
                maxinterval=60,
            )
        )

    def write(self, iteration: int, samples: int, row: Mapping[str, Any]) -> None:
        self._lines.write(json.dumps({"iteration": iteration, "samples": samples, **row}) + "\n")
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if v is not None]
        self._event(samples, summary=Summary(value=values))
        summary = f"episode {row['episode/length']:.0f} steps, reward {row['reward/total']:.2f}"
        self._bar.set_postfix_str(summary, refresh=False)
        self._bar.update(samples - self._bar.n)

    def close(self) -> None:
        self._open.close()

    def _event(self, step: int, **content: Any) -> None:
        self._board.write_event(Event(wall_time=time.time(), step=step, **content))
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._board.flush()
            self._flushed = time.monotonic()

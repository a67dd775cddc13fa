"""What a run shows of itself: a progress bar, `metrics.jsonl` and TensorBoard."""

from __future__ import annotations

import json
import logging
import sys
from contextlib import ExitStack

from tensorboardX import SummaryWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from amp_isaac.evaluation.metrics import Metrics
from amp_isaac.run.folder import RunFolder


class RunLog:
    def __init__(self, folder: RunFolder, samples: int, total_samples: int) -> None:
        self._open = ExitStack()
        hold = self._open.enter_context
        self._lines = hold((folder.path / "metrics.jsonl").open("a", 1, "utf-8"))
        self._board = hold(SummaryWriter(str(folder.path / "summaries")))
        hold(logging_redirect_tqdm([logging.getLogger("amp_isaac")]))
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

    def write(self, iteration: int, samples: int, row: Metrics) -> None:
        self._lines.write(json.dumps({"iteration": iteration, "samples": samples, **row}) + "\n")
        for name, value in row.items():
            if value is not None:
                self._board.add_scalar(name, value, samples)
        summary = f"episode {row['episode/length']:.0f} steps, reward {row['reward/total']:.2f}"
        self._bar.set_postfix_str(summary, refresh=False)
        self._bar.update(samples - self._bar.n)

    def close(self) -> None:
        self._open.close()

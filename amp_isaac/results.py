"""What training hands to its caller. Nothing here imports torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional

from amp_isaac.config.schema import Config


@dataclass(frozen=True)
class Run:
    """A run that has ended or stopped.

    Attributes:
        path: Its folder.
        best: The checkpoint whose evaluation scored highest.
        last: The checkpoint to resume from.
        config: Its settings, with every `auto` resolved.
        samples: The control steps that it has trained on, over all resumes.
        metrics: The metrics of `best`. None if it stopped before its first evaluation.
        learned: Whether `best` has learned the motion.
        verdict: The same in plain words, with what is missing and what to try.
        finished: Whether it spent its whole budget.
    """

    path: Path
    best: Path
    last: Path
    config: Config
    samples: int
    metrics: dict[str, float | None] | None
    learned: bool
    verdict: str
    finished: bool


@dataclass(frozen=True)
class Iteration:
    """What a callback is told after each iteration.

    Attributes:
        number: It counts from 1, over all resumes.
        samples: The control steps so far.
        figures: The logged figures. The `eval/*` metrics that apply are there only if the policy
            has just been evaluated.
        policy: Returns a frozen copy of the actor as it is now.
    """

    number: int
    samples: int
    figures: dict[str, float]
    policy: Callable[[], Callable[[Any], Any]]


Callback = Callable[[Iteration], Optional[bool]]  # It returns True to stop the run.


class Interrupted(KeyboardInterrupt):
    """A signal, such as Ctrl-C, has stopped a run. The run was saved first.

    Attributes:
        run: The run, to resume from `run.last`.
        signal: The signal's number.
    """

    def __init__(self, run: Run, signal: int) -> None:
        super().__init__(f"the run stopped on signal {signal}, and is saved in {run.last}")
        self.run = run
        self.signal = signal

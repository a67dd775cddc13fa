"""The training loop, which every rank runs until the budget is spent or a stop is asked for."""

from __future__ import annotations

import logging
import shlex
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

import torch

from amp_isaac import ranks
from amp_isaac.env.environment import Environment
from amp_isaac.errors import UserError
from amp_isaac.evaluation.verdict import Verdict
from amp_isaac.results import Callback, Interrupted, Iteration, Run
from amp_isaac.run.evaluator import Evaluator
from amp_isaac.run.experiment import Experiment
from amp_isaac.run.outputs import RunOutputs
from amp_isaac.run.signals import StopRequest
from amp_isaac.run.trainer import Trainer, make_trainer
from amp_isaac.viewing import live

_log = logging.getLogger(__name__)
_FRAMES_PER_SECOND = 30


def train(experiment: Experiment, callbacks: Sequence[Callback] = ()) -> Run:
    """Start a run, or go on from the experiment's checkpoint. Callbacks run on rank 0.

    Raises:
        Interrupted: A signal stopped the run, which was saved first.
    """
    config = experiment.config
    with ExitStack() as stack:
        if config.multi_gpu:
            stack.enter_context(ranks.joined(torch.device(config.rl_device)))
        watched = ranks.index() == 0 and not config.headless
        trainer = stack.enter_context(make_trainer(experiment, watched))
        if trainer.iterations_left() <= 0:
            raise UserError(
                f"the run has reached its budget, at {trainer.samples:,} samples and "
                f"{trainer.iteration} iterations. To go on, raise max_samples or max_iterations"
            )
        stop = stack.enter_context(closing(StopRequest()))
        if watched:
            viewer = stack.enter_context(closing(live.open_viewer(trainer.env)))
            trainer.parts.collector.call_after_each_step(_Watcher(viewer, trainer.env, stop))
        # Only now, with nothing left to refuse, is anything written.
        leader = _Leader(trainer, callbacks, stop, stack) if ranks.index() == 0 else None

        is_over = False
        while not is_over:
            figures = trainer.iterate()
            if leader:
                leader.report(figures)
            is_over = ranks.on_any(stop.asked) or trainer.iterations_left() <= 0
            if is_over or trainer.iteration % config.train.save_every == 0:
                states = ranks.gather(trainer.rank_state())
                if leader:
                    leader.save(states)
        run: Run = ranks.from_first(leader and leader.result())

    if leader and leader.failure:
        raise leader.failure
    if run.finished:
        if leader:
            _log.log(logging.INFO if run.learned else logging.WARNING, "%s", run.verdict)
        _log.info("Done. To watch: amp-isaac play %s", shlex.quote(str(run.best)))
        return run
    last = shlex.quote(str(run.last))
    _log.info("Stopped and saved. To resume: amp-isaac train checkpoint=%s", last)
    if stop.signal:
        raise Interrupted(run, stop.signal)
    return run


class _Leader:
    """What rank 0 alone does after an iteration: evaluate, call back, log and save."""

    def __init__(
        self, trainer: Trainer, callbacks: Sequence[Callback], stop: StopRequest, stack: ExitStack
    ) -> None:
        self._trainer = trainer
        self._callbacks = callbacks
        self._stop = stop
        self.failure: Exception | None = None
        self._outputs = RunOutputs(trainer, stack)
        self._evaluator = Evaluator(trainer, self._outputs)

    def report(self, learned: dict[str, float]) -> None:
        trainer = self._trainer
        figures: dict[str, Any] = dict(learned)
        is_due = trainer.iteration % trainer.config.train.eval_every == 0
        is_due |= trainer.iterations_left() <= 0
        if is_due:
            figures.update(self._evaluator.evaluate())
        if self._call_back(figures):
            self._stop.ask()
            if not is_due:  # The caller will want a best.pth.
                figures.update(self._evaluator.evaluate())
        self._outputs.log(figures)

    def _call_back(self, figures: dict[str, Any]) -> bool:
        """Return whether a callback wants the run to stop, which one that fails does."""
        trainer = self._trainer
        known = {name: value for name, value in figures.items() if value is not None}
        told = Iteration(trainer.iteration, trainer.samples, known, trainer.learner.policy)
        try:
            answers = [callback(told) for callback in self._callbacks]
        except Exception as error:  # It is raised again once the run is saved.
            self.failure = error
            return True
        return any(answers)

    def save(self, rank_states: list[dict[str, Any]]) -> None:
        self._outputs.checkpoint(rank_states).save(self._outputs.folder.last)

    def result(self) -> Run:
        trainer, folder = self._trainer, self._outputs.folder
        best = self._evaluator.best
        verdict = (best and best.verdict) or Verdict(False, "It has not been evaluated yet.")
        return Run(
            path=folder.path,
            best=folder.best,
            last=folder.last,
            config=trainer.config,
            samples=trainer.samples,
            metrics=best.metrics if best else None,
            learned=verdict.learned,
            verdict=verdict.text,
            finished=trainer.iterations_left() <= 0,
        )


class _Watcher:
    """Draws the first environment after a step, at most `_FRAMES_PER_SECOND` times a second.

    Training waits while the viewer is paused, and stops when it is closed.
    """

    def __init__(self, viewer: live.Viewer, env: Environment, stop: StopRequest) -> None:
        self._viewer = viewer
        self._env = env
        self._stop = stop
        self._next_frame = 0.0

    def __call__(self) -> None:
        if time.perf_counter() < self._next_frame:
            return
        while not self._stop.asked:
            if not self._viewer.show(live.current_frame(self._env)):
                self._stop.ask()
            if not self._viewer.paused:
                break
            time.sleep(1 / _FRAMES_PER_SECOND)
        self._next_frame = time.perf_counter() + 1 / _FRAMES_PER_SECOND

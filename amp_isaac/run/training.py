"""The training loop, which every rank runs: until the budget is spent or a stop is asked."""

from __future__ import annotations

import logging
import math
import shlex
import time
from contextlib import ExitStack, closing
from pathlib import Path

import torch

from amp_isaac import ranks
from amp_isaac.errors import UserError
from amp_isaac.evaluation.metrics import Metrics
from amp_isaac.rlgames.plugin import make_agent
from amp_isaac.run import restoring
from amp_isaac.run.journal import Journal
from amp_isaac.run.setup import Setup
from amp_isaac.run.signals import StopRequest
from amp_isaac.viewing import live

_log = logging.getLogger(__name__)
# Schedules take at least this many iterations, so a trial run is the start of a longer one.
_SHORTEST_SCHEDULE = 100
_RANK_STRIDE = 1_000_003  # between seeds. On the CPU, torch uses only a seed's low 32 bits.


def train(setup: Setup, source: Path | None = None) -> int:
    """Start a run, or go on from the setup's checkpoint, which was read from `source`.

    Returns the exit status.
    """
    with ExitStack() as stack:
        if setup.config.multi_gpu:
            stack.enter_context(ranks.joined(torch.device(setup.config.rl_device)))
        trainer = Trainer(setup, source)
        stack.callback(trainer.env.engine.close)
        stack.callback(trainer.eval_env.engine.close)
        return trainer.run()


class Trainer:
    def __init__(self, setup: Setup, source: Path | None) -> None:
        self.setup, self.source, config = setup, source, setup.config
        assert config.task_weight is not None and config.style_weight is not None
        samples = setup.checkpoint.samples if setup.checkpoint else 0
        seed = (config.seed + samples + _RANK_STRIDE * ranks.index()) % 2**63
        torch.manual_seed(seed)
        self.env, self.eval_env = setup.training_environments(seed)
        reference = setup.reference(config.rl_device)
        self.agent = make_agent(
            self.env, reference, config.train, config.task_weight, config.style_weight
        )
        if source:
            restoring.resume(self.agent, setup, source)
        elif config.initial_weights:
            restoring.take_weights(self.agent, setup, config.initial_weights)
        if self._iterations_left() <= 0:
            raise UserError(
                f"the run has reached its budget, at {self.agent.frame:,} samples and "
                f"{self.agent.epoch_num} iterations. To go on, raise max_samples or max_iterations"
            )

    def run(self) -> int:
        """Only now, with nothing left to refuse, is anything written."""
        agent, config, left = self.agent, self.setup.config, self._iterations_left()
        with ExitStack() as stack:
            stop, journal = stack.enter_context(closing(StopRequest())), None
            if ranks.index() == 0:
                if not config.headless:
                    viewer = stack.enter_context(closing(live.open_viewer(self.env)))
                    agent.vec_env.after_step = lambda: self._show(viewer, stop)
                total = agent.frame + left * agent.samples_per_iteration
                journal = Journal(self.setup, self.source, agent, self.eval_env, total)
                stack.callback(journal.close)
            going = True
            while going:
                row = self.iterate()
                left -= 1
                if journal:
                    journal.write(row, not left or agent.epoch_num % config.train.eval_every == 0)
                going = not ranks.on_any(stop.asked) and left > 0
                if not going or agent.epoch_num % config.train.save_every == 0:
                    states = ranks.gather(restoring.rank_state(agent))
                    if journal:
                        journal.save(journal.folder.last, ranks=states)
        if journal and left:
            last = shlex.quote(str(journal.folder.last))
            _log.info("Stopped and saved. To resume: amp-isaac train checkpoint=%s", last)
        elif journal:
            _log.info("Done. To watch: amp-isaac play %s", shlex.quote(str(journal.folder.best)))
        return stop.status if left else 0

    def _iterations_left(self) -> int:
        config, agent, limits = self.setup.config, self.agent, []
        if config.max_samples:
            limits.append(-((agent.frame - config.max_samples) // agent.samples_per_iteration))
        if config.max_iterations:
            limits.append(config.max_iterations - agent.epoch_num)
        return min(limits)

    def iterate(self) -> Metrics:
        agent, start = self.agent, time.perf_counter()
        schedule_left = max(self._iterations_left(), _SHORTEST_SCHEDULE - agent.epoch_num)
        figures = agent.iterate(agent.progress)
        if not all(map(math.isfinite, figures.values())):
            raise UserError(
                f"training diverged in iteration {agent.epoch_num}, and nothing of it was saved. "
                "Check the learning rates, and that the task's reward is finite"
            )
        # What remains of the schedules is spread over what remains of the run, so a resume with
        # a larger budget never turns them back.
        agent.progress += (1 - agent.progress) / schedule_left
        rate = agent.samples_per_iteration / (time.perf_counter() - start)
        return {**figures, "samples_per_second": rate}

    def _show(self, viewer: live.Viewer, stop: StopRequest) -> None:
        """Training waits while the viewer is paused, and stops when it is closed."""
        while not stop.asked:
            if not viewer.show(live.snapshot(self.env)):
                stop.asked = True
            if not viewer.paused:
                return
            time.sleep(0.02)

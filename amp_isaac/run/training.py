"""The training loop: iterate, log, evaluate and save until the budget is spent."""

from __future__ import annotations

import logging
import math
import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch

from amp_isaac.errors import CheckpointError, UserError
from amp_isaac.evaluation.metrics import Metrics, rank
from amp_isaac.evaluation.rollout import run_episodes
from amp_isaac.rlgames.player import mean_policy
from amp_isaac.rlgames.plugin import make_agent
from amp_isaac.run.checkpoint import Checkpoint, load_checkpoint
from amp_isaac.run.folder import RunFolder
from amp_isaac.run.log import RunLog
from amp_isaac.run.setup import Setup, fitting_weights
from amp_isaac.viewing import live, video

_log = logging.getLogger(__name__)
_HEADLINE = ("survival", "pose_error_m", "speed_ratio", "task_return")


class Trainer:
    """Starts a run, or goes on from the setup's checkpoint, which was read from `source`."""

    def __init__(self, setup: Setup, source: Path | None = None) -> None:
        self.setup, config, checkpoint = setup, setup.config, setup.checkpoint
        assert config.task_weight is not None and config.style_weight is not None
        if checkpoint and checkpoint.training is None:
            raise CheckpointError(f"{source} holds no training state. To play it, add test=True")
        if config.capture_video:
            video.check_rendering()
        seed = config.seed + (checkpoint.samples if checkpoint else 0)
        torch.manual_seed(seed)
        self.env, self.eval_env = setup.training_environments(seed)
        reference = setup.reference(config.rl_device)
        self.agent = make_agent(
            self.env, reference, config.train, config.task_weight, config.style_weight
        )
        self.progress, self._stop_asked = 0.0, False
        if checkpoint and checkpoint.training:
            with fitting_weights():
                self.agent.resume(checkpoint.model, checkpoint.samples, checkpoint.training)
                self.progress = checkpoint.training["progress"]
        if self._iterations_left() <= 0:
            raise UserError(
                f"the run has reached its budget, at {self.agent.frame:,} samples and "
                f"{self.agent.epoch_num} iterations. To go on, raise max_samples or max_iterations"
            )

        # Only now, with nothing left to refuse, is anything written.
        self.folder = self._choose_folder(source)
        self.config = replace(config, experiment=self.folder.path.name)
        self.best = -math.inf
        if self.folder.best.exists():
            self.best = (load_checkpoint(self.folder.best).training or {}).get("best", -math.inf)

    def run(self) -> None:
        agent, left = self.agent, self._iterations_left()
        self.folder.write_config(asdict(self.config))
        self._announce()
        with ExitStack() as stack:
            stack.callback(self.env.engine.close)
            stack.callback(self.eval_env.engine.close)
            if not self.config.headless:
                viewer = stack.enter_context(closing(live.open_viewer(self.env)))
                agent.vec_env.after_step = lambda: self._show(viewer)
            total = agent.frame + left * agent.batch_size
            log = stack.enter_context(closing(RunLog(self.folder, agent.frame, total)))
            stack.enter_context(self._stop_on_signals())
            while left and not self._stop_asked:
                row = self._iterate(left)
                log.write(agent.epoch_num, agent.frame, row)
                left -= 1
                if agent.epoch_num % self.config.train.save_every == 0:
                    self._save(self.folder.last)
            self._save(self.folder.last)
        if left:
            last = shlex.quote(str(self.folder.last))
            _log.info("Stopped and saved. To resume: amp-isaac train checkpoint=%s", last)
            raise KeyboardInterrupt
        _log.info("Done. To watch: amp-isaac play %s", shlex.quote(str(self.folder.best)))

    def _choose_folder(self, source: Path | None) -> RunFolder:
        """A checkpoint's own, unless it is to be trained on something else or under a new name."""
        config = self.setup.config
        own = RunFolder.holding(source) if source and self.setup.is_unchanged() else None
        if own is None or config.experiment not in (None, own.path.name):
            return RunFolder.create(config.experiment or Path(config.motion).stem or "run")
        if own.last.exists() and source and not own.last.samefile(source):
            kept = own.set_last_aside()
            _log.info("Going on from %s. The previous last.pth is now %s", source, kept)
        return own

    def _announce(self) -> None:
        clips, character = self.setup.clips, self.setup.character
        seconds = sum(clip.duration for clip in clips)
        what = f"{len(clips)} clips" if len(clips) > 1 else clips[0].name
        looping = ", looping" if all(clip.loop for clip in clips) else ""
        touching = ", ".join(character.body_names[body] for body in self.env.ground_bodies)
        _log.info(
            "Motion: %s (%.1f s%s). May touch the ground: %s.", what, seconds, looping, touching
        )
        _log.info("Training %s environments in %s", f"{self.env.num_envs:,}", self.folder.path)

    def _iterations_left(self) -> int:
        config, agent, limits = self.setup.config, self.agent, []
        if config.max_samples:
            limits.append(math.ceil((config.max_samples - agent.frame) / agent.batch_size))
        if config.max_iterations:
            limits.append(config.max_iterations - agent.epoch_num)
        return min(limits)

    def _iterate(self, left: int) -> Metrics:
        agent, start = self.agent, time.perf_counter()
        figures = agent.iterate(self.progress)
        if not all(map(math.isfinite, figures.values())):
            raise UserError(
                f"training diverged in iteration {agent.epoch_num}, and nothing of it was saved. "
                "Check the learning rates, and that the task's reward is finite"
            )
        rate = agent.batch_size / (time.perf_counter() - start)
        row: Metrics = {**figures, "samples_per_second": rate}
        # What remains of the schedules is spread over what remains of the run, so a resume with
        # a larger budget never turns them back.
        self.progress += (1 - self.progress) / left
        if left == 1 or agent.epoch_num % self.config.train.eval_every == 0:
            row.update({f"eval/{name}": value for name, value in self._evaluate().items()})
        return row

    def _evaluate(self) -> Metrics:
        rollout = run_episodes(self.eval_env, mean_policy(self.agent.model))
        if self.eval_env.engine.simulator is self.env.engine.simulator:
            self.agent.restart_episodes()
        metrics = self.setup.measure(rollout, self.eval_env)
        summary = [f"{name} {metrics[name]:.3f}" for name in _HEADLINE if metrics[name] is not None]
        _log.info("%s samples: %s", f"{self.agent.frame:,}", ", ".join(summary))
        if rank(metrics) >= self.best:
            self.best = rank(metrics)
            self._save(self.folder.best)
        if self.config.capture_video:
            video.write_video(self.folder.video(self.agent.frame), self.eval_env, rollout)
        return metrics

    def _save(self, path: Path) -> None:
        Checkpoint(
            config=asdict(self.config),
            character=self.setup.character.source,
            clips=self.setup.clips,
            model=self.agent.model.state_dict(),
            samples=self.agent.frame,
            training={**self.agent.training_state(), "progress": self.progress, "best": self.best},
        ).save(path)

    def _show(self, viewer: live.Viewer) -> None:
        """Training waits while the viewer is paused, and stops when it is closed."""
        while not self._stop_asked:
            if not viewer.show(live.snapshot(self.env)):
                self._stop_asked = True
            if not viewer.paused:
                return
            time.sleep(0.02)

    @contextmanager
    def _stop_on_signals(self) -> Iterator[None]:
        """After Ctrl-C or SIGTERM the iteration finishes and is saved. A second acts at once."""
        previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

        def note(number: int, _frame: object) -> None:
            self._stop_asked = True
            signal.signal(number, previous[signal.Signals(number)])

        for number in previous:
            signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

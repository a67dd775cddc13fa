"""The training loop: iterate, log, evaluate and save until the budget is spent."""

from __future__ import annotations

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from amp_isaac.errors import CheckpointError, UserError
from amp_isaac.evaluation.metrics import EPISODES, Metrics, rank
from amp_isaac.evaluation.rollout import run_episodes
from amp_isaac.rlgames.player import mean_policy
from amp_isaac.rlgames.plugin import make_agent
from amp_isaac.run.checkpoint import Checkpoint, load_checkpoint
from amp_isaac.run.folder import RunFolder
from amp_isaac.run.setup import Setup, fitting_weights
from amp_isaac.viewing import video
from amp_isaac.viewing.live import open_viewer, snapshot

_log = logging.getLogger(__name__)
_HEADLINE = ("survival", "pose_error_m", "speed_ratio", "task_return")


class Trainer:
    """Starts a run, or resumes that of `resume_from`, the file of the setup's checkpoint."""

    def __init__(self, setup: Setup, resume_from: Path | None = None) -> None:
        self.setup, config, checkpoint = setup, setup.config, setup.checkpoint
        assert (
            config.num_envs and config.task_weight is not None and config.style_weight is not None
        )
        if checkpoint and checkpoint.training is None:
            raise CheckpointError(
                f"{resume_from} holds no training state. To play it, add test=True"
            )
        if config.capture_video:
            video.check_rendering()
        seed = config.seed + (checkpoint.samples if checkpoint else 0)
        torch.manual_seed(seed)
        self.env = setup.environment(
            config.num_envs, config.train.episode_seconds, seed, config.train.retry_chance
        )
        self.eval_env = setup.environment(EPISODES)

        own_folder = RunFolder.holding(resume_from) if resume_from else None
        self.folder = own_folder or RunFolder.create(
            config.experiment or Path(config.motion).stem or "run"
        )
        self.config = replace(config, experiment=self.folder.path.name)
        self.agent = make_agent(
            self.env,
            setup.reference(config.rl_device),
            config.train,
            config.task_weight,
            config.style_weight,
            self.folder.path,
        )
        self.progress, self.best = 0.0, -math.inf
        if checkpoint and checkpoint.training:
            with fitting_weights():
                self.agent.resume(
                    checkpoint.model, checkpoint.samples, checkpoint.training["agent"]
                )
                self.progress = checkpoint.training["progress"]
        if self.folder.best.exists():
            self.best = (load_checkpoint(self.folder.best).training or {}).get("best", -math.inf)

    def run(self) -> None:
        agent, config, left = self.agent, self.config, self._iterations_left()
        if left <= 0:
            raise UserError(
                f"the run has reached its budget, at {agent.frame:,} samples and {agent.epoch_num} "
                "iterations. To go on, raise max_samples or max_iterations"
            )
        self.folder.write_config(asdict(config))
        _log.info("Training %s environments in %s", f"{config.num_envs:,}", self.folder.path)
        with ExitStack() as stack:
            for resource in (self.env.engine, self.eval_env.engine, agent.writer):
                stack.enter_context(closing(resource))
            if not config.headless:
                viewer = stack.enter_context(closing(open_viewer(self.env)))
                agent.vec_env.after_step = lambda: viewer.show(snapshot(self.env))
            stop_asked = stack.enter_context(_stop_signals())
            stack.enter_context(logging_redirect_tqdm([logging.getLogger("amp_isaac")]))
            total = agent.frame + left * agent.batch_size
            bar = tqdm(
                initial=agent.frame, total=total, unit=" samples", unit_scale=True, smoothing=0.02
            )
            bar.mininterval = 0.5 if bar.fp.isatty() else 30
            stack.enter_context(bar)
            while left and not stop_asked():
                row = self._iterate(left)
                left -= 1
                postfix = (
                    f"episode {row['episode/length']:.0f} steps, reward {row['reward/total']:.2f}"
                )
                bar.set_postfix_str(postfix, refresh=False)
                bar.update(agent.batch_size)
            self._save(self.folder.last)
        if left:
            _log.info(
                "Stopped and saved. To resume: amp-isaac train checkpoint=%s", self.folder.last
            )
            raise KeyboardInterrupt
        _log.info("Done. To watch: amp-isaac play %s", self.folder.best)

    def _iterations_left(self) -> int:
        config, agent, limits = self.config, self.agent, []
        if config.max_samples:
            limits.append(math.ceil((config.max_samples - agent.frame) / agent.batch_size))
        if config.max_iterations:
            limits.append(config.max_iterations - agent.epoch_num)
        return min(limits)

    def _iterate(self, left: int) -> Metrics:
        agent, train, start = self.agent, self.config.train, time.perf_counter()
        row: Metrics = dict(agent.iterate(self.progress))
        row["samples_per_second"] = agent.batch_size / (time.perf_counter() - start)
        # What remains of the schedules is spread over what remains of the run, so a resume with
        # a larger budget never turns them back.
        self.progress += (1 - self.progress) / left
        if left == 1 or agent.epoch_num % train.eval_every == 0:
            row.update({f"eval/{name}": value for name, value in self._evaluate().items()})
        self.folder.append_metrics({"iteration": agent.epoch_num, "samples": agent.frame, **row})
        for name, value in row.items():
            if value is not None:
                agent.writer.add_scalar(name, value, agent.frame)
        if agent.epoch_num % train.save_every == 0:
            self._save(self.folder.last)
        return row

    def _evaluate(self) -> Metrics:
        rollout = run_episodes(self.eval_env, mean_policy(self.agent.model))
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
        agent, setup = self.agent, self.setup
        weights = agent.model.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise UserError(
                f"training diverged: the weights are not finite. {path} was left as it was"
            )
        training = {"agent": agent.training_state(), "progress": self.progress, "best": self.best}
        config = asdict(self.config)
        Checkpoint(
            config, setup.character.source, setup.clips, weights, agent.frame, training
        ).save(path)


@contextmanager
def _stop_signals() -> Iterator[Callable[[], bool]]:
    """Note Ctrl-C and SIGTERM, so that the iteration can finish. A second one acts at once."""
    received = []
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def note(number: int, _frame: object) -> None:
        received.append(number)
        signal.signal(number, previous[signal.Signals(number)])

    for number in previous:
        signal.signal(number, note)
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

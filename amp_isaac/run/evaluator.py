"""Evaluates a run's policy now and then, and keeps the best one."""

from __future__ import annotations

import json
import logging
from contextlib import suppress
from dataclasses import asdict, replace

from amp_isaac import files
from amp_isaac.config.layers import as_layer
from amp_isaac.errors import CheckpointError, UserError
from amp_isaac.evaluation import metrics
from amp_isaac.evaluation.diagnosis import RunStatus, diagnose
from amp_isaac.evaluation.episodes import Episodes, run_episodes
from amp_isaac.evaluation.metrics import Metrics
from amp_isaac.evaluation.recording import episode_beside_clip
from amp_isaac.evaluation.verdict import judge
from amp_isaac.run.building import torch_threads
from amp_isaac.run.checkpoint import Evaluation, load_checkpoint
from amp_isaac.run.outputs import RunOutputs
from amp_isaac.run.trainer import Trainer
from amp_isaac.viewing import video

_log = logging.getLogger(__name__)
# Two scores can be compared only if the settings under these keys and prefixes are the same.
_CONDITIONS = ("randomisation.", "engine.", "ground_bodies", "damping_factor", "observations.actor")


class Evaluator:
    """Writes best.pth, the diagnosis and the videos.

    Every evaluation is at the run's final physics rate. A policy that has trained only in coarse
    physics is kept just until the first one that has trained at that rate.

    Attributes:
        best: The evaluation of best.pth, if it was made under this run's conditions.
    """

    def __init__(self, trainer: Trainer, outputs: RunOutputs) -> None:
        self._trainer = trainer
        self._outputs = outputs
        self.best: Evaluation | None = None
        self._best_is_coarse = False
        with suppress(CheckpointError):  # A best.pth that is missing or damaged sets no bar.
            stored, now = load_checkpoint(outputs.folder.best), as_layer(trainer.config)
            keys = [key for key in now if key.startswith(_CONDITIONS)]
            is_alike = all(stored.settings[key] == now[key] for key in keys)
            if is_alike and stored.evaluation and stored.evaluation.verdict:
                self.best = stored.evaluation
                progress = stored.training.progress if stored.training else 1
                self._best_is_coarse = progress < stored.settings["train.coarse_physics_until"]

    def evaluate(self) -> Metrics:
        """Play the evaluation episodes with the present policy, and return the figures to log."""
        trainer, env = self._trainer, self._trainer.eval_env
        with torch_threads(1):  # Idle ones would spin on the cores that the physics needs.
            episodes = run_episodes(env, trainer.learner.policy().to(env.device))
        if env.engine.simulator is trainer.env.engine.simulator:  # Training's worlds have moved.
            trainer.parts.collector.restart_episodes()
        experiment = trainer.experiment
        found = metrics.measure(episodes, experiment.character, experiment.clips, env.task.has_goal)
        _log.info("%s samples: %s", f"{trainer.samples:,}", metrics.headline(found))
        self._diagnose(found["survival"] or 0.0)
        score = metrics.score(found)
        is_coarse = trainer.progress < trainer.config.train.coarse_physics_until
        is_first_fine = self._best_is_coarse and not is_coarse
        if not self.best or is_first_fine or score >= metrics.score(self.best.metrics):
            self._keep(found, episodes)
            self._best_is_coarse = is_coarse
        if trainer.config.capture_video:
            self._capture(episodes)
        return {f"eval/{name}": value for name, value in {**found, "score": score}.items()}

    def _keep(self, found: Metrics, episodes: Episodes) -> None:
        folder = self._outputs.folder
        if self.best is None and folder.best.exists():
            kept = folder.keep_copy(folder.best)
            _log.info("The previous best.pth has no score to compare with. It is now %s", kept)
        character, clips = self._trainer.experiment.character, self._trainer.experiment.clips
        verdict = judge(found, episodes, character, clips)
        self.best = Evaluation(found, episode_beside_clip(episodes, clips), verdict)
        replace(self._outputs.checkpoint([]), evaluation=self.best).save(folder.best)
        summary = {**found, "learned": verdict.learned, "verdict": verdict.text}
        self._outputs.tracker.summarise(
            {f"best/{k}": v for k, v in summary.items() if v is not None}
        )

    def _diagnose(self, survival: float) -> None:
        trainer, env = self._trainer, self._trainer.eval_env
        status = RunStatus(trainer.iteration, trainer.progress, survival, env.task.has_goal)
        found = [
            diagnose(trainer.experiment.character, env.reference, windows[:, -1], status, group)
            for group, windows in enumerate(m.prior.replay.windows for m in trainer.parts.priors)
            if len(windows)
        ]
        if not found:
            return
        diagnosis = next((each for each in found if each.cause), found[0])
        if diagnosis.cause:
            _log.warning("%s", diagnosis)
        self._outputs.tracker.summarise({"diagnosis": str(diagnosis) if diagnosis.cause else ""})
        with files.atomic_write(self._outputs.folder.diagnosis) as scratch:
            scratch.write_text(json.dumps(asdict(diagnosis), indent=2), "utf-8")

    def _capture(self, episodes: Episodes) -> None:
        samples = self._trainer.samples
        path = self._outputs.folder.video(samples)
        try:
            video.write_video(path, self._trainer.eval_env, episodes)
        except Exception as error:  # OpenGL and ffmpeg each fail in many ways
            cause = error if isinstance(error, UserError) else repr(error)
            _log.warning("Training goes on without this video: %s", cause)
        else:
            self._outputs.tracker.add_video(samples, path)

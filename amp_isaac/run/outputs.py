"""Where a run writes: its folder, its logs and wandb. Only rank 0 writes anything."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from typing import Any

from amp_isaac.config.layers import as_layer
from amp_isaac.errors import UserError
from amp_isaac.evaluation.demands import uncovered
from amp_isaac.mocap.search import fixed_part
from amp_isaac.run.checkpoint import Checkpoint
from amp_isaac.run.experiment import Experiment, Stored
from amp_isaac.run.folder import RunFolder
from amp_isaac.run.log import RunLog
from amp_isaac.run.tracking import Tracker
from amp_isaac.run.trainer import Trainer

_log = logging.getLogger(__name__)


class RunOutputs:
    """Claims the run's folder and opens its logs, all of which `stack` closes."""

    def __init__(self, trainer: Trainer, stack: ExitStack) -> None:
        self._trainer = trainer
        stored = trainer.experiment.stored
        own = _own_folder(trainer.experiment)
        name = trainer.config.experiment or fixed_part(trainer.config.motion).stem or "run"
        self.folder = own or RunFolder.create(name)
        stack.enter_context(self.folder.locked())
        wandb_id = _go_on_in(own, stored) if own and stored else None

        config = replace(trainer.config, experiment=self.folder.path.name)
        _announce(trainer, self.folder)
        self.tracker = Tracker(config, self.folder, wandb_id)
        stack.callback(lambda: self.tracker.finish(complete=trainer.iterations_left() <= 0))
        self._config = replace(config, **self.tracker.destination)
        # Without its checkpoint, the file serves as a recipe for a new run.
        self.folder.write_config(asdict(replace(self._config, checkpoint=None)))
        total = trainer.samples + trainer.iterations_left() * trainer.samples_per_iteration
        self._run_log = stack.enter_context(closing(RunLog(self.folder, trainer.samples, total)))

    def log(self, figures: Mapping[str, Any]) -> None:
        iteration, samples = self._trainer.iteration, self._trainer.samples
        self._run_log.write(iteration, samples, figures)
        self.tracker.log(samples, {"iteration": iteration, **figures})

    def checkpoint(self, rank_states: list[dict[str, Any]]) -> Checkpoint:
        """Return the trainer's checkpoint, with this run's folder and its place on wandb."""
        checkpoint = self._trainer.checkpoint(rank_states, self.tracker.run_id)
        return replace(checkpoint, settings=as_layer(self._config))


def _own_folder(experiment: Experiment) -> RunFolder | None:
    """Return a resumed checkpoint's folder, unless it is to learn something else or be renamed."""
    if not (experiment.stored and experiment.is_unchanged()):
        return None
    own = RunFolder.holding(experiment.stored.path)
    return own if own and experiment.config.experiment in (None, own.path.name) else None


def _go_on_in(folder: RunFolder, stored: Stored) -> str | None:
    """Make a locked folder ready to go on from one of its checkpoints.

    Returns the wandb run to continue, which needs that checkpoint to be where the log has got to.
    """
    if not stored.path.exists() or stored.path.stat().st_mtime_ns != stored.changed_ns:
        raise UserError(f"{stored.path} has just been saved by another process. Start again")
    assert stored.checkpoint.training
    wandb_id = stored.checkpoint.training.wandb_id
    if not folder.last.exists() or folder.last.samefile(stored.path):
        return wandb_id
    logged = max((row["samples"] for row in folder.rows()), default=0)
    kept = folder.set_last_aside()
    _log.info("Going on from %s. The previous last.pth is now %s", stored.path, kept)
    return wandb_id if stored.checkpoint.samples >= logged else None


def _announce(trainer: Trainer, folder: RunFolder) -> None:
    clips, env = trainer.experiment.clips, trainer.eval_env
    seconds = sum(clip.duration for clip in clips)
    what = f"{len(clips)} clips" if len(clips) > 1 else clips[0].name
    looping = ", looping" if all(clip.loop for clip in clips) else ""
    touching = ", ".join(env.character.body_names[body] for body in env.ground_bodies)
    _log.info("Motion: %s (%.1f s%s). May touch the ground: %s.", what, seconds, looping, touching)
    if len(env.styles.names) > 1:
        _log.info("Styles: %s.", ", ".join(env.styles.names))
    demands = env.task.demands()
    gaps = uncovered(demands, clips) if demands and trainer.config.style_weight else []
    if gaps:
        _log.warning(
            "The task asks for what no clip shows: %s. The policy must invent that, against its "
            "style reward.",
            "; ".join(gaps),
        )
    count = trainer.samples_per_iteration // trainer.config.train.horizon
    learner = "" if trainer.config.learner == "ppo" else f" with learner={trainer.config.learner}"
    _log.info("Training %s environments%s in %s", f"{count:,}", learner, folder.path)

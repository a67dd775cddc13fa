"""All that a run writes: its log, its evaluations and its checkpoints. Only rank 0 has one."""

from __future__ import annotations

import json
import logging
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from amp_isaac import files
from amp_isaac.env.environment import Environment
from amp_isaac.errors import UserError
from amp_isaac.evaluation.coverage import uncovered
from amp_isaac.evaluation.diagnosis import Stage, diagnose
from amp_isaac.evaluation.episodes import Episodes, run_episodes
from amp_isaac.evaluation.metrics import Metrics, headline, rank
from amp_isaac.evaluation.recording import episode_beside_clip
from amp_isaac.rlgames.agent import AmpAgent
from amp_isaac.rlgames.player import mean_policy
from amp_isaac.run.checkpoint import Checkpoint, load_checkpoint
from amp_isaac.run.folder import RunFolder
from amp_isaac.run.log import RunLog
from amp_isaac.run.setup import Setup
from amp_isaac.run.tracking import Tracker
from amp_isaac.viewing import video

_log = logging.getLogger(__name__)


class Journal:
    """`source` is the file that the setup's checkpoint was read from, if the run resumes."""

    def __init__(
        self, setup: Setup, source: Path | None, agent: AmpAgent, env: Environment, total: int
    ) -> None:
        """It evaluates in `env`. The run is to end at `total` samples."""
        self._setup, self._agent, self._env = setup, agent, env
        self.folder, continues = _choose_folder(setup, source)
        self._config = replace(setup.config, experiment=self.folder.path.name)
        self._announce()
        self._best = -math.inf
        if self.folder.best.exists():
            self._best = (load_checkpoint(self.folder.best).training or {}).get("best", -math.inf)
        stored = setup.checkpoint.training if continues and setup.checkpoint else None
        self._tracker = Tracker(self._config, self.folder, (stored or {}).get("wandb_id"))
        self.folder.write_config(asdict(self._config))
        self._run_log, self._total = RunLog(self.folder, agent.frame, total), total

    def write(self, row: Metrics, evaluate: bool) -> None:
        agent = self._agent
        if evaluate:
            row = {**row, **{f"eval/{name}": value for name, value in self._evaluate().items()}}
        self._run_log.write(agent.epoch_num, agent.frame, row)
        self._tracker.log(agent.frame, {"iteration": agent.epoch_num, **row})

    def save(self, path: Path, **extra: Any) -> None:
        own = {"best": self._best, "wandb_id": self._tracker.run_id}
        Checkpoint(
            config=asdict(self._config),
            character=self._setup.character.source,
            clips=self._setup.clips,
            model=self._agent.model.state_dict(),
            samples=self._agent.frame,
            training={**self._agent.training_state(), **own, **extra},
        ).save(path)

    def close(self) -> None:
        try:
            self._run_log.close()
        finally:
            self._tracker.finish(complete=self._agent.frame >= self._total)

    def _announce(self) -> None:
        clips, character = self._setup.clips, self._setup.character
        seconds = sum(clip.duration for clip in clips)
        what = f"{len(clips)} clips" if len(clips) > 1 else clips[0].name
        looping = ", looping" if all(clip.loop for clip in clips) else ""
        touching = ", ".join(character.body_names[body] for body in self._env.ground_bodies)
        _log.info(
            "Motion: %s (%.1f s%s). May touch the ground: %s.", what, seconds, looping, touching
        )
        if len(self._env.styles.names) > 1:
            _log.info("Styles: %s.", ", ".join(self._env.styles.names))
        demands = self._env.task.demands()
        gaps = uncovered(demands, clips) if demands and self._config.style_weight else []
        if gaps:
            _log.warning(
                "The task asks for what no clip shows: %s. The policy must invent that, against "
                "its style reward.",
                "; ".join(gaps),
            )
        count = self._agent.num_actors * self._agent.world_size
        _log.info("Training %s environments in %s", f"{count:,}", self.folder.path)

    def _evaluate(self) -> Metrics:
        agent, env = self._agent, self._env
        episodes = run_episodes(env, mean_policy(agent.model))
        if env.engine.simulator is agent.vec_env.env.engine.simulator:
            agent.collector.restart_episodes()
        metrics = self._setup.measure(episodes, env)
        _log.info("%s samples: %s", f"{agent.frame:,}", headline(metrics))
        self._diagnose(metrics["survival"] or 0.0)
        if rank(metrics) >= self._best:
            self._best = rank(metrics)
            episode = episode_beside_clip(episodes, self._setup.clips)
            self.save(self.folder.best, metrics=metrics, episode=episode)
            self._tracker.summarise({f"best/{k}": v for k, v in metrics.items() if v is not None})
        if self._config.capture_video:
            self._capture(episodes)
        return {**metrics, "score": rank(metrics)}

    def _diagnose(self, survival: float) -> None:
        agent, env = self._agent, self._env
        stage = Stage(agent.epoch_num, agent.progress, survival, env.task.has_goal)
        found = []
        for member in agent.priors:
            recent = member.prior.replay.snapshot()["windows"][:, -1]
            found.append(
                diagnose(self._setup.character, env.reference, recent, stage, member.index)
            )
        diagnosis = next((each for each in found if each.cause), found[0])
        if diagnosis.cause:
            _log.warning("%s", diagnosis)
        self._tracker.summarise({"diagnosis": str(diagnosis) if diagnosis.cause else ""})
        with files.atomic_write(self.folder.diagnosis) as scratch:
            scratch.write_text(json.dumps(asdict(diagnosis), indent=2), "utf-8")

    def _capture(self, episodes: Episodes) -> None:
        path = self.folder.video(self._agent.frame)
        try:
            video.write_video(path, self._env, episodes)
        except Exception as error:  # OpenGL and ffmpeg each fail in many ways
            cause = error if isinstance(error, UserError) else repr(error)
            _log.warning("Training goes on without this video: %s", cause)
        else:
            self._tracker.add_video(self._agent.frame, path)


def _choose_folder(setup: Setup, source: Path | None) -> tuple[RunFolder, bool]:
    """A checkpoint's own, unless it is to be trained on something else or under a new name.

    Also whether the run goes on from where that folder's log had got to.
    """
    config = setup.config
    own = RunFolder.holding(source) if source and setup.is_unchanged() else None
    if own is None or config.experiment not in (None, own.path.name):
        return RunFolder.create(config.experiment or Path(config.motion).stem or "run"), False
    assert source and setup.checkpoint
    if not own.last.exists() or own.last.samefile(source):
        return own, True
    is_latest = setup.checkpoint.samples >= max((r["samples"] for r in own.rows()), default=0)
    _log.info("Going on from %s. The previous last.pth is now %s", source, own.set_last_aside())
    return own, is_latest

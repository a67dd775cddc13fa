"""The suite of skills that learners are timed on, and the clock that a learned skill stops."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

import amp_isaac
from amp_isaac.cli.main import main as command
from amp_isaac.config.reading import read_request
from amp_isaac.config.values import round_up
from amp_isaac.evaluation.episodes import Policy, run_episodes
from amp_isaac.evaluation.metrics import EPISODES, Metrics, headline, measure
from amp_isaac.evaluation.verdict import ACCURATE_HZ
from amp_isaac.run.building import make_environment, torch_threads
from amp_isaac.run.experiment import Experiment, training_experiment

_HERE = Path(__file__).resolve().parent
_SHARED = _HERE.parents[1] / "shared"
_LEAST_SURVIVAL = 0.9
_EVALUATIONS_APART = 1.1  # Each comes after this many times the training time of the one before.
_FIRST_EVALUATION = 5.0  # seconds
_SCREENING_EPISODES = 4


@dataclass(frozen=True)
class Skill:
    """A job for a learner, and the metrics that a policy must have to count as done.

    Attributes:
        settings: All that a user would type, apart from the learner and the seed.
        at_most: The largest values of some metrics. `at_least` has the smallest.
    """

    settings: dict[str, Any]
    at_most: dict[str, float] = field(default_factory=dict)
    at_least: dict[str, float] = field(default_factory=dict)

    def is_met(self, metrics: Metrics, slack: float = 1.0) -> bool:
        least = {"survival": _LEAST_SURVIVAL, **self.at_least}
        return all(metrics[name] * slack >= bar for name, bar in least.items()) and all(
            metrics[name] <= bar * slack for name, bar in self.at_most.items()
        )


def _imitation(motion: str, pose_error: float, **settings: Any) -> Skill:
    return Skill(
        {"motion": motion, **settings}, {"pose_error_m": pose_error}, {"clip_coverage": 0.8}
    )


SKILLS = {
    "walk": _imitation("deepmimic/walk", 0.03),
    "run": _imitation("deepmimic/run", 0.06),
    "zombie": _imitation(str(_SHARED / "mocap/deepmimic/humanoid3d_zombie_walk.txt"), 0.06),
    "spinkick": _imitation("deepmimic/spinkick", 0.08),
    "heading": Skill(
        {"task": "heading", "motion": "deepmimic/walk", "task.max_speed": 1.5},
        at_least={"task_return": 0.85, "clip_coverage": 0.5},
    ),
    "g1_walk": _imitation(
        str(_SHARED / "mocap/g1/walk1_subject1.csv"),
        0.04,
        motion_frames=[150, 270],
        character="g1.yaml",
    ),
}


def write_g1() -> None:
    """Write g1.yaml in the working directory: the vendor's model with the vendor's drives."""
    path = Path("g1.yaml")
    if command(["character", "new", str(_SHARED / "robots/unitree/g1.xml"), "-o", str(path)]):
        raise SystemExit(1)
    guessed, vendors = (yaml.safe_load(p.read_text()) for p in (path, _HERE / "g1_drives.yaml"))
    path.write_text(yaml.safe_dump({**guessed, **vendors}, sort_keys=False))


class Race:
    """One learner's clock. Evaluations are off the clock, and in accurate physics.

    Attributes:
        seconds: The training time so far. `samples` goes with it.
        is_won: The policy has the skill.
    """

    def __init__(self, skill: Skill, settings: dict[str, Any]) -> None:
        self.settings = {**skill.settings, "engine": "mujoco", **settings}
        self.experiment = training_experiment(read_request(self.settings))
        self._skill = skill
        self._due = _FIRST_EVALUATION
        self._metrics: Metrics = {}
        self.seconds, self.samples, self.is_won = 0.0, 0, False

    def __str__(self) -> str:
        outcome = "learned" if self.is_won else "NOT learned"
        return f"{outcome} in {self.seconds:.0f} s, {self.samples:,} samples: " + headline(
            self._metrics
        )

    def lap(self, seconds: float, samples: int, policy: Policy, is_last: bool) -> bool:
        """Count an iteration, and return whether the race is over."""
        self.seconds, self.samples = self.seconds + seconds, samples
        if self.seconds >= self._due or is_last:
            self._due = self.seconds * _EVALUATIONS_APART
            # Accurate physics is slow, so a few episodes first tell whether it is worth it.
            self._metrics = self._evaluate(policy, _SCREENING_EPISODES)
            if is_last or self._skill.is_met(self._metrics, slack=1.25):
                self._metrics = self._evaluate(policy, EPISODES)
                self.is_won = self._skill.is_met(self._metrics)
        return self.is_won or is_last

    def run_ours(self) -> Race:
        config = self.experiment.config

        def lap(now: amp_isaac.Iteration) -> bool:
            seconds = (now.samples - self.samples) / now.figures["samples_per_second"]
            is_last = now.number == config.max_iterations
            is_last |= bool(config.max_samples) and now.samples >= config.max_samples
            return self.lap(seconds, now.samples, now.policy(), is_last)

        amp_isaac.train({**self.settings, "train.eval_every": 10**9}, [lap])
        return self

    def _evaluate(self, policy: Policy, count: int) -> Metrics:
        experiment = _in_accurate_physics(self.experiment)
        with closing(make_environment(experiment, count)) as env, torch_threads(1):
            episodes = run_episodes(env, policy)
        return measure(episodes, experiment.character, experiment.clips, env.task.has_goal)


def _in_accurate_physics(experiment: Experiment) -> Experiment:
    config = experiment.config
    engine = replace(config.engine, physics_hz=round_up(ACCURATE_HZ, config.control_hz))
    return replace(experiment, config=replace(config, engine=engine))

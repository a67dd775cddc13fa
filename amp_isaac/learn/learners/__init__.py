"""Learning algorithms. Each is one module, with its class as `LEARNER`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any, Protocol

from torch import Tensor

from amp_isaac.errors import require
from amp_isaac.learn.networks import Actor
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.learn.rollout import Rollout


class Learner(Protocol):
    """An algorithm that trains the actor. Its class is built from a run's `TrainingParts`.

    The run saves those parts. A learner saves only what it adds to them, such as an optimiser.
    """

    def iterate(self, progress: float) -> dict[str, float]:
        """Take one rollout from the collector, and train the actor and the priors on it.

        Args:
            progress: The share of the run that is done, from 0 to 1, for schedules.

        Returns:
            Figures to log, the same on every rank. They include "reward/total" and
            "episode/length".
        """

    def update_policy(self, rollout: Rollout, progress: float) -> dict[str, Tensor]:
        """Do the part of an iteration that trains the actor. The benchmark times it alone."""

    def policy(self) -> Actor:
        """Return a frozen actor to evaluate and to save, usually `parts.average.policy()`."""

    def state_dict(self) -> dict[str, Any]:
        """Return tensors and plain data, the same on every rank.

        A setting that the learner adapts is stored under its key, such as
        "train.actor_learning_rate". The run replaces it if the user gives that setting again.
        """

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""

    def rank_state(self) -> dict[str, Any]:
        """Return nested dicts of the tensors that differ between ranks, such as stored samples."""

    def load_rank_state(self, state: Mapping[str, Any]) -> None:
        """Take back what `rank_state` returned. A resume whose episodes start afresh does not."""


def learner_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def make_learner(parts: TrainingParts) -> Learner:
    name = parts.config.learner
    require(name in learner_names(), "learner", name, " or ".join(learner_names()))
    learner: Learner = importlib.import_module(f"{__name__}.{name}").LEARNER(parts)
    return learner

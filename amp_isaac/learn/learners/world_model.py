"""A learner that fits a network to the simulator, and back-propagates the reward through it."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from amp_isaac import ranks
from amp_isaac.learn.averaging import move_toward_
from amp_isaac.learn.muon import Muon
from amp_isaac.learn.networks import Actor
from amp_isaac.learn.overlap import SideBySide
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.learn.rollout import Rollout
from amp_isaac.learn.world_model.dynamics import Dynamics
from amp_isaac.learn.world_model.experience import Experience
from amp_isaac.learn.world_model.imagination import Imagination
from amp_isaac.learn.world_model.policy_update import PolicyUpdate
from amp_isaac.learn.world_model.starts import draw_starts
from amp_isaac.nested import map_tensors
from amp_isaac.optimizer_state import load_moments, moments
from amp_isaac.schedule import Schedule

_log = logging.getLogger(__name__)
_WARM_UP = 10  # iterations before the model is good enough for the returns to count
_KEPT_ITERATIONS = 200  # of real steps, for fitting the model
_START_ITERATIONS = 25  # the latest, in which imagined steps start
_MODEL_AVERAGING = 0.5  # The actor learns in a moving average of the model, which errs less.
_FITTED_STEPS = 2  # in a row, so that the model learns to recover from its own errors
_LAST_LEARNING_RATE = 0.1  # the actor's, as a share of its first


class WorldModel:
    """Each iteration has two jobs that share nothing that changes, and so can run side by side.

    One collects the next rollout, and fits the model to real steps. The other trains the priors
    on the present rollout, and the actor and the critic in a copy of the model.
    """

    def __init__(self, parts: TrainingParts) -> None:
        train = parts.config.train
        self._parts = parts
        self._settings = settings = train.world_model
        self._noise = Schedule(*train.action_noise)
        first_rate = train.actor_learning_rate
        self._learning_rate = Schedule(first_rate, _LAST_LEARNING_RATE * first_rate)
        self._imagination = Imagination(parts)
        reference, sizes = parts.reference, self._imagination.sizes
        self._model = Dynamics(reference, sizes, settings.hidden, parts.dtype).to(parts.device)
        ranks.copy_first_(self._model)
        self._frozen_model = self._model.frozen()
        self._model_optimizer = Muon.of(self._model, settings.learning_rate, parts.dtype)
        self._update = PolicyUpdate(parts)
        self._experience = Experience(_KEPT_ITERATIONS * train.horizon, parts.device)
        self._generator = torch.Generator(parts.device)
        self._side_by_side = SideBySide()
        self._iterations = 0  # of the model
        self._is_trained = bool(parts.config.initial_weights)  # The actor was, before the model.
        self._remember = parts.region("Storing real steps", self._store)
        self._fit = parts.region("Fitting the world model", self._fit_model)
        self._imagine = parts.region("Imagining", self._train_in_model, runs_terms=True)

    def iterate(self, progress: float) -> dict[str, float]:
        parts, collector, noise = self._parts, self._parts.collector, self._noise(progress)
        collector.copy_actor()
        if not collector.waiting:
            collector.collect(noise)
        rollout, episode_length = collector.take(), collector.mean_length
        self._remember(rollout)
        self._generator.manual_seed(int(torch.randint(2**31, ())))
        fitted: dict[str, Tensor] = {}

        def collect_and_fit() -> None:
            if parts.config.train.overlap:
                collector.collect(noise)
            fitted.update(self._fit())

        def learn() -> dict[str, Tensor]:
            figures = parts.update_priors(rollout.steps)
            return {**figures, **self.update_policy(rollout, progress)}

        # Both jobs exchange gradients with the other ranks, which must happen in one order.
        if parts.config.train.overlap and ranks.count() == 1:
            figures = self._side_by_side(collect_and_fit, learn)
        else:
            collect_and_fit()
            figures = learn()
        self._iterations += 1
        return {
            **ranks.means({**figures, **fitted, "episode/length": episode_length}),
            "world_model/action_noise": noise,
        }

    def update_policy(self, rollout: Rollout, progress: float) -> dict[str, Tensor]:
        is_warm = self._iterations >= _WARM_UP
        # Alone, the guide would undo the balance that a trained actor has.
        rate = self._learning_rate(progress) if is_warm or not self._is_trained else 0
        self._update.actor_optimizer.set_learning_rate(rate)
        return self._imagine(rollout, is_warm)

    def policy(self) -> Actor:
        return self._parts.average.policy()

    def state_dict(self) -> dict[str, Any]:
        return {
            "iterations": self._iterations,
            "is_trained": self._is_trained,
            "model": self._model.state_dict(),
            "averaged_model": self._frozen_model.state_dict(),
            "meaning": torch.tensor(list(self._imagination.meaning.encode())),
            **{name: moments(optimizer) for name, optimizer in self._optimizers().items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        optimizers = self._optimizers()
        if bytes(state["meaning"].tolist()).decode() == self._imagination.meaning:
            self._iterations = int(state["iterations"])
            self._is_trained = bool(state["is_trained"])
            self._model.load_state_dict(state["model"])
            self._frozen_model.load_state_dict(state["averaged_model"])
        else:
            _log.info("The world model starts afresh, as it has other things to predict now.")
            self._is_trained = True
            del optimizers["model_optimizer"]
        for name, optimizer in optimizers.items():
            load_moments(optimizer, state[name])

    def rank_state(self) -> dict[str, Any]:
        return self._experience.state_dict()

    def load_rank_state(self, state: Mapping[str, Any]) -> None:
        self._experience.load_state_dict(map_tensors(lambda x: x.to(self._parts.device), state))

    def _optimizers(self) -> dict[str, Muon]:
        return {
            "model_optimizer": self._model_optimizer,
            "actor_optimizer": self._update.actor_optimizer,
            "critic_optimizer": self._update.critic_optimizer,
        }

    def _store(self, rollout: Rollout) -> None:
        self._experience.store(self._imagination.record(rollout), ~rollout.steps.broken)
        move_toward_(self._frozen_model, self._model, _MODEL_AVERAGING)

    def _train_in_model(self, rollout: Rollout, is_warm: bool) -> dict[str, Tensor]:
        parts, settings = self._parts, self._settings
        parts.actor.normalizer.update(rollout.observation)
        parts.critic.update_normalizer(rollout.observation, rollout.privileged)
        latest = _START_ITERATIONS * len(rollout.action)
        start = draw_starts(self._experience, latest, parts.critic, parts.config)
        length = settings.imagined_steps if is_warm else 2
        imagined = self._imagination.imagine(self._frozen_model, start, length, rollout.noise)
        losses = self._update.train_on(imagined, trust=float(is_warm))
        with torch.no_grad():
            rewards = parts.rewards(rollout.steps)
        return {
            **{f"reward/{name}": reward.mean() for name, reward in rewards.items()},
            **{f"world_model/{name}": loss for name, loss in losses.items()},
            "world_model/guide_weight": parts.guide_weight(),
        }

    def _fit_model(self) -> dict[str, Tensor]:
        """Measure the averaged model on the latest rollout, and then fit the model."""
        size, steps = self._settings.batch_size, self._settings.steps
        horizon = self._parts.config.train.horizon
        fresh = self._experience.sequences(size, 1, self._generator, latest=horizon)
        error = self._frozen_model.error(fresh)
        self._model.update_normalizers(fresh)
        drawn = self._experience.sequences(steps * size, _FITTED_STEPS, self._generator)
        for batch in zip(*(field.chunk(steps, 1) for field in drawn.values())):
            loss = self._model.loss(dict(zip(drawn, batch)))
            self._model_optimizer.descend(loss)
        return {"world_model/fresh_error": error, "world_model/loss": loss.detach()}


LEARNER = WorldModel

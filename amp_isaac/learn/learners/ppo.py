"""The default learner: proximal policy optimisation, with rl-games computing the update."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from amp_isaac import ranks
from amp_isaac.learn.networks import Actor
from amp_isaac.learn.overlap import SideBySide
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.learn.rl_games.ppo_update import PpoUpdate
from amp_isaac.learn.rollout import Rollout
from amp_isaac.optimizer_state import load_moments, moments
from amp_isaac.schedule import Schedule


class Ppo:
    """In each iteration it scores a rollout, updates the actor and the critic, and then the priors.

    With `train.overlap` the next rollout is collected meanwhile. The host waits for the device
    once an iteration, to read the figures.
    """

    def __init__(self, parts: TrainingParts) -> None:
        self._parts = parts
        self._settings = train = parts.config.train
        self._noise = Schedule(*train.action_noise)
        self._side_by_side = SideBySide()
        self._update = PpoUpdate(train, parts.actor, parts.critic, parts.env.num_envs, parts.dtype)
        self._update_policy = parts.region("PPO's update", self._train_on)

    def iterate(self, progress: float) -> dict[str, float]:
        collector, noise = self._parts.collector, self._noise(progress)
        collector.copy_actor()
        if not collector.waiting:
            collector.collect(noise)
        rollout, episode_length = collector.take(), collector.mean_length
        if self._settings.overlap:
            figures = self._side_by_side(
                lambda: collector.collect(noise),
                lambda: self._learn(rollout, progress, episode_length),
            )
        else:
            figures = self._learn(rollout, progress, episode_length)
        self._update.adapt_learning_rate(figures["ppo/kl"])
        return {
            **figures,
            "ppo/learning_rate": self._update.last_lr,
            "ppo/action_noise": noise,
        }

    def update_policy(self, rollout: Rollout, progress: float) -> dict[str, Tensor]:
        return self._update_policy(rollout)

    def policy(self) -> Actor:
        return self._parts.average.policy()

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimizer": moments(self._update.optimizer),
            "train.actor_learning_rate": self._update.last_lr,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_moments(self._update.optimizer, state["optimizer"])
        self._update.update_lr(float(state["train.actor_learning_rate"]))

    def rank_state(self) -> dict[str, Any]:
        return {}

    def load_rank_state(self, state: Mapping[str, Any]) -> None:
        """PPO keeps no samples of its own."""

    def _train_on(self, rollout: Rollout) -> dict[str, Tensor]:
        parts = self._parts
        rewards = parts.rewards(rollout.steps)
        cloning = parts.aids.cloning(parts.aids.lead(rollout.steps))
        losses = self._update.train_on(rollout, rewards["total"], cloning)
        # Only now do the normalisers move, so that the update saw the inputs that the rollout saw.
        parts.actor.normalizer.update(rollout.observation[-1])
        parts.critic.update_normalizer(rollout.observation[-1], rollout.privileged[-1])
        return {
            **{f"reward/{name}": reward.mean() for name, reward in rewards.items()},
            **{f"ppo/{name}": loss for name, loss in losses.items()},
            "ppo/guide_weight": parts.guide_weight(),
        }

    def _learn(self, rollout: Rollout, progress: float, episode_length: Tensor) -> dict[str, float]:
        """Train all the networks on a rollout. It never touches the environment."""
        figures = self.update_policy(rollout, progress)
        judged = self._parts.update_priors(rollout.steps)
        return ranks.means({**figures, "episode/length": episode_length, **judged})


LEARNER = Ppo

"""What every learner works with: the networks, the priors, the aids and the collector."""

from __future__ import annotations

import logging
from functools import partial
from typing import Callable, TypeVar

import torch
from torch import Tensor

from amp_isaac import ranks
from amp_isaac.aids import following, make_aids
from amp_isaac.amp.prior import Prior
from amp_isaac.amp.priors import Priors, ScopedPrior, select_columns
from amp_isaac.amp.reward import RewardWeights
from amp_isaac.capture import Region
from amp_isaac.config.schema import Config, PriorConfig
from amp_isaac.env.environment import Environment, Transition
from amp_isaac.env.reference import Reference
from amp_isaac.learn.averaging import AveragedActor
from amp_isaac.learn.collector import Collector
from amp_isaac.learn.networks import Actor, Critic
from amp_isaac.motion.features import ROOT_VELOCITY, columns_of
from amp_isaac.precision import fast_dtype

T = TypeVar("T")


class TrainingParts:
    """The parts of a run that do not depend on its learning algorithm.

    Args:
        env: The training environment. The run's aids are added to it.
        reference: The clips, on the device that is to learn.

    Attributes:
        regions: The parts of an iteration that a GPU replays as CUDA graphs.
    """

    def __init__(self, config: Config, env: Environment, reference: Reference) -> None:
        train = config.train
        self.config = config
        self.env = env
        self.reference = reference
        self.device = reference.features.device
        self.dtype = fast_dtype(self.device) if train.mixed_precision else torch.float32
        actor_inputs, critic_inputs = len(env.inputs.actor_names), len(env.inputs.critic_names)
        bounds = reference.character.target_bounds()
        first = env.task.first_target
        if first is not None:
            first = env.inputs.actor_names.index(env.inputs.actor["goal"][first])
        pose = reference.mean_pose()
        self.actor = Actor(actor_inputs, train.hidden, pose, bounds, self.dtype, first)
        self.critic = Critic(critic_inputs, train.hidden, self.dtype)
        for network in (self.actor, self.critic):
            ranks.copy_first_(network.to(self.device))
        self.average = AveragedActor(self.actor, train.averaged_iterations)
        self.priors = make_priors(train.prior, reference, len(env.styles.names), self.dtype)
        self.aids = make_aids(config, env, self.priors, reference)
        env.add_aids(self.aids.in_episodes)
        self._may_capture_terms = _may_capture_terms(config)
        self.collector = Collector(env, self.actor, train.horizon, self._may_capture_terms)
        self.regions: list[Region] = [self.collector.region]
        self._update_priors = self.region("The discriminator's update", self.priors.update)
        self._progress = torch.zeros((), device=self.device)
        self._weights = RewardWeights(config.task_weight, config.style_weight, config.rewards)

    def set_progress(self, progress: float) -> None:
        """Move the schedules of the aids and the priors to this share of the run, from 0 to 1."""
        self._progress.fill_(progress)
        self.env.set_progress(progress)
        if self.aids.guide:
            self.aids.guide.set_progress(progress)

    def region(self, name: str, function: Callable[..., T], runs_terms: bool = False) -> Region[T]:
        """Wrap a part of learning, so that a GPU replays it as CUDA graphs.

        Args:
            runs_terms: Whether it calls reward or observation terms, which may be a user's.
        """
        allowed = self._may_capture_terms if runs_terms else self.config.train.cuda_graphs
        region = Region(name, function, self.device, allowed is not False, self.aids.switches)
        self.regions.append(region)
        return region

    def guide_weight(self) -> Tensor:
        return self.aids.guide.weight if self.aids.guide else torch.zeros_like(self._progress)

    def rewards(self, steps: Transition, sloped: bool = False) -> dict[str, Tensor]:
        """Score a rollout's steps.

        Returns each reward [steps, envs] by its name before weighting, and their weighted sum as
        "total". The step in which a world broke earns nothing. For `sloped`, see `Prior.reward`.
        """
        is_sound = ~steps.broken
        style = torch.zeros_like(steps.task_reward)
        if self.config.style_weight:
            style = self.priors.reward(steps.window, steps.style, sloped) * is_sound
        named = {"task": steps.task_reward, "style": style, **steps.rewards}
        if self.aids.following:
            named["follow"] = steps.aids[following.REWARD] * is_sound
            style = self.aids.following.blend(style, steps.aids) * is_sound
        return {**named, "total": self._weights.total(steps.task_reward, style, steps.rewards)}

    def update_priors(self, steps: Transition) -> dict[str, Tensor]:
        """Train the priors on a rollout's sound steps, if their reward counts. Returns figures."""
        figures = {"episode/broken_worlds": steps.broken.sum() * ranks.count()}
        if self.config.style_weight:
            is_sound = ~steps.broken
            present = self.priors.present(steps.style, is_sound)
            judged = self._update_priors(
                steps.window, steps.style, is_sound, self._progress, present
            )
            figures.update({f"discriminator/{name}": value for name, value in judged.items()})
        return figures


def _may_capture_terms(config: Config) -> bool:
    """Whether the task and the terms may be replayed, in which their Python code no longer runs."""
    if config.train.cuda_graphs is not None:
        return config.train.cuda_graphs
    added = config.observations
    names = [config.task["name"], *config.rewards, *added.actor, *added.critic]
    own = [name for name in names if "." in name]
    if own and config.rl_device != "cpu":
        message = "%s is your own code, so steps run without CUDA graphs. See train.cuda_graphs."
        logging.getLogger(__name__).info(message, own[0])
    return not own


def make_priors(
    config: PriorConfig, reference: Reference, style_count: int, dtype: torch.dtype
) -> Priors:
    """Build a prior for each group of the reference's clips."""
    weights = torch.ones_like(reference.features[0])
    weights[ROOT_VELOCITY] = config.root_velocity_weight

    def sample(group: int, columns: Tensor | None, count: int) -> Tensor:
        return select_columns(reference.sample_windows(count, group), columns)

    members = []
    for index, group in enumerate(reference.groups):
        own = columns_of(reference.character, group.joints, group.has_root)
        columns = torch.tensor(own, device=weights.device) if len(own) < len(weights) else None
        own_weights = select_columns(weights, columns)
        prior = Prior(config, partial(sample, index, columns), own_weights, dtype)
        members.append(ScopedPrior(group.name, prior, group.style, columns))
    return Priors(members, style_count)

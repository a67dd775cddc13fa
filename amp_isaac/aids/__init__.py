"""Training aids: additions to plain AMP that make it learn in fewer samples.

Each is a separate object with its own schedule, and none is used in evaluation or play.
`train=paper` turns them all off.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from amp_isaac.aids.coarse_physics import CoarsePhysics
from amp_isaac.aids.curriculum import TaskCurriculum
from amp_isaac.aids.early_termination import EarlyTermination
from amp_isaac.aids.following import ClipFollowing
from amp_isaac.aids.guide import Cloning, Guide, Lead
from amp_isaac.aids.hard_starts import HardStarts
from amp_isaac.aids.matching import MotionMatching
from amp_isaac.aids.redraws import Redraws
from amp_isaac.aids.retry import RetriedStarts
from amp_isaac.amp.priors import Priors
from amp_isaac.capture import switches
from amp_isaac.config.schema import Config
from amp_isaac.env.aid import EpisodeAid
from amp_isaac.env.environment import Environment, Transition
from amp_isaac.env.reference import Reference
from amp_isaac.schedule import Schedule
from amp_isaac.tasks.track import Track
from amp_isaac.tasks.velocity import is_plain_joystick


@dataclass(frozen=True)
class Aids:
    """The aids of one run. One that is turned off is absent.

    Attributes:
        in_episodes: Those that the environment calls.
        guide: The one that adds to the actor's loss.
        following: The one that adds to the style reward. It is also in `in_episodes`.
        matching: The one that adds to the actor's loss in imagined steps.
    """

    in_episodes: list[EpisodeAid]
    guide: Guide | None
    following: ClipFollowing | None
    matching: MotionMatching | None

    def switches(self) -> list[bool]:
        """Return what the aids' methods branch on now."""
        return switches([*self.in_episodes, *filter(None, [self.guide])])

    def lead(self, steps: Transition) -> Lead | None:
        """Return where the guide would have led these steps, while it has any weight."""
        if not (self.guide and self.guide.is_on):
            return None
        return self.guide.lead(steps, self.following is not None and self.following.is_strict)

    def cloning(self, lead: Lead | None) -> Cloning | None:
        """Return the guide's loss for the actions of the steps that have this lead."""
        return self.guide.cloning(lead) if self.guide and lead else None


def make_aids(config: Config, env: Environment, priors: Priors, reference: Reference) -> Aids:
    """Build the aids that the settings ask for. `reference` is on the learner's device.

    `style_weight=0` turns off the guide, following and matching, which bring in the clips' style.
    """
    train, guide, following, matching = config.train, None, None, None
    in_episodes: list[EpisodeAid] = []
    if train.follow_weight and config.style_weight:
        first, last = train.follow_weight
        weight = Schedule(first, last, train.follow_until or train.guide_until)
        following = ClipFollowing(
            env.reference,
            env.num_envs,
            weight,
            train.strict_follow_weight,
            reference.features.device,
        )
        in_episodes.append(following)
    if train.guide_weight and config.style_weight:
        fading = Schedule(train.guide_weight, 0, train.guide_until)
        guide = Guide(reference, priors, fading, train.guide_kept * train.guide_weight)
    if train.match_weight and config.style_weight and is_plain_joystick(env.task):
        matching = MotionMatching(
            reference, train.world_model.imagined_steps, len(env.styles.names)
        )

    until = train.early_termination_until
    if until is None:
        until = train.guide_until if guide else 0
    if until:
        in_episodes.append(EarlyTermination(env.reference, until))
    if train.retry_chance:
        in_episodes.append(RetriedStarts(train.retry_chance, env.task.context))
    if train.hard_start_share and isinstance(env.task, Track):
        in_episodes.append(HardStarts(env.task, train.hard_start_share))
    until = train.guide_until if train.ease_until is None else train.ease_until
    if until:
        in_episodes.append(TaskCurriculum(env.task, Schedule(1, 0, until)))
    if train.coarse_physics_until:
        in_episodes.append(CoarsePhysics(env, train.coarse_physics_hz, train.coarse_physics_until))
    draws = math.ceil(config.randomisation.worlds / env.num_envs)
    if draws > 1 and not env.engine.simulator.one_per_process:
        in_episodes.append(Redraws(env, draws))
    return Aids(in_episodes, guide, following, matching)

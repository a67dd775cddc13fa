"""The parts of domain randomisation that act in every step: pushes, delay and encoder offsets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from amp_isaac.capture import outside
from amp_isaac.config.schema import Randomisation
from amp_isaac.engines.base import Engine
from amp_isaac.saved import Saved
from amp_isaac.tasks import TaskContext
from amp_isaac.world.randomisation import DELAY, joint_variation


class Disturbances(Saved):
    """Pushes the character and delays its actions, in the same way on every engine."""

    saved = ("_sent", "_countdown")

    def __init__(self, settings: Randomisation, context: TaskContext) -> None:
        self._context = context
        self._settings = settings
        steps = math.ceil((settings.action_delay or [0])[-1] / context.control_period)
        # The last targets [steps, envs, joints], newest first.
        self._sent = context.zeros(len(context.character.joint_names)).expand(steps, -1, -1)
        self._countdown = context.zeros()  # seconds to the next push

    def reset(self, mask: Tensor, joint_pos: Tensor) -> None:
        """Hold the joints until a target arrives, and time the first push within the episode."""
        if len(self._sent):
            self._sent = torch.where(mask[:, None], joint_pos, self._sent)
        if self._settings.push_speed:
            latest = min(self._context.episode_seconds, self._settings.push_seconds)
            self._countdown = torch.where(mask, self._context.uniform(0, latest), self._countdown)

    def applied(self, joint_targets: Tensor, physics: Tensor) -> Tensor:
        """Send new targets, and return those that the drives act on in the next control period."""
        if not (len(self._sent) or self._settings.encoder_offset):
            return joint_targets
        sent = torch.cat([joint_targets[None], self._sent])
        self._sent = sent[:-1]
        return targets_in_force(sent.unbind(), physics, self._context.control_period)

    def push(self, engine: Engine) -> None:
        """Add a random horizontal velocity to each root whose push is due."""
        most, context = self._settings.push_speed, self._context
        if not most:
            return
        due = self._countdown <= 0
        self._countdown = (
            self._countdown + due * self._settings.push_seconds - context.control_period
        )
        kick = [context.uniform(-most, most), context.uniform(-most, most), context.zeros()]
        add_velocity(engine, due, torch.stack(kick, -1))


def targets_in_force(sent: Sequence[Tensor], physics: Tensor, period: float) -> Tensor:
    """Return the mean over a control period of the targets [..., joints] that the drives act on.

    A drive closes its loop on its encoder, so the encoder's offset moves its target.

    Args:
        sent: The last targets, newest first.
        physics: The worlds [..., any], as in `Step.physics`.
    """
    late = (physics[..., DELAY, None] / period).clamp(max=len(sent) - 1)
    targets = -joint_variation(physics)[1]
    for age, earlier in enumerate(sent):
        targets = targets.addcmul(earlier, (1 - (late - age).abs()).clamp(min=0))
    return targets


def add_velocity(engine: Engine, mask: Tensor, velocity: Tensor) -> None:
    """Push the characters in `mask` [envs], by adding `velocity` [..., 3] to their roots'."""
    now = engine.state.coordinates
    pushed = replace(now, root_vel=now.root_vel + velocity)
    outside(engine.set_state, mask, pushed, writes=engine.state.tensors())

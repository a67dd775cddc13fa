"""Pushes and late actions. They go through the engine contract, so every engine has them."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from amp_isaac.engines.base import Engine
from amp_isaac.tasks import TaskContext
from amp_isaac.world.scene import CONTROL_PERIOD


class Disturbances:
    def __init__(self, engine: Engine, context: TaskContext) -> None:
        self._engine, self._context = engine, context
        self._settings = settings = engine.scene.randomisation
        steps = math.ceil((settings.action_delay or [0])[-1] / CONTROL_PERIOD)
        late = settings.variation(context.num_envs).delay[:, None] / CONTROL_PERIOD
        # The share of a control period for which each of the last targets is the one in force.
        shares = (1 - (torch.arange(steps + 1) - late).abs()).clamp(min=0)
        self._shares = shares.to(context.device).T[..., None]
        self._sent = context.zeros(len(context.character.joint_names)).expand(steps, -1, -1)
        self._countdown = context.zeros()

    def reset(self, mask: Tensor, seconds: float) -> None:
        """Every episode that lasts its `seconds` is pushed, however short they are."""
        if len(self._sent):
            held = self._engine.state.coordinates.joint_pos
            self._sent = torch.where(mask[:, None], held, self._sent)
        if self._settings.push_speed:
            first = self._context.uniform(0, min(seconds, self._settings.push_seconds))
            self._countdown = torch.where(mask, first, self._countdown)

    def delayed(self, joint_targets: Tensor) -> Tensor:
        """The mean target over the next control period."""
        if not len(self._sent):
            return joint_targets
        sent = torch.cat([joint_targets[None], self._sent])
        self._sent = sent[:-1]
        return (self._shares * sent).sum(0)

    def push(self) -> None:
        most, uniform = self._settings.push_speed, self._context.uniform
        if not most:
            return
        due, now = self._countdown <= 0, self._engine.state.coordinates
        self._countdown = self._countdown + due * self._settings.push_seconds - CONTROL_PERIOD
        kick = torch.stack([uniform(-most, most), uniform(-most, most), self._context.zeros()], -1)
        self._engine.set_state(due, replace(now, root_vel=now.root_vel + kick))

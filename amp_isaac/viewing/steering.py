"""What keys do to a playing policy: take over its goal and its style, or push it."""

from __future__ import annotations

import logging
import math

import torch

from amp_isaac.env.disturbances import add_velocity
from amp_isaac.env.environment import Environment
from amp_isaac.tasks import Task

_log = logging.getLogger(__name__)
_ARROWS = {"up": (1, 0), "down": (-1, 0), "left": (0, 1), "right": (0, -1)}
PUSH_SPEED = 0.7  # m/s


def playing_controls(env: Environment) -> dict[str, str]:
    """Return what each control does, of those that this policy answers to."""
    controls: dict[str, str] = {}
    if type(env.task).steer is not Task.steer:
        controls.update(zip(_ARROWS, env.task.arrow_labels))
    if len(env.styles.names) > 1:
        controls["enter"] = "next style"
    return {**controls, "push": "push", "reset": "reset"}


def steer(env: Environment, key: str) -> bool:
    """Act on an arrow key or on Enter, and return whether that has changed anything.

    From the first key on, an episode lasts until a fall, and only keys change what they set.
    """
    if key in _ARROWS:
        env.task.hand_over()
        goal = env.task.steer(*_ARROWS[key], env.engine.state)
    else:
        goal = env.styles.steer() if len(env.styles.names) > 1 else None
    if goal:
        env.remove_time_limit()
        _log.info("Now: %s", goal)
    return bool(goal)


def push(env: Environment) -> None:
    """Push the first environment's character along the ground, in a random direction."""
    angle = math.tau * float(torch.rand((), generator=env.generator, device=env.device))
    velocity = PUSH_SPEED * torch.tensor([math.cos(angle), math.sin(angle), 0], device=env.device)
    add_velocity(env.engine, torch.arange(env.num_envs, device=env.device) == 0, velocity)

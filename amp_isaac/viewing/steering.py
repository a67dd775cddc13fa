"""Keys that take over a playing policy's goal and style."""

from __future__ import annotations

import logging

from amp_isaac.env.environment import Environment
from amp_isaac.tasks import Task

_log = logging.getLogger(__name__)
_ARROWS = {"up": (1, 0), "down": (-1, 0), "left": (0, 1), "right": (0, -1)}
KEYS = (*_ARROWS, "enter")


def explain(env: Environment) -> None:
    if type(env.task).steer is not Task.steer:
        _log.info("The arrow keys steer. In a browser, I, J, K and L do.")
    if len(env.styles.names) > 1:
        _log.info("Enter goes to the next style of: %s.", ", ".join(env.styles.names))


def steer(env: Environment, key: str) -> None:
    """From the first key on, an episode lasts until a fall, and only keys change what they set."""
    if key in _ARROWS:
        env.task.hand_over()
        goal = env.task.steer(*_ARROWS[key], env.engine.state)
    else:
        goal = env.styles.steer() if len(env.styles.names) > 1 else None
    if goal:
        env.remove_time_limit()
        _log.info("Now: %s", goal)

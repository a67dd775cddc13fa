"""Which trials are run. Nothing here imports a simulator, so mistakes are refused at once."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from amp_isaac.errors import require

# Forward and left in m/s, and a turn to the left in rad/s.
COMMANDS = (
    (0.0, 0.0, 0.0),
    (0.5, 0.0, 0.0),
    (1.0, 0.0, 0.0),
    (-0.4, 0.0, 0.0),
    (0.0, 0.3, 0.0),
    (0.0, 0.0, 0.5),
    (0.7, 0.0, -0.5),
)
DELAYS = (0.0, 0.02)  # seconds
SECONDS = 12.0
PUSH = 0.5  # m/s
SETTLING_SECONDS = 2.0  # The figures leave out the start of a trial.
_PUSHED_COMMANDS = 3
_SHORTEST, _LONGEST, _MOST_DELAY, _MOST_PUSH = 3, 600, 0.2, 10


@dataclass(frozen=True)
class Trial:
    """One run from the default pose.

    Attributes:
        delay: The seconds from a reading until the targets that answer it act.
        push: What is added to the root's velocity half-way through, in m/s to its left.
    """

    command: tuple[float, ...]
    delay: float
    seconds: float
    push: float = 0.0


def plan(commands: Any, delays: Any, seconds: float, push: float) -> list[Trial]:
    """List each command at each delay, and then the first three again with a push.

    The pushes go to the left and to the right in turn. None stands for the usual choices.
    """
    rule = "three numbers: forward and left in m/s, and turn in rad/s"
    commands = COMMANDS if commands is None else commands
    listed = list(commands) if isinstance(commands, Iterable) else []
    require(bool(listed), "commands", commands, f"a list, in which each is {rule}")
    held = [_numbers(command) for command in listed]
    for given, command in zip(listed, held):
        require(len(command) == 3, "--command", given, rule)
    late = _numbers(DELAYS if delays is None else delays)
    is_valid = bool(late) and all(0 <= delay <= _MOST_DELAY for delay in late)
    require(is_valid, "--delay", delays, f"a list of seconds, each from 0 to {_MOST_DELAY}")
    rule = f"from {_SHORTEST} to {_LONGEST}"
    require(_SHORTEST <= seconds <= _LONGEST, "--seconds", seconds, rule)
    require(0 <= push <= _MOST_PUSH, "--push", push, f"from 0 to {_MOST_PUSH} m/s")
    calm = [Trial(command, delay, seconds) for delay in late for command in held]
    pushed = [(c, delay) for delay in late for c in held[:_PUSHED_COMMANDS]] if push else []
    return calm + [Trial(*each, seconds, push * (-1) ** i) for i, each in enumerate(pushed)]


def _numbers(values: Any) -> tuple[float, ...]:
    """Return a sequence of finite numbers as a tuple, and anything else as an empty one."""
    try:
        numbers = () if isinstance(values, str) else tuple(map(float, values))
    except (TypeError, ValueError):
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()

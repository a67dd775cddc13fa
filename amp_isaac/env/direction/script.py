"""What a timeline and a path share: each says which command and style are due."""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from amp_isaac.env.direction.rows import Row
from amp_isaac.env.placing import Place
from amp_isaac.state import State
from amp_isaac.tasks import Task


class Cue(NamedTuple):
    """The arguments of `Task.set_command`, if there are any, and any style's name."""

    command: dict[str, float]
    style: str | None


class Script(ABC):
    """Commands and styles for one episode.

    Attributes:
        rows: As the user wrote them.
        place: Where the episode starts, or None to leave that to the task.
        seconds: How long to record, unless the user says otherwise.
        has_arrived: Whether the episode has come to the script's end, so that it should stop.
    """

    rows: list[Row]
    place: Place | None
    seconds: float
    has_arrived = False

    def reset(self) -> None:  # noqa: B027
        """Go back to the beginning."""

    @abstractmethod
    def cue(self, seconds: float, state: State) -> Cue:
        """Return what is due in the first environment, so long after its episode began."""

    def outcome(self) -> str | None:
        """Say how well the episode has kept to the script, if that can be told."""
        return None


class CommandForm:
    """The parts of a task's command, which are the arguments of its `set_command`.

    Attributes:
        names: In the order of the arguments. A task that takes no command has none.
        defaults: The values of those that may be left out.
    """

    def __init__(self, task: Task) -> None:
        parameters = inspect.signature(task.set_command).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.names = [p.name for p in named]
        self.defaults = {p.name: p.default for p in named if p.default is not p.empty}
        self._limits = task.command_limits()

    @property
    def required(self) -> list[str]:
        return [name for name in self.names if name not in self.defaults]

    def clamped(self, name: str, value: float) -> float:
        low, high = self._limits.get(name, (-math.inf, math.inf))
        return min(max(value, low), high)

    def check(self, row: Row, column: str, name: str) -> None:
        """Refuse a row whose `column` is outside the limits of the part `name`."""
        value = row.numbers[column]
        if self.clamped(name, value) != value:
            low, high = self._limits[name]
            raise row.error(
                f"its {column} is {value:g}, and the policy was trained on {low:g} to {high:g}. "
                "To try it all the same, widen that with the task's settings"
            )

"""Leads a playing policy's episodes as a user has asked."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from amp_isaac.env.direction.start import Start, find_start
from amp_isaac.env.environment import Environment
from amp_isaac.tasks import Task
from amp_isaac.tasks.track import Track


@dataclass(frozen=True)
class Direction:
    """What a user asks of an episode. `amp_isaac.record` describes each field."""

    clip: str | None = None
    start: int | None = None


def is_tracking(task: Task) -> bool:
    """Whether a task keeps to its clip's time and path."""
    return isinstance(task, Track) and not task.phase


class Director:
    """Starts an environment's episodes as a `Direction` says.

    Attributes:
        start: Where each episode starts, or None for a random state of the clips.
    """

    def __init__(self, env: Environment, direction: Direction | None = None) -> None:
        self._env, direction = env, direction or Direction()
        library = env.reference.library
        self.start: Start | None = None
        if is_tracking(env.task) or direction != Direction():
            self.start = find_start(library.clips, direction.clip, direction.start)
            env.start_from(library.row_at(self.start.index, self.start.seconds))
        if is_tracking(env.task):
            env.remove_time_limit()

    def reset(self) -> None:
        """Start an episode."""
        self._env.reset()

    def cue(self) -> Tensor:
        """Return the observations to act on in the next step."""
        return self._env.observation

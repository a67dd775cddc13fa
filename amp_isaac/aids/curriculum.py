"""A curriculum for tasks that are too hard to discover at full difficulty."""

from __future__ import annotations

from amp_isaac.env.aid import EpisodeAid
from amp_isaac.schedule import Schedule
from amp_isaac.tasks import Task


class TaskCurriculum(EpisodeAid):
    """Lowers a task's `ease` from 1 to 0. What that makes easier is up to the task."""

    name = "curriculum"

    def __init__(self, task: Task, ease: Schedule) -> None:
        self._task = task
        self._ease = ease

    def set_progress(self, progress: float) -> None:
        self._task.set_ease(self._ease(progress))

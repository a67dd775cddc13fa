"""Tasks: what the character is asked to do. Each is one module, with its class as `TASK`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from amp_isaac.config.names import builtin_tasks
from amp_isaac.config.values import converted
from amp_isaac.errors import ConfigError, require
from amp_isaac.tasks.base import Task, TaskContext
from amp_isaac.user_code import import_dotted

__all__ = [
    "Task",
    "TaskContext",
    "derives_from",
    "make_task",
    "task_class",
    "task_settings",
    "tracks_frames",
]


def task_class(name: str) -> type[Task]:
    """Return a built-in task's class by its name, or a user's own by its dotted path."""
    path = f"{__name__}.{name}.TASK" if name in builtin_tasks() else name
    found: type[Task] = import_dotted("task", path)
    is_task = isinstance(found, type) and issubclass(found, Task)
    require(is_task, "task", name, "the dotted path of a Task class")
    require(not inspect.isabstract(found), "task", name, "a class that has a `reward` method")
    return found


def derives_from(name: str, other: str) -> bool:
    """Whether the task `name` is the task `other`, or a subclass of it.

    It never imports a user's `other`, whose name may come from a checkpoint.
    """
    if other in builtin_tasks():
        return issubclass(task_class(name), task_class(other))
    parents = (f"{parent.__module__}.{parent.__qualname__}" for parent in task_class(name).__mro__)
    return other == name or other in parents


def tracks_frames(name: str, phase: object) -> bool:
    """Whether the task `name`, with this `task.phase`, keeps to its clip's time and path."""
    return derives_from(name, "track") and not phase


def task_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check a task's `name` and settings against its constructor, and add the numeric defaults."""
    settings = dict(given)
    name = settings.pop("name")
    signature = inspect.signature(task_class(name))
    try:
        signature.bind(None, **settings)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:]) or "none"
        raise ConfigError(f"task={name}: {error}. Its settings: {known}") from error
    for key, parameter in signature.parameters.items():
        value = settings.get(key, parameter.default)
        if parameter.annotation in (float, "float") and value not in (None, parameter.empty):
            settings[key] = converted(f"task.{key}", value, float)
        elif parameter.annotation in (float, "float") and key in settings:
            require(parameter.default is None, f"task.{key}", value, "a number")
    return {"name": name, **settings}


def make_task(config: Mapping[str, Any], context: TaskContext) -> Task:
    """Build the task from `config`, which holds its `name` and its settings."""
    settings = task_settings(config)
    return task_class(settings.pop("name"))(context, **settings)

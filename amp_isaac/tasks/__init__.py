"""Tasks, one module each, with the task class as `TASK`."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from amp_isaac.errors import ConfigError, one_line, require
from amp_isaac.tasks.base import Task, TaskContext

__all__ = ["Task", "TaskContext", "make_task", "task_class", "task_names"]
_SHARED = ("base", "courses", "targets")


def task_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name not in _SHARED]


def task_class(name: str) -> type[Task]:
    """One of ours by name, or a user's own by its dotted path."""
    choices = f"{', '.join(task_names())} or the dotted path of a Task class"
    module, _, attribute = str(name).rpartition(".")
    if name in task_names():
        module, attribute = f"{__name__}.{name}", "TASK"
    require(bool(module) and not module.startswith("."), "task", name, choices)
    try:
        found: type[Task] = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"task={name}: {one_line(error)}") from error
    require(isinstance(found, type) and issubclass(found, Task), "task", name, choices)
    return found


def make_task(config: Mapping[str, Any], context: TaskContext) -> Task:
    """`config` holds the task's `name` and its settings."""
    settings = dict(config)
    task = task_class(settings.pop("name"))
    signature = inspect.signature(task)
    try:
        signature.bind(context, **settings)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:]) or "none"
        raise ConfigError(f"task={config['name']}: {error}. Its settings: {known}") from error
    for key, value in settings.items():
        if signature.parameters.get(key) and signature.parameters[key].annotation in (
            float,
            "float",
        ):
            require(isinstance(value, (int, float)), f"task.{key}", value, "a number")
    return task(context, **settings)

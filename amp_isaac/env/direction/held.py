"""One command that holds through every episode of an evaluation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Union

from amp_isaac.env.direction.rows import read_row
from amp_isaac.env.direction.script import CommandForm
from amp_isaac.errors import UserError
from amp_isaac.tasks import Task

Command = Union["Mapping[str, float]", "Iterable[float]"]


def read_command(command: Command, task: Task) -> dict[str, float]:
    """Return the arguments of `Task.set_command`, from numbers in their order or by their names."""
    form = CommandForm(task)
    if not form.names:
        raise UserError("--command: the policy's task takes no command")
    row = read_row("--command", command, form.names)
    row.require(*form.required)
    for name in row.numbers:
        form.check(row, name, name)
    return {**form.defaults, **row.numbers}

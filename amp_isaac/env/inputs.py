"""The names of the networks' inputs. A checkpoint stores them, and an export lists them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from amp_isaac.tasks import Task

_WAY_COLUMNS = 3  # See `Task.observes_a_way`.


@dataclass(frozen=True)
class Inputs:
    """The name of every input, by observation term and in order.

    Attributes:
        actor: The terms of the actor's observation.
        privileged: The terms that only the critic has. It reads them, and then the actor's.
        way: The goal's inputs that say which way to go and how urgently, if it has such.
    """

    actor: dict[str, list[str]]
    privileged: dict[str, list[str]]
    way: list[str]

    @property
    def actor_names(self) -> list[str]:
        return [name for names in self.actor.values() for name in names]

    @property
    def critic_names(self) -> list[str]:
        return [name for names in self.privileged.values() for name in names] + self.actor_names


def name_inputs(
    frame: Mapping[str, list[str]],
    history: int,
    privileged: Mapping[str, list[str]],
    task: Task | type[Task],
    goal_size: int,
    styles: Sequence[str],
) -> Inputs:
    """Name the inputs in the order that `Observer` gives them: frames, goal and style.

    Args:
        frame: The names of the actor's terms, of which it sees `history` frames, oldest first.
        privileged: The names of the terms for the critic alone.
        goal_size: The goal's columns. Those that the task does not name are numbered.
        styles: The styles. A single one needs no input.
    """
    actor = {}
    for age in reversed(range(history)):
        when = f", {age} step{'s' * (age > 1)} ago" if age else ""
        actor.update({term + when: [n + when for n in names] for term, names in frame.items()})
    named = list(task.goal_names) if len(task.goal_names) <= goal_size else []
    actor["goal"] = named + [numbered_goal(index) for index in range(len(named), goal_size)]
    actor["style"] = [f"style {name}" for name in styles if len(styles) > 1]
    # The critic may have a quantity twice: without noise, and as the actor measures it.
    measured = {name for names in frame.values() for name in names}
    own = {t: [f"true {n}" if n in measured else n for n in ns] for t, ns in privileged.items()}
    return Inputs(actor, own, actor["goal"][:_WAY_COLUMNS] if task.observes_a_way else [])


def numbered_goal(index: int) -> str:
    return f"goal {index}"

"""The real steps that the world model is fitted to, and that imagined steps start from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Dict

import torch
from torch import Tensor

from amp_isaac.amp.replay import draw_where

Record = Dict[str, Tensor]  # what is known after a step, as `Imagination.record` lays it out
_FITTED_FIELDS = ("state", "applied", "conditions", "rewards", "failed", "continues")


class Experience:
    """A ring buffer of the latest `capacity` steps of every environment, in the order of time.

    Args:
        capacity: In steps of each environment.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        self._capacity = capacity
        self._fields: Record = {}  # each [capacity, envs, ...]
        self._stored = torch.zeros((), dtype=torch.long, device=device)

    def store(self, steps: Record, is_sound: Tensor) -> None:
        """Append steps [steps, envs, ...]. One that is not sound is never drawn."""
        steps = {**steps, "is_sound": is_sound, "continues": is_sound}
        if not self._fields:
            self._fields = {k: x.new_zeros(self._capacity, *x.shape[1:]) for k, x in steps.items()}
        slots = (
            self._stored + torch.arange(len(is_sound), device=is_sound.device)
        ) % self._capacity
        for name, values in steps.items():
            self._fields[name][slots] = values
        # A step continues the one before unless anything has put its world in another state.
        before = self._fields["window"][slots - 1, :, -1]
        began_there = (steps["window"][:, :, -2] == before).all(-1)
        self._fields["continues"][slots] &= began_there & self._fields["is_sound"][slots - 1]
        self._stored += len(is_sound)

    def starts(self, count: int, latest: int) -> Record:
        """Draw steps [count, ...] that did not fail, from the `latest` of each environment."""
        slots = self._latest(latest)
        usable = self._fields["is_sound"][slots] & ~self._fields["failed"][slots]
        return self._at(*_draw(slots, usable, count, None), self._fields)

    def sequences(
        self, count: int, length: int, generator: torch.Generator, latest: int | None = None
    ) -> Record:
        """Draw runs of consecutive steps [length + 1, count, ...], from the `latest` or from all.

        The second continues the first. From there on, "continues" says for how long that holds.
        """
        slots = self._latest(min(latest or self._capacity, self._capacity - 1))
        slots = slots[: max(1, len(slots) - length + 1)]
        second, envs = _draw(slots, self._fields["continues"][slots], count, generator)
        ages = torch.arange(-1, length, device=slots.device)[:, None]
        drawn = self._at((second + ages) % self._capacity, envs, _FITTED_FIELDS)
        drawn["continues"][1:] = drawn["continues"][1:].cummin(0).values
        return drawn

    def state_dict(self) -> dict[str, Any]:
        return {"fields": self._fields, "stored": self._stored}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._fields, self._stored = dict(state["fields"]), state["stored"].clone()

    def _latest(self, steps: int) -> Tensor:
        """Return the slots of the latest steps, oldest first. An empty one counts as unsound."""
        ages = torch.arange(-min(steps, self._capacity), 0, device=self._stored.device)
        return (self._stored + ages) % self._capacity

    def _at(self, slots: Tensor, envs: Tensor, names: Iterable[str]) -> Record:
        rows = slots * self._fields["window"].shape[1] + envs
        fields = {name: self._fields[name].flatten(0, 1) for name in names}
        return {
            name: x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
            for name, x in fields.items()
        }


def _draw(
    slots: Tensor, usable: Tensor, count: int, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Draw the slots and the environments of places where `usable` [slots, envs] is true."""
    rows = draw_where(usable, count, generator)
    return slots[rows // usable.shape[1]], rows % usable.shape[1]

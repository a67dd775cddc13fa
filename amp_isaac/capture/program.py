"""Turns a tape into graphs, with its calls `outside` between them."""

from __future__ import annotations

from functools import partial
from itertools import groupby
from typing import Any, Callable

import torch
from torch import Tensor

from amp_isaac.capture.cuda_graphs import CudaGraphs
from amp_isaac.capture.tape import Call, Slot, Tape
from amp_isaac.nested import leaves, map_leaves

GRAPHS = {"cuda": CudaGraphs}  # for each kind of device that has graphs


class Program:
    """Does again what a tape holds, on whatever is now in the tape's inputs."""

    @torch.no_grad()
    def __init__(self, tape: Tape) -> None:
        self._values = dict(tape.inputs)
        self._outputs = tape.outputs
        self._stages: list[Call | Callable[[], None]] = []
        graphs, freed = GRAPHS[tape.device.type](tape.device, tape.generators()), _freed(tape)
        for is_outside, group in groupby(zip(tape.calls, freed), lambda pair: pair[0].is_outside):
            calls = list(group)
            if is_outside:
                self._stages += [call for call, _ in calls]
            else:
                self._stages.append(graphs.capture(partial(_launch, calls, self._values)))

    @torch.no_grad()
    def run(self, written_outside: list[list[Tensor]] | None = None) -> Any:
        """Replay it, and return its outputs, which the next replay overwrites.

        Args:
            written_outside: Write these in place of making the calls `outside`, for a check.
        """
        given = iter(written_outside or [])
        for stage in self._stages:
            if not isinstance(stage, Call):
                stage()
            elif written_outside is None:
                stage.function(*_filled(stage.args, self._values))
            else:
                for tensor, value in zip(_filled(stage.results, self._values), next(given)):
                    tensor.copy_(value)
        return _filled(self._outputs, self._values)


def _launch(calls: list[tuple[Call, list[Slot]]], values: dict[Slot, Tensor]) -> None:
    for call, freed in calls:
        args, kwargs = _filled((call.args, call.kwargs), values)
        map_leaves(Slot, values.__setitem__, call.results, call.function(*args, **kwargs))
        for slot in freed:
            del values[slot]


def _filled(nested: Any, values: dict[Slot, Tensor]) -> Any:
    return map_leaves(Slot, values.__getitem__, nested)


def _freed(tape: Tape) -> list[list[Slot]]:
    """Return, for each call, the intermediate results whose memory is free after it."""
    slots = [leaves(Slot, call) for call in tape.calls]
    needed = {*tape.inputs, *leaves(Slot, tape.outputs)}
    needed.update(slot for call, own in zip(tape.calls, slots) if call.is_outside for slot in own)
    freed = []
    for own in reversed(slots):
        freed.append(list(set(own) - needed))
        needed.update(own)
    return freed[::-1]

"""A tape: the tensor operations of one eager call, in order, the backward passes included."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Callable

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from amp_isaac.nested import leaves, map_tensors

_recording: ContextVar[Tape | None] = ContextVar("recording", default=None)


@dataclass(frozen=True)
class Slot:
    """Stands for one tensor on a tape."""

    number: int


@dataclass(frozen=True)
class Call:
    """One entry of a tape, with slots in place of tensors.

    Attributes:
        results: What an operation returns, or what a call `outside` writes to.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Any
    is_outside: bool = False


def outside(function: Callable[..., Any], *args: Any, writes: Sequence[Tensor] = ()) -> None:
    """Make a call that no graph can hold, such as a simulator's step or an exchange between ranks.

    In a region, one graph ends before the call and the next begins after it.

    Args:
        writes: The tensors that it changes in place, which are its only way to give a result.
    """
    tape = _recording.get()
    if tape is None:
        function(*args)
    else:
        tape.call_outside(function, args, writes)


def waits_for_device(operation: Any, args: Sequence[Any]) -> bool:
    """Whether an operation reads a value back, sizes its result by the data, or uploads data."""
    name = operation.overloadpacket.__name__
    if name in ("index", "index_put", "index_put_"):
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return name == "lift_fresh" or bool(waiting & set(operation.tags))


class Tape(TorchDispatchMode):
    """Records a call while it runs as usual.

    Attributes:
        calls: Every operation, and every call `outside`.
        inputs: The tensors that it found in existence, such as weights.
        outputs: What it returned, with slots.
        written_outside: Copies of what each call `outside` wrote.
        problem: Why no graph can hold it, or None.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.calls: list[Call] = []
        self.inputs: dict[Slot, Tensor] = {}
        self.outputs: Any = None
        self.written_outside: list[list[Tensor]] = []
        self.problem: str | None = None
        self._slots = WeakIdKeyDictionary()  # weak, so that intermediate results are freed
        self._slot_count = 0
        self._written_addresses: set[int] = set()
        self._is_paused = False

    def record(self, function: Callable[[], Any]) -> Any:
        token = _recording.set(self)
        try:
            with self:
                result = function()
        finally:
            _recording.reset(token)
        self.outputs = map_tensors(self._slot, result)
        return result

    def call_outside(
        self, function: Callable[..., Any], args: tuple[Any, ...], writes: Sequence[Tensor]
    ) -> None:
        slots, written = map_tensors(self._slot, (args, list(writes)))
        self.calls.append(Call(function, slots, {}, written, is_outside=True))
        self._written_addresses.update(map(_address, writes))
        self._is_paused = True
        function(*args)
        self.written_outside.append([tensor.clone() for tensor in writes])
        self._is_paused = False

    def difference(self, other: Tape) -> str | None:
        """Say how another tape differs in its operations, its numbers, shapes or addresses."""
        for own, others in zip(self.calls, other.calls):
            if own != others:
                return f"its call of {own.function} is not the same each time"
        if len(self.calls) != len(other.calls) or self.outputs != other.outputs:
            return "its operations are not the same each time"
        for slot, tensor in self.inputs.items():
            if _layout(tensor) != _layout(other.inputs[slot]):
                return f"an input of the shape {list(tensor.shape)} is another tensor each time"
        return None

    def state(self) -> list[Tensor]:
        """Return the memory that outlives the call and is changed by it, as flat tensors."""
        written = {_address(x): x for x in self.inputs.values() if x.numel()}
        return [
            tensor.new_empty(0).set_(tensor.untyped_storage())
            for address, tensor in written.items()
            if address in self._written_addresses
        ]

    def generators(self) -> list[torch.Generator]:
        """Return the random generators that it names, which the device's default one is not."""
        return list(dict.fromkeys(leaves(torch.Generator, [call.kwargs for call in self.calls])))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._is_paused or func.namespace == "profiler":
            return func(*args, **kwargs)
        slots, named_slots = map_tensors(self._slot, (args, kwargs))
        result = func(*args, **kwargs)
        self.calls.append(Call(func, slots, named_slots, map_tensors(self._new_slot, result)))
        if waits_for_device(func, args):
            self.problem = f"{func} waits for the device"
        if func._schema.is_mutable:
            given = {**dict(zip((each.name for each in func._schema.arguments), args)), **kwargs}
            for argument in func._schema.arguments:
                if argument.alias_info and argument.alias_info.is_write:
                    written = leaves(Tensor, given.get(argument.name))
                    self._written_addresses.update(map(_address, written))
        return result

    def _slot(self, tensor: Tensor) -> Slot:
        if tensor not in self._slots:
            self.inputs[self._new_slot(tensor)] = tensor
        slot: Slot = self._slots[tensor]
        return slot

    def _new_slot(self, tensor: Tensor) -> Slot:
        if tensor.device != self.device:
            self.problem = f"it uses a tensor on {tensor.device}"
        self._slot_count += 1
        self._slots[tensor] = slot = Slot(self._slot_count)
        return slot


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype

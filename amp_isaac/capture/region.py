"""A region: a function that is replayed as graphs, once a replay has matched an eager call."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Callable, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from amp_isaac.capture import program
from amp_isaac.capture.tape import Tape
from amp_isaac.errors import one_line
from amp_isaac.nested import leaves, map_tensors

T = TypeVar("T")
_log = logging.getLogger(__name__)
_ONE_AT_A_TIME = threading.Lock()  # While one region is captured, no other may draw random numbers.
# How far a replay may be from the eager call, as a share of what the call changed. Some kernels add
# in no fixed order, and so are not exact.
_TOLERANCE = 0.02
_ROUNDING = 1e-6


def switches(objects: Iterable[object]) -> list[bool]:
    """Return the objects' true-or-false attributes, on which their methods may branch."""
    return [value for each in objects for value in vars(each).values() if isinstance(value, bool)]


class Region(Generic[T]):
    """Calls a function of tensors, and from the fourth call on replays it instead.

    The first call creates whatever is made on first use. The next two are recorded, and must be
    alike. The third is then replayed from the same state, and must give the same result. If any of
    this fails, the region says so and stays eager.

    A replay runs no Python. So a number that changes must be in a tensor that is updated in place.

    Args:
        name: What it does, for a message.
        device: Where all its tensors are. On a device without graphs, it stays eager.
        is_allowed: If false, it stays eager.
        variant: Returns all that the function branches on, beside its arguments. When that
            changes, it is recorded anew.
        owners: Objects to whose attributes the function assigns new tensors. The region copies
            those into tensors with fixed addresses.

    Attributes:
        replays: How many calls have been replays.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., T],
        device: torch.device,
        is_allowed: bool = True,
        variant: Callable[[], object] = tuple,
        owners: Sequence[object] = (),
    ) -> None:
        self.name = name
        self.replays = 0
        self._function = function
        self._device = device
        self._is_eager = not is_allowed
        self._variant = variant
        self._owners = owners
        self._carried: dict[tuple[int, str], Tensor] = {}  # by the owner's index and the name
        self._recorded_for: object = None
        self._arguments: tuple[Any, ...] = ()
        self._tape: Tape | None = None
        self._program: program.Program | None = None

    def __call__(self, *arguments: Any) -> T:
        if self._device.type not in program.GRAPHS:
            return self._function(*arguments)
        with _ONE_AT_A_TIME:
            if self._is_eager:
                return self._function(*arguments)
            self._carry(self._attributes(self._carried))  # Something else may have assigned them.
            wanted = self._variant(), map_tensors(lambda x: (x.shape, x.dtype), arguments)
            if wanted != self._recorded_for:
                self._recorded_for, self._tape, self._program = wanted, None, None
                self._arguments = _copies(arguments)
                return self._call()
            map_tensors(Tensor.copy_, self._arguments, arguments)
            if self._program:
                self.replays += 1
                result: T = _copies(self._program.run())
            elif self._tape:
                result = self._capture(self._tape)
            else:
                self._tape = Tape(self._device)
                result = self._tape.record(self._call)
            return result

    def _call(self) -> T:
        before = self._attributes()
        result = self._function(*self._arguments)
        assigned = {k: x for k, x in self._attributes().items() if x is not before.get(k)}
        result, assigned = _copies((result, assigned))  # They may be views of what is carried.
        self._carry(assigned)
        return result

    def _capture(self, first: Tape) -> T:
        """Call the function eagerly, and keep its graphs if they do the same."""
        self._tape, tape, state = None, Tape(self._device), _State(first)
        before = state.saved()
        result: T = tape.record(self._call)
        problem = tape.problem or tape.difference(first)
        if not problem:
            after = state.saved()
            try:
                self._program = program.Program(tape)
                state.restore(before)
                outputs = self._program.run(tape.written_outside)
                if not (state.matches(before, after) and _match(outputs, result)):
                    problem = "a replay gives another result"
            except RuntimeError as error:
                problem = one_line(error)
            finally:
                state.restore(after)
        if problem:
            _log.warning("%s runs without CUDA graphs, which is slower: %s", self.name, problem)
            self._is_eager, self._program = True, None
        return result

    def _attributes(self, keys: Iterable[tuple[int, str]] | None = None) -> dict[Any, Tensor]:
        """Return the owners' tensors: all, or those with these keys."""
        if keys is None:
            keys = [(i, name) for i, owner in enumerate(self._owners) for name in vars(owner)]
        values = {(index, name): getattr(self._owners[index], name) for index, name in keys}
        return {key: value for key, value in values.items() if isinstance(value, Tensor)}

    def _carry(self, values: dict[tuple[int, str], Tensor]) -> None:
        for (index, name), value in values.items():
            fixed = self._carried.setdefault((index, name), value)
            setattr(self._owners[index], name, fixed if fixed is value else fixed.copy_(value))


class _Saved(NamedTuple):
    tensors: list[Tensor]
    random: list[Tensor]


class _State:
    """All that a recorded call changes: tensors, and random generators."""

    def __init__(self, tape: Tape) -> None:
        device = tape.device
        is_cuda = device.type == "cuda"
        default = (
            torch.cuda.default_generators[device.index] if is_cuda else torch.default_generator
        )
        self._tensors = tape.state()
        self._generators = [default, *tape.generators()]

    def saved(self) -> _Saved:
        return _Saved(_copies(self._tensors), [each.get_state() for each in self._generators])

    def restore(self, saved: _Saved) -> None:
        map_tensors(Tensor.copy_, self._tensors, saved.tensors)
        for generator, state in zip(self._generators, saved.random):
            generator.set_state(state)

    def matches(self, before: _Saved, after: _Saved) -> bool:
        """Whether the tensors have changed from `before` as they did on the way to `after`."""
        return all(map(_is_near, self._tensors, after.tensors, before.tensors))


def _match(outputs: Any, wanted: Any) -> bool:
    pairs = zip(leaves(Tensor, outputs), leaves(Tensor, wanted))
    return all(_is_near(value, right, torch.zeros_like(right)) for value, right in pairs)


def _is_near(value: Tensor, right: Tensor, origin: Tensor) -> bool:
    value, right, origin = (x.float().nan_to_num(0, 0, 0) for x in (value, right, origin))
    allowed = _TOLERANCE * (right - origin).norm() + _ROUNDING * (1 + right.norm())
    return bool((value - right).norm() <= allowed)


def _copies(nested: Any) -> Any:
    return map_tensors(Tensor.clone, nested)

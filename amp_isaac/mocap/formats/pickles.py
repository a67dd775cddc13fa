"""Loads pickled NumPy data without running any code that the file names.

The pickle never reaches NumPy's own constructors, which can be made to treat its bytes as
pointers. It fills in inert stand-ins, and arrays are then built from those.
"""

from __future__ import annotations

import io
import math
import pickle
from collections import OrderedDict
from typing import Any

import numpy as np

from amp_isaac.errors import ClipError

MAX_VALUES = 1 << 27  # as many doubles as the largest file holds


class _Dtype:
    def __init__(self, code: str, *_flags: object) -> None:
        self.code = code
        self.byte_order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]

    def decode(self, data: bytes) -> np.ndarray:
        dtype = np.dtype(str(self.code)).newbyteorder(self.byte_order)
        # `frombuffer` refuses any dtype that holds objects. Readers may write to the copy.
        return np.frombuffer(data, dtype).copy()


class _Array:
    def __init__(self, *_placeholder: object) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _InlineArray:
    """joblib's description of an array, whose bytes follow it in the middle of the pickle."""

    stream: io.BytesIO  # set on a subclass for each file

    def __setstate__(self, state: dict[str, Any]) -> None:
        dtype, shape = state["dtype"], state["shape"]
        if np.dtype(str(dtype.code)).hasobject:  # a pickle of its own
            self.array = _DataUnpickler(self.stream).load()
            return
        if state.get("numpy_array_alignment_bytes") is not None:
            self.stream.read(self.stream.read(1)[0])
        size = math.prod(map(int, shape)) * np.dtype(str(dtype.code)).itemsize
        self.array = dtype.decode(self.stream.read(size)).reshape(shape, order=state["order"])


def _from_buffer(data: bytes, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> Any:
    """Build an array of pickle protocol 5. Newer NumPy gives `axes` for one that is transposed."""
    values = dtype.decode(data)
    if axes is None:
        return values.reshape(shape, order=order)
    return values.reshape(shape).transpose(axes)


_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: dtype.decode(data).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _latin1: text.encode("latin1"),
}


class _DataUnpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO) -> None:
        # A stream with no `peek` is never read ahead, so an inline array finds its own bytes next.
        super().__init__(stream)
        self._inline = type("InlineArray", (_InlineArray,), {"stream": stream})

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("joblib.numpy_pickle", "NumpyArrayWrapper"):
            return self._inline
        found = _ALLOWED.get(f"{module}.{name}".replace("numpy._core", "numpy.core"))
        if found is None:
            raise ClipError(f"its pickle would run code ({module}.{name}), so it was not loaded")
        return found


def load_data(data: bytes) -> Any:
    """Unpickle plain containers and NumPy arrays, also joblib's, and refuse anything else.

    An array of objects comes back as a list, or as its object if it has no dimensions.
    """
    return _build(_DataUnpickler(io.BytesIO(data)).load(), {})[0]


def _build(value: Any, built: dict[int, tuple[Any, int]]) -> tuple[Any, int]:
    """Replace the stand-ins in `value` by arrays, and count the values that it holds.

    A small pickle can repeat one part so often that no memory holds the whole. So each part is
    built once, into `built`, and counted each time.
    """
    if not isinstance(value, (dict, list, tuple, _Array, _InlineArray)):
        return value, value.size if isinstance(value, np.ndarray) else 1
    if id(value) in built:
        return built[id(value)]
    result: Any
    if isinstance(value, _InlineArray):
        result, count = _build(value.array, built)
    elif isinstance(value, _Array):
        _version, shape, dtype, is_fortran, data = value.state
        if isinstance(data, list):
            result, count = _build(data if shape else data[0], built)
        else:
            result = dtype.decode(data).reshape(shape, order="F" if is_fortran else "C")
            count = result.size
    else:
        items = value.values() if isinstance(value, dict) else value
        parts = [_build(item, built) for item in items]
        result, count = [part for part, _ in parts], sum(size for _, size in parts)
        result = dict(zip(value, result)) if isinstance(value, dict) else result
    if count > MAX_VALUES:
        raise ClipError(f"it unpacks to more than the limit of {MAX_VALUES:,} values")
    built[id(value)] = result, count
    return result, count

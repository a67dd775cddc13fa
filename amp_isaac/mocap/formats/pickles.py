"""Loads pickled NumPy data without running any code that the file names.

The pickle never reaches NumPy's own constructors, which can be made to treat its bytes as
pointers. It fills in inert stand-ins, and arrays are then built from those.
"""

from __future__ import annotations

import pickle
from collections import OrderedDict
from typing import IO, Any

import numpy as np

from amp_isaac.errors import ClipError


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
    def find_class(self, module: str, name: str) -> Any:
        found = _ALLOWED.get(f"{module}.{name}".replace("numpy._core", "numpy.core"))
        if found is None:
            raise ClipError(f"its pickle would run code ({module}.{name}), so it was not loaded")
        return found


def load_data(file: IO[bytes]) -> Any:
    """Unpickle plain containers and NumPy arrays, and refuse anything else.

    An array of objects comes back as a list, or as its object if it has no dimensions.
    """
    return _build(_DataUnpickler(file).load())


def _build(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _build(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_build(item) for item in value]
    if isinstance(value, _Array):
        _version, shape, dtype, is_fortran, data = value.state
        if isinstance(data, list):
            return _build(data if shape else data[0])
        return dtype.decode(data).reshape(shape, order="F" if is_fortran else "C")
    return value

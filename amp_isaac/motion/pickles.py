"""Loads pickled NumPy data without running any code that the file names."""

from __future__ import annotations

import codecs
import pickle
from collections import OrderedDict
from typing import IO, Any

import numpy as np

from amp_isaac.errors import ClipError

# NumPy keeps its two rebuilding functions in a private module that moved in version 2.
_REBUILDERS = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float64().__reduce__()[0]}
_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): codecs.encode,
    **{
        (module, name): function
        for module in ("numpy.core.multiarray", "numpy._core.multiarray")
        for name, function in _REBUILDERS.items()
    },
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise ClipError(f"its pickle would run code ({module}.{name}), so it was not loaded")
        return _ALLOWED[module, name]


def load_data(file: IO[bytes]) -> Any:
    return _DataUnpickler(file).load()

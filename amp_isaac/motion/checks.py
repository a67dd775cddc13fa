"""Checks on the arrays in a motion file, shared by the readers."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from amp_isaac.errors import ClipError


def frames_of(name: str, values: ArrayLike, *shape: int, count: int | None = None) -> np.ndarray:
    """`values` as finite floats [frames, *shape], with `count` frames if that is given."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape[1:] != shape or count not in (None, len(array)):
        wanted = ", ".join(map(str, ("frames" if count is None else count, *shape)))
        raise ClipError(f"{name} has the shape {array.shape}, not ({wanted})")
    if len(array) < 2:
        raise ClipError(f"it has {len(array)} frames, and a clip needs at least 2")
    bad = np.argwhere(~(np.abs(array) < 1e9))
    if len(bad):
        raise ClipError(f"{name} has a non-finite value in frame {bad[0, 0]}")
    return array


def unit_quaternions(name: str, quats: np.ndarray) -> np.ndarray:
    """Quaternions [frames, ..., 4] scaled to unit length. Real files stray far from it."""
    length = np.linalg.norm(quats, axis=-1, keepdims=True)
    bad = np.argwhere(length < 1e-3)
    if len(bad):
        raise ClipError(f"{name} in frame {bad[0, 0]} is a quaternion of zero length")
    return quats / length

"""Filters along the frames of a clip."""

from __future__ import annotations

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor


def smoothed(values: Tensor, frames: float) -> Tensor:
    """Filter `values` [frames, ...] with a Gaussian whose standard deviation is `frames`."""
    return torch.from_numpy(gaussian_filter1d(values.numpy(), frames, axis=0, mode="nearest"))


def resampled(values: Tensor, known: Tensor, wanted: Tensor) -> Tensor:
    """Interpolate `values` [frames, n], which are at the times `known`, at the times `wanted`."""
    columns = [np.interp(wanted.numpy(), known.numpy(), column) for column in values.numpy().T]
    return torch.from_numpy(np.stack(columns, -1)).float()


def spread_jumps(angles: np.ndarray, step: float | np.ndarray) -> np.ndarray:
    """Turn jumps in `angles` [frames, joints] into ramps of at most `step` a frame.

    `step` is one number, or [frames - 1, 1 or joints]. Slower motion is left as it is.
    """
    slope = np.zeros(angles.shape)
    slope[1:] = step
    slope = slope.cumsum(0)

    def floor_of(values: np.ndarray) -> np.ndarray:
        forward = np.minimum.accumulate(values - slope) + slope
        backward = np.minimum.accumulate((values + slope)[::-1])[::-1] - slope
        return np.minimum(forward, backward)

    return (floor_of(angles) - floor_of(-angles)) / 2

"""How fast the point that a body stands on moves. In a sound motion it is still."""

from __future__ import annotations

import torch
from torch import Tensor

_SPEED_HZ = 30  # Speeds are measured across 1/30 s, which evens out the noise of a fast capture.


def speed_span(fps: float, frames: int) -> int:
    """Return the number of frames across which to measure a speed, in a motion of `frames`."""
    return max(1, min(round(fps / _SPEED_HZ), frames - 1))


def support_velocity(points: Tensor, span: int, fps: float) -> Tensor:
    """Return the horizontal velocity of whichever of `points` [frames, n, 3] is lowest.

    It is measured across `span` frames: [frames - span, 2].
    """
    lowest = (points[span:, :, 2] + points[:-span, :, 2]).argmin(-1)
    return (points[span:] - points[:-span])[torch.arange(len(lowest)), lowest, :2] * fps / span

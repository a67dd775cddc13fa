"""Tells the order of a root's quaternions from physics: the wrong one cannot stand."""

from __future__ import annotations

from typing import Callable

import numpy as np
from torch import Tensor

from amp_isaac.motion.checks import OTHER_ORDER, as_wxyz, wrong_order
from amp_isaac.motion.options import Mapping

Points = Callable[[np.ndarray], Tensor]  # the root's wxyz to points [frames, points, 3] of the body
_CLEARLY = 0.3


def likeliest_order(quats: np.ndarray, usual: str, points: Points, fps: float) -> str:
    """`usual`, unless the other order is clearly more plausible."""
    own, other = (
        _implausibility(as_wxyz("the root's rotation", quats, order), points, fps)
        for order in (usual, OTHER_ORDER[usual])
    )
    return OTHER_ORDER[usual] if other < min(own / 2, own - _CLEARLY) else usual


def require_order(
    quats: np.ndarray, order: str, mapping: Mapping, points: Points, fps: float
) -> np.ndarray:
    """The quaternions as wxyz, from the mapping's order, or else from the format's if it fits."""
    if not mapping.quaternion and likeliest_order(quats, order, points, fps) != order:
        raise wrong_order(order)
    return as_wxyz("the root's rotation", quats, mapping.quaternion or order)


def _implausibility(quats: np.ndarray, points: Points, fps: float) -> float:
    """Tilt, the lowest point's distance from the floor, and the speed of the slowest point."""
    pos, step = points(quats), max(1, min(round(fps / 30), len(quats) - 1))
    tilt = np.arccos((1 - 2 * np.square(quats[:, 1:3]).sum(-1)).clip(-1, 1)).mean()
    lowest = pos[..., 2].amin(-1)
    slip = (pos[step:] - pos[:-step]).norm(dim=-1).amin(-1).quantile(0.3) * fps / step
    return float(tilt / 2 + slip + lowest.median().abs() + 2 * lowest.std())

"""Tells the order of a root's quaternions from physics: the wrong one cannot stand."""

from __future__ import annotations

from typing import Callable

import numpy as np
import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.validation import OTHER_ORDER, as_wxyz, wrong_order
from amp_isaac.mocap.support import speed_span, support_velocity
from amp_isaac.mocap.take import Take

Points = Callable[[np.ndarray], Tensor]  # the root's wxyz to points [frames, points, 3] of the body
_CLEARLY = 0.1


def likeliest_order(
    quats: np.ndarray, usual: str, points: Points, fps: float, up: str = "z"
) -> str:
    """`usual`, unless the other order is clearly more plausible. `up` is that of `quats`."""
    own, other = (
        _implausibility(as_wxyz("the root's rotation", quats, order), points, fps, up)
        for order in (usual, OTHER_ORDER[usual])
    )
    return OTHER_ORDER[usual] if other < min(own / 2, own - _CLEARLY) else usual


def require_order(
    quats: np.ndarray, order: str, mapping: MappingFile, points: Points, fps: float, up: str = "z"
) -> np.ndarray:
    """The quaternions as wxyz, from the mapping's order, or else from the format's if it fits."""
    if not mapping.quaternion and likeliest_order(quats, order, points, fps, up) != order:
        raise wrong_order(order)
    return as_wxyz("the root's rotation", quats, mapping.quaternion or order)


def require_upright(take: Take, order: str, mapping: MappingFile) -> Take:
    """For a take that is already built, from a root whose quaternions were read in `order`."""
    root, written = take.quat[:, :1], take.quat[:, 0, ["wxyz".index(part) for part in order]]
    local = rotations.rotate(rotations.inverse(root), take.pos - take.pos[:, :1])

    def points(quats: np.ndarray) -> Tensor:
        return take.pos[:, :1] + rotations.rotate(torch.tensor(quats).float()[:, None], local)

    require_order(written.numpy(), order, mapping, points, take.fps)
    return take


def _implausibility(quats: np.ndarray, points: Points, fps: float, up: str) -> float:
    """Tilt, and the lowest point's speed and distance from the floor."""
    level = ["wxyz".index(axis) for axis in "xyz" if axis != up]
    pos = points(quats)
    tilt = np.arccos((1 - 2 * np.square(quats[:, level]).sum(-1)).clip(-1, 1)).mean()
    lowest = pos[..., 2].amin(-1)
    slip = support_velocity(pos, speed_span(fps, len(quats)), fps).norm(dim=-1).quantile(0.3)
    return float(tilt / 2 + slip + lowest.median().abs() + 2 * lowest.std())

"""Tells whether a root's quaternions are wxyz or xyzw: in the wrong order, it cannot stand."""

from __future__ import annotations

import logging
from typing import Callable

import numpy as np
import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.validation import OTHER_ORDER, as_wxyz, wrong_order
from amp_isaac.mocap.support import speed_span, support_velocity
from amp_isaac.mocap.take import Take

_log = logging.getLogger(__name__)
# A function from the root's wxyz rotations [frames, 4] to points of the body [frames, points, 3].
Points = Callable[[np.ndarray], Tensor]
_CLEAR_MARGIN = 0.1  # of implausibility, by which the other order must win


def _likeliest_order(
    quats: np.ndarray, usual: str, points: Points, fps: float, up: str = "z"
) -> str:
    """Return the `usual` order, unless the other one is clearly more plausible.

    Args:
        quats: The root's rotation, as the file has it: [frames, 4].
        usual: The order that the format prescribes, `wxyz` or `xyzw`.
        points: Gives the body's points [frames, points, 3], with z up, for wxyz root rotations.
        fps: Frames in a second.
        up: The up axis of `quats`.
    """
    own, other = (
        _implausibility(as_wxyz("the root's rotation", quats, order), points, fps, up)
        for order in (usual, OTHER_ORDER[usual])
    )
    return OTHER_ORDER[usual] if other < min(own / 2, own - _CLEAR_MARGIN) else usual


def chosen_order(
    quats: np.ndarray, usual: str, mapping: MappingFile, points: Points, fps: float
) -> str:
    """Return the order of a format that tools write in either: the mapping's, or the likeliest."""
    order = mapping.quaternion or _likeliest_order(quats, usual, points, fps)
    if order != usual and not mapping.quaternion:
        _log.info("Its quaternions are read as %s.", order)
    return order


def require_order(
    quats: np.ndarray, order: str, mapping: MappingFile, points: Points, fps: float, up: str = "z"
) -> np.ndarray:
    """Return the root's quaternions as wxyz, or refuse them if they do not fit `order`.

    An order in the mapping file is taken without a check.
    """
    if not mapping.quaternion and _likeliest_order(quats, order, points, fps, up) != order:
        raise wrong_order(order)
    return as_wxyz("the root's rotation", quats, mapping.quaternion or order)


def require_upright(take: Take, order: str, mapping: MappingFile) -> Take:
    """Check the quaternion order of a built take, whose root was read in `order`."""
    root, written = take.quat[:, :1], take.quat[:, 0, ["wxyz".index(part) for part in order]]
    local = rotations.rotate(rotations.inverse(root), take.pos - take.pos[:, :1])

    def points(quats: np.ndarray) -> Tensor:
        return take.pos[:, :1] + rotations.rotate(torch.tensor(quats).float()[:, None], local)

    require_order(written.numpy(), order, mapping, points, take.fps)
    return take


def _implausibility(quats: np.ndarray, points: Points, fps: float, up: str) -> float:
    """Add up the root's tilt, and the lowest point's speed and distance from the floor."""
    level = ["wxyz".index(axis) for axis in "xyz" if axis != up]
    pos = points(quats)
    tilt = np.arccos((1 - 2 * np.square(quats[:, level]).sum(-1)).clip(-1, 1)).mean()
    lowest = pos[..., 2].amin(-1)
    slip = support_velocity(pos, speed_span(fps, len(quats)), fps).norm(dim=-1).quantile(0.3)
    return float(tilt / 2 + slip + lowest.median().abs() + 2 * lowest.std())

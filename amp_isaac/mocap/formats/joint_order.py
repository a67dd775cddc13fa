"""Works out the order of joint columns that have no names.

MuJoCo lists a robot's joints limb by limb, and Isaac Lab breadth first. Some vendors put the right
side first. In the wrong order, joints leave their ranges and the feet slide against the travel.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from amp_isaac.character.kinematics import ball_bottoms, body_poses, standing_height
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.support import speed_span, support_velocity

_log = logging.getLogger(__name__)
MODEL_ORDER = "the model's order"
NAME_COLUMNS = "List its joints in their order as `columns` in a mapping file"
_MAX_FRAMES = 1500
_SWAPPED = " with left and right swapped"
# The share of the misfit that another order must get below, and the amount by which it must win.
# Swapped sides change a walk little, and seldom improve one by a sixth.
_CLEAR_WIN, _CLEAR_WIN_OF_SIDES = (0.5, 0.05), (0.7, 0.03)
_PLAUSIBLE = 0.8  # the most misfit of an order that may replace the model's
_BOUNCE_WEIGHT = 5.0
_ON_THE_SPOT = 0.1  # standing heights a second
_OUT_OF_RANGE, _SLIDING = 0.1, 0.25  # radians, and standing heights a second


class _Misfit(NamedTuple):
    """How badly a motion fits a character. Lengths are in standing heights."""

    excess: np.ndarray  # the mean radians by which each joint is past its range
    slip: float  # the speed of the lowest point
    bounce: float  # how far the lowest point's height strays

    def total(self) -> float:
        return float(self.excess.sum()) + self.slip + _BOUNCE_WEIGHT * self.bounce


def known_orders(character: Character) -> dict[str, list[int]]:
    """Return the column of each of the character's joints, for each order that tools use."""
    names, joints = character.joint_names, range(len(character.joint_names))
    chains = [
        [j for body in character.path_to(owner) for j in character.joints_of(body) if j <= joint]
        for joint, owner in enumerate(character.joint_body)
    ]
    listings = {
        MODEL_ORDER: list(joints),
        "breadth-first order": sorted(joints, key=lambda j: len(chains[j])),
        "breadth-first order, by name": sorted(
            joints, key=lambda j: (len(chains[j]), [names[above] for above in chains[j]])
        ),
    }
    twins = {a: b for pair in character.source.mirror for a, b in (pair, pair[::-1])}
    swapped = [names.index(twins.get(name, name)) for name in names]
    orders = {label: np.argsort(listing).tolist() for label, listing in listings.items()}
    for label, columns in list(orders.items()):
        orders[label + _SWAPPED] = [columns[twin] for twin in swapped]
    return {k: v for i, (k, v) in enumerate(orders.items()) if v not in [*orders.values()][:i]}


def reordered(dofs: np.ndarray, character: Character, order: str) -> np.ndarray:
    """Put columns that are in one of the `known_orders` into the character's, and say so."""
    if order != MODEL_ORDER:
        _log.info("Its joints are read in %s.", order)
    return dofs[:, known_orders(character)[order]]


def likeliest(
    dofs: np.ndarray,
    character: Character,
    root_pos: np.ndarray,
    root_quats: Sequence[np.ndarray],
    fps: float,
) -> str:
    """Return the model's order, unless another of the `known_orders` clearly fits better.

    Args:
        dofs: Joint angles in radians, as the file has them: [frames, joints].
        character: The character whose joints they are.
        root_pos: The root's position in metres: [frames, 3].
        root_quats: Each way to read the root's rotation, as wxyz: [frames, 4].
        fps: Frames in a second.

    Raises:
        ClipError: If the motion is far from fitting in any order, or leaves the order open.
    """
    if np.abs(dofs).max() > 4 * np.pi:  # these are no radians, which repair reports
        return MODEL_ORDER
    step = speed_span(fps, len(dofs))
    start = max(len(dofs) - step * _MAX_FRAMES, 0) // 2
    frames = slice(start, start + step * _MAX_FRAMES, step)
    misfits = {
        order: min(
            (
                _misfit(
                    character, root_pos[frames], quats[frames], dofs[frames, columns], fps / step
                )
                for quats in root_quats
            ),
            key=_Misfit.total,
        )
        for order, columns in known_orders(character).items()
    }

    def beats(order: str, other: str) -> bool:
        own, theirs = misfits[order].total(), misfits[other].total()
        share, margin = _CLEAR_WIN_OF_SIDES if order == other + _SWAPPED else _CLEAR_WIN
        return own < min(share * theirs, theirs - margin, _PLAUSIBLE)

    best = MODEL_ORDER
    for order in misfits:  # the usual ones come first, and so win a near tie
        best = order if beats(order, best) else best
    if best.endswith(_SWAPPED) and character.roles.get("hand"):
        raise ClipError(
            "it has no joint names, and its legs fit better with left and right swapped. The "
            f"motion does not show the joint order of the arms. {NAME_COLUMNS}"
        )
    strays = np.flatnonzero(misfits[best].excess > _OUT_OF_RANGE)
    if len(strays) > 2 or (len(strays) and misfits[best].slip > _SLIDING):
        names = ", ".join(character.joint_names[joint] for joint in strays[:3])
        raise ClipError(
            f"it has no joint names, and no known joint order fits {character.name}: in {best}, "
            f"{names} would be out of range. {NAME_COLUMNS}"
        )
    return best


def _misfit(
    character: Character, pos: np.ndarray, quats: np.ndarray, dofs: np.ndarray, fps: float
) -> _Misfit:
    root_pos, root_quat, angles = (torch.tensor(a, dtype=torch.float32) for a in (pos, quats, dofs))
    size = standing_height(character)
    points = ball_bottoms(character, *body_poses(character, root_pos, root_quat, angles)) / size
    support, lowest = support_velocity(points, 1, fps), points[..., 2].amin(-1)
    if (root_pos[-1] - root_pos[0]).norm() / size * fps / len(support) < _ON_THE_SPOT:
        support = support - support.median(0).values  # a treadmill's belt
    excess = (angles - angles.clamp(*character.joint_range.T)).abs().mean(0)
    bounce = (lowest - lowest.median()).abs().quantile(0.7)
    return _Misfit(excess.numpy(), float(support.norm(dim=-1).quantile(0.3)), float(bounce))

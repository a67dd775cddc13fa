"""How far a motion is from a clip, allowing for a different heading and a different pace."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

FALL_COST = 1.0  # metres, for each step lost to a fall


def poses(body_pos: Tensor) -> Tensor:
    """Return each body's position [..., bodies, 3] from the root, and for the root its height."""
    points = body_pos - body_pos[..., :1, :]
    points[..., 0, 2] = body_pos[..., 0, 2]
    return points


def pose_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return the mean point distance [n, m] of all pairs of poses, after the best-fitting yaw."""
    (ax, ay, az), (bx, by, bz) = a.unbind(-1), b.unbind(-1)
    yaw = torch.atan2(ax @ by.T - ay @ bx.T, ax @ bx.T + ay @ by.T)
    cos, sin = yaw.cos(), yaw.sin()
    total = torch.zeros_like(yaw)
    for x, y, z, u, v, w in zip(*(t.T[:, :, None] for t in (ax, ay, az)), bx.T, by.T, bz.T):
        total += torch.hypot(torch.hypot(cos * x - sin * y - u, sin * x + cos * y - v), z - w)
    return total / a.shape[-2]


def warped_cost(distances: Tensor) -> float:
    """Return the cost of dynamic time warping: the cheapest monotonic path, corner to corner."""
    rows = distances.double().numpy()
    cost = rows[0].cumsum()
    for row in rows[1:]:
        entry = np.minimum(cost, np.concatenate([[np.inf], cost[:-1]]))  # from above, or diagonally
        along = row.cumsum()
        cost = along + np.minimum.accumulate(entry - (along - row))
    return float(cost[-1])


def pose_error(played: Tensor, reference: Tensor, planned_steps: int) -> float:
    """Return an episode's pose error in metres, from body positions [steps, bodies, 3].

    A fall cuts `played` short of `planned_steps`, and each lost step costs `FALL_COST`. That holds
    even after the end of `reference`, which is shorter if its clip does not loop.
    """
    steps, upright = min(len(played), len(reference)), len(played) / planned_steps
    if not steps:
        return FALL_COST
    distance = warped_cost(pose_distances(poses(played[:steps]), poses(reference[:steps]))) / steps
    return upright * distance + (1 - upright) * FALL_COST

"""A character as a tree of links, each with at most one hinge, at the link's origin."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Links:
    """The kinematic tree as arrays with one row for each link. Parents come first.

    A body with three hinges becomes two helper links, followed by its own.
    """

    body: list[int]  # the body that each link is, or leads to
    parent: list[int]  # -1 for the root
    joint: Tensor  # [links]: its hinge, or any one if its axis is zero
    axis: Tensor  # [links, 3]: zero for the root and for a welded body
    offset: Tensor  # [links, 3], in the parent's frame
    rotation: Tensor  # [links, 4], in the parent's frame
    of_body: Tensor  # [bodies]: each body's own link
    body_origin: Tensor  # [bodies, 3], in its link's frame
    # Ancestors 1, 2, 4, ... links up, where the index past the last link is the world.
    ancestors: list[Tensor]


def links_of(model: mujoco.MjModel, device: torch.device | str) -> Links:
    """Split the bodies of a compiled model into links."""
    rows = [(0, -1, 0, np.zeros(3), np.zeros(3), np.array([1.0, 0, 0, 0]))]
    of_body, anchors = [0], [np.zeros(3)]
    for body in range(2, model.nbody):
        above = model.body_parentid[body] - 1
        joints = model.body_jntadr[body] + np.arange(model.body_jntnum[body])
        anchor = model.jnt_pos[joints[0]] if len(joints) else np.zeros(3)
        turned = np.zeros(3)
        mujoco.mju_rotVecQuat(turned, anchor, model.body_quat[body])
        offset = model.body_pos[body] + turned - anchors[above]
        joint, axis = (
            (joints[0] - 1, model.jnt_axis[joints[0]]) if len(joints) else (0, np.zeros(3))
        )
        rows.append((body - 1, of_body[above], joint, axis, offset, model.body_quat[body]))
        for joint in joints[1:]:
            offset, anchor = model.jnt_pos[joint] - anchor, model.jnt_pos[joint]
            rows.append(
                (body - 1, len(rows) - 1, joint - 1, model.jnt_axis[joint], offset, rows[0][5])
            )
        of_body.append(len(rows) - 1)
        anchors.append(anchor)

    bodies, parents, *columns = zip(*rows)
    world = len(rows)
    up, ancestors = np.array([world, *parents[1:], world]), []
    while (up != world).any():
        ancestors.append(torch.tensor(up, device=device))
        up = up[up]

    def floats(values: object) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32, device=device)

    return Links(
        body=list(bodies),
        parent=list(parents),
        joint=torch.tensor(np.array(columns[0]), dtype=torch.long, device=device),
        axis=floats(columns[1]),
        offset=floats(columns[2]),
        rotation=floats(columns[3]),
        of_body=torch.tensor(of_body, device=device),
        body_origin=-floats(anchors),
        ancestors=ancestors,
    )

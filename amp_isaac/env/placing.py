"""Moves and turns a character's state along the ground."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import torch

from amp_isaac import rotations
from amp_isaac.state import Coordinates


class Place(NamedTuple):
    """A point on the ground in metres, and a heading in radians from x toward y."""

    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0


def placed(c: Coordinates, place: Place) -> Coordinates:
    """Return the same states, with each root over `place` and facing its way."""
    turn = rotations.from_yaw(place.heading - rotations.yaw(c.root_quat))
    height = c.root_pos[..., 2:]
    ground = height.new_tensor([place.x, place.y]).expand(*height.shape[:-1], 2)
    return replace(
        c,
        root_pos=torch.cat([ground, height], -1),
        root_quat=rotations.multiply(turn, c.root_quat),
        root_vel=rotations.rotate(turn, c.root_vel),
        root_ang_vel=rotations.rotate(turn, c.root_ang_vel),
    )

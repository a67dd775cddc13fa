"""The feature map, Φ: the one function that describes a state, of a clip and a simulation alike.

Vectors are in the root's own frame. Unlike a heading frame, that does not flip when the body
turns over.
"""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.state import Coordinates


def features(coordinates: Coordinates, key_body_pos: Tensor) -> Tensor:
    """[..., features], given the world positions [..., key bodies, 3] of hands and feet."""
    c = coordinates
    down = torch.zeros_like(c.root_pos)
    down[..., 2].fill_(-1)
    root = torch.stack([down, c.root_vel, c.root_ang_vel], -2)
    world = torch.cat([root, key_body_pos - c.root_pos.unsqueeze(-2)], -2)
    local = rotations.rotate(rotations.inverse(c.root_quat).unsqueeze(-2), world)
    return torch.cat([c.root_pos[..., 2:], local.flatten(-2), c.joint_pos, c.joint_vel], -1)


def feature_names(character: Character) -> list[str]:
    keys = [f"{character.body_names[body]} position" for body in character.key_bodies]
    vectors = ["gravity direction", "root velocity", "root angular velocity", *keys]
    return [
        "root height",
        *(f"{vector} {axis}" for vector in vectors for axis in "xyz"),
        *(f"{joint} angle" for joint in character.joint_names),
        *(f"{joint} velocity" for joint in character.joint_names),
    ]

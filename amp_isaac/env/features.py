"""The feature map, Φ: the one function that describes a state, of a clip and a simulation alike.

Vectors are in the root's own frame. Unlike a heading frame, that does not flip when the body
turns over.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.state import Coordinates

ROOT_VELOCITY = slice(4, 7)  # where it is among the features


def features(coordinates: Coordinates, key_body_pos: Tensor) -> Tensor:
    """[..., features], given the world positions [..., key bodies, 3] of hands and feet."""
    c = coordinates
    down = torch.zeros_like(c.root_pos)
    down[..., 2].fill_(-1)
    root = torch.stack([down, c.root_vel, c.root_ang_vel], -2)
    world = torch.cat([root, key_body_pos - c.root_pos.unsqueeze(-2)], -2)
    local = rotations.rotate(rotations.inverse(c.root_quat).unsqueeze(-2), world)
    return torch.cat([c.root_pos[..., 2:], local.flatten(-2), c.joint_pos, c.joint_vel], -1)


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str
    joint: int | None = None


def described_features(character: Character) -> list[Feature]:
    """In the order of `features`."""
    vectors = {"gravity direction": "", "root velocity": "m/s", "root angular velocity": "rad/s"}
    keys = [(f"{character.body_names[body]} position", "m") for body in character.key_bodies]
    described = [Feature("root height", "m")]
    for vector, unit in (*vectors.items(), *keys):
        axes = ("roll", "pitch", "yaw") if unit == "rad/s" else ("forward", "left", "up")
        described += [Feature(f"{vector} ({axis})".replace("_", " "), unit) for axis in axes]
    for kind, unit in (("angle", "rad"), ("velocity", "rad/s")):
        for joint, name in enumerate(character.joint_names):
            described.append(Feature(f"{name} {kind}".replace("_", " "), unit, joint))
    return described

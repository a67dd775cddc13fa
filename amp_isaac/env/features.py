"""The feature map, Φ: the one function that describes a state, of a clip and a simulation alike.

Vectors are in the root's own frame. Unlike a heading frame, that does not flip when the body
turns over.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.state import Coordinates

# Where these are among the features. The second is -1 for an upright root.
ROOT_HEIGHT, GRAVITY_UP = 0, 3
ROOT_TILT, ROOT_VELOCITY, ROOT_SPIN = slice(1, 4), slice(4, 7), slice(7, 10)


def features(coordinates: Coordinates, key_body_pos: Tensor) -> Tensor:
    """[..., features], given the world positions [..., key bodies, 3] of hands and feet."""
    c = coordinates
    axes = rotations.to_matrix(c.root_quat)
    vectors = [c.root_vel.unsqueeze(-2), c.root_ang_vel.unsqueeze(-2)]
    world = torch.cat([*vectors, key_body_pos - c.root_pos.unsqueeze(-2)], -2)
    local = torch.cat([-axes[..., 2:, :], world @ axes], -2)  # gravity's direction comes first
    return torch.cat([c.root_pos[..., 2:], local.flatten(-2), c.joint_pos, c.joint_vel], -1)


def compiled_features() -> Callable[[Coordinates, Tensor], Tensor]:
    """`features` with its kernels fused. Where no compiler works, torch warns and runs it as is."""
    import torch._dynamo  # slow to import

    torch._dynamo.config.suppress_errors = True
    return torch.compile(features, dynamic=False)


def joint_features(described: Tensor, joints: int) -> tuple[Tensor, Tensor]:
    """The joints' angles and velocities [..., joints] among features."""
    return described[..., -2 * joints : -joints], described[..., -joints:]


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


def columns_of(character: Character, joints: list[int], has_root: bool) -> list[int]:
    """The features of a part of the body. A hand or a foot goes with the last joint before it."""
    owners: list[int | None] = [None] * ROOT_SPIN.stop
    for body in character.key_bodies:
        path = [joint for up in character.path_to(body) for joint in character.joints_of(up)]
        owners += [path[-1] if path else None] * 3
    owners += 2 * list(range(len(character.joint_names)))
    return [i for i, owner in enumerate(owners) if (has_root if owner is None else owner in joints)]

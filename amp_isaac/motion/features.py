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

# The root's columns among the features.
ROOT_HEIGHT = 0
ROOT_TILT = slice(1, 4)  # the direction of gravity
GRAVITY_UP = 3  # -1 for an upright root
ROOT_VELOCITY = slice(4, 7)
ROOT_SPIN = slice(7, 10)  # the angular velocity


def features(coordinates: Coordinates, key_body_pos: Tensor) -> Tensor:
    """Return the features [..., features] of states.

    `key_body_pos` [..., key bodies, 3] holds the world positions of the hands and feet.
    """
    c = coordinates
    axes = rotations.to_matrix(c.root_quat)
    vectors = [c.root_vel.unsqueeze(-2), c.root_ang_vel.unsqueeze(-2)]
    world = torch.cat([*vectors, key_body_pos - c.root_pos.unsqueeze(-2)], -2)
    local = torch.cat([-axes[..., 2:, :], world @ axes], -2)  # gravity's direction comes first
    return torch.cat([c.root_pos[..., 2:], local.flatten(-2), c.joint_pos, c.joint_vel], -1)


def compiled_features() -> Callable[[Coordinates, Tensor], Tensor]:
    """Return `features` with fused kernels. If no compiler works, torch warns and runs it as is."""
    import torch._dynamo  # slow to import

    torch._dynamo.config.suppress_errors = True
    return torch.compile(features, dynamic=False)


def joint_features(described: Tensor, joints: int) -> tuple[Tensor, Tensor]:
    """Return the joint angles and the joint velocities [..., joints] among the features."""
    return described[..., -2 * joints : -joints], described[..., -joints:]


def pd_targets(character: Character, described: Tensor) -> Tensor:
    """Return the PD targets [..., joints] that lead to the states with these features."""
    angle, velocity = joint_features(described, len(character.joint_names))
    # A drive lags its target by damping over stiffness.
    return angle + character.damping / character.stiffness * velocity


def key_body_heights(described: Tensor, key_bodies: int) -> Tensor:
    """Return how high the hands and feet [..., key bodies] are above the ground under the root."""
    offsets = described[..., ROOT_SPIN.stop : ROOT_SPIN.stop + 3 * key_bodies]
    drops = (offsets.unflatten(-1, (key_bodies, 3)) * described[..., None, ROOT_TILT]).sum(-1)
    return described[..., ROOT_HEIGHT, None] - drops


@dataclass(frozen=True)
class Feature:
    """The description of one column of the features, or of an observation."""

    name: str
    unit: str
    joint: int | None = None  # the joint's index, for its angle and its velocity
    body: int | None = None  # the body's index, for the position of a hand or a foot

    @property
    def label(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


def described_features(character: Character) -> list[Feature]:
    """Describe each column that `features` gives, in order."""

    def vector(name: str, unit: str, body: int | None = None) -> list[Feature]:
        axes = ("roll", "pitch", "yaw") if unit == "rad/s" else ("forward", "left", "up")
        return [Feature(f"{name} ({axis})".replace("_", " "), unit, body=body) for axis in axes]

    described = [Feature("root height", "m"), *vector("gravity direction", "")]
    described += vector("root velocity", "m/s") + vector("root angular velocity", "rad/s")
    for body in character.key_bodies:
        described += vector(f"{character.body_names[body]} position", "m", body)
    for kind, unit in (("angle", "rad"), ("velocity", "rad/s")):
        for joint, name in enumerate(character.joint_names):
            described.append(Feature(f"{name} {kind}".replace("_", " "), unit, joint))
    return described


def columns_of(character: Character, joints: list[int], has_root: bool) -> list[int]:
    """Return the columns of the features that belong to a part of the body.

    A hand or a foot belongs to the last joint before it.
    """

    def belongs(feature: Feature) -> bool:
        owner = feature.joint
        for body in [] if feature.body is None else character.path_to(feature.body):
            owner = max(character.joints_of(body), default=owner)
        return has_root if owner is None else owner in joints

    return [i for i, feature in enumerate(described_features(character)) if belongs(feature)]

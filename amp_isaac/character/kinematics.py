"""Where a character's bodies are, given its coordinates. Leading dimensions are free."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character


def body_poses(
    character: Character, root_pos: Tensor, root_quat: Tensor, joint_pos: Tensor
) -> tuple[Tensor, Tensor]:
    """Forward kinematics: world positions [..., bodies, 3] and rotations [..., bodies, 4]."""
    angles = (joint_pos - character.joint_rest).unsqueeze(-1)
    turns = rotations.from_rotation_vector(angles * character.joint_axis)
    positions, quats = [root_pos], [root_quat]
    for body, parent in enumerate(character.body_parent[1:], start=1):
        pos = positions[parent] + rotations.rotate(quats[parent], character.body_offset[body])
        quat = rotations.multiply(quats[parent], character.body_rotation[body])
        for joint in character.joints_of(body):
            anchor = pos + rotations.rotate(quat, character.joint_anchor[joint])
            quat = rotations.multiply(quat, turns[..., joint, :])
            pos = anchor - rotations.rotate(quat, character.joint_anchor[joint])
        positions.append(pos)
        quats.append(quat)
    return torch.stack(positions, -2), torch.stack(quats, -2)


def centre_of_mass(character: Character, body_pos: Tensor, body_quat: Tensor) -> Tensor:
    """[..., 3], in the world frame."""
    centres = body_pos + rotations.rotate(body_quat, character.body_com)
    return (centres * character.body_mass[:, None]).sum(-2) / character.body_mass.sum()


def ball_bottoms(character: Character, body_pos: Tensor, body_quat: Tensor) -> Tensor:
    """The lowest point [..., balls, 3] of each of the character's collision balls."""
    quats = body_quat[..., character.ball_body, :]
    points = body_pos[..., character.ball_body, :] + rotations.rotate(quats, character.ball_centre)
    points[..., 2] -= character.ball_radius
    return points

"""Forward kinematics: where a character's bodies are. Tensors may have any leading dimensions."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character


def body_poses(
    character: Character, root_pos: Tensor, root_quat: Tensor, joint_pos: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the bodies' world positions [..., bodies, 3] and rotations [..., bodies, 4].

    Args:
        character: The character, on the device of the tensors.
        root_pos: The root's position: [..., 3].
        root_quat: The root's rotation, wxyz: [..., 4].
        joint_pos: Joint angles in radians: [..., joints].
    """
    links = character.links
    pos, quat = link_poses(character, root_pos, root_quat, joint_pos)
    pos, quat = pos[..., links.of_body, :], quat[..., links.of_body, :]
    return pos + rotations.rotate(quat, links.body_origin), quat


def link_poses(
    character: Character, root_pos: Tensor, root_quat: Tensor, joint_pos: Tensor
) -> tuple[Tensor, Tensor]:
    """Return poses as `body_poses` does, but for each link, followed by the world's."""
    links = character.links
    angles = (joint_pos - character.joint_rest)[..., links.joint[1:], None]
    turns = rotations.from_rotation_vector(angles * links.axis[1:])
    world = rotations.from_yaw(torch.zeros_like(root_pos[..., :1]))
    local = rotations.multiply(links.rotation[1:], turns)
    quat = torch.cat([root_quat.unsqueeze(-2), local, world], -2)
    offsets = links.offset[1:].expand_as(local[..., 1:])
    pos = torch.cat([root_pos.unsqueeze(-2), offsets, world[..., 1:]], -2)
    # Each round doubles how far up the tree a pose is known, so a GPU gets few, wide kernels.
    for up in links.ancestors:
        above = quat[..., up, :]
        pos, quat = pos[..., up, :] + rotations.rotate(above, pos), rotations.multiply(above, quat)
    return pos, quat


def pose_at_origin(character: Character, joint_pos: Tensor) -> tuple[Tensor, Tensor]:
    """Return the body poses with the root at the origin, upright and facing x."""
    zero = torch.zeros_like(joint_pos[..., 0])
    return body_poses(character, torch.stack([zero] * 3, -1), rotations.from_yaw(zero), joint_pos)


def standing_height(character: Character) -> float:
    """Return the height of the root above the ground in the standing pose, in metres."""
    bottoms = ball_bottoms(character, *pose_at_origin(character, character.standing))
    return -float(bottoms[:, 2].min())


def centre_of_mass(character: Character, body_pos: Tensor, body_quat: Tensor) -> Tensor:
    """Return the whole character's centre of mass in the world frame: [..., 3]."""
    centres = body_pos + rotations.rotate(body_quat, character.body_com)
    return (centres * character.body_mass[:, None]).sum(-2) / character.body_mass.sum()


def ball_bottoms(character: Character, body_pos: Tensor, body_quat: Tensor) -> Tensor:
    """Return the lowest point [..., balls, 3] of each of the character's collision balls."""
    quats = body_quat[..., character.ball_body, :]
    points = body_pos[..., character.ball_body, :] + rotations.rotate(quats, character.ball_centre)
    points[..., 2] -= character.ball_radius
    return points

"""Tells a gait, which repeats itself, from a performance, which does not.

A motion prior has no sense of time, so it suits the first and cannot learn the second.
"""

from __future__ import annotations

import torch

from amp_isaac.character.kinematics import body_poses, standing_height
from amp_isaac.character.model import Character
from amp_isaac.motion.clip import Clip
from amp_isaac.rotations import to_matrix

_HZ = 30
_LONGEST_CYCLE_SECONDS = 2.0
_LOOKED_AT_SECONDS = 600
_VELOCITY_SECONDS = 0.1  # In a state, a velocity counts as the way that it covers in this time.
_CLOSED = 0.3  # A cycle closes if a state comes back to within this share of how far it has been.
_LEAST_SPEED = 0.3  # of a gait, in standing heights a second
_LEAST_UPRIGHTNESS = 0.5  # the cosine of the root's lean
_MOST_BOB = 0.25  # of the root within a stride, in standing heights. A jump has more.
_LEAST_REPEATING_SHARE = 0.6


def repeats_itself(clip: Clip, character: Character) -> bool:
    return clip.loop or repeating_share(clip, character) >= _LEAST_REPEATING_SHARE


def repeating_share(clip: Clip, character: Character) -> float:
    """Return the share of a clip's movement that is in strides, or 1 if all of it has one period.

    A stride is a cycle of the hands and feet in which the root travels, and does not jump or tip.
    """
    c = clip.sample(torch.arange(0, min(clip.duration, _LOOKED_AT_SECONDS) + 2 / _HZ, 1 / _HZ))
    body_pos, _ = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
    size, axes = standing_height(character), to_matrix(c.root_quat)
    if axes[:, 2, 2].min() < _LEAST_UPRIGHTNESS * axes[:, 2, 2].max():
        return 0.0
    ends = body_pos[:, character.key_bodies or slice(None)] - c.root_pos[:, None]
    pose = (ends @ axes).flatten(1) / size
    motion = torch.cat([_HZ * pose.diff(dim=0), (c.root_vel[:, None] @ axes)[1:, 0] / size], -1)
    place = c.root_pos[1:] / size
    states = torch.cat([pose[1:], place[:, 2:], _VELOCITY_SECONDS * motion], -1)

    frames = torch.arange(len(states))
    (farthest, bob), stride_end = torch.zeros(2, len(states)), torch.full_like(frames, -1)
    for lag in range(1, min(len(states), round(_LONGEST_CYCLE_SECONDS * _HZ))):
        distance = (states[lag:] - states[:-lag]).norm(dim=-1)
        farthest[:-lag] = torch.maximum(farthest[:-lag], distance)
        if 2 * lag < len(states) and distance.norm() < _CLOSED * farthest[:-lag].norm():
            return 1.0
        move = place[lag:] - place[:-lag]
        bob[:-lag] = torch.maximum(bob[:-lag], move[:, 2].abs())
        travels = (move[:, :2].norm(dim=-1) > _LEAST_SPEED * lag / _HZ) & (bob[:-lag] < _MOST_BOB)
        is_first = travels & (distance < _CLOSED * farthest[:-lag]) & (stride_end[:-lag] < 0)
        stride_end[:-lag] = torch.where(is_first, frames[lag:], stride_end[:-lag])
    movement = motion.norm(dim=-1)
    return float(movement[stride_end.cummax(0).values >= frames].sum() / (movement.sum() + 1e-6))

"""Measures the faults of a clip on a character. docs/motions.md defines the figures."""

from __future__ import annotations

import math

import torch

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.character.model import Character
from amp_isaac.mocap.audit.torques import torque_ratios
from amp_isaac.mocap.repair.feet import feet_of
from amp_isaac.mocap.retarget.hinges import MAX_SPEED
from amp_isaac.motion.clip import Clip

# Each figure's name in words, the value past which it is a fault, and its unit.
LIMITS = {
    "floating_m": ("floating", 0.02, "m"),
    "sinking_m": ("sinking", 0.01, "m"),
    "skating_mps": ("skating", 0.05, "m/s"),
    "joint_limit_excess_deg": ("past a joint limit", 5.0, "deg"),
    "jumps": ("jumps between frames", 0, ""),
    "over_torque_share": ("past a torque limit", 0.1, "of frames"),
}
_ROOT_SPEED, _ROOT_SPIN = 15.0, 30.0  # m/s and rad/s that no body reaches
_CONTACT_HEIGHT = 0.01  # metres: a foot below it touches the ground


def find_faults(
    clip: Clip, character: Character, first_frame: int = 0
) -> tuple[dict[str, float], dict[str, str]]:
    """Return the figure for each key of `LIMITS`, and for some the worst frame or joint.

    Frames are numbered as in the clip's file, where its first one is `first_frame`.
    """
    pos, quat = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)
    bottoms, feet = ball_bottoms(character, pos, quat), feet_of(character)
    heights = bottoms[..., 2]
    on_feet = torch.isin(character.ball_body, torch.tensor([foot.body for foot in feet]))
    sunk = -(heights[:, on_feet] if feet else heights).amin(-1)

    # The slowest point of a foot that touches the ground is the one that it stands on.
    speeds, slips = bottoms[..., :2].diff(dim=0).norm(dim=-1) * clip.fps, [torch.zeros(0)]
    touches = torch.maximum(heights[1:], heights[:-1]) < _CONTACT_HEIGHT
    for foot in feet:
        own = character.ball_body == foot.body
        slips.append(speeds[:, own].amin(-1)[touches[:, own].any(-1)])
    slip = torch.cat(slips)

    excess = (clip.joint_pos - clip.joint_pos.clamp(*character.joint_range.T)).abs().amax(0)
    spin = rotations.difference(clip.root_quat[:-1], clip.root_quat[1:]).norm(dim=-1)
    steps = [
        clip.joint_pos.diff(dim=0).abs().amax(-1) / (0.99 * MAX_SPEED),
        clip.root_pos.diff(dim=0).norm(dim=-1) / _ROOT_SPEED,
        spin / _ROOT_SPIN,
    ]
    jumps = (torch.stack(steps).amax(0) * clip.fps > 1).nonzero()[:, 0] + 1 + first_frame
    ratios = torque_ratios(clip, character)
    joint = int(ratios.quantile(0.95, 0).argmax())
    figures = {
        "floating_m": max(0.0, float(heights.amin(-1).quantile(0.25))),
        "sinking_m": max(0.0, float(sunk.max())),
        "skating_mps": float(slip.median()) if len(slip) else 0.0,
        "joint_limit_excess_deg": math.degrees(excess.max()),
        "jumps": len(jumps),
        "over_torque_share": float((ratios > 1).any(-1).float().mean()),
    }
    places = {
        "sinking_m": f"frame {first_frame + int(sunk.argmax())}",
        "joint_limit_excess_deg": character.joint_names[int(excess.argmax())],
        "jumps": "frame " + ", ".join(map(str, jumps[:5].tolist())),
        "over_torque_share": character.joint_names[joint],
    }
    return figures, places

"""Puts a take on a character: joint for joint if the skeleton is its own, and else by IK."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character import ik
from amp_isaac.character.kinematics import pose_at_origin
from amp_isaac.character.model import Character
from amp_isaac.mocap.formats.mapping import AXES, MappingFile
from amp_isaac.mocap.retarget import hinges
from amp_isaac.mocap.retarget.anatomy import find_anatomy, up_axis
from amp_isaac.mocap.retarget.ik_targets import IkTargets
from amp_isaac.mocap.smoothing import smoothed, spread_jumps
from amp_isaac.mocap.take import Take
from amp_isaac.motion.clip import Clip

_log = logging.getLogger(__name__)
_BONE_TOLERANCE = 0.03  # metres
_KEY_HZ = 10  # frames solved from scratch in a second. Those between start from them.
_UNITS = (1.0, 0.01, 0.001, 0.0254)  # metres in a metre, centimetre, millimetre and inch


@dataclass(frozen=True)
class Retargeted:
    """A clip on a character, with the source motion to draw beside it."""

    clip: Clip
    source: Tensor  # [frames, joints, 3]: the take at the character's size, with z up
    parents: Sequence[int]  # of the take's joints


def retarget(take: Take, name: str, character: Character, mapping: MappingFile) -> Retargeted:
    """Fit a take to a character, and return it as a clip called `name`.

    A take of the character's own skeleton is copied joint for joint. Any other is fitted by inverse
    kinematics, within the joint limits.
    """
    own = None if mapping.joints else _own_skeleton(take, character, mapping)
    if own is not None:
        take, joints = own
        pose, source = _copy(take, joints, character), take.pos
    else:
        anatomy = find_anatomy(take, mapping)
        up = up_axis(take, anatomy, mapping)
        take = _turned(take, _upright(up))
        targets = IkTargets(take, anatomy, character, mapping)
        pose = _solve(character, targets.goals, targets.root_pos, targets.root_quat, take.fps)
        source = targets.pos - torch.tensor(
            [0, 0, min(targets.floor, float(targets.pos[..., 2].amin(-1).median()))]
        )
        names, axis = take.skeleton.names, AXES[int(torch.cat([up, -up]).argmax())]
        left = [bones for key, bones in anatomy.limbs.items() if key.startswith("left")]
        limbs = " and ".join("/".join(names[j] for j in (b.base, b.middle, b.end)) for b in left)
        _log.info("%s: retargeted, with %s up and a scale of %.3g", name, axis, targets.scale)
        _log.info("%s: its left limbs are %s", name, limbs)
        if "left_hand" not in anatomy.limbs and character.roles.get("hand"):
            _log.warning("%s: no joint is named like a hand, so the arms stay still", name)
    return Retargeted(Clip(name, take.fps, take.loop, *pose), source, take.skeleton.parents)


def _upright(up: Tensor) -> Tensor:
    """Return the rotation that takes `up` to z. A y-up file faces its z, which becomes x."""
    return rotations.inverse(rotations.from_axes(up.abs().roll(-1), up))


def _turned(take: Take, turn: Tensor, scale: float = 1.0) -> Take:
    """Rotate and scale a take together with its rest pose."""
    skeleton = replace(take.skeleton, offsets=scale * rotations.rotate(turn, take.skeleton.offsets))
    quat, upright = (
        q if q is None else torch.cat([q[..., :1], rotations.rotate(turn, q[..., 1:])], -1)
        for q in (take.quat, take.upright)
    )
    assert quat is not None
    pos = scale * rotations.rotate(turn, take.pos)
    return replace(take, skeleton=skeleton, pos=pos, quat=quat, upright=upright)


def _own_skeleton(
    take: Take, character: Character, mapping: MappingFile
) -> tuple[Take, dict[int, int]] | None:
    """Recognise a take that has the character's bodies and zero pose.

    Returns the take in our axes and units, with its joint for each body. Any other gives None.
    """
    names = ["_".join(name.lower().split()) for name in take.skeleton.names]
    ours = ["_".join(name.lower().split()) for name in character.body_names]
    joints = {body: names.index(name) for body, name in enumerate(ours) if name in names}
    if not {0, *character.joint_body} <= set(joints):
        return None
    wanted = pose_at_origin(character, character.joint_rest)[0][list(joints)]
    rest = take.skeleton.rest()
    rest = rest[list(joints.values())] - rest[joints[0]]
    for up in torch.eye(3)[1:]:
        turn = _upright(up)
        for unit in _UNITS:
            if (unit * rotations.rotate(turn, rest) - wanted).norm(dim=-1).max() < _BONE_TOLERANCE:
                take = _turned(take, turn, unit)
                if mapping.up and not up[AXES.index(mapping.up) % 3]:
                    return None
                return (take, joints) if mapping.scale in (None, unit) else None
    return None


def _copy(take: Take, joints: dict[int, int], character: Character) -> ik.Pose:
    """Copy the rotations of the character's own skeleton, by IK where its hinges are not plain."""
    root_pos, root_quat = take.pos[:, joints[0]].clone(), take.quat[:, joints[0]].clone()
    _, rest_quat = pose_at_origin(character, character.joint_rest)
    world = {b: rotations.multiply(take.quat[:, j], rest_quat[b]) for b, j in joints.items()}
    moving = sorted(set(character.joint_body))
    if not all(hinges.is_plain(character, b) and character.body_parent[b] in world for b in moving):
        goals = [goal for b in (0, *moving) for goal in ik.orientation(b, world[b], 2.0)]
        goals.append(ik.position(ik.Point(0, torch.zeros(3)), root_pos, 5.0))
        return _solve(character, goals, root_pos, root_quat, take.fps)
    joint_pos = character.joint_rest.repeat(len(root_pos), 1)
    for body in moving:
        rest = rotations.multiply(world[character.body_parent[body]], character.body_rotation[body])
        turn = rotations.multiply(rotations.inverse(rest), world[body])[:, [1, 2, 3, 0]]
        angles = hinges.angles_of(character, body, Rotation.from_quat(turn.numpy()), take.fps)
        joint_pos[:, character.joints_of(body)] = torch.tensor(angles, dtype=torch.float32)
    return ik.Pose(root_pos, root_quat, joint_pos)


def _solve(
    character: Character, goals: list[ik.Goal], root_pos: Tensor, root_quat: Tensor, fps: float
) -> ik.Pose:
    """Solve a few key frames from the standing pose, and then all frames from those."""
    solver, count, standing = ik.Solver(character, goals), len(root_pos), character.standing
    keys = torch.arange(0, count, max(1, round(fps / _KEY_HZ)))
    start = ik.off_the_limits(character, standing, 0.2).repeat(len(keys), 1)
    rough = solver.solve(ik.Pose(root_pos[keys], root_quat[keys], start), standing, 0.1, 25, keys)
    between = np.stack([np.interp(range(count), keys, angles) for angles in rough.joint_pos.T], -1)
    pose = ik.Pose(root_pos, root_quat, torch.tensor(between, dtype=torch.float32))
    pose = solver.solve(pose, pose.joint_pos, 0.1, 5)
    # Near a gimbal lock many angles give one pose. Take those that are near the neighbours'.
    pose = solver.solve(pose, smoothed(pose.joint_pos, fps / 30), 0.1, 4)
    angles = spread_jumps(pose.joint_pos.numpy(), hinges.MAX_SPEED / fps)
    return pose._replace(joint_pos=torch.tensor(angles, dtype=torch.float32))

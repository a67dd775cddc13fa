"""Puts a take on a character: joint for joint if the skeleton is its own, and else by IK."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character import ik
from amp_isaac.character.kinematics import pose_at_origin
from amp_isaac.character.limbs import limbs_of
from amp_isaac.character.model import Character
from amp_isaac.errors import CharacterError
from amp_isaac.mocap.formats.mapping import AXES, MappingFile
from amp_isaac.mocap.retarget import hinges
from amp_isaac.mocap.retarget.anatomy import find_anatomy, up_axis
from amp_isaac.mocap.retarget.arms import Arm, elbow_angles, rerouted
from amp_isaac.mocap.retarget.correspondence import Bone, Correspondence
from amp_isaac.mocap.retarget.ik_targets import IkTargets
from amp_isaac.mocap.retarget.sides import check_sides
from amp_isaac.mocap.smoothing import resampled, smoothed, spread_jumps
from amp_isaac.mocap.take import BONE_TOLERANCE, UNITS, Take
from amp_isaac.motion.clip import Clip

_log = logging.getLogger(__name__)
_KEY_HZ = 10  # frames solved from scratch in a second. Those between start from them.
_KEY_STEPS = 12
_LONG_BONE = 0.25  # of the character's longest. A shorter one has no telling direction.


@dataclass(frozen=True)
class Retargeted:
    """A clip on a character, with the source motion to draw beside it."""

    clip: Clip
    source: Tensor  # [frames, joints, 3]: the take at the character's size, with z up
    parents: Sequence[int]  # of the take's joints
    correspondence: Correspondence


def retarget(take: Take, name: str, character: Character, mapping: MappingFile) -> Retargeted:
    """Fit a take to a character, and return it as a clip called `name`.

    A take of the character's own skeleton is copied joint for joint. Any other is fitted by inverse
    kinematics, within the joint limits.
    """
    own = None if mapping.joints else _own_skeleton(take, character, mapping)
    if own is None:
        pose, match, source = _fit(take, name, character, mapping)
    else:
        match, source = own, own.scale * own.take.pos
        pose = _copy(match, character)
    return Retargeted(Clip(name, take.fps, take.loop, *pose), source, take.skeleton.parents, match)


def as_it_is(clip: Clip, take: Take, character: Character) -> Retargeted:
    """Describe a clip that needs no retargeting. `take` is the same motion, from `take_of`."""
    joints = {body: body for body in range(len(character.body_names))}
    match = _joint_for_joint(take, _upright(torch.eye(3)[2]), 1.0, character, joints)
    return Retargeted(clip, take.pos, take.skeleton.parents, match)


def _fit(
    take: Take, name: str, character: Character, mapping: MappingFile
) -> tuple[ik.Pose, Correspondence, Tensor]:
    """Fit another skeleton's take, and return its joints' positions at the character's size too."""
    anatomy = find_anatomy(take, mapping)
    if not take.has_true_sides and "left_foot" not in mapping.joints:
        anatomy = check_sides(take, anatomy, name)
    up = up_axis(take, anatomy, mapping)
    turn = _upright(up)
    take = take.turned(turn)
    targets = IkTargets(take, anatomy, character, mapping)
    start = ik.Pose(
        targets.root_pos, targets.root_quat, character.standing.repeat(len(take.pos), 1)
    )
    upper = targets.upper_joints
    pose = _solve(character, targets.goals, start, take.fps, held=upper)
    pose = _slowed(pose, targets, character, take.fps)
    if upper:
        held = set(range(len(character.joint_names))) - upper
        for arm in targets.arms:
            elbow = limbs_of(character)[arm.key].fold
            pose.joint_pos[:, elbow] = elbow_angles(arm, character)
            held.add(elbow)
        pose = _solve(character, targets.upper_goals, pose, take.fps, held, holds_root=True)
        pose = rerouted(pose, targets.arms, character, take.fps, take.loop)

    names, axis = take.skeleton.names, AXES[int(torch.cat([up, -up]).argmax())]
    left = [bones for key, bones in anatomy.limbs.items() if key.startswith("left")]
    limbs = " and ".join("/".join(names[j] for j in (b.base, b.middle, b.end)) for b in left)
    _log.info("%s: retargeted, with %s up and a scale of %.3g", name, axis, targets.scale)
    _log.info("%s: its left limbs are %s", name, limbs)
    if "left_hand" not in anatomy.limbs and character.roles.get("hand"):
        _log.warning("%s: no joint is named like a hand, so the arms stay still", name)
    floor = min(targets.floor, float(targets.pos[..., 2].amin(-1).median()))
    match = Correspondence(
        take,
        turn,
        targets.scale,
        targets.lift,
        targets.joints,
        targets.bones,
        targets.alignments,
        targets.girdles,
        targets.folds,
        targets.footholds,
    )
    return pose, match, targets.pos - torch.tensor([0, 0, floor])


def _slowed(pose: ik.Pose, targets: IkTargets, character: Character, fps: float) -> ik.Pose:
    """Spread out the jumps of a hip near its gimbal lock, and let the other joints make up."""
    if not targets.top_speeds:
        return pose
    hips, speeds = list(targets.top_speeds), torch.stack(list(targets.top_speeds.values()), 1)
    if (pose.joint_pos[:, hips].diff(dim=0).abs() * fps <= speeds).all():
        return pose
    even = spread_jumps(pose.joint_pos[:, hips].numpy(), speeds.numpy() / fps)
    pose.joint_pos[:, hips] = torch.from_numpy(even).float()
    solver = ik.Solver(character, targets.goals, {*hips, *targets.upper_joints}, holds_root=True)
    return solver.solve(pose, pose.joint_pos, 0.1, 3)


def _upright(up: Tensor) -> Tensor:
    """Return the rotation that takes `up` to z. A y-up file faces its z, which becomes x."""
    return rotations.inverse(rotations.from_axes(up.abs().roll(-1), up))


def _own_skeleton(take: Take, character: Character, mapping: MappingFile) -> Correspondence | None:
    """Recognise a take that has the character's bodies and zero pose. Any other gives None."""
    names = ["_".join(name.lower().split()) for name in take.skeleton.names]
    ours = ["_".join(name.lower().split()) for name in character.body_names]
    joints = {body: names.index(name) for body, name in enumerate(ours) if name in names}
    if not {0, *character.joint_body} <= set(joints):
        return None
    wanted = pose_at_origin(character, character.joint_rest)[0][list(joints)]
    rest = take.skeleton.rest()
    rest = rest[list(joints.values())] - rest[joints[0]]
    for up, unit in itertools.product(torch.eye(3)[1:], UNITS):
        turn = _upright(up)
        if (unit * rotations.rotate(turn, rest) - wanted).norm(dim=-1).max() < BONE_TOLERANCE:
            is_up = not mapping.up or up[AXES.index(mapping.up) % 3]
            if not is_up or mapping.scale not in (None, unit):
                return None
            return _joint_for_joint(take.turned(turn), turn, unit, character, joints)
    return None


def _joint_for_joint(
    take: Take, turn: Tensor, unit: float, character: Character, joints: dict[int, int]
) -> Correspondence:
    """Describe a take of the character's own skeleton, which `turn` has already set upright."""
    rest = pose_at_origin(character, character.joint_rest)[1]
    alignments = {body: rest[body] for body in sorted({0, *character.joint_body})}
    bones = _own_bones(character, joints)
    return Correspondence(take, turn, unit, torch.zeros(3), joints, bones, alignments)


def _own_bones(character: Character, joints: dict[int, int]) -> list[Bone]:
    """List the long bones from a body to its only child, where the take has both."""
    lengths, parents, bones = character.body_offset.norm(dim=-1), character.body_parent, []
    for child, body in enumerate(parents):
        is_long = lengths[child] > _LONG_BONE * lengths[1:].max()
        if body > 0 and {body, child} <= set(joints) and parents.count(body) == 1 and is_long:
            points = ik.Point(body, torch.zeros(3)), ik.Point(child, torch.zeros(3))
            bones.append(Bone(body, points, (joints[body], joints[child])))
    return bones


def _copy(match: Correspondence, character: Character) -> ik.Pose:
    """Copy the rotations of the character's own skeleton, by IK where its hinges are not plain."""
    take, joints = match.take, match.joints
    root_pos, root_quat = match.scale * take.pos[:, joints[0]], take.quat[:, joints[0]].clone()
    rest_poses = pose_at_origin(character, character.joint_rest)
    world = {b: rotations.multiply(take.quat[:, j], rest_poses[1][b]) for b, j in joints.items()}
    moving = sorted(set(character.joint_body))
    pose = ik.Pose(root_pos, root_quat, character.standing.repeat(len(root_pos), 1))
    if not all(hinges.is_plain(character, b) and character.body_parent[b] in world for b in moving):
        goals = [goal for b in (0, *moving) for goal in ik.orientation(b, world[b], 2.0)]
        goals.append(ik.position(ik.Point(0, torch.zeros(3)), root_pos, 5.0))
        return _solve(character, goals, pose, take.fps)
    for body in moving:
        rest = rotations.multiply(world[character.body_parent[body]], character.body_rotation[body])
        turn = rotations.multiply(rotations.inverse(rest), world[body])[:, [1, 2, 3, 0]]
        angles = hinges.angles_of(character, body, Rotation.from_quat(turn.numpy()), take.fps)
        pose.joint_pos[:, character.joints_of(body)] = torch.tensor(angles, dtype=torch.float32)
    arms = _own_arms(character, world, take.fps)
    return rerouted(pose, arms, character, take.fps, take.loop)


def _own_arms(character: Character, world: dict[int, Tensor], fps: float) -> list[Arm]:
    """Describe the arms whose shoulders are three stacked hinges, from their bodies' rotations."""
    try:
        limbs = limbs_of(character)
    except CharacterError:  # a character with other limbs can still take its own skeleton
        return []
    pos, quat = pose_at_origin(character, character.joint_rest)
    arms = []
    for key, limb in limbs.items():
        upper, lower = limb.base.body, limb.middle.body
        if limb.tip in character.roles["foot"] or len(character.joints_of(upper)) != 3:
            continue
        points = torch.stack([p.at(pos, quat) for p in (limb.base, limb.middle, limb.end)])
        bones = rotations.rotate(rotations.inverse(quat[[upper, lower]]), points.diff(dim=0))
        chain = torch.stack([world[b] for b in (character.body_parent[upper], upper, lower)], 1)
        ways = rotations.rotate(chain[:, 1:], normalize(bones, dim=-1))
        axis = rotations.rotate(world[lower], limb.fold_axis)
        arms.append(Arm(key, ways[:, 0], ways[:, 1], axis, hinges.top_speed(chain, fps)))
    return arms


def _solve(
    character: Character,
    goals: list[ik.Goal],
    start: ik.Pose,
    fps: float,
    held: Collection[int] = (),
    holds_root: bool = False,
) -> ik.Pose:
    """Solve a few key frames from the standing pose, and then all frames from those.

    The `held` joints stay as in `start`, and so does the root with `holds_root`.
    """
    solver = ik.Solver(character, goals, held, holds_root)
    frames = torch.arange(len(start.root_pos))
    keys = frames[:: max(1, round(fps / _KEY_HZ))]
    free = [joint for joint in range(len(character.joint_names)) if joint not in held]
    angles = start.joint_pos.clone()
    angles[:, free] = ik.off_the_limits(character, character.standing, 0.2)[free]
    rough = ik.Pose(start.root_pos[keys], start.root_quat[keys], angles[keys])
    rough = solver.solve(rough, character.standing, 0.1, _KEY_STEPS, keys)
    angles[:, free] = resampled(rough.joint_pos[:, free], keys, frames)
    pose = solver.solve(start._replace(joint_pos=angles), angles, 0.1, 3)
    # Near a gimbal lock many angles give one pose. Take those that are near the neighbours'.
    pose = solver.solve(pose, smoothed(pose.joint_pos, fps / 30), 0.1, 3)
    even = spread_jumps(pose.joint_pos.numpy(), hinges.MAX_SPEED / fps)
    return pose._replace(joint_pos=torch.tensor(even, dtype=torch.float32))

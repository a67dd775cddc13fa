"""Finds a smooth route for a shoulder's hinges where solving each frame by itself does not.

Stacked hinges give a pose in more than one way, and near a limit or a gimbal lock the best way
changes from one frame to the next. So all frames are planned together, by dynamic programming over
a grid of the shoulder's angles, and inverse kinematics then refines that route.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character import ik
from amp_isaac.character.kinematics import pose_at_origin
from amp_isaac.character.limbs import Limb, limbs_of
from amp_isaac.character.model import Character
from amp_isaac.mocap.smoothing import resampled, smoothed, spread_jumps
from amp_isaac.mocap.support import clip_poses
from amp_isaac.mocap.take import angle_about

BONE_WEIGHT, TWIST_WEIGHT = 2.0, 0.5  # of a bone's direction, and of the axis that it folds about
_OVERSTRETCH = math.radians(20)  # the most that an elbow bends the wrong way
_STRAY = math.radians(15)  # a bone that is further from its goal may have a better route
_CELL = math.radians(15)  # the grid's spacing
_MAX_HINGES = 3  # above the elbow, that the grid covers. Any nearer to the trunk stay as they are.
_PLAN_HZ = 30
_PLAN_STEPS = 2000  # planned at a time, which bounds the memory
_MOVE_COST = 0.02  # of one cell, on the scale of a squared goal
_LARGE_ERROR = math.radians(22)  # past it, a bone's error counts `_LARGE_WEIGHT` times more
_LARGE_WEIGHT = 4.0
_SEAM_COST = 1.0  # for each cell between the ends of a loop


@dataclass(frozen=True)
class Arm:
    """What one arm should do. Directions are unit vectors in the world: [frames, 3]."""

    key: str  # `left_hand` or `right_hand`
    upper: Tensor
    lower: Tensor
    fold_axis: Tensor  # which shows the twist of a straight arm too
    top_speed: Tensor  # [frames - 1]: the rad/s past which a hinge jumps


class _Grid(NamedTuple):
    """Poses of a shoulder, evenly spaced over the ranges of its hinges."""

    joints: list[int]
    angles: list[np.ndarray]  # for each hinge
    # [3, 3, cells]: the upper arm's direction, the way that the forearm bends, and the fold axis.
    axes: Tensor


def limb_goals(limb: Limb, upper: Tensor, lower: Tensor, fold_axis: Tensor) -> list[ik.Goal]:
    """Make the goals that a limb's two bones and its fold axis point in these directions."""
    ends = ((limb.base, limb.middle), (limb.middle, limb.end))
    goals = [
        ik.Goal([(1.0, far), (-1.0, near)], length * way, BONE_WEIGHT / length)
        for (near, far), length, way in zip(ends, limb.bones, (upper, lower))
    ]
    return [*goals, ik.direction(limb.middle.body, limb.fold_axis, fold_axis, TWIST_WEIGHT)]


def elbow_angles(arm: Arm, character: Character) -> Tensor:
    """Return the angles [frames] at which an elbow is bent as far as its source, within its range.

    Left to inverse kinematics, it would bend further to make up for a shoulder at its limit.
    """
    limb, poses = limbs_of(character)[arm.key], pose_at_origin(character, character.standing)
    bones = torch.stack([p.at(*poses) for p in (limb.base, limb.middle, limb.end)]).diff(dim=0)
    standing = angle_about(
        bones[0], bones[1], rotations.rotate(poses[1][limb.middle.body], limb.fold_axis)
    )
    # A source's elbow may be no hinge. Then the shoulder twists, and the whole bend counts.
    bend = torch.atan2(
        torch.linalg.cross(arm.upper, arm.lower).norm(dim=-1), (arm.upper * arm.lower).sum(-1)
    )
    backward = -angle_about(arm.upper, arm.lower, arm.fold_axis)
    bend -= 2 * backward.minimum(2 * _OVERSTRETCH - backward).clamp(min=0)
    sign = limb.fold_axis @ character.joint_axis[limb.fold]
    angles = character.standing[limb.fold] + sign * (bend - standing)
    return angles.clamp(*character.joint_range[limb.fold])


def base_joints(character: Character, limb: Limb) -> list[int]:
    """List the hinges of a shoulder or a hip: those that turn its upper bone, and no other limb."""
    others = [other.tip for other in limbs_of(character).values() if other.tip != limb.tip]
    shared = {body for tip in others for body in character.path_to(tip)}
    own = [body for body in character.path_to(limb.middle.body) if body not in shared]
    return [j for body in own for j in character.joints_of(body) if j < limb.fold][-_MAX_HINGES:]


def rerouted(
    pose: ik.Pose, arms: list[Arm], character: Character, fps: float, loop: bool
) -> ik.Pose:
    """Plan again each shoulder whose arm strays from its goals, or that jumps."""
    clamped = pose._replace(joint_pos=pose.joint_pos.clamp(*character.joint_range.T))
    poses, joint_pos = clip_poses(clamped, character), pose.joint_pos.clone()
    for arm in arms:
        limb = limbs_of(character)[arm.key]
        joints = base_joints(character, limb)
        if not joints:
            continue
        points = torch.stack([p.at(*poses) for p in (limb.base, limb.middle, limb.end)], 1)
        nearness = normalize(points.diff(dim=1), dim=-1) * torch.stack([arm.upper, arm.lower], 1)
        speeds = clamped.joint_pos[:, joints].diff(dim=0).abs().amax(-1) * fps
        if nearness.sum(-1).min() < math.cos(_STRAY) or (speeds > arm.top_speed).any():
            trunk = poses[1][:, character.body_parent[character.joint_body[joints[0]]]]
            route = _route(arm, trunk, character, fps, loop)
            joint_pos[:, joints] = _refined(clamped, route, arm, character, fps)
    return pose._replace(joint_pos=joint_pos)


def _refined(pose: ik.Pose, route: Tensor, arm: Arm, character: Character, fps: float) -> Tensor:
    """Return the angles [frames, hinges] of a shoulder that best meet its goals near a route."""
    limb = limbs_of(character)[arm.key]
    joints, angles = base_joints(character, limb), pose.joint_pos.clone()
    angles[:, joints] = route
    bounds = angles - _CELL, angles + _CELL
    goals = limb_goals(limb, arm.upper, arm.lower, arm.fold_axis)
    held = set(range(len(character.joint_names))) - set(joints)
    solver, steps = (
        ik.Solver(character, goals, held, holds_root=True),
        arm.top_speed[:, None].numpy() / fps,
    )
    for iterations in (6, 3):
        solved = solver.solve(
            pose._replace(joint_pos=angles), angles, 0.1, iterations, None, bounds
        )
        fitted = torch.from_numpy(spread_jumps(solved.joint_pos[:, joints].numpy(), steps)).float()
        angles[:, joints] = smoothed(fitted, fps / _PLAN_HZ)
    return fitted


@functools.lru_cache(2 * ik.CHARACTERS_KEPT)
def _grid(character: Character, key: str) -> _Grid:
    limb = limbs_of(character)[key]
    joints = base_joints(character, limb)
    ranges = character.joint_range[joints].nan_to_num(neginf=-math.pi, posinf=math.pi).tolist()
    angles = [np.linspace(low, high, math.ceil((high - low) / _CELL) + 1) for low, high in ranges]
    cells = np.stack(np.meshgrid(*angles, indexing="ij"), -1).reshape(-1, len(joints))
    joint_pos = character.standing.repeat(len(cells), 1)
    joint_pos[:, joints] = torch.from_numpy(cells).float()
    poses = pose_at_origin(character, joint_pos)
    upper = normalize(limb.middle.at(*poses) - limb.base.at(*poses), dim=-1)
    axis = rotations.rotate(poses[1][:, limb.middle.body], limb.fold_axis)
    back = rotations.inverse(poses[1][0, character.body_parent[character.joint_body[joints[0]]]])
    axes = rotations.rotate(back, torch.stack([upper, torch.linalg.cross(axis, upper), axis]))
    return _Grid(joints, angles, axes.mT.contiguous())


def _route(arm: Arm, trunk: Tensor, character: Character, fps: float, loop: bool) -> Tensor:
    """Return the shoulder's angles [frames, hinges] along the cheapest route through the grid.

    `trunk` [frames, 4] is the rotation of the body that the shoulder is on.
    """
    grid, count = _grid(character, arm.key), len(trunk)
    steps = max(2, round((count - 1) * _PLAN_HZ / fps) + 1)
    times = torch.linspace(0, count - 1, steps)
    ways = torch.stack([arm.upper, arm.lower, arm.fold_axis], 1)
    ways = rotations.rotate(rotations.inverse(trunk)[:, None], ways)
    ways = normalize(resampled(ways.flatten(1), torch.arange(count), times).view(-1, 3, 3), dim=-1)
    speeds = resampled(arm.top_speed[:, None], torch.arange(count - 1) + 0.5, times)[:, 0]
    reach = (speeds / _PLAN_HZ / _CELL + 0.01).long().clamp(min=1).tolist()

    shape = tuple(len(angles) for angles in grid.angles)
    cells = np.indices(shape, dtype=np.float32)

    def planned(first: np.ndarray | float, last: np.ndarray | float) -> tuple[float, np.ndarray]:
        """Return the cost and the cells [steps, hinges] of a route, given costs for its ends."""
        total, path = 0.0, np.zeros((0, len(shape)), int)
        for start in range(0, steps, _PLAN_STEPS):
            part = slice(start, start + _PLAN_STEPS)
            costs = _misfits(grid, ways[part]).reshape(-1, *shape)
            costs[0] += _SEAM_COST * apart(path[-1]) if start else first
            costs[-1] += last if part.stop >= steps else 0
            cost, cheapest = _cheapest_path(costs, reach[part])
            total, path = total + cost, np.concatenate([path, cheapest])
        return total, path

    def apart(cell: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(cells.T - cell).sum(-1).T)

    _, path = planned(0, 0)
    if loop and np.abs(path[0] - path[-1]).max() > 2:
        seams = [_SEAM_COST * apart(cell) for cell in path[[0, -1]]]
        _, path = min((planned(seam, seam) for seam in seams), key=lambda plan: plan[0])
    route = np.stack([angles[column] for angles, column in zip(grid.angles, path.T)], -1)
    return resampled(smoothed(torch.from_numpy(route), 0.7), times, torch.arange(count))


def _misfits(grid: _Grid, ways: Tensor) -> np.ndarray:
    """Return how badly each cell meets each step's directions [steps, 3, 3]: [steps, cells]."""
    upper, lower, axis = ways.unbind(1)
    along = (upper * lower).sum(-1, keepdim=True).clamp(-1, 1)
    bent = torch.cat([along * lower, (1 - along.square()).sqrt() * lower], -1)
    misfits = (axis @ grid.axes[2]).neg_().mul_(2 * TWIST_WEIGHT**2)
    for cosines in (upper @ grid.axes[0], bent @ grid.axes[:2].flatten(0, 1)):
        misfits.sub_(cosines, alpha=2 * BONE_WEIGHT**2)
        beyond = cosines.clamp_(max=math.cos(_LARGE_ERROR))
        misfits.sub_(beyond, alpha=2 * BONE_WEIGHT**2 * _LARGE_WEIGHT)
    return misfits.sub_(misfits.amin(-1, keepdim=True)).numpy()


def _cheapest_path(costs: np.ndarray, reach: list[int]) -> tuple[float, np.ndarray]:
    """Return the total cost and the cells [steps, axes] of the cheapest path through a grid.

    It pays `costs` [steps, ...], which this overwrites, and `_MOVE_COST` for each cell that it
    moves. To get to a step, it moves by at most that step's `reach` along each axis.
    """
    shape = costs.shape[1:]
    for step in range(1, len(costs)):
        best = costs[step - 1].copy()
        for axis in range(len(shape)):
            line = best.reshape(math.prod(shape[:axis]), shape[axis], -1)
            for _ in range(reach[step]):
                moved = line + np.float32(_MOVE_COST)
                np.minimum(line[:, 1:], moved[:, :-1], out=line[:, 1:])
                np.minimum(line[:, :-1], moved[:, 1:], out=line[:, :-1])
        costs[step] += best
    path = [np.unravel_index(costs[-1].argmin(), shape)]
    for step in range(len(costs) - 1, 0, -1):
        near = [
            np.arange(max(0, at - reach[step]), min(size, at + reach[step] + 1))
            for at, size in zip(path[-1], shape)
        ]
        block = np.ix_(*near)
        moves = sum(np.abs(cells - at) for cells, at in zip(block, path[-1]))
        options = costs[step - 1][block] + _MOVE_COST * moves
        choice = np.unravel_index(options.argmin(), options.shape)
        path.append(tuple(cells[index] for cells, index in zip(near, choice)))
    return float(costs[-1].min()), np.array(path[::-1])

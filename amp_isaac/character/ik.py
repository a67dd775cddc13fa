"""Inverse kinematics within the joint limits, for all frames of a clip at once.

IK libraries solve one frame at a time, which is too slow for an hour of capture.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import link_poses
from amp_isaac.character.model import Character

_CHUNK = 1024  # frames at a time, which bounds the memory
_LEAST_DAMPING = 1e-3
_SETTLED = 1e-3  # radians or metres: a frame whose step is smaller is done


class Pose(NamedTuple):
    """A character's generalised coordinates in each frame."""

    root_pos: Tensor  # [frames, 3]
    root_quat: Tensor  # [frames, 4]
    joint_pos: Tensor  # [frames, joints]


@dataclass(frozen=True)
class Point:
    """A point that moves with a body."""

    body: int
    offset: Tensor  # [3], in the body's frame

    def at(self, body_pos: Tensor, body_quat: Tensor) -> Tensor:
        """Return the point's world position [..., 3], given the poses of all bodies."""
        turned = rotations.rotate(body_quat[..., self.body, :], self.offset)
        return body_pos[..., self.body, :] + turned


@dataclass(frozen=True)
class Goal:
    """One least-squares objective: a weighted sum of points should equal `target`.

    One point makes it a position. Two, with opposite signs, make it the vector between them.
    """

    terms: Sequence[tuple[float, Point]]
    target: Tensor  # [frames, 3]
    weight: float


def position(point: Point, target: Tensor, weight: float) -> Goal:
    """Make the goal that a point is at `target` [frames, 3]."""
    return Goal([(1.0, point)], target, weight)


def direction(body: int, axis: Tensor, target: Tensor, weight: float) -> Goal:
    """Make the goal that `axis`, a unit vector in the body's frame, points along `target`."""
    return Goal([(1.0, Point(body, axis)), (-1.0, Point(body, torch.zeros(3)))], target, weight)


def orientation(body: int, quat: Tensor, weight: float) -> list[Goal]:
    """Make the three goals that give a body the world rotation `quat` [frames, 4]."""
    return [direction(body, axis, rotations.rotate(quat, axis), weight) for axis in torch.eye(3)]


def off_the_limits(character: Character, joint_pos: Tensor, share: float) -> Tensor:
    """Move joint angles by `share` of the way to the middle of their ranges.

    That is a better start for the solver, since a straight limb does not show which way it folds.
    """
    return joint_pos.lerp(character.joint_range.clamp(-3, 3).mean(-1), share)


class Solver:
    """A Levenberg-Marquardt solver for a fixed list of goals.

    Its damping grows with the error, so it needs no line search.
    """

    def __init__(self, character: Character, goals: Sequence[Goal]) -> None:
        self._character, links = character, character.links
        terms = [(row, *term) for row, goal in enumerate(goals) for term in goal.terms]
        bodies = torch.tensor([point.body for *_, point in terms])
        self._link = links.of_body[bodies]
        self._offset = torch.stack([point.offset for *_, point in terms])
        self._offset += links.body_origin[bodies]
        self._mix = torch.zeros(len(goals), len(terms))
        for column, (row, share, _) in enumerate(terms):
            self._mix[row, column] = share * goals[row].weight
        self._targets = torch.stack([goal.target * goal.weight for goal in goals], 1)

        # The root turns like three more hinges, which move every point.
        self._hinges = links.axis.any(-1).nonzero()[:, 0]
        moved = torch.eye(len(links.parent))
        for link, parent in enumerate(links.parent[1:], 1):
            moved[link] += moved[parent]
        self._anchors = torch.cat([torch.zeros(3, dtype=torch.long), self._hinges])
        self._levers = self._mix * moved[self._link][:, self._anchors].T[:, None]

    def solve(
        self,
        start: Pose,
        posture: Tensor,
        posture_weight: float,
        iterations: int,
        frames: Tensor | None = None,
    ) -> Pose:
        """Return the poses that best meet the goals, within the joint limits.

        Args:
            start: The first guess for each frame that is solved.
            posture: Joint angles to stay near where the goals leave a choice: [joints] or [frames,
                joints].
            posture_weight: How much that counts, on the scale of the goals' weights.
            iterations: The most steps for a frame. One that has settled stops sooner.
            frames: The indices of the goals' frames to solve. By default, all.
        """
        targets = self._targets if frames is None else self._targets[frames]
        posture = posture.expand_as(start.joint_pos)
        pose = Pose(*(part.clone() for part in start))
        pose.joint_pos.clamp_(*self._character.joint_range.T)
        for active in torch.arange(len(targets)).split(_CHUNK):
            for _ in range(iterations):
                now = Pose(*(part[active] for part in pose))
                step = self._step(now, targets[active], posture[active], posture_weight)
                turn = rotations.from_rotation_vector(step[:, 3:6])
                pose.root_pos[active] = now.root_pos + step[:, :3]
                pose.root_quat[active] = rotations.multiply(turn, now.root_quat)
                angles = now.joint_pos + step[:, 6:]
                pose.joint_pos[active] = angles.clamp(*self._character.joint_range.T)
                active = active[step.abs().amax(-1) > _SETTLED]
                if not len(active):
                    break
        return pose

    def _step(self, pose: Pose, targets: Tensor, posture: Tensor, posture_weight: float) -> Tensor:
        """Return one step [frames, 6 + joints]: root position, root rotation, then joints."""
        count, links, eye = len(targets), self._character.links, torch.eye(3)
        pos, quat = link_poses(self._character, *pose)
        points = pos[:, self._link] + rotations.rotate(quat[:, self._link], self._offset)
        error = (targets - self._mix @ points).flatten(1)

        axes = rotations.rotate(quat[:, self._hinges], links.axis[self._hinges])
        axes = torch.cat([eye.expand(count, 3, 3), axes], 1)
        arms = torch.einsum("jgp,tpx->tjgx", self._levers, points)
        arms = arms - self._levers.sum(-1, keepdim=True) * pos[:, self._anchors, None]
        turns = arms.contiguous() @ torch.linalg.cross(axes[:, :, None], eye[None, None])
        shifts = self._mix.sum(-1, keepdim=True) * eye[:, None]
        jacobian = torch.cat([shifts.expand(count, -1, -1, -1), turns], 1).flatten(2)

        downhill = (jacobian @ error[..., None])[..., 0]
        downhill[:, 6:] += posture_weight**2 * (posture - pose.joint_pos)
        hessian = jacobian @ jacobian.mT
        diagonal = hessian.diagonal(dim1=1, dim2=2)
        diagonal += _LEAST_DAMPING + error.square().sum(-1, keepdim=True) / 4
        # A joint that is pushed against its limit is held there, and the others make up for it.
        low, high = self._character.joint_range.T
        held = torch.where(downhill[:, 6:] < 0, pose.joint_pos <= low, pose.joint_pos >= high)
        diagonal[:, 6:] += posture_weight**2 + 1e8 * held
        return torch.linalg.solve(hessian, downhill)

"""Inverse kinematics within the joint limits, for all frames of a clip at once.

IK libraries solve one frame at a time, which is too slow for an hour of capture.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character

CHARACTERS_KEPT = 8  # in each cache of what is worked out from a character alone
_CHUNK = 512  # frames at a time, which bounds the memory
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

    Its damping grows with the error, so it needs no line search. It works only on the links that
    carry a goal, and on those above them.
    """

    def __init__(
        self,
        character: Character,
        goals: Sequence[Goal],
        held: Collection[int] = (),
        holds_root: bool = False,
    ) -> None:
        """The `held` joints stay as they start, and so does the root with `holds_root`."""
        self._character, self._moves_root, links = character, not holds_root, character.links
        self._targets = torch.stack([goal.target * goal.weight for goal in goals], 1)
        frames = _link_frames(character)

        # A goal's value is linear in the links' 3 x 4 matrices, with these coefficients.
        terms = np.zeros((len(links.parent), 4, len(goals)), np.float32)
        of_body, origins = links.of_body.tolist(), links.body_origin.numpy()
        for row, goal in enumerate(goals):
            for share, point in goal.terms:
                link = of_body[point.body]
                offset = (point.offset.numpy() + origins[point.body]) @ frames.bases[link]
                terms[link, :, row] += share * goal.weight * np.append(offset, 1)
        used = np.flatnonzero(frames.moves @ terms.any((1, 2))).tolist()
        terms, moves = terms[used], frames.moves[np.ix_(used, used)]
        self._chain = [(used.index(links.parent[i]), frames.steps[i]) for i in used[1:]]
        self._joint_of_link, is_hinge = links.joint[used], links.axis[used].any(-1)
        self._spin = -is_hinge.float()

        may_move = torch.ones(len(character.joint_names), dtype=torch.bool)
        may_move[list(held)] = False
        self._hinges = (is_hinge & may_move[self._joint_of_link]).nonzero()[:, 0]
        self._joints = self._joint_of_link[self._hinges]
        self._idle = may_move.index_fill(0, self._joints, False)  # they move no goal

        # So is its lever about a hinge. The root turns like three more hinges.
        pivots = [0] * (3 * self._moves_root) + self._hinges.tolist()
        levers = moves[pivots, :, None, None] * terms
        levers[range(len(pivots)), pivots, 3] -= levers[:, :, 3].sum(1)
        columns = np.concatenate([terms[None], levers]).transpose(1, 2, 0, 3)
        self._columns = torch.from_numpy(columns.reshape(4 * len(used), -1))
        self._shifts = torch.eye(3)[:, :, None] * torch.from_numpy(terms[:, 3].sum(0))

    def solve(
        self,
        start: Pose,
        posture: Tensor,
        posture_weight: float,
        iterations: int,
        frames: Tensor | None = None,
        bounds: tuple[Tensor, Tensor] | None = None,
    ) -> Pose:
        """Return the poses that best meet the goals, within the joint limits.

        Args:
            start: The first guess for each frame that is solved.
            posture: Joint angles to stay near where the goals leave a choice: [joints] or [frames,
                joints].
            posture_weight: How much that counts, on the scale of the goals' weights.
            iterations: The most steps for a frame. One that has settled stops sooner.
            frames: The indices of the goals' frames to solve. By default, all.
            bounds: The lowest and highest angles [frames, joints], to narrow the joint limits.
        """
        targets = self._targets if frames is None else self._targets[frames]
        posture, limits = posture.expand_as(start.joint_pos), self._character.joint_range.T
        joint_pos = torch.where(self._idle, posture.clamp(*limits), start.joint_pos)
        pose = Pose(start.root_pos.clone(), start.root_quat.clone(), joint_pos)
        low, high = (
            side.clamp(*limits).expand_as(joint_pos)[:, self._joints] for side in bounds or limits
        )
        joint_pos[:, self._joints] = joint_pos[:, self._joints].clamp(low, high)
        aims = torch.stack([posture[:, self._joints], low, high], 1)
        for active in torch.arange(len(targets)).split(_CHUNK):
            for _ in range(iterations):
                now, aim = Pose(*(part[active] for part in pose)), aims[active]
                step = self._step(now, targets[active], aim, posture_weight)
                if self._moves_root:
                    turn = rotations.from_rotation_vector(step[:, 3:6])
                    pose.root_pos[active] = now.root_pos + step[:, :3]
                    pose.root_quat[active] = rotations.multiply(turn, now.root_quat)
                angles = now.joint_pos[:, self._joints] + step[:, 6 * self._moves_root :]
                joint_pos[active[:, None], self._joints] = angles.clamp(aim[:, 1], aim[:, 2])
                active = active[step.abs().amax(-1) > _SETTLED]
                if not len(active):
                    break
        return pose

    def _matrices(self, pose: Pose) -> Tensor:
        """Return the links' rotations, each beside its position: [links, frames, 3, 4].

        A link's z axis is its hinge, so turning its x and y axes is one complex product.
        """
        angles = (pose.joint_pos - self._character.joint_rest)[:, self._joint_of_link] * self._spin
        turns = torch.complex(angles.cos(), angles.sin()).T[..., None].numpy()
        matrices = np.empty((*turns.shape[:2], 3, 4), np.float32)
        matrices[0, ..., :3] = rotations.to_matrix(pose.root_quat).numpy()
        matrices[0, ..., 3] = pose.root_pos.numpy()
        rows, planes = matrices.reshape(len(turns), -1, 4), matrices.view(np.complex64)[..., 0]
        for link, (parent, step) in enumerate(self._chain, 1):
            np.matmul(rows[parent], step, out=rows[link])
            planes[link] *= turns[link]
        return torch.from_numpy(matrices)

    def _step(self, pose: Pose, targets: Tensor, aim: Tensor, posture_weight: float) -> Tensor:
        """Return one step for each frame: the root's position and rotation, then the joints.

        `aim` [frames, 3, joints] holds the posture, and the lowest and highest angles.
        """
        count, goals = targets.shape[:2]
        # Far from the origin, single precision would lose the short levers.
        matrices = self._matrices(pose._replace(root_pos=torch.zeros_like(pose.root_pos)))
        targets = targets.mT - pose.root_pos[..., None] * self._shifts[0, 0]
        values = matrices.permute(2, 1, 0, 3).reshape(3 * count, -1) @ self._columns
        values = values.view(3, count, -1, goals)
        error, levers = (targets - values[:, :, 0].transpose(0, 1)).flatten(1), values[:, :, 1:]

        axes, shifted = matrices[self._hinges, :, :, 2].permute(2, 1, 0), 3 * self._moves_root
        axes = torch.cat([torch.eye(3)[:, None, :shifted].expand(-1, count, -1), axes], 2)[
            ..., None
        ]
        jacobian = torch.empty(count, shifted + axes.shape[2], 3, goals)
        jacobian[:, :shifted] = self._shifts[:shifted]
        for x, y, z in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            jacobian[:, shifted:, x] = (axes[y] * levers[z]).addcmul_(axes[z], levers[y], value=-1)
        jacobian = jacobian.flatten(2)

        (posture, low, high), angles = aim.unbind(1), pose.joint_pos[:, self._joints]
        downhill, joints = (jacobian * error[:, None]).sum(-1), slice(2 * shifted, None)
        downhill[:, joints] += posture_weight**2 * (posture - angles)
        hessian = jacobian @ jacobian.mT
        diagonal = hessian.diagonal(dim1=1, dim2=2)
        diagonal += _LEAST_DAMPING + error.square().sum(-1, keepdim=True) / 4
        # A joint that is pushed against its limit is held there, and the others make up for it.
        held = torch.where(downhill[:, joints] < 0, angles <= low, angles >= high)
        diagonal[:, joints] += posture_weight**2 + 1e8 * held
        return torch.linalg.solve(hessian, downhill)


class _LinkFrames(NamedTuple):
    """A frame for each link, turned so that its z axis is the link's hinge."""

    bases: np.ndarray  # [links, 3, 3]: that frame in the link's own
    steps: np.ndarray  # [links, 4, 4]: that frame in its parent's, with the hinge at zero
    moves: np.ndarray  # [links, links]: 1 where the first is the second, or is above it


@functools.lru_cache(CHARACTERS_KEPT)
def _link_frames(character: Character) -> _LinkFrames:
    links, z = character.links, torch.tensor([0.0, 0.0, 1.0])
    hinge = torch.where(links.axis.any(-1, keepdim=True), links.axis, z)
    across = torch.eye(3)[hinge.abs().argmin(-1)]
    bases = rotations.to_matrix(rotations.from_axes(across, hinge))
    bases[0] = torch.eye(3)
    above = bases[links.parent].mT
    steps = torch.eye(4).repeat(len(bases), 1, 1)
    steps[:, :3, :3] = above @ rotations.to_matrix(links.rotation) @ bases
    steps[:, :3, 3:] = above @ links.offset[..., None]
    moves = np.eye(len(bases), dtype=np.float32)
    for link, parent in enumerate(links.parent[1:], 1):
        moves[:, link] += moves[:, parent]
    return _LinkFrames(bases.numpy(), steps.numpy(), moves)

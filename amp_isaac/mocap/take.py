"""Takes: motions on the skeleton that they were made for, before retargeting to a character."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses, pose_at_origin
from amp_isaac.character.limbs import LIMB_PARTS, Limb, hinges_at, limbs_of
from amp_isaac.character.model import Character
from amp_isaac.motion.clip import Clip, check_timing

_log = logging.getLogger(__name__)
BONE_TOLERANCE = 0.03  # metres by which the joints of two skeletons that are alike may differ
UNITS = (1.0, 0.01, 0.001, 0.0254)  # metres in a metre, centimetre, millimetre and inch
Y_UP = torch.tensor([0.5, -0.5, -0.5, -0.5])  # turns our left, up and forward to x, y and z
_PARALLEL = 0.98  # the least cosine between two hinges' axes, or two bones, that are alike
_SAME_PLACE = 2e-4  # of a skeleton's size: no more than rounding
_SAME_TURN = 1e-4  # radians


@dataclass(frozen=True)
class Skeleton:
    """A tree of named joints and its rest pose. Parents come before their children."""

    names: Sequence[str]
    parents: Sequence[int]  # -1 for the root
    offsets: Tensor  # [joints, 3]: from the parent, in the rest pose
    axes: Tensor | None = None  # [joints, 4]: their world rotations at rest, if they have any

    def rest(self) -> Tensor:
        """Return the joints' positions [joints, 3] in the rest pose, relative to the root."""
        pos = torch.zeros_like(self.offsets)
        for joint, parent in enumerate(self.parents[1:], 1):
            pos[joint] = pos[parent] + self.offsets[joint]
        return pos

    def path_to(self, joint: int) -> list[int]:
        """Return the joints from the root to this one, both included."""
        path = [joint]
        while self.parents[path[-1]] >= 0:
            path.append(self.parents[path[-1]])
        return path[::-1]

    def below(self, joint: int) -> list[int]:
        """Return this joint and all that it carries."""
        found = {joint}
        for other, parent in enumerate(self.parents):
            if parent in found:
                found.add(other)
        return sorted(found)

    def fork(self, joints: Sequence[int]) -> int:
        """Return the last joint that carries all of these."""
        return max(set.intersection(*(set(self.path_to(joint)) for joint in joints)))


@dataclass(frozen=True)
class Take:
    """A motion as the world poses of a skeleton's joints, in the unit and axes of its file."""

    skeleton: Skeleton
    fps: float
    loop: bool
    pos: Tensor  # [frames, joints, 3], in the world
    quat: Tensor  # [frames, joints, 4]: how far each has turned from the rest pose, in the world
    is_z_up: bool = True  # whether the format guarantees it. If not, the up axis is worked out.
    weight: float | None = None  # the sampling weight, if the file gives one
    upright: Tensor | None = None  # `quat` of a frame that the user says stands straight
    unit: float | None = None  # in metres, if the file states it
    has_true_sides: bool = False  # whether its left and right are certain, and need no check

    def __post_init__(self) -> None:
        check_timing(len(self.pos), self.fps)

    @staticmethod
    def from_local(
        skeleton: Skeleton, fps: float, loop: bool, local: Tensor, moves: dict[int, Tensor]
    ) -> Take:
        """Build a take from local joint rotations, by forward kinematics.

        Args:
            skeleton: The joints and their rest pose.
            fps: Frames in a second.
            loop: Whether the last frame is the first of the next cycle.
            local: Each joint's rotation in its parent's frame, wxyz: [frames, joints, 4].
            moves: Translations [frames, 3] by joint index, which replace those joints' offsets. The
                root's is its position in the world.
        """
        pos, quat = torch.empty(*local.shape[:2], 3), local.float()
        for joint, parent in enumerate(skeleton.parents):
            offset = moves.get(joint, skeleton.offsets[joint]).float()
            if parent < 0:
                pos[:, joint] = offset
            else:
                pos[:, joint] = pos[:, parent] + rotations.rotate(quat[:, parent], offset)
                quat[:, joint] = rotations.multiply(quat[:, parent], quat[:, joint])
        return Take(skeleton, float(fps), loop, pos, quat)

    def cut(self, frames: slice | Tensor) -> Take:
        return replace(self, pos=self.pos[frames], quat=self.quat[frames])

    def local(self) -> tuple[Tensor, Tensor]:
        """Return the joints' positions and rotations in their parents' frames."""
        return in_parents(self.skeleton.parents, self.pos, self.quat)

    def turned(self, turn: Tensor) -> Take:
        """Return the take, with its rest pose, rotated by `turn` [4]."""
        matrix, axes = rotations.to_matrix(turn).T, self.skeleton.axes
        skeleton = replace(
            self.skeleton,
            offsets=self.skeleton.offsets @ matrix,
            axes=axes if axes is None else rotations.multiply(turn, axes),
        )
        quat, upright = (
            q if q is None else torch.cat([q[..., :1], q[..., 1:] @ matrix], -1)
            for q in (self.quat, self.upright)
        )
        assert quat is not None
        return replace(self, skeleton=skeleton, pos=self.pos @ matrix, quat=quat, upright=upright)

    def scaled(self, factor: float) -> Take:
        skeleton = replace(self.skeleton, offsets=factor * self.skeleton.offsets)
        return replace(self, skeleton=skeleton, pos=factor * self.pos)

    def departures(self, other: Take) -> tuple[Tensor, Tensor]:
        """Mark the joints that ever sit, and that ever turn, otherwise than in `other`: [joints].

        That is of the same skeleton, and has as many frames.
        """
        (moves, turns), (other_moves, other_turns) = self.local(), other.local()
        size = self.skeleton.rest().norm(dim=-1).max()
        return (
            (moves - other_moves).norm(dim=-1).amax(0) > _SAME_PLACE * size,
            rotations.difference(turns, other_turns).norm(dim=-1).amax(0) > _SAME_TURN,
        )


def in_parents(parents: Sequence[int], pos: Tensor, quat: Tensor) -> tuple[Tensor, Tensor]:
    """Express world poses [frames, joints, ...] in the parents' frames. The root's stays."""
    back = rotations.inverse(quat[:, list(parents)])
    moves = rotations.rotate(back, pos - pos[:, list(parents)])
    turns = rotations.multiply(back, quat)
    moves[:, 0], turns[:, 0] = pos[:, 0], quat[:, 0]
    return moves, turns


def angle_about(start: Tensor, end: Tensor, axis: Tensor) -> Tensor:
    """Return the signed angle [...] from the direction `start` [..., 3] to `end`, about an axis."""
    return torch.atan2((torch.linalg.cross(start, end) * axis).sum(-1), (start * end).sum(-1))


def swing(start: Tensor, end: Tensor) -> Tensor:
    """Return the least rotation [..., 4] that turns the direction `start` [..., 3] to `end`."""
    start, end = normalize(start, dim=-1), normalize(end, dim=-1)
    cosine = (start * end).sum(-1, keepdim=True)
    quat = torch.cat([(1 + cosine).clamp(min=1e-9), torch.linalg.cross(start, end)], -1)
    return normalize(quat, dim=-1)


def take_of(clip: Clip, character: Character) -> Take:
    """Turn a character's clip into a take whose joints are the character's bodies."""
    rest_pos, rest_quat = pose_at_origin(character, character.joint_rest)
    offsets = rest_pos - rest_pos[[0, *character.body_parent[1:]]]
    pos, quat = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)
    quat = rotations.multiply(quat, rotations.inverse(rest_quat))
    skeleton = Skeleton(character.body_names, character.body_parent, offsets)
    return Take(skeleton, clip.fps, clip.loop, pos, quat)


def motion_for(clip: Clip, owner: Character, character: Character) -> Take | Clip:
    """Return the clip of `owner` in the form in which `character` can take it.

    That is the clip itself if the two are built alike. If only their bones' lengths differ, it is
    the same angles with the travel scaled to the legs. Otherwise it is a take of the limbs.
    """
    if sorted(owner.joint_names) != sorted(character.joint_names):
        return take_of_limbs(clip, owner, limbs_of(owner))
    order = [owner.joint_names.index(name) for name in character.joint_names]
    anchors, axes, bones = (part[order] for part in _build(owner))
    own_anchors, own_axes, own_bones = _build(character)
    is_long = torch.minimum(bones.norm(dim=-1), own_bones.norm(dim=-1)) > BONE_TOLERANCE
    is_askew = is_long & (torch.cosine_similarity(bones, own_bones) < _PARALLEL)
    if is_askew.any() or (axes * own_axes).sum(-1).min() < _PARALLEL:
        return take_of_limbs(clip, owner, limbs_of(owner))
    clip = replace(clip, joint_pos=clip.joint_pos[:, order])
    if (anchors - own_anchors).norm(dim=-1).max() < BONE_TOLERANCE:
        return clip
    was, now = (sum(limbs_of(c)["left_foot"].bones) for c in (owner, character))
    _log.info("The clip of %s is scaled by %.2f for %s", owner.name, now / was, character.name)
    return take_of(replace(clip, root_pos=clip.root_pos * now / was), character)


def _build(character: Character) -> tuple[Tensor, Tensor, Tensor]:
    """Return each hinge's position, its axis and the bone above it [joints, 3], at angles of 0."""
    zero = torch.zeros_like(character.joint_rest)
    anchors, axes = hinges_at(character, zero)
    above = [character.body_parent[body] for body in character.joint_body]
    return anchors, axes, anchors - pose_at_origin(character, zero)[0][above]


def take_of_limbs(clip: Clip, character: Character, limbs: dict[str, Limb]) -> Take:
    """Turn a character's clip into a take of a trunk, a head and two bones in each limb.

    The joints get standard names, so that the take can be retargeted to any other character.
    """
    standing = pose_at_origin(character, character.standing)
    poses = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)
    names, parents, bodies = ["root"], [-1], [0]
    rest, pos = [standing[0][0]], [poses[0][:, 0]]
    for name, limb in limbs.items():
        side, role = name.split("_")
        names += [f"{side}_{part}" for part in LIMB_PARTS[role]]
        parents += [0, len(parents), len(parents) + 1]
        bodies += [character.body_parent[limb.middle.body], limb.middle.body, limb.tip]
        rest += [point.at(*standing) for point in (limb.base, limb.middle, limb.end)]
        pos += [point.at(*poses) for point in (limb.base, limb.middle, limb.end)]
    for head in character.roles.get("head", [])[:1]:
        names.append("head")
        parents.append(0)
        bodies.append(head)
        rest.append(standing[0][head])
        pos.append(poses[0][:, head])
    offsets = torch.stack(rest) - torch.stack(rest)[[0, *parents[1:]]]
    quat = rotations.multiply(poses[1], rotations.inverse(standing[1]))[:, bodies]
    skeleton = Skeleton(names, parents, offsets)
    return Take(skeleton, clip.fps, clip.loop, torch.stack(pos, 1), quat, has_true_sides=True)

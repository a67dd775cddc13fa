"""Takes: motions on the skeleton that they were made for, before retargeting to a character."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses, pose_at_origin
from amp_isaac.character.limbs import LIMB_PARTS, Limb
from amp_isaac.character.model import Character
from amp_isaac.motion.clip import Clip, check_timing


@dataclass(frozen=True)
class Skeleton:
    """A tree of named joints and its rest pose. Parents come before their children."""

    names: Sequence[str]
    parents: Sequence[int]  # -1 for the root
    offsets: Tensor  # [joints, 3]: from the parent, in the rest pose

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

    def cut(self, frames: slice) -> Take:
        return replace(self, pos=self.pos[frames], quat=self.quat[frames])


def take_of(clip: Clip, character: Character) -> Take:
    """Turn a character's clip into a take whose joints are the character's bodies."""
    rest_pos, rest_quat = pose_at_origin(character, character.joint_rest)
    offsets = rest_pos - rest_pos[[0, *character.body_parent[1:]]]
    pos, quat = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)
    quat = rotations.multiply(quat, rotations.inverse(rest_quat))
    skeleton = Skeleton(character.body_names, character.body_parent, offsets)
    return Take(skeleton, clip.fps, clip.loop, pos, quat)


def take_of_limbs(clip: Clip, character: Character, limbs: dict[str, Limb]) -> Take:
    """Turn a character's clip into a take of a trunk and two bones in each limb.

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
    offsets = torch.stack(rest) - torch.stack(rest)[[0, *parents[1:]]]
    quat = rotations.multiply(poses[1], rotations.inverse(standing[1]))[:, bodies]
    return Take(Skeleton(names, parents, offsets), clip.fps, clip.loop, torch.stack(pos, 1), quat)

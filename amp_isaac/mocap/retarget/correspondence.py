"""Which part of a take stands for which part of a character, and how the two are aligned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character.ik import Point
from amp_isaac.character.model import Character
from amp_isaac.mocap.support import clip_poses
from amp_isaac.mocap.take import Take
from amp_isaac.motion.clip import Clip


@dataclass(frozen=True)
class Bone:
    """A bone of the character that should point as one of the take's does."""

    body: int  # the body that it is named after, and that turns with it
    points: tuple[Point, Point]  # its near and far end on the character
    joints: tuple[int, int]  # the same in the take


@dataclass(frozen=True)
class Correspondence:
    """How a take was put on a character.

    A position `p` in the file became `scale * rotate(turn, p) + shift`. Repair may then have moved
    the root, by the difference between the repaired clip's root and the retargeted one's.

    Attributes:
        take: The take with its rest pose, turned by `turn` but in the file's unit.
        turn: The rotation from the file's axes to ours: [4]. It keeps the heading.
        scale: Metres on the character for each unit of the file.
        shift: What put the take's feet at the height of the character's: [3].
        joints: The take's joint that drives each body, by their indices.
        bones: The bones whose directions were matched.
    """

    take: Take
    turn: Tensor
    scale: float
    shift: Tensor
    joints: dict[int, int]
    bones: Sequence[Bone]

    def bone_errors(self, body_pos: Tensor, body_quat: Tensor) -> Tensor:
        """Return the angles [frames, bones] between the character's bones and the take's."""
        ours, theirs = self._directions(body_pos, body_quat)
        return 2 * ((ours - theirs).norm(dim=-1) / 2).clamp(max=1).asin()

    def alignments(self, clip: Clip, character: Character) -> dict[int, Tensor]:
        """Return the rotation [4] between the rest poses, for each body in `joints`.

        A body's world rotation is `multiply(take.quat[:, joint], alignment)`, as nearly as the
        retargeted `clip` allows. The alignment of a body with a bone lays that on the take's.
        """
        pos, quat = clip_poses(clip, character)
        ours, theirs = self._directions(pos, quat)
        columns, found = {bone.body: index for index, bone in enumerate(self.bones)}, {}
        for body, joint in self.joints.items():
            back = rotations.inverse(self.take.quat[:, joint])
            turns = rotations.multiply(back, quat[:, body])[:, [1, 2, 3, 0]]
            mean = Rotation.from_quat(turns.numpy()).mean()
            if body in columns:
                own = rotations.rotate(rotations.inverse(quat[:, body]), ours[:, columns[body]])
                wanted = rotations.rotate(back, theirs[:, columns[body]]).mean(0).numpy()
                mean = Rotation.align_vectors(wanted, mean.apply(own.mean(0).numpy()))[0] * mean
            found[body] = torch.tensor(np.roll(mean.as_quat(), 1), dtype=torch.float32)
        return found

    def _directions(self, body_pos: Tensor, body_quat: Tensor) -> tuple[Tensor, Tensor]:
        """Return the directions [frames, bones, 3] of the character's bones, and of the take's."""
        points = [point for bone in self.bones for point in bone.points]
        bodies = [point.body for point in points]
        offsets = torch.stack([point.offset for point in points]) if points else torch.zeros(0, 3)
        ours = body_pos[:, bodies] + rotations.rotate(body_quat[:, bodies], offsets)
        theirs = self.take.pos[:, [joint for bone in self.bones for joint in bone.joints]]
        return (
            normalize(ours[:, 1::2] - ours[:, ::2], dim=-1),
            normalize(theirs[:, 1::2] - theirs[:, ::2], dim=-1),
        )

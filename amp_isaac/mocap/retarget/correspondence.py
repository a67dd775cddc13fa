"""Which part of a take stands for which part of a character, and how the two are aligned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character.ik import Point
from amp_isaac.character.limbs import Limb
from amp_isaac.mocap.retarget.anatomy import Bones
from amp_isaac.mocap.smoothing import smoothed
from amp_isaac.mocap.take import Take

_SWAY_SECONDS = 0.15


@dataclass(frozen=True)
class Bone:
    """A bone of the character that should point as one of the take's does."""

    body: int  # the body that it is named after, and that turns with it
    points: tuple[Point, Point]  # its near and far end on the character
    joints: tuple[int, int]  # the same in the take


@dataclass(frozen=True)
class Girdle:
    """The hips or the shoulders, left and then right."""

    points: Sequence[Point]  # on the character
    joints: Sequence[int]  # in the take


@dataclass(frozen=True)
class Fold:
    """The hinge of a knee or an elbow, on both skeletons."""

    limb: Limb
    bones: Bones
    axis: Tensor  # [3], in the frame of the take's upper bone: that bone x the lower one
    sign: int  # -1 if the character's folds the other way, and 0 if the two are not matched


@dataclass(frozen=True)
class Foothold:
    """A point of the character's leg that follows the tip of one of the take's."""

    point: Point
    chain: Sequence[int]  # the take's joints, from the hip to that tip
    gap: Tensor  # [3]: from the take's hip to the character's, in the root's frame
    clearance: float  # metres by which the tip is above the floor when it is down

    def offset(self, root_quat: Tensor, fps: float) -> Tensor:
        """Return the way [frames, 3] from the take's tip to the character's point."""
        # Without the sway of each stride, which would drag a planted foot.
        way = smoothed(rotations.rotate(root_quat, self.gap), _SWAY_SECONDS * fps)
        way[:, 2] = -self.clearance
        return way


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
        alignments: For each body whose whole rotation was matched, the rotation [4] between the
            rest poses. The body's is `multiply(take.quat[:, joint], alignment)`.
        girdles: The hips, under `foot`, and any shoulders, under `hand`. A take of the character's
            own skeleton has none, nor any folds or footholds.
        folds: Of each limb, by `left_foot` and so on.
        footholds: Of each leg, by the same keys.
    """

    take: Take
    turn: Tensor
    scale: float
    shift: Tensor
    joints: dict[int, int]
    bones: Sequence[Bone]
    alignments: dict[int, Tensor]
    girdles: dict[str, Girdle] = field(default_factory=dict)
    folds: dict[str, Fold] = field(default_factory=dict)
    footholds: dict[str, Foothold] = field(default_factory=dict)

    def bone_errors(self, body_pos: Tensor, body_quat: Tensor) -> Tensor:
        """Return the angles [frames, bones] between the character's bones and the take's."""
        points = [point for bone in self.bones for point in bone.points]
        bodies = [point.body for point in points]
        offsets = torch.stack([point.offset for point in points]) if points else torch.zeros(0, 3)
        ours = body_pos[:, bodies] + rotations.rotate(body_quat[:, bodies], offsets)
        theirs = self.take.pos[:, [joint for bone in self.bones for joint in bone.joints]]
        ours, theirs = (normalize(ends[:, 1::2] - ends[:, ::2], dim=-1) for ends in (ours, theirs))
        return 2 * ((ours - theirs).norm(dim=-1) / 2).clamp(max=1).asin()

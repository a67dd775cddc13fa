"""The inverse kinematics targets of retargeting: where a take's feet are, and how its bones lie.

The take's rest pose is not trusted. The directions of bones need none, and the way that a pelvis,
head or foot faces is measured in that joint's own frame, over the frames where it is known.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character import ik
from amp_isaac.character.kinematics import pose_at_origin, standing_height
from amp_isaac.character.limbs import Limb, limbs_of
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.retarget.anatomy import Anatomy, Bones, rest_up
from amp_isaac.mocap.smoothing import smoothed
from amp_isaac.mocap.take import Take

_X, _Y, _Z = torch.eye(3)
_STRAIGHT = 0.1  # the sine of a bend too slight to show a hinge's axis


class IkTargets:
    """What a character should match of a take that has z up.

    Attributes:
        goals: The goals for the IK solver.
        root_pos: The root's position for the solver to start from: [frames, 3].
        root_quat: The root's rotation for the solver to start from: [frames, 4].
        scale: Metres on the character for each unit of the take.
        pos: The take's joint positions at that scale: [frames, joints, 3].
        floor: The height, at that scale, of the take's feet when they are down.
    """

    def __init__(
        self, take: Take, anatomy: Anatomy, character: Character, mapping: MappingFile
    ) -> None:
        """The take has z up."""
        self._take, self._anatomy, self._character = take, anatomy, character
        self._standing = pose_at_origin(character, character.standing)
        self._is_quadruped = len(character.roles.get("foot", [])) == 4
        own = limbs_of(character)
        self._limbs = {key: (own[key], bones) for key, bones in anatomy.limbs.items() if key in own}
        self._legs = {
            k: v for k, v in self._limbs.items() if self._is_quadruped or k.endswith("foot")
        }
        if self._is_quadruped != self._source_is_quadruped():
            counts = ("two", "four") if self._is_quadruped else ("four", "two")
            mismatch = f"it moves on {counts[0]} legs, and {character.name} on {counts[1]}"
            if "left_hip" not in mapping.joints:
                raise ClipError(f"{mismatch}. To insist, name its left_hip in a mapping file")
        if self._is_quadruped and len(self._legs) < 4:
            raise ClipError("name its front feet as hands, under `joints` in a mapping file")
        self._length = sum(own["left_foot"].bones)
        self.scale = mapping.scale or min(self._leg_scale(*leg) for leg in self._legs.values())
        self.pos = self.scale * take.pos
        self._tips = {key: self._tip_positions(bones) for key, (_, bones) in self._legs.items()}
        self.floor = min(float(tip[:, 2].quantile(0.05)) for tip in self._tips.values())

        self.goals: list[ik.Goal] = []
        self.root_pos, self.root_quat = self._add_trunk()
        for key, (limb, bones) in self._limbs.items():
            if key in self._legs:
                self._add_foot(key, limb, bones)
            if not self._is_quadruped:
                self._add_bones(limb, bones)

    def _source_is_quadruped(self) -> bool:
        """Whether the take moves on four legs.

        Its trunk is then level and, unlike a crawling person's, its knees are off the ground.
        """
        limbs, pos = self._anatomy.limbs, self._take.pos
        if "left_hand" not in limbs:
            return False
        leg = limbs["left_foot"]
        trunk = normalize(pos[:, limbs["left_hand"].top] - pos[:, leg.top], dim=-1)
        hip, knee, foot = pos[:, [leg.top, leg.middle, leg.end], 2].unbind(1)
        level, raised = trunk[:, 2].abs() < 0.5, knee - foot.min() > 0.15 * (hip - foot.min())
        shin = (pos[:, leg.middle] - pos[:, leg.end]).norm(dim=-1)
        return bool((level & raised & (hip - foot > shin)).float().mean() > 0.6)

    def _chain(self, bones: Bones) -> list[int]:
        """List the joints of a take's leg that stand for the character's two bones."""
        if not self._is_quadruped:
            return [bones.base, bones.middle, bones.end]
        path = self._take.skeleton.path_to(bones.end if bones.toe is None else bones.toe)
        return path[path.index(bones.top) :]

    def _leg_scale(self, limb: Limb, bones: Bones) -> float:
        """Return the largest scale at which the take's leg is no longer and reaches no further."""
        pos = self._take.pos[:, self._chain(bones)]
        length = pos.diff(dim=1).norm(dim=-1).sum(-1).median()
        reach = (pos[:, -1] - pos[:, 0]).norm(dim=-1).quantile(0.95)
        return min(float(sum(limb.bones) / length), float(limb.reach / reach))

    def _tip_positions(self, bones: Bones) -> Tensor:
        return self.pos[:, self._chain(bones)[-1]]

    def _bases(self, role: str) -> tuple[Tensor, Tensor, list[ik.Point]]:
        """Describe the hips or the shoulders.

        Returns the middle of the take's two, the direction to its left one, and the character's
        two.
        """
        pairs = [self._limbs[f"{side}_{role}"] for side in ("left", "right")]
        left, right = (self.pos[:, b.top if self._is_quadruped else b.base] for _, b in pairs)
        return (left + right) / 2, normalize(left - right, dim=-1), [limb.base for limb, _ in pairs]

    def _add_trunk(self) -> tuple[Tensor, Tensor]:
        """Add the goals of the trunk and head, and return a first guess of the root's pose."""
        hips, hip_line, own_hips = self._bases("foot")
        centre, upward, anchors = hips, _Z.expand_as(hips), own_hips
        self._add_vector(own_hips[:1], own_hips[1:], hip_line, 1.0)
        if "left_hand" in self._limbs:
            shoulders, shoulder_line, own_shoulders = self._bases("hand")
            upward = normalize(shoulders - hips, dim=-1)
            self._add_vector(own_shoulders, own_hips, upward, 3.0)
            self._add_vector(own_shoulders[:1], own_shoulders[1:], shoulder_line, 1.0)
        if self._is_quadruped:
            centre, anchors = (hips + shoulders) / 2, own_hips + own_shoulders
            quat = rotations.from_axes(
                hip_line + shoulder_line, torch.linalg.cross(upward, hip_line + shoulder_line)
            )
        else:
            quat = self._facing(self._anatomy.pelvis, hip_line, upward)
            self.goals += ik.orientation(0, quat, 0.6)
            for head in self._character.roles.get("head", []):
                if self._anatomy.head is not None and "left_hand" in self._limbs:
                    self._add_turn(
                        head, self._facing(self._anatomy.head, shoulder_line, upward), 0.3
                    )
        self._centre = centre
        self._own_centre = torch.stack([point.at(*self._standing) for point in anchors]).mean(0)
        tip = self._legs["left_foot"][0].end.at(*self._standing)
        self._lift = (tip[2] + standing_height(self._character) - self.floor) * _Z
        terms = [(1 / len(anchors), point) for point in anchors]
        self.goals.append(ik.Goal(terms, centre + self._lift, 4 / self._length))
        return centre + self._lift - rotations.rotate(quat, self._own_centre), quat

    def _facing(self, joint: int, left: Tensor, upward: Tensor) -> Tensor:
        """Return how a joint of the trunk has turned from upright and facing +x: [frames, 4]."""
        up, at_rest = self._mean_in_frame(joint, upward), rest_up(self._take, self._anatomy)
        if self._take.upright is not None:
            up = rotations.rotate(rotations.inverse(self._take.upright[joint]), _Z)
        elif at_rest is not None and up @ at_rest > 0.5:
            up = at_rest
        return rotations.multiply(
            self._take.quat[:, joint], rotations.from_axes(self._mean_in_frame(joint, left), up)
        )

    def _mean_in_frame(self, joint: int, vectors: Tensor, frames: Tensor | None = None) -> Tensor:
        """Return the mean of world vectors [frames, 3] in a joint's own frame."""
        local = rotations.rotate(rotations.inverse(self._take.quat[:, joint]), vectors)
        return (local if frames is None else local[frames]).mean(0)

    def _add_foot(self, key: str, limb: Limb, bones: Bones) -> None:
        """Make a foot follow the take's, shifted by the gap between the two skeletons' hips."""
        hip = self.pos[:, self._chain(bones)[0]] - self._centre
        theirs = rotations.rotate(rotations.inverse(self.root_quat), hip).mean(0)
        gap = (limb.base.at(*self._standing) - self._own_centre - theirs) * (_X + _Y)
        # Without the sway of each stride, which would drag a planted foot.
        shift = smoothed(rotations.rotate(self.root_quat, gap), 0.15 * self._take.fps)
        target = self._tips[key] + shift * (_X + _Y) + self._lift
        if self._is_quadruped:  # its toes are not all as far above the ground
            target = target - (self._tips[key][:, 2].quantile(0.05) - self.floor) * _Z
        self.goals.append(ik.position(limb.end, target, 8 / self._length))
        if limb.has_ankle and not self._is_quadruped:
            self._add_turn(limb.tip, self._foot_turn(bones), 0.7)

    def _foot_turn(self, bones: Bones) -> Tensor:
        """Return how a foot has turned from lying flat: [frames, 4].

        It is taken to be flat where its ankle is lowest under an upright shin.
        """
        ankle = self.pos[:, bones.end]
        shin = normalize(self.pos[:, bones.middle] - ankle, dim=-1)
        upright = (shin[:, 2] > 0.8) & (ankle[:, 2] < self.floor + 0.1 * self._length)
        if self._take.upright is not None:
            up = rotations.rotate(rotations.inverse(self._take.upright[bones.end]), _Z)
        elif upright.any():
            speed = torch.gradient(ankle, dim=0)[0].norm(dim=-1) * self._take.fps
            unrest = ankle[:, 2] + 0.1 * speed
            flat = upright & (unrest <= unrest[upright].quantile(0.25))
            up = self._mean_in_frame(bones.end, _Z.expand_as(shin), flat)
        else:
            up = self._mean_in_frame(bones.end, shin)
        left = self._mean_in_frame(bones.end, self._fold_axis(bones, 1))
        if bones.toe is not None:
            toward_toe = self._mean_in_frame(
                bones.end, normalize(self.pos[:, bones.toe] - ankle, dim=-1)
            )
            across = torch.linalg.cross(normalize(up, dim=0), toward_toe)
            left = across if across @ left > 0.2 else left  # the next joint may be a heel
        return rotations.multiply(self._take.quat[:, bones.end], rotations.from_axes(left, up))

    def _add_bones(self, limb: Limb, bones: Bones) -> None:
        upper, lower = self._directions(bones)
        self._add_vector([limb.middle], [limb.base], upper, 2.0)
        self._add_vector([limb.end], [limb.middle], lower, 2.0)
        sign = 1 if limb.tip in self._character.roles["foot"] else -1
        self.goals.append(
            ik.direction(limb.middle.body, limb.fold_axis, self._fold_axis(bones, sign), 0.5)
        )

    def _directions(self, bones: Bones) -> tuple[Tensor, ...]:
        joints = self.pos[:, [bones.base, bones.middle, bones.end]]
        return normalize(joints.diff(dim=1), dim=-1).unbind(1)

    def _fold_axis(self, bones: Bones, sign: int) -> Tensor:
        """Return a knee's or elbow's hinge axis, which shows even a straight limb's twist."""
        normal = torch.linalg.cross(*self._directions(bones))
        axis = self._mean_in_frame(bones.base, normal)
        if normal.norm(dim=-1).max() < _STRAIGHT:
            axis = self._mean_in_frame(bones.base, sign * rotations.rotate(self.root_quat, _Y))
        return rotations.rotate(self._take.quat[:, bones.base], normalize(axis, dim=0))

    def _add_vector(
        self, to: list[ik.Point], start: list[ik.Point], way: Tensor, weight: float
    ) -> None:
        """The line from the middle of `start` to the middle of `to` should point along `way`."""
        terms = [(1 / len(to), point) for point in to]
        terms += [(-1 / len(start), point) for point in start]
        length = float(
            torch.stack([share * p.at(*self._standing) for share, p in terms]).sum(0).norm()
        )
        self.goals.append(ik.Goal(terms, length * way, weight / max(length, 1e-3)))

    def _add_turn(self, body: int, turn: Tensor, weight: float) -> None:
        self.goals += ik.orientation(
            body, rotations.multiply(turn, self._standing[1][body]), weight
        )

"""The inverse kinematics targets of retargeting: where a take's feet are, and how its bones lie.

The take's rest pose is not trusted. The directions of bones need none, and the way that a pelvis,
head or foot faces is measured in that joint's own frame, over the frames where it is known.
"""

from __future__ import annotations

from dataclasses import replace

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
from amp_isaac.mocap.retarget.arms import BONE_WEIGHT, TWIST_WEIGHT, Arm, base_joints, limb_goals
from amp_isaac.mocap.retarget.correspondence import Bone, Fold, Foothold, Girdle
from amp_isaac.mocap.retarget.hinges import top_speed
from amp_isaac.mocap.retarget.sides import bend_about, side_line
from amp_isaac.mocap.support import above_local_floor
from amp_isaac.mocap.take import Take, swing

_X, _Y, _Z = torch.eye(3)
_STRAIGHT = 0.1  # the sine of a bend too slight to show a hinge's axis
# Leg lengths by which some toes of an animal may stand higher than others. Any higher are lifted.
_TOE_CLEARANCE = 0.25
_LONG_FOOT = 0.3  # of the lower bone: a tip that is further from the ankle makes a third bone


class IkTargets:
    """What a character should match of a take that has z up.

    Attributes:
        goals: The goals of the trunk and the legs.
        upper_goals: Those of the head and the arms, which must not drag the trunk along.
        upper_joints: The joints that those alone move.
        arms: The same goals of each arm, as directions.
        top_speeds: The rad/s [frames - 1] past which a hinge of a hip jumps, by joint.
        joints: The take's joint that drives each body.
        bones: The bones whose directions are matched.
        alignments, girdles, folds, footholds: As in `Correspondence`.
        root_pos: The root's position for the solver to start from: [frames, 3].
        root_quat: The root's rotation for the solver to start from: [frames, 4].
        scale: Metres on the character for each unit of the take.
        pos: The take's joint positions at that scale: [frames, joints, 3].
        floor: The height, at that scale, of the take's feet when they are down.
        lift: What moves the take's feet, at that scale, to the height of the character's: [3].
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
        if not self._is_quadruped:
            self._legs = {k: (self._whole(*leg), leg[1]) for k, leg in self._legs.items()}
        self._length = sum(own["left_foot"].bones)
        self.scale = mapping.scale or min(self._leg_scale(*leg) for leg in self._legs.values())
        self.pos = self.scale * take.pos
        self._tips = {key: self._tip_positions(bones) for key, (_, bones) in self._legs.items()}
        self.floor = min(float(tip[:, 2].quantile(0.05)) for tip in self._tips.values())

        self.goals: list[ik.Goal] = []
        self.upper_goals: list[ik.Goal] = []
        self.upper_joints: set[int] = set()
        self.arms: list[Arm] = []
        self.top_speeds: dict[int, Tensor] = {}
        self.joints = {0: anatomy.pelvis}
        self.bones: list[Bone] = []
        self.alignments: dict[int, Tensor] = {}
        self.girdles: dict[str, Girdle] = {}
        self.folds: dict[str, Fold] = {}
        self.footholds: dict[str, Foothold] = {}
        self.root_pos, self.root_quat = self._add_trunk()
        for key, (limb, bones) in self._limbs.items():
            if key in self._legs:
                self._add_foot(key, *self._legs[key])
            if self._is_quadruped:
                self._note_fold(key, self._knee_sign(bones), 0)
            else:
                (self._add_leg if key in self._legs else self._add_arm)(key, limb, bones)

    def _whole(self, limb: Limb, bones: Bones) -> Limb:
        """Extend a leg to its foot, if both it and the take's leg have three long bones."""
        foot = ik.Point(limb.tip, torch.zeros(3))
        third = float((foot.at(*self._standing) - limb.end.at(*self._standing)).norm())
        if bones.hock is None or third < _LONG_FOOT * limb.bones[1]:
            return limb
        lengths = limb.bones[0], limb.bones[1] + third
        return replace(limb, end=foot, bones=lengths, reach=limb.reach + third)

    def _source_is_quadruped(self) -> bool:
        """Whether the take moves on four legs.

        It does if its rest pose stands on all four, whatever it does in this take. Otherwise its
        trunk must be level and, unlike a crawling person's, its knees must be off the ground.
        """
        limbs, pos = self._anatomy.limbs, self._take.pos
        if "left_hand" not in limbs:
            return False
        leg, arm, rest = limbs["left_foot"], limbs["left_hand"], self._take.skeleton.rest()
        up = rest_up(self._take, self._anatomy)
        if up is not None:
            hind, front, back = (
                rest[a] - rest[b]
                for a, b in ((leg.top, leg.end), (arm.top, arm.end), (arm.top, leg.top))
            )
            is_level = abs(normalize(back, dim=0) @ up) < 0.5
            if is_level and front @ up > max(0.8 * front.norm(), 0.6 * hind @ up):
                return True
        trunk = normalize(pos[:, limbs["left_hand"].top] - pos[:, leg.top], dim=-1)
        hip, knee, foot = pos[:, [leg.top, leg.hock or leg.middle, leg.end], 2].unbind(1)
        level, raised = trunk[:, 2].abs() < 0.5, knee - foot.min() > 0.15 * (hip - foot.min())
        shin = (pos[:, leg.hock or leg.middle] - pos[:, leg.end]).norm(dim=-1)
        return bool((level & raised & (hip - foot > shin)).float().mean() > 0.6)

    def _chain(self, bones: Bones) -> list[int]:
        """List the joints of a take's leg that stand for the character's two bones."""
        if not self._is_quadruped:
            return [*bones.upper_bones, *([bones.end] if bones.hock else [])]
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
        points = [limb.base for limb, _ in pairs]
        joints = [bones.top if self._is_quadruped else bones.base for _, bones in pairs]
        self.girdles[role] = Girdle(points, joints)
        left, right = self.pos[:, joints].unbind(1)
        return (left + right) / 2, normalize(left - right, dim=-1), points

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
            self._find_chest()
        if self._is_quadruped:
            centre, anchors = (hips + shoulders) / 2, own_hips + own_shoulders
            quat = rotations.from_axes(
                hip_line + shoulder_line, torch.linalg.cross(upward, hip_line + shoulder_line)
            )
        else:
            self.alignments[0] = self._facing(self._anatomy.pelvis, hip_line, upward)
            quat = rotations.multiply(self._take.quat[:, self._anatomy.pelvis], self.alignments[0])
            self.goals += ik.orientation(0, quat, 0.6)
            for head in self._character.roles.get("head", []):
                if self._anatomy.head is not None and "left_hand" in self._limbs:
                    axes = self._facing(self._anatomy.head, shoulder_line, upward)
                    self.upper_goals += self._turn_goals(head, self._anatomy.head, axes, 0.3)
        self._centre = centre
        self._own_centre = torch.stack([point.at(*self._standing) for point in anchors]).mean(0)
        tip = self._legs["left_foot"][0].end.at(*self._standing)
        self.lift = (tip[2] + standing_height(self._character) - self.floor) * _Z
        terms = [(1 / len(anchors), point) for point in anchors]
        self.goals.append(ik.Goal(terms, centre + self.lift, 4 / self._length))
        return centre + self.lift - rotations.rotate(quat, self._own_centre), quat

    def _find_chest(self) -> None:
        """Find where the arms meet on both skeletons, and the character's joints above that."""
        arms = [self._limbs[f"{side}_hand"] for side in ("left", "right")]
        ours = set.intersection(*(set(self._character.path_to(limb.tip)) for limb, _ in arms))
        self._chest = self._take.skeleton.fork([bones.end for _, bones in arms])
        self.joints.setdefault(max(ours), self._chest)
        if not self._is_quadruped:
            ends = [*(limb.tip for limb, _ in arms), *self._character.roles.get("head", [])]
            above = {body for end in ends for body in self._character.path_to(end)} - ours
            self.upper_joints = {j for body in above for j in self._character.joints_of(body)}

    def _facing(self, joint: int, left: Tensor, upward: Tensor) -> Tensor:
        """Return the axes [4] of a joint of the trunk, forward, left and up, in its own frame."""
        up, at_rest = self._mean_in_frame(joint, upward), rest_up(self._take, self._anatomy)
        if self._take.upright is not None:
            up = rotations.rotate(rotations.inverse(self._take.upright[joint]), _Z)
        elif at_rest is not None and up @ at_rest > 0.5:
            up = at_rest
        return rotations.from_axes(self._mean_in_frame(joint, left), up)

    def _mean_in_frame(self, joint: int, vectors: Tensor, frames: Tensor | None = None) -> Tensor:
        """Return the mean of world vectors [frames, 3] in a joint's own frame."""
        local = rotations.rotate(rotations.inverse(self._take.quat[:, joint]), vectors)
        return (local if frames is None else local[frames]).mean(0)

    def _add_foot(self, key: str, limb: Limb, bones: Bones) -> None:
        """Make a foot follow the take's, shifted by the gap between the two skeletons' hips."""
        hip = self.pos[:, self._chain(bones)[0]] - self._centre
        theirs = rotations.rotate(rotations.inverse(self.root_quat), hip).mean(0)
        gap = (limb.base.at(*self._standing) - self._own_centre - theirs) * (_X + _Y)
        clearance = float(self._tips[key][:, 2].quantile(0.05)) - self.floor
        is_down = self._is_quadruped and clearance < _TOE_CLEARANCE * self._length
        hold = Foothold(limb.end, self._chain(bones), gap, clearance if is_down else 0.0)
        self.footholds[key] = hold
        target = self._tips[key] + hold.offset(self.root_quat, self._take.fps) + self.lift
        self.goals.append(ik.position(limb.end, target, 8 / self._length))
        if limb.has_ankle and not self._is_quadruped:
            self.goals += self._turn_goals(limb.tip, bones.end, self._foot_axes(bones), 0.7)

    def _foot_axes(self, bones: Bones) -> Tensor:
        """Return the axes [4] of a foot that lies flat, in its own frame.

        It is taken to be flat where its ankle is lowest under an upright shin.
        """
        ankle = self.pos[:, bones.end]
        shin = normalize(self.pos[:, bones.hock or bones.middle] - ankle, dim=-1)
        ankles = torch.stack(list(self._tips.values()))[..., 2].amin(0)
        height = ankle[:, 2] - ankles + above_local_floor(ankles, self._take.fps)
        upright = (shin[:, 2] > 0.8) & (height < 0.1 * self._length)
        if self._take.upright is not None:
            up = rotations.rotate(rotations.inverse(self._take.upright[bones.end]), _Z)
        elif upright.any():
            speed = torch.gradient(ankle, dim=0)[0].norm(dim=-1) * self._take.fps
            unrest = height + 0.1 * speed
            flat = upright & (unrest <= unrest[upright].quantile(0.25))
            up = self._mean_in_frame(bones.end, _Z.expand_as(shin), flat)
        else:
            up = self._mean_in_frame(bones.end, shin)
        left = self._mean_in_frame(bones.end, self._knee_axis(bones))
        if bones.toe is not None:
            toward_toe = self._mean_in_frame(
                bones.end, normalize(self.pos[:, bones.toe] - ankle, dim=-1)
            )
            across = torch.linalg.cross(normalize(up, dim=0), toward_toe)
            left = across if across @ left > 0.2 else left  # the next joint may be a heel
        return rotations.from_axes(left, up)

    def _add_arm(self, key: str, limb: Limb, bones: Bones) -> None:
        ways = *self._directions(bones), self._fold_axis(bones, -1)
        self._note_fold(key, -1, 1)
        self.upper_goals += limb_goals(limb, *ways)
        chain = self._take.quat[:, [self._chest, bones.base, bones.middle]]
        speed = top_speed(chain, self._take.fps)
        self.arms.append(Arm(key, *ways, speed))
        self._name_bones(limb, bones)

    def _add_leg(self, key: str, limb: Limb, bones: Bones) -> None:
        """Match a leg's bones if it is built like the take's, and else only how its knee faces."""
        chain = self._take.quat[:, [self._anatomy.pelvis, bones.base, bones.middle]]
        speed = top_speed(chain, self._take.fps)
        self.top_speeds.update(dict.fromkeys(base_joints(self._character, limb), speed))
        own_axis = rotations.rotate(self._standing[1][limb.middle.body], limb.fold_axis)
        own_sign, whole = 1 if own_axis[1] > 0 else -1, self._legs[key][0]
        axis, sign = own_sign * self._knee_axis(bones), self._knee_sign(bones)
        self._note_fold(key, sign, own_sign * sign)
        if own_sign != sign or (bones.hock is not None and whole is limb):
            self.goals.append(ik.direction(limb.middle.body, limb.fold_axis, axis, TWIST_WEIGHT))
            return
        self.goals += limb_goals(limb, *self._directions(bones), axis)
        self._name_bones(limb, bones)
        if bones.hock is not None:
            way = normalize(self.pos[:, bones.end] - self.pos[:, bones.hock], dim=-1)
            self._add_vector([whole.end], [limb.end], way, BONE_WEIGHT)
            self._name_bone(limb.end.body, (limb.end, whole.end), (bones.hock, bones.end))

    def _name_bones(self, limb: Limb, bones: Bones) -> None:
        upper, joints = self._character.body_parent[limb.middle.body], bones.upper_bones
        self._name_bone(upper, (limb.base, limb.middle), joints[:2])
        self._name_bone(limb.middle.body, (limb.middle, limb.end), joints[1:])

    def _name_bone(
        self, body: int, points: tuple[ik.Point, ik.Point], joints: tuple[int, int]
    ) -> None:
        self.joints[body] = joints[0]
        self.bones.append(Bone(body, points, joints))

    def _directions(self, bones: Bones) -> tuple[Tensor, Tensor]:
        ways = normalize(self.pos[:, list(bones.upper_bones)].diff(dim=1), dim=-1)
        return ways[:, 0], ways[:, 1]

    def _knee_sign(self, bones: Bones) -> int:
        """Return 1 for a knee that points forward, as ours do, and -1 for one that points back."""
        left = side_line(self.pos, self._anatomy, "foot")
        return -1 if bend_about(self.pos, bones.upper_bones, left) < -_STRAIGHT else 1

    def _knee_axis(self, bones: Bones) -> Tensor:
        """Return a knee's hinge axis, pointing to the left."""
        sign = self._knee_sign(bones)
        return sign * self._fold_axis(bones, sign)

    def _fold_axis(self, bones: Bones, sign: int) -> Tensor:
        """Return a knee's or elbow's hinge axis, which shows even a straight limb's twist."""
        return rotations.rotate(self._take.quat[:, bones.base], self._hinge(bones, sign))

    def _hinge(self, bones: Bones, sign: int) -> Tensor:
        """Return that axis [3] in the upper bone's frame.

        A limb that never bends is taken to have swung up from hanging, where its axis is `sign`
        times the way to the left.
        """
        upper, lower = self._directions(bones)
        normal = torch.linalg.cross(upper, lower)
        if normal.norm(dim=-1).max() < _STRAIGHT:
            down, left = (rotations.rotate(self.root_quat, axis) for axis in (-_Z, _Y))
            normal = rotations.rotate(swing(down, upper), sign * left)
        return normalize(self._mean_in_frame(bones.base, normal), dim=0)

    def _note_fold(self, key: str, sign: int, own_sign: int) -> None:
        limb, bones = self._limbs[key]
        self.folds[key] = Fold(limb, bones, self._hinge(bones, sign), own_sign)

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

    def _turn_goals(self, body: int, joint: int, axes: Tensor, weight: float) -> list[ik.Goal]:
        """Make the goals that a body turns from its standing pose as the `axes` of `joint` do."""
        self.joints[body] = joint
        self.alignments[body] = rotations.multiply(axes, self._standing[1][body])
        quat = rotations.multiply(self._take.quat[:, joint], self.alignments[body])
        return ik.orientation(body, quat, weight)

"""Retargeting in reverse: poses a take's own skeleton as a clip of the character moves.

It meets the goals that retargeting sets, from the other side, and changes the skeleton's poses no
more than that needs. So fingers and toes stay as they are, and a spine keeps its curve.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character.ik import Point
from amp_isaac.character.model import Character
from amp_isaac.mocap.retarget.correspondence import Bone, Correspondence, Fold, Foothold
from amp_isaac.mocap.smoothing import smoothed
from amp_isaac.mocap.support import clip_poses
from amp_isaac.mocap.take import Take, angle_about, swing
from amp_isaac.motion.clip import Clip

_CLAVICLE_SHARE = 0.2  # radians, for each unit by which the upper arm's direction moves across it
_SPINE_STEPS = 6
_SPINE_DAMPING = 0.05
_LEAN_WEIGHT = 3.0  # of the trunk's direction, against that of the line between the shoulders
# Leg lengths by which a foot may miss, to save a radian at the knee. A leg that is nearly straight
# would otherwise snap to and fro for a millimetre.
_KNEE_STIFFNESS = 0.03
_DEEPEST_BEND = 2.9  # radians
# The share of the hips' shift that is made, along x, y and z. Over the ground, retargeting weighs
# their place and the bones' slants alike.
_SETTLING = torch.tensor([0.5, 0.5, 1.0])
_SETTLING_SECONDS = 0.07
_HALVINGS = 16
_NUDGE = 0.01  # radians, over which a slope is measured


def on_take(clip: Clip, character: Character, match: Correspondence, start: Take) -> Take:
    """Return the poses in which the skeleton of `match.take` performs a clip.

    Args:
        clip: The character's motion, in the world of the retargeted take.
        character: The character.
        match: How the take was retargeted.
        start: Frames of `match.take`, one for each of the clip's, which the poses start from.
    """
    poser = _Poser(clip, character, match, start)
    poser.place_trunk()
    if "hand" in match.girdles and 0 in match.alignments:
        poser.move_clavicles()
        poser.bend_spine()
    for fold in match.folds.values():
        poser.aim_limb(fold)
    poser.plant_feet()
    poser.settle_hips()
    poser.plant_feet()
    for body in sorted(set(match.alignments) - {0}):
        poser.align(body)
    return replace(start, pos=poser.pos, quat=poser.quat)


def still_frame(match: Correspondence) -> int:
    """Return the frame of the take whose pose is the most usual, leaving out the limbs' bones.

    The rest pose is no substitute, since many files have one in which no body could be.
    """
    limbs = {joint for fold in match.folds.values() for joint in fold.bones.upper_bones[:2]}
    own = set(match.take.skeleton.path_to(match.joints[0])) | limbs
    turns = match.take.local()[1]
    matrices = rotations.to_matrix(turns[:, sorted(set(range(turns.shape[1])) - own)])
    return int((matrices - matrices.median(0).values).square().sum((1, 2, 3)).argmin())


class _Poser:
    """The world poses of a take's joints, `pos` and `quat`, and the steps that change them."""

    def __init__(
        self, clip: Clip, character: Character, match: Correspondence, start: Take
    ) -> None:
        self.pos, self.quat = start.pos.clone(), start.quat.clone()
        self._match, self._skeleton, self._clip = match, start.skeleton, clip
        self._heads = character.roles.get("head", [])
        self._bodies = clip_poses(clip, character)
        first = match.take.cut(torch.zeros(len(match.take.pos), dtype=torch.long))
        self._slides, self._turns = match.take.departures(first)
        ends = [match.joints[0], *(j for girdle in match.girdles.values() for j in girdle.joints)]
        self._roots = self._skeleton.path_to(self._skeleton.fork(ends))  # Each carries the body.

    def place_trunk(self) -> None:
        """Move the whole body, by the joints that move it in the take."""
        girdles, pelvis = self._match.girdles, self._match.joints[0]
        if 0 in self._match.alignments:
            turn, carried = self._misalignment(0), list(girdles.values())[:1]
        else:
            theirs, ours = (_trunk_axes(*points) for points in self._girdle_points())
            turn, carried = rotations.multiply(ours, rotations.inverse(theirs)), [*girdles.values()]
        self._turn(max((j for j in self._roots if self._turns[j]), default=self._roots[-1]), turn)
        points = [point for girdle in carried for point in girdle.points]
        joints = [joint for girdle in carried for joint in girdle.joints]
        wanted = self._at(points or [Point(0, torch.zeros(3))]).mean(1)
        move = wanted - self.pos[:, joints or [pelvis]].mean(1)
        self._move(move)

    def move_clavicles(self) -> None:
        """Let each collar bone follow its arm a little, as a person's does."""
        trunk = self._skeleton.path_to(self._skeleton.fork(self._match.girdles["hand"].joints))
        theirs, ours = (_trunk_axes(*points) for points in self._girdle_points())
        back = rotations.multiply(theirs, rotations.inverse(ours))
        for key, fold in self._match.folds.items():
            path = self._skeleton.path_to(fold.bones.base)[:-1]
            clavicles = [joint for joint in path if joint not in trunk and self._turns[joint]]
            if key in self._match.footholds or not clavicles:
                continue
            along, upper = self._ways([clavicles[-1], fold.bones.base, fold.bones.middle])
            wanted = normalize(self._bone(fold.limb.base, fold.limb.middle), dim=-1)
            turn = torch.linalg.cross(along, rotations.rotate(back, wanted) - upper)
            self._turn(clavicles[-1], rotations.from_rotation_vector(_CLAVICLE_SHARE * turn))

    def bend_spine(self) -> None:
        """Put the shoulders over the hips as the character's are, by the least bending overall."""
        spine = self._chain(self._match.girdles["hand"].joints, self._match.girdles["foot"].joints)
        wanted_up, wanted_line = _trunk_lines(*self._girdle_points()[1])
        for _ in range(_SPINE_STEPS if spine else 0):
            hips, shoulders = self._girdle_points()[0]
            (up, line), top = _trunk_lines(hips, shoulders), shoulders.mean(1, keepdim=True)
            height = (top - hips.mean(1, keepdim=True)).norm(dim=-1, keepdim=True)
            # What a turn of each joint about each axis does: [frames, joints, axes, 3].
            leans = _crossed_by_axes((top - self.pos[:, spine]) / height)
            leans = leans - (leans @ up[:, None, :, None]) * up[:, None, None]
            rolls = _crossed_by_axes(line[:, None]).expand_as(leans)
            effects = torch.cat([_LEAN_WEIGHT * leans, rolls], -1).flatten(1, 2)
            error = torch.cat([_LEAN_WEIGHT * (wanted_up - up), wanted_line - line], -1)
            damping = _SPINE_DAMPING + error.square().sum(-1)[:, None, None] / 4
            system = effects.mT @ effects + damping * torch.eye(6)
            steps = (effects @ torch.linalg.solve(system, error[..., None])).view(len(up), -1, 3)
            for joint, step in zip(spine, steps.unbind(1)):
                self._turn(joint, rotations.from_rotation_vector(step))

    def aim_limb(self, fold: Fold) -> None:
        """Lay a limb's bones and its hinge along the character's, as far as they were matched."""
        if not fold.sign:
            return
        base, axis = fold.bones.base, self._axis(fold)
        wanted_axis = fold.sign * rotations.rotate(
            self._bodies[1][:, fold.limb.middle.body], fold.limb.fold_axis
        )
        bones = self._bones_of(fold)
        if not bones:
            self._turn(base, swing(axis, wanted_axis))
            return
        now = rotations.from_axes(axis, *self._ways(bones[0].joints))
        wanted = rotations.from_axes(wanted_axis, self._bone(*bones[0].points))
        self._turn(base, rotations.multiply(wanted, rotations.inverse(now)))
        for bone in bones[1:]:
            (way,), wanted, axis = self._ways(bone.joints), self._bone(*bone.points), wanted_axis
            self._turn(bone.joints[0], _about(axis, angle_about(way, wanted, axis)))
            self._turn(bone.joints[0], swing(self._ways(bone.joints)[0], wanted))

    def plant_feet(self) -> None:
        for key, hold in self._match.footholds.items():
            self._reach(self._match.folds[key], hold)

    def settle_hips(self) -> None:
        """Shift the hips to suit legs of other proportions, once those are planted.

        They move to where the take's bones, from the same feet, would slant as the character's do.
        So a shorter leg keeps the bend of its knee. They sink further if a foot cannot get down.
        """
        slants, gaps = [], []
        for key, hold in self._match.footholds.items():
            for bone in self._bones_of(self._match.folds[key]):
                own = self._bone(*bone.points) / self._match.scale
                slants.append(own.norm(dim=-1, keepdim=True) * self._ways(bone.joints)[0] - own)
            gaps.append(self.pos[:, hold.chain[-1], 2] - self._foothold(hold)[:, 2])
        if slants:
            move = _SETTLING * torch.stack(slants).sum(0) / len(gaps)
            move[:, 2] -= torch.stack(gaps).amax(0).clamp(min=0)
            self._move(smoothed(move, _SETTLING_SECONDS * self._clip.fps))

    def _reach(self, fold: Fold, hold: Foothold) -> None:
        """Fold and swing a leg, so that its tip is where the character's is and does not slide."""
        hip, tip, bones = hold.chain[0], hold.chain[-1], fold.bones
        wanted = self._foothold(hold) - self.pos[:, hip]
        # A hock folds as far as its knee does, and the other way.
        joints = [hip, bones.middle, bones.hock or tip, tip]
        upper, middle, lower = self.pos[:, joints].diff(dim=1).unbind(1)
        axis, length = self._axis(fold), sum(part.norm(dim=-1) for part in (upper, middle, lower))

        def cost(angle: Tensor) -> Tensor:
            span = upper + rotations.rotate(_about(axis, angle), middle) + lower
            miss = (span.norm(dim=-1) - wanted.norm(dim=-1)) / length
            return miss.square() + (_KNEE_STIFFNESS * angle).square()

        low = -angle_about(upper + lower, middle, axis)
        high = low + _DEEPEST_BEND
        for _ in range(_HALVINGS):
            angle = (low + high) / 2
            is_past = cost(angle + _NUDGE) > cost(angle - _NUDGE)
            low, high = torch.where(is_past, low, angle), torch.where(is_past, angle, high)
        self._turn(bones.middle, _about(axis, angle))
        if bones.hock:
            self._turn(bones.hock, _about(axis, -angle))
        self._turn(hip, swing(self.pos[:, tip] - self.pos[:, hip], wanted))

    def align(self, body: int) -> None:
        """Turn a joint as its body is turned. The joints of a neck share the turn evenly."""
        joints = [self._match.joints[body]]
        if body in self._heads and "hand" in self._match.girdles:
            joints = self._chain(joints, self._match.girdles["hand"].joints) or joints
        share = rotations.to_rotation_vector(self._misalignment(body)) / len(joints)
        for joint in joints:
            self._turn(joint, rotations.from_rotation_vector(share))

    def _move(self, move: Tensor) -> None:
        """Shift the whole body by `move` [frames, 3]."""
        mover = max((joint for joint in self._roots if self._slides[joint]), default=0)
        self.pos[:, self._skeleton.below(mover)] += move[:, None]

    def _turn(self, joint: int, turn: Tensor) -> None:
        """Rotate a joint about itself, with all that it carries, by `turn` [frames, 4]."""
        below, pivot, turn = self._skeleton.below(joint), self.pos[:, [joint]], turn[:, None]
        self.pos[:, below] = pivot + rotations.rotate(turn, self.pos[:, below] - pivot)
        self.quat[:, below] = normalize(rotations.multiply(turn, self.quat[:, below]), dim=-1)

    def _chain(self, moved: Sequence[int], kept: Sequence[int]) -> list[int]:
        """List the joints that carry all of `moved` and none of `kept`.

        One that the take never turns is left out, unless that holds for all.
        """
        above = {joint for end in kept for joint in self._skeleton.path_to(end)}
        chain = [j for j in self._skeleton.path_to(self._skeleton.fork(moved)) if j not in above]
        return [joint for joint in chain if self._turns[joint]] or chain

    def _misalignment(self, body: int) -> Tensor:
        """Return the rotation [frames, 4] that would turn a body's joint as the body is turned."""
        joint, alignment = self._match.joints[body], self._match.alignments[body]
        now = rotations.multiply(self.quat[:, joint], alignment)
        return rotations.multiply(self._bodies[1][:, body], rotations.inverse(now))

    def _at(self, points: Sequence[Point]) -> Tensor:
        """Return where points of the character are in the take's world: [frames, points, 3]."""
        pos = torch.stack([point.at(*self._bodies) for point in points], 1)
        return (pos - self._match.shift) / self._match.scale

    def _foothold(self, hold: Foothold) -> Tensor:
        """Return where the tip of the take's leg belongs: [frames, 3]."""
        offset = hold.offset(self._clip.root_quat, self._clip.fps)
        return self._at([hold.point])[:, 0] - offset / self._match.scale

    def _bones_of(self, fold: Fold) -> list[Bone]:
        return [bone for bone in self._match.bones if bone.joints[0] in fold.bones.upper_bones]

    def _bone(self, near: Point, far: Point) -> Tensor:
        return far.at(*self._bodies) - near.at(*self._bodies)

    def _ways(self, joints: Sequence[int]) -> Sequence[Tensor]:
        """Return the direction [frames, 3] from each joint to the next."""
        return normalize(self.pos[:, list(joints)].diff(dim=1), dim=-1).unbind(1)

    def _axis(self, fold: Fold) -> Tensor:
        return rotations.rotate(self.quat[:, fold.bones.base], fold.axis)

    def _girdle_points(self) -> tuple[list[Tensor], list[Tensor]]:
        """Return the take's hips and shoulders, each [frames, 2, 3], and then the character's."""
        girdles = [self._match.girdles[role] for role in ("foot", "hand")]
        return [self.pos[:, g.joints] for g in girdles], [self._at(g.points) for g in girdles]


def _across(girdle: Tensor) -> Tensor:
    return normalize(girdle[:, 0] - girdle[:, 1], dim=-1)


def _trunk_lines(hips: Tensor, shoulders: Tensor) -> tuple[Tensor, Tensor]:
    """Return the directions [frames, 3] from hips to shoulders, and to the left shoulder."""
    return normalize((shoulders - hips).mean(1), dim=-1), _across(shoulders)


def _trunk_axes(hips: Tensor, shoulders: Tensor) -> Tensor:
    """Return a rotation [frames, 4] that turns with the trunk as a whole."""
    along, line = _trunk_lines(hips, shoulders)
    return rotations.from_axes(line + _across(hips), along)


def _crossed_by_axes(vectors: Tensor) -> Tensor:
    """Return x, y and z, each crossed with `vectors` [..., 3]: [..., 3, 3]."""
    return torch.linalg.cross(*torch.broadcast_tensors(torch.eye(3), vectors[..., None, :]))


def _about(axis: Tensor, angle: Tensor) -> Tensor:
    return rotations.from_rotation_vector(axis * angle[:, None])

"""A character's legs and arms, found from its roles and from how its hinges move them."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character.ik import CHARACTERS_KEPT, Point
from amp_isaac.character.kinematics import ball_bottoms, pose_at_origin
from amp_isaac.character.model import Character
from amp_isaac.errors import CharacterError

LIMB_PARTS = {"foot": ("hip", "knee", "foot"), "hand": ("shoulder", "elbow", "hand")}
# A hinge whose axis is this near to a bone's direction only twists it.
_TWIST_COSINE = math.cos(math.radians(35))


@dataclass(frozen=True)
class Limb:
    """A leg or an arm, seen as two bones and the hinge that folds them."""

    base: Point  # hip or shoulder
    middle: Point  # knee or elbow
    end: Point  # ankle or wrist, or the tip of a limb that has none
    tip: int  # the foot or hand
    fold: int  # the joint at the middle
    fold_axis: Tensor  # [3], in the middle's body: upper bone x lower bone, once it is bent
    has_ankle: bool  # whether a hinge turns the tip against the lower bone
    bones: tuple[float, float]  # their lengths
    reach: float  # the most that the joint limits allow from base to end


@functools.lru_cache(CHARACTERS_KEPT)
def limbs_of(character: Character) -> dict[str, Limb]:
    """Find the limbs, by the keys `left_foot`, `right_foot`, `left_hand` and `right_hand`.

    A quadruped's front feet count as hands.
    """
    pos, _ = pose_at_origin(character, character.standing)
    feet, hands = (character.roles.get(role, []) for role in ("foot", "hand"))
    if len(feet) == 4:
        feet = sorted(feet, key=lambda body: float(pos[body, 0]))
        feet, hands = feet[:2], feet[2:]
    if len(feet) != 2 or len(hands) not in (0, 2):
        raise CharacterError(
            f"{character.name}: to take another skeleton's motion, its roles must list four feet, "
            "or two feet and two hands or none"
        )
    limbs = {}
    for role, pair in (("foot", feet), ("hand", hands)):
        for side, body in zip(("right", "left"), sorted(pair, key=lambda b: float(pos[b, 1]))):
            shared = set.intersection(*(set(character.path_to(other)) for other in pair))
            own = [link for link in character.path_to(body) if link not in shared]
            limbs[f"{side}_{role}"] = _limb(character, own)
    return limbs


def hinges_at(character: Character, joint_pos: Tensor) -> tuple[Tensor, Tensor]:
    """Return the hinges' positions and axes [joints, 3] in a pose with the root at the origin."""
    pos, quat = (part[character.joint_body] for part in pose_at_origin(character, joint_pos))
    anchors = pos + rotations.rotate(quat, character.joint_anchor)
    return anchors, rotations.rotate(quat, character.joint_axis)


def _limb(character: Character, bodies: list[int]) -> Limb:
    """Describe a chain of bodies as a limb. Its fold is the joint that changes its length most."""
    joints = [joint for body in bodies for joint in character.joints_of(body)]
    if len(joints) < 2:
        name = character.body_names[bodies[-1]]
        raise CharacterError(f"{character.name}: the limb of {name} has no knee or elbow")
    poses = pose_at_origin(character, character.standing)
    anchors = {j: Point(character.joint_body[j], character.joint_anchor[j]) for j in joints}

    def bends(joint: int, other: Point) -> bool:
        axis = rotations.rotate(poses[1][anchors[joint].body], character.joint_axis[joint])
        bone = other.at(*poses) - anchors[joint].at(*poses)
        return bool((axis @ bone).abs() < _TWIST_COSINE * bone.norm())

    far = _far_end(character, bodies[-1], anchors[joints[0]], anchors[joints[-1]])
    spans = {j: _sweep(character, j, anchors[joints[0]], far)[1].norm(dim=-1) for j in joints[1:]}
    fold = max(spans, key=lambda j: float(spans[j].max() - spans[j].min()))
    middle = anchors[fold]
    above = [j for j in joints if j < fold and bends(j, middle)]
    below = [j for j in joints if j > fold and bends(j, middle)]
    base, end = anchors[above[-1] if above else joints[0]], anchors[below[0]] if below else far

    swept, span = _sweep(character, fold, base, end)
    lengths = span.norm(dim=-1)
    # Of two ways to fold a straight limb, a knee takes the backward one, and an elbow the other.
    backward = 1 if bodies[-1] in character.roles["foot"] else -1
    folded = int((lengths + 0.05 * backward * span[:, 0]).argmin())
    bent = [part[(folded + int(lengths.argmax())) // 2] for part in swept]
    upper, lower = middle.at(*bent) - base.at(*bent), end.at(*bent) - middle.at(*bent)
    normal = normalize(torch.linalg.cross(upper, lower), dim=0)
    axis = character.joint_axis[fold]
    axis = axis * (rotations.rotate(bent[1][middle.body], axis) @ normal).sign()
    bones = float(upper.norm()), float(lower.norm())
    return Limb(base, middle, end, bodies[-1], fold, axis, bool(below), bones, float(lengths.max()))


def _far_end(character: Character, body: int, first: Point, last: Point) -> Point:
    """Return the tip's origin or, if the tip is the lower bone, the far end of its shapes."""
    poses, origin = pose_at_origin(character, character.standing), Point(body, torch.zeros(3))
    own = character.ball_body == body
    if last.body != body or not own.any():
        return origin
    span = (ball_bottoms(character, *poses)[own] - last.at(*poses)).norm(dim=-1)
    if span.max() < 0.5 * (last.at(*poses) - first.at(*poses)).norm():
        return origin
    return Point(body, character.ball_centre[own][span > 0.95 * span.max()].mean(0))


def _sweep(
    character: Character, joint: int, start: Point, end: Point
) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """Move a joint across its range, and return the body poses and the vector `start` to `end`."""
    low, high = character.joint_range[joint].clamp(-math.pi, math.pi).tolist()
    angles = character.standing.repeat(65, 1)
    angles[:, joint] = torch.linspace(low, high, len(angles))
    poses = pose_at_origin(character, angles)
    return poses, end.at(*poses) - start.at(*poses)

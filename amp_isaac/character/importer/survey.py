"""Works out a character's roles, mirror pairs, standing pose and PD gains from its model."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from xml.etree import ElementTree

import mujoco
import torch

from amp_isaac import rotations
from amp_isaac.character import ik
from amp_isaac.character.importer.drives import choose_drives
from amp_isaac.character.importer.point_feet import with_point_feet
from amp_isaac.character.importer.stated import StatedDrive
from amp_isaac.character.kinematics import ball_bottoms, pose_at_origin
from amp_isaac.character.limbs import limbs_of
from amp_isaac.character.mirror import POINT
from amp_isaac.character.model import Character, CharacterSource, compile_model
from amp_isaac.errors import CharacterError

_CROUCH = 0.72  # of a leg's length, for legs that stand bent
_ANY_DRIVE = {"*": {"stiffness": 1.0, "damping": 1.0, "torque_limit": 1.0}}


def survey(
    name: str, mjcf: str, stated: Mapping[str, StatedDrive], stance: Mapping[str, float] | None
) -> CharacterSource:
    """Work out everything that a character file says.

    Args:
        name: The character's name.
        mjcf: The converted model.
        stated: What the model says about each joint's drive, by name. The rest is guessed.
        stance: The standing pose's angles by joint name, or None to work that out too.
    """
    bare = Character(CharacterSource(name, mjcf, {}, _ANY_DRIVE))
    twins = _twins(bare)
    names = bare.joint_names
    source = replace(
        bare.source,
        roles=_roles(bare, twins),
        mirror=[[names[left], names[right]] for left, right in twins.items()],
        standing={joint: angle for joint, angle in (stance or {}).items() if joint in names},
    )
    source = with_point_feet(Character(source))
    character = Character(source)
    angles = _stand(character) if stance is None else character.standing
    standing = {
        joint: round(angle, 3)
        for joint, angle, rest in zip(names, angles.tolist(), bare.joint_rest.tolist())
        if abs(angle - rest) > 1e-3
    }
    character = Character(replace(source, standing=standing))
    drives = choose_drives(character, stated)
    return replace(character.source, drives=drives, mjcf=_without_overlaps(character))


def faces_backward(character: Character) -> bool:
    """Whether the character seems to face -x.

    A half turn keeps a robot symmetric, so only its feet and its names can tell.
    """
    pos, quat = pose_at_origin(character, character.standing)
    foot = max(character.roles["foot"], key=lambda body: float(pos[body, 1]))
    ahead = ball_bottoms(character, pos, quat)[character.ball_body == foot, 0] - pos[foot, 0]
    if re.search(r"right|(^|_)[fhr]?r(_|$)", character.body_names[foot].lower()):
        return True
    return len(character.roles["foot"]) == 2 and bool(
        -ahead.min() > (1.5 * ahead.max()).clamp(0.05)
    )


def _twins(character: Character) -> dict[int, int]:
    """Map each joint on the left that has a mirror image to that joint on the right."""
    pos, quat = (x[character.joint_body] for x in pose_at_origin(character, character.joint_rest))
    anchors = pos + rotations.rotate(quat, character.joint_anchor)
    axes, size = rotations.rotate(quat, character.joint_axis), anchors.norm(dim=-1).max()
    gap = torch.cdist(anchors * POINT, anchors) / size + 1 - (axes * POINT @ axes.T).abs()
    depth = torch.tensor([len(_joints_above(character, j)) for j in range(len(anchors))])
    nearest, twin = (gap + (depth[:, None] != depth)).min(-1)
    left = (nearest < 0.04) & (anchors[:, 1] > 0.01 * size) & (twin != torch.arange(len(twin)))
    return {joint: int(twin[joint]) for joint in left.nonzero()[:, 0].tolist()}


def _joints_above(character: Character, joint: int) -> list[int]:
    path = character.path_to(character.joint_body[joint])
    return [other for body in path for other in character.joints_of(body) if other < joint]


def _roles(character: Character, twins: dict[int, int]) -> dict[str, list[str]]:
    """Find the hands, the feet and the head.

    A limb is a mirrored chain of joints. It is a leg if it reaches down as far as any.
    """
    paired = {*twins, *twins.values()}
    pos, quat = pose_at_origin(character, character.joint_rest)
    heights = torch.full((len(pos),), math.inf).scatter_reduce(
        0, character.ball_body, ball_bottoms(character, pos, quat)[:, 2], "amin"
    )
    size = float(pos[:, 2].max() - heights.min())
    firsts = sorted(j for j in paired if not paired & set(_joints_above(character, j)))
    limbs = [_below(character, character.joint_body[first]) for first in firsts]
    limbs = [limb for limb in limbs if sum(body in limb for body in character.joint_body) >= 2]
    # Four limbs that start level are legs, even if the model is drawn with them folded away.
    starts = pos[[0, *(limb[0] for limb in limbs)]][1:]
    is_level = len(limbs) >= 4 and starts[:, 2].std() < 0.3 * starts[:, 0].std()
    roles: dict[str, list[int]] = {"hand": [], "foot": []}
    for limb in limbs:
        lowest, tip = heights[limb].min(), _tip(character, limb[0], pos)
        if not (is_level or lowest < heights.min() + 0.15 * size):
            roles["hand"].append(tip)
            continue
        solid = [body for body in character.path_to(tip) if heights[body].isfinite()]
        lowest_bodies = [body for body in limb if heights[body] < lowest + 0.005]
        roles["foot"] += (
            (solid[-1:] if is_level else lowest_bodies[:1]) if lowest.isfinite() else []
        )
    if not roles["foot"]:
        raise CharacterError(
            f"{character.name}: it has no left and right legs with collision shapes below it. "
            "If z is not its up or x its forward, give --up and --forward"
        )
    trunk = [character.joint_body[j] for j in range(len(character.joint_body)) if j not in paired]
    named = [
        b for b in trunk if any(s in character.body_names[b].lower() for s in ("head", "neck"))
    ]
    roles["head"] = named[-1:]
    return {
        role: [character.body_names[b] for b in found] for role, found in roles.items() if found
    }


def _below(character: Character, body: int) -> list[int]:
    return [b for b in range(len(character.body_names)) if body in character.path_to(b)]


def _tip(character: Character, body: int, pos: torch.Tensor) -> int:
    """Follow a limb until it branches into fingers, or else to its farthest fixed part."""
    while True:
        children = [b for b, parent in enumerate(character.body_parent) if parent == body]
        jointed = [b for b in children if set(_below(character, b)) & set(character.joint_body)]
        if len(jointed) > 1:
            return body
        if not jointed:
            return max(_below(character, body), key=lambda b: float((pos[b] - pos[body]).norm()))
        (body,) = jointed


def _stand(character: Character) -> torch.Tensor:
    """Find the standing pose: as drawn, unless it has four legs or knees that must be bent."""
    start, feet = character.standing.clone(), len(character.roles["foot"])
    if feet not in (2, 4) or (feet == 2 and torch.equal(start, character.joint_rest)):
        return start
    legs = [limb for limb in limbs_of(character).values() if limb.tip in character.roles["foot"]]
    pos, quat = pose_at_origin(character, character.joint_rest)
    goals = [
        ik.position(ik.Point(0, torch.zeros(3)), pos[:1], 30),
        *ik.orientation(0, quat[:1], 30),
    ]
    height = _CROUCH * min(sum(leg.bones) for leg in legs) if feet == 4 else 0.95 * legs[0].reach
    level = min(float(leg.base.at(pos, quat)[2]) for leg in legs) - height
    for leg in legs:
        under = leg.base.at(pos, quat).clone()
        under[1], under[2] = leg.end.at(pos, quat)[1], level
        goals.append(ik.position(leg.end, under[None], 10))
        if leg.has_ankle:
            goals += ik.orientation(leg.tip, quat[None, leg.tip], 1)
        # Free to fold either way, the knees of four legs point back.
        sideways = rotations.rotate(quat[leg.middle.body], character.joint_axis[leg.fold])[1]
        low, high = character.joint_range[leg.fold]
        way = -sideways.sign() if low < -1 and high > 1 else (low + high).sign()
        start[leg.fold] += 0.8 * way
    pose = ik.Pose(pos[:1], quat[:1], start[None])
    return ik.Solver(character, goals).solve(pose, start, 0.01, 100).joint_pos[0]


def _without_overlaps(character: Character) -> str:
    """Return the MJCF with no contacts between bodies that overlap in the standing pose.

    They would otherwise push each other apart for ever.
    """
    model = compile_model(character.source)
    data = mujoco.MjData(model)
    data.qpos[7:] = character.standing.numpy()
    mujoco.mj_forward(model, data)
    pairs = {tuple(sorted(model.geom_bodyid[geoms])) for geoms in data.contact.geom}
    document = ElementTree.fromstring(character.source.mjcf)
    contact = ElementTree.SubElement(document, "contact")
    for first, second in sorted(pairs):
        names = model.body(first).name, model.body(second).name
        ElementTree.SubElement(contact, "exclude", body1=names[0], body2=names[1])
    return ElementTree.tostring(document, encoding="unicode") + "\n"

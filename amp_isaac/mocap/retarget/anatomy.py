"""Finds the limbs of a take's skeleton, and which way is up.

Only hands and feet are found by name. Schemes disagree on the rest: `LeftLeg` is a thigh in one and
a shin in another, and `LeftShoulder` a collar bone or an arm.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character.limbs import LIMB_PARTS
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats.mapping import AXES, MappingFile
from amp_isaac.mocap.take import Take

_ENDS = {"hand": "hand|wrist|front.*(foot|ankle|paw|hoof)", "foot": "foot|ankle|paw|hoof"}
_HELPER = re.compile(r"twist|roll|pole|target|ctrl|nub|(^|[^a-z])(ik|end)([^a-z]|$)")
_HEAD = re.compile(r"head|def-spine\W?006")  # the second is Rigify's
_TOE = re.compile("toe|ball")
_DEFORMING = "def-"  # Rigify's bones that move the skin, beside its controls of like names
_RIGID = 0.02  # leg lengths by which the hips may move in the frame of a pelvis
_UP_MARGIN = 0.1  # by which the best up axis must beat the next


@dataclass(frozen=True)
class Bones:
    """One limb of a take, as indices of its joints."""

    base: int  # hip or shoulder
    middle: int  # knee or elbow
    end: int  # ankle or wrist
    toe: int | None  # the next joint on, if there is one
    top: int  # the first joint that is off the trunk. In a dog's hind leg, it is above the base.
    hock: int | None = None  # in a leg of three long bones, the joint between middle and end

    @property
    def upper_bones(self) -> tuple[int, int, int]:
        """The joints of the two bones that meet at the middle."""
        return self.base, self.middle, self.hock or self.end


@dataclass(frozen=True)
class Anatomy:
    """The joints of a take that retargeting follows."""

    limbs: dict[str, Bones]  # by `left_foot` and so on. There may be no hands.
    pelvis: int
    head: int | None


def find_anatomy(take: Take, mapping: MappingFile) -> Anatomy:
    """Find a take's limbs, pelvis and head. Joints named in the mapping file come first."""
    names = [name.lower() for name in take.skeleton.names]
    given = {part: _joint(names, name) for part, name in mapping.joints.items()}
    limbs = {}
    for role in LIMB_PARTS:
        keys = [f"{side}_{role}" for side in ("left", "right")]
        ends = [given[key] if key in given else _find_end(take, key) for key in keys]
        if role == "hand" and ends == [None, None]:
            continue
        for key, end, twin in zip(keys, ends, ends[::-1]):
            if end is None or twin is None:
                raise ClipError(
                    f"none of its joints is named like a {keys[ends.index(None)]}. Name it under "
                    f"`joints` in a mapping file. It has {', '.join(take.skeleton.names)[:200]}"
                )
            limbs[key] = _bones(take, key, end, twin, given)
    heads = _likeliest(take, [j for j, name in enumerate(names) if _HEAD.search(name)])
    pelvis = _pelvis(take, limbs["left_foot"], limbs["right_foot"])
    return Anatomy(limbs, pelvis, given.get("head", heads[0] if heads else None))


def _pelvis(take: Take, left: Bones, right: Bones) -> int:
    """Find the joint that carries both hips.

    It is where the legs meet, unless the rig hangs its legs from a root and moves them by position.
    """
    paths = [set(take.skeleton.path_to(leg.end)) for leg in (left, right)]
    shared = max(paths[0] & paths[1])
    stride = max(1, len(take.pos) // 100)
    pos, quat = take.pos[::stride], take.quat[::stride]
    hips = pos[:, None, [left.top, right.top]] - pos[:, :, None]
    local = rotations.rotate(rotations.inverse(quat)[:, :, None], hips)
    play = (local - local.mean(0)).norm(dim=-1).mean((0, 2))
    is_rigid = play < _RIGID * (pos[:, left.top] - pos[:, left.end]).norm(dim=-1).max()
    is_rigid[list(paths[0] ^ paths[1])] = False
    if is_rigid[shared] or not is_rigid.any():
        return shared
    return int(hips.norm(dim=-1).mean((0, 2)).masked_fill(~is_rigid, math.inf).argmin())


def _joint(names: list[str], name: str) -> int:
    if name.lower() not in names:
        raise ClipError(f"the mapping names {name!r}, and it has {', '.join(names)[:250]}")
    return names.index(name.lower())


def _find_end(take: Take, key: str) -> int | None:
    """Find the joint that is named like `key`, such as `left_foot`."""
    side, role = key.split("_")
    parts = "(hand|wrist|foot|ankle|paw|hoof)"
    on_side = rf"{side}|(^|[^a-z]){side[0]}([^a-z]|$|{parts})|{parts}{side[0]}($|[^a-z])"
    found = []
    for joint, full in enumerate(take.skeleton.names):
        name = re.split("[:|]", full.lower())[-1]
        kind = next((kind for kind, pattern in _ENDS.items() if re.search(pattern, name)), None)
        if kind == role and re.search(on_side, name) and not _HELPER.search(name):
            found.append(joint)
    found = _likeliest(take, found)
    if len(found) > 1:
        names = " or ".join(take.skeleton.names[joint] for joint in found[:4])
        raise ClipError(f"its {key} could be {names}. Name it under `joints` in a mapping file")
    return found[0] if found else None


def _likeliest(take: Take, joints: list[int]) -> list[int]:
    """Keep those of `joints` that move the skin, if any say so, and are below none of the rest."""
    joints = [j for j in joints if _DEFORMING in take.skeleton.names[j].lower()] or joints
    return [j for j in joints if not set(take.skeleton.path_to(j)[:-1]) & set(joints)]


def _bones(take: Take, key: str, end: int, twin: int, given: dict[str, int]) -> Bones:
    """Find a limb by walking up from its end, past joints that only twist a bone or sit on another.

    `twin` is the end of the limb on the other side, and `given` holds the mapping file's joints.
    """
    skeleton, pos = take.skeleton, take.pos[len(take.pos) // 2]
    own = [j for j in skeleton.path_to(end) if j not in skeleton.path_to(twin)]
    side, role = key.split("_")
    if len(own) < 3:
        raise ClipError(f"its {key}, {skeleton.names[end]}, does not end a limb of two bones")
    lengths = pos[own].diff(dim=0).norm(dim=-1)
    length = lengths.sum()

    def above(joint: int, part: str) -> int:
        if f"{side}_{part}" in given:
            return given[f"{side}_{part}"]
        for other in skeleton.path_to(joint)[::-1]:
            is_apart = (pos[other] - pos[joint]).norm() > 0.1 * length
            if other in own and is_apart and not _HELPER.search(skeleton.names[other].lower()):
                return other
        raise ClipError(f"it has no clear {side}_{part}. Name it under `joints` in a mapping file")

    trunk = pos[skeleton.parents[own[0]]]
    top = next(j for j in own if (pos[j] - trunk).norm() > 0.05 * length)

    def span(first: int, second: int) -> float:
        return float((pos[first] - pos[second]).norm())

    def bend(upper: int, joint: int, lower: int) -> float:
        """Return the largest bend at `joint` over the take, in degrees."""
        first, second = take.pos[:, [upper, joint, lower]].diff(dim=1).unbind(1)
        return math.degrees(torch.cosine_similarity(first, second).min().clamp(-1, 1).acos())

    # Some rigs make one bone of several joints in a row.
    base_part, middle_part, _ = LIMB_PARTS[role]
    middle = above(end, middle_part)
    stretched = lengths[own.index(top) :].sum()
    while f"{side}_{middle_part}" not in given and middle > top:
        higher = above(middle, base_part)
        if bend(higher, middle, end) > 10 or span(higher, end) > 0.62 * stretched:
            break
        middle = higher
    base = above(middle, base_part)
    for higher in [j for j in own[::-1] if top <= j < base and f"{side}_{base_part}" not in given]:
        is_short, lower = span(base, middle) < 0.75 * span(middle, end), span(middle, end)
        if (
            bend(higher, base, middle) < (50 if is_short else 10)
            and span(higher, middle) < 1.5 * lower
        ):
            base = higher
    if min(span(base, middle), span(middle, end)) < 0.05 * length:
        raise ClipError(f"the {side} {base_part}, {middle_part} and {role} must lie apart")
    beyond = skeleton.below(end)[1:]
    beyond.sort(key=lambda j: not _TOE.search(skeleton.names[j].lower()))
    toe = next((j for j in beyond if span(j, end) > 0.05 * length), None)
    if (
        role == "hand"
        or f"{side}_hip" in given
        or re.search("hip|pelvis", skeleton.names[top].lower())
    ):
        top = base
    is_thigh = span(top, base) > 0.6 * span(base, middle) and bend(top, base, middle) > 10
    if is_thigh and f"{side}_knee" not in given:  # as a bird's or a dog's, with a long foot
        return Bones(top, base, end, toe, top, hock=middle)
    return Bones(base, middle, end, toe, top)


def rest_up(take: Take, anatomy: Anatomy) -> Tensor | None:
    """Return the axis [3] along which the rest pose stands, or None if it does not stand."""
    rest, legs = take.skeleton.rest(), [anatomy.limbs[f"{s}_foot"] for s in ("left", "right")]
    spans = normalize(torch.stack([rest[leg.base] - rest[leg.end] for leg in legs]), dim=-1)
    axis = spans.mean(0).round()
    return axis if axis.abs().sum() == 1 and (spans @ axis).min() > 0.8 else None


def up_axis(take: Take, anatomy: Anatomy, mapping: MappingFile) -> Tensor:
    """Return the take's up axis [3].

    Along it the hips are above the feet, and the lowest joint stays at a floor near zero.
    """
    axes = dict(zip(AXES, torch.cat([torch.eye(3), -torch.eye(3)])))
    if mapping.up or take.is_z_up:
        return axes[mapping.up or "z"]
    legs = [bones for key, bones in anatomy.limbs.items() if key.endswith("foot")]
    spans = torch.cat([take.pos[:, leg.top] - take.pos[:, leg.end] for leg in legs])
    length, upward = spans.norm(dim=-1).max(), normalize(spans, dim=-1).mean(0)
    at_rest = rest_up(take, anatomy)
    if at_rest is not None and upward @ at_rest > 0.8:
        return at_rest  # even with no level floor, as on stairs
    joints = [j for limb in anatomy.limbs.values() for j in (limb.base, limb.middle, limb.end)]
    doubts = {}
    for name, axis in axes.items():
        heights, standing = take.pos[:, joints] @ axis / length, float(upward @ axis)
        floor = heights.amin(-1)
        offset = min(float(floor.median().abs()), 0.9)
        doubts[name] = min(float(floor.std()), 0.5) + (offset + 1 - standing) / 2
        # A body that is not on its feet lies flat on the floor, and not on its edge.
        doubts[name] += (1 - abs(standing)) * float((heights - floor[:, None]).mean())
        doubts[name] += 0 if name in ("y", "z") else 2 * _UP_MARGIN  # the others are rare
    best, second = sorted(doubts, key=doubts.__getitem__)[:2]
    if doubts[second] - doubts[best] < _UP_MARGIN:
        raise ClipError(f"its up axis could be {best} or {second}. Set `up` in a mapping file")
    return axes[best]

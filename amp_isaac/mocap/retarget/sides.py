"""Checks the left and right of a take's joint names against the way that its body bends.

Knees fold backward, elbows fold forward, toes point forward, and a trunk leans forward. With the
sides swapped, forward comes out as backward for all of them.
"""

from __future__ import annotations

import logging
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac.mocap.retarget.anatomy import Anatomy
from amp_isaac.mocap.take import Take

_log = logging.getLogger(__name__)
_SIDES = ("left", "right")
_CLEAR_BEND = 0.05  # the mean sine of a bend that shows which way a joint folds
_LEVEL_TRUNK = 0.6  # the same for a trunk against its legs, as on all fours
_TRUNK_VOTES = 4  # more than all the other signs, which differ among animals
_CLEAR_TRAVEL = 0.5  # leg lengths


def check_sides(take: Take, anatomy: Anatomy, name: str) -> Anatomy:
    """Return the anatomy with its sides as the motion shows them, and warn of any change."""
    pos, limbs = take.pos, anatomy.limbs
    lines = {"foot": side_line(pos, anatomy, "foot")}
    legs = [limbs[f"{side}_foot"] for side in _SIDES]
    knees = sum(bend_about(pos, leg.upper_bones, lines["foot"]) for leg in legs) / 2
    toes = [(leg.hock or leg.middle, leg.end, leg.toe) for leg in legs if leg.toe is not None]
    toe_vote = _vote(-sum(bend_about(pos, toe, lines["foot"]) for toe in toes) / 2)
    votes, are_arms_crossed = _vote(knees) + toe_vote, False
    if "left_hand" in limbs:
        line = side_line(pos, anatomy, "hand")
        are_arms_crossed = bool((line * lines["foot"]).sum(-1).median() < 0)
        line, arms = -line if are_arms_crossed else line, [limbs[f"{s}_hand"] for s in _SIDES]
        votes += _vote(-sum(bend_about(pos, arm.upper_bones, line) for arm in arms) / 2)
        trunks = [(leg.end, leg.top, arm.top) for leg, arm in zip(legs, arms)]
        lean = sum(bend_about(pos, trunk, lines["foot"]) for trunk in trunks) / 2
        votes += _TRUNK_VOTES * _vote(lean, _LEVEL_TRUNK)

    travel = _vote(_forward_travel(pos, anatomy, lines["foot"]), _CLEAR_TRAVEL)
    # A knee alone proves little, since some robots' fold the other way.
    are_legs_swapped = votes < -1 or (votes < 1 and travel < 0) or (votes < 0 and toe_vote < 0)
    swapped = {"foot": are_legs_swapped, "hand": are_legs_swapped != are_arms_crossed}
    wrong = [
        words
        for role, words in (("foot", "legs"), ("hand", "arms"))
        if swapped[role] and f"left_{role}" in limbs
    ]
    if wrong:
        _log.warning(
            "%s: its left and right %s are named the wrong way round, or the file is mirrored, so "
            "they were swapped. To keep them, name left_foot under `joints` in a mapping file",
            name,
            " and ".join(wrong),
        )
    twins = {
        f"{side}_{role}": f"{other}_{role}"
        for role, is_swapped in swapped.items()
        for side, other in zip(_SIDES, _SIDES[::-1])
        if is_swapped
    }
    return replace(anatomy, limbs={key: limbs[twins.get(key, key)] for key in limbs})


def side_line(pos: Tensor, anatomy: Anatomy, role: str) -> Tensor:
    """Return the direction [frames, 3] from the right hip or shoulder to the left one."""
    left, right = (anatomy.limbs[f"{side}_{role}"].base for side in _SIDES)
    return normalize(pos[:, left] - pos[:, right], dim=-1)


def bend_about(pos: Tensor, joints: tuple[int, int, int], axis: Tensor) -> float:
    """Return the mean sine of the bend at the second of three joints, about `axis` [frames, 3]."""
    first, second = normalize(pos[:, list(joints)].diff(dim=1), dim=-1).unbind(1)
    return float((torch.linalg.cross(first, second) * axis).sum(-1).mean())


def _vote(value: float, least: float = _CLEAR_BEND) -> int:
    return (value > least) - (value < -least)


def _forward_travel(pos: Tensor, anatomy: Anatomy, left: Tensor) -> float:
    """Return how far the hips move in the way that the names say is forward, in leg lengths."""
    legs = [anatomy.limbs[f"{side}_foot"] for side in _SIDES]
    hips, feet = (pos[:, [getattr(leg, part) for leg in legs]].mean(1) for part in ("base", "end"))
    forward = torch.linalg.cross(left, normalize(hips - feet, dim=-1))
    return float((hips.diff(dim=0) * forward[1:]).sum() / (hips - feet).norm(dim=-1).max())

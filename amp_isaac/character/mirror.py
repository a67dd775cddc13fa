"""Swaps left and right, by reflecting a character's poses in its own x-z plane."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.character.limbs import hinges_at
from amp_isaac.character.model import Character
from amp_isaac.errors import CharacterError

# Multiply a position or a wxyz quaternion by these to reflect it.
POINT = torch.tensor([1.0, -1.0, 1.0])
QUATERNION = torch.tensor([1.0, -1.0, 1.0, -1.0])
_PARALLEL = 0.95  # the least cosine between a joint's reflected axis and its twin's


def mirrored_joints(character: Character, joint_pos: Tensor) -> Tensor:
    """Return the mirror image of joint angles [..., joints].

    Each joint takes the angle of its twin on the other side, with the sign that their axes call
    for.
    """
    names = character.joint_names
    twin = list(range(len(names)))
    for pair in character.source.mirror:
        first, second = map(names.index, pair)
        twin[first], twin[second] = second, first
    anchors, axes = hinges_at(character, character.joint_rest)
    sign = -(axes * POINT * axes[twin]).sum(-1)
    gap = (anchors * POINT - anchors[twin]).norm(dim=-1)
    odd = (sign.abs() < _PARALLEL) | (gap > 0.05 * anchors.norm(dim=-1).max())
    if odd.any():
        raise CharacterError(
            f"{character.name}: {names[int(odd.nonzero()[0])]} has no mirror image. "
            "List its left and right joints in pairs under `mirror`"
        )
    return character.joint_rest + sign.sign() * (joint_pos - character.joint_rest)[..., twin]

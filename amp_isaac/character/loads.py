"""What gravity asks of a character's joints, and how well its drives meet that."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character

_UPPER_BODY_SHARE = 0.1  # of the toppling stiffness, for a joint that is not in a leg
_FIRM_SHARE = 0.9  # of the supporting stiffness, from which a drive counts as firm


def toppling_stiffness(character: Character) -> float:
    """Return the torque for each radian with which gravity tips the standing character over."""
    return 9.81 * float(character.body_mass.sum()) * standing_height(character)


def is_leg(character: Character) -> np.ndarray:
    """Return whether each joint is between the root and a foot: [joints]."""
    feet = character.roles.get("foot", [])
    return np.isin(character.joint_body, [body for f in feet for body in character.path_to(f)])


def supporting_stiffness(character: Character) -> np.ndarray:
    """Return the stiffness [joints] with which the drives would hold the body up by themselves."""
    return toppling_stiffness(character) * np.where(is_leg(character), 1, _UPPER_BODY_SHARE)


def firmness(character: Character) -> Tensor:
    """Return how nearly each drive holds the body up by itself, from 0 to 1: [joints].

    A real robot's legs score 0.1 to 0.4, so their targets must lie far from their angles.
    """
    enough = character.stiffness.new_tensor(_FIRM_SHARE * supporting_stiffness(character))
    return character.stiffness / enough.maximum(character.stiffness)

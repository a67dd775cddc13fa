"""Chooses a character's PD drives: the model's own gains, or guesses that a robot could run."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from amp_isaac.character.importer import stability
from amp_isaac.character.importer.stated import StatedDrive
from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.loads import is_leg, supporting_stiffness, toppling_stiffness
from amp_isaac.character.model import Character, compile_model

_NATURAL_FREQUENCY = 20.0  # rad/s, at which a joint would swing what it carries
_SATURATION_ERROR = 0.2  # radians: the least error that takes a drive to its torque limit
_DAMPING_TIME = 0.12  # damping over stiffness, in seconds, for each metre of leg
_CARRYING_SPRING = 0.25  # of the toppling stiffness: weaker springs in the legs are passive


def own_gains(
    character: Character, stated: Mapping[str, StatedDrive]
) -> dict[str, tuple[float, float]]:
    """Return the stiffness and damping of the joints whose model gives PD gains, by name.

    The damping is 0 if the model gives only a stiffness. Position actuators are PD drives. Models
    made for Isaac Gym have none, and put the gains in the joints' `stiffness` and `damping`. Those
    are told from passive springs by being on every joint, and strong enough to carry the robot.
    """
    drives = {joint: stated[joint] for joint in character.joint_names}
    servos = {j: (d.servo_stiffness, d.damping) for j, d in drives.items() if d.servo_stiffness}
    springs = {j: (d.spring_stiffness, d.damping) for j, d in drives.items()}
    if servos or not np.all(list(springs.values())):
        return servos
    in_legs = np.array([stiffness for stiffness, _ in springs.values()])[is_leg(character)]
    return springs if in_legs.max() >= _CARRYING_SPRING * toppling_stiffness(character) else {}


def choose_drives(
    character: Character, stated: Mapping[str, StatedDrive]
) -> dict[str, dict[str, float]]:
    """Return the drive of each joint by name, as docs/your_robot.md describes."""
    names, own = character.joint_names, own_gains(character, stated)
    twins = [[names.index(joint) for joint in pair] for pair in character.source.mirror]
    own_stiffness, own_damping = np.array([own.get(joint, (0.0, 0.0)) for joint in names]).T

    stiffness = np.where(own_stiffness > 0, own_stiffness, _wanted_stiffness(character))
    limits = np.array([stated[joint].torque_limit for joint in names])
    limits = np.where(limits > 0, limits, 2 * _SATURATION_ERROR * stiffness)
    stiffness = np.minimum(stiffness, limits / _SATURATION_ERROR)
    for left, right in twins:
        if not own_stiffness[left]:
            stiffness[right] = stiffness[left]
    stiffness = np.where(own_stiffness > 0, own_stiffness, stiffness)
    damping = _DAMPING_TIME * standing_height(character) * stiffness

    # Only guesses are lowered, so the model's own gains are left out of the need.
    stiffness = np.where(own_stiffness > 0, 0, [_rounded(value, 2) for value in stiffness])
    damping = np.where(own_damping > 0, 0, [_rounded(value, 2) for value in damping])
    needed = stability.needed_inertia(stiffness, damping)
    kept = stability.safe_inertia(character, needed) / np.where(needed > 0, needed, 1)
    for pair in twins:
        if needed[pair].all():
            kept[pair] = kept[pair].min()
    stiffness, damping = stability.gains_within(kept * needed, stiffness, damping)

    return {
        joint: {
            "stiffness": _rounded(own_stiffness[j], 6) or _rounded_down(stiffness[j]),
            "damping": _rounded(own_damping[j], 6) or _rounded_down(damping[j]),
            "torque_limit": _rounded(limits[j], 4),
            "armature": float(armature),
        }
        for j, (joint, armature) in enumerate(
            zip(names, compile_model(character.source).dof_armature[6:])
        )
    }


def _wanted_stiffness(character: Character) -> np.ndarray:
    """Return the stiffness [joints] that swings each joint's load briskly and holds the body up."""
    model = compile_model(character.source)
    carried = stability.mass_matrix(model, character.standing.numpy()).diagonal()[6:]
    support = supporting_stiffness(character)
    stiffness: np.ndarray = np.maximum(_NATURAL_FREQUENCY**2 * carried, support)
    return stiffness


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _rounded_down(value: float) -> float:
    """Round a positive value to two digits, never up by more than the error of arithmetic."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return _rounded(math.floor(value / unit + 1e-6) * unit, 2)

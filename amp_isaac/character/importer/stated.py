"""Reads what a model says about its own drives: torque limits, PD gains, springs and armature."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np


@dataclass(frozen=True)
class StatedDrive:
    """What a model states about the drive of one joint. A value that it does not state is 0.

    Attributes:
        torque_limit: The tightest limit of the joint and its actuators, in N m.
        servo_stiffness: The sum of its position actuators' `kp`, in N m/rad.
        spring_stiffness: The joint's own `stiffness`, which is a passive spring in some models
            and a PD gain in others.
        damping: All that damps it, in N m s/rad: its actuators' `kv`, and passive damping.
        armature: The joint's and its actuators', in kg m².
    """

    torque_limit: float = 0.0
    servo_stiffness: float = 0.0
    spring_stiffness: float = 0.0
    damping: float = 0.0
    armature: float = 0.0


def stated_drives(model: mujoco.MjModel) -> dict[str, StatedDrive]:
    """Return what the model states for each joint, by name."""
    return {model.joint(j).name: _stated_drive(model, j) for j in range(model.njnt)}


def _stated_drive(model: mujoco.MjModel, joint: int) -> StatedDrive:
    dof = model.jnt_dofadr[joint]
    stiffness, damping, armature = 0.0, model.dof_damping[dof], model.dof_armature[dof]
    limit = np.abs(model.jnt_actfrcrange[joint]).max() if model.jnt_actfrclimited[joint] else np.inf
    for actuator in map(model.actuator, range(model.nu)):
        if actuator.trntype[0] != int(mujoco.mjtTrn.mjTRN_JOINT) or actuator.trnid[0] != joint:
            continue
        # A gear scales both the motion that an actuator sees and its force.
        gear = np.linalg.norm(actuator.gear[:3])
        limit = min(limit, gear * _force_limit(actuator)) if gear else limit
        damping += gear**2 * model.actuator_damping[actuator.id]
        armature += gear**2 * model.actuator_armature[actuator.id]
        if actuator.biastype[0] == int(mujoco.mjtBias.mjBIAS_AFFINE):
            # The bias is -kp * length - kv * speed. The compiler has turned `dampratio` into kv.
            stiffness -= gear**2 * actuator.biasprm[1]
            damping -= gear**2 * actuator.biasprm[2]
    values = (limit, stiffness, model.jnt_stiffness[joint], damping, armature)
    return StatedDrive(*(float(value) if 0 < value < np.inf else 0.0 for value in values))


def _force_limit(actuator: Any) -> float:
    forces = [np.abs(actuator.forcerange).max() if actuator.forcelimited[0] else np.inf]
    if actuator.ctrllimited[0] and actuator.biastype[0] == int(mujoco.mjtBias.mjBIAS_NONE):
        forces.append(np.abs(actuator.ctrlrange).max() * actuator.gainprm[0])
    return float(min(forces))

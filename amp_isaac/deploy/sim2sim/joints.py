"""Works out which joints of a model an export drives."""

from __future__ import annotations

import logging
import textwrap

import mujoco
import numpy as np

from amp_isaac.deploy.controller import Controller
from amp_isaac.deploy.sim2sim.known_robots import KnownRobot
from amp_isaac.errors import CharacterError

_log = logging.getLogger(__name__)


def hinges(model: mujoco.MjModel) -> list[str]:
    """List the names of a model's hinges, in its own order."""
    is_hinge = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
    return [model.joint(index).name for index in np.flatnonzero(is_hinge)]


def driven_joints(
    model: mujoco.MjModel, controller: Controller, known: KnownRobot | None
) -> list[str]:
    """Return the name in the model of each of the policy's joints.

    They are matched by name if the export has names that the model has too, and else by number.
    """
    missing = [name for name in controller.joint_names if name not in hinges(model)]
    if controller.joint_names and not missing:
        return controller.joint_names
    if not controller.sdk_indices:
        has = textwrap.shorten(", ".join(hinges(model)), 200, placeholder=" ...")
        raise CharacterError(
            f"it has no hinge {missing[0]!r}, which the policy drives. It has {has}"
        )
    motors, source = _motors(model, known)
    needed, count = max(controller.sdk_indices) + 1, len(controller.sdk_indices)
    # A policy may leave out some numbers, but spare motors at the end mean another robot.
    if len(motors) < needed or (len(motors) > needed == count):
        raise CharacterError(
            f"the policy drives {count} motors, numbered up to {needed - 1}, and by {source} the "
            f"model has {len(motors)}. Give the model of the robot that the policy is for"
        )
    level = logging.INFO if known else logging.WARNING
    _log.log(level, "The joints cannot be matched by name, so the SDK's order is %s.", source)
    return [motors[index] for index in controller.sdk_indices]


def _motors(model: mujoco.MjModel, known: KnownRobot | None) -> tuple[list[str], str]:
    """Return the joints in SDK order, and where that order is from.

    A known robot comes first, since public models of the Go2 list their actuators in two orders.
    """
    if known:
        return known.motors, f"the sdk_order of {known.name}"
    on_joints = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    actuated = [model.joint(index).name for index in model.actuator_trnid[on_joints, 0]]
    motors = [name for name in dict.fromkeys(actuated) if name in hinges(model)]
    if motors:
        return motors, "the order of the model's actuators"
    return hinges(model), "the order of the model's joints"

"""A user's model with a controller's PD drives, standing in the default pose."""

from __future__ import annotations

import logging
import math
from pathlib import Path

import mujoco
import numpy as np

from amp_isaac.character.importer.stated import stated_drives
from amp_isaac.deploy.controller import Controller
from amp_isaac.deploy.sim2sim.joints import driven_joints, hinges
from amp_isaac.deploy.sim2sim.known_robots import KnownRobot, recognise
from amp_isaac.deploy.sim2sim.model_file import open_model
from amp_isaac.errors import CharacterError, one_line

_log = logging.getLogger(__name__)
PD_HZ = 500
MOST_TILT = 1.0  # radians, at which Unitree's controller gives up too
_USUAL_ARMATURE = 0.01  # kg m^2
_LIFT, _DEEPEST = 2.0, 10.0  # metres above and below the model's own place, to look for ground
_LOWERING_STEPS = (0.02, 0.0005)  # metres


class Robot:
    """A compiled model whose actuators are the policy's joints, in order, and take PD targets.

    The drives are explicit: at each physics step the torque is
    `clip(stiffness * (target - angle) - damping * velocity)`, from the state before the step.

    Attributes:
        substeps: The physics steps in a control period.
        angles: Where the driven joints are in `qpos`. `speeds` is the same for `qvel`.
        root_qpos: Where the root's place and then its orientation are. `root_qvel` is alike.
        start: The `qpos` of the default pose, just above the ground.
        height: That of the root above the ground in that pose.
        joint_range: [joints, 2], infinite for a joint with no limits.
    """

    def __init__(self, path: Path, controller: Controller, is_drawn: bool = False) -> None:
        spec = open_model(path, is_drawn)
        self.substeps = math.ceil(round(controller.period * PD_HZ, 6))
        try:
            self._build(spec, controller, is_urdf=path.suffix == ".urdf")
        except (ValueError, CharacterError) as error:
            raise CharacterError(f"{path}: {one_line(error)}") from error

    def _build(self, spec: mujoco.MjSpec, controller: Controller, is_urdf: bool) -> None:
        for index, joint in enumerate(spec.joints):
            joint.name = joint.name or f"joint_{index}"
        original = spec.compile()
        known = recognise(hinges(original))
        names = driven_joints(original, controller, known)
        root = int(original.body_rootid[original.joint(names[0]).bodyid[0]])
        for element in [*spec.keys, *spec.sensors, *spec.actuators]:
            spec.delete(element)
        _free(spec.bodies[root])
        _add_drives(spec, original, controller, names, known)
        spec.option.timestep = controller.period / self.substeps
        # Every other integrator would take the drives' damping implicitly, or at several points.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
        self.model = model = spec.compile()

        joints, free = [model.joint(name).id for name in names], model.body_jntadr[root]
        self.angles, self.speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.root_qpos = slice(model.jnt_qposadr[free], model.jnt_qposadr[free] + 7)
        self.root_qvel = slice(model.jnt_dofadr[free], model.jnt_dofadr[free] + 6)
        limited = model.jnt_limited[joints, None].astype(bool)
        self.joint_range = np.where(limited, model.jnt_range[joints], [-np.inf, np.inf])
        self._is_own = model.body_rootid[model.geom_bodyid] == root
        data = mujoco.MjData(model)
        data.qpos[self.angles] = controller.default_pose
        self._stand(data, root)
        if is_urdf:  # It cannot say which links may overlap, and its meshes are now convex hulls.
            for pair in {tuple(model.geom_bodyid[geoms]) for geoms in data.contact.geom}:
                first, second = (model.body(body).name for body in pair)
                spec.add_exclude(bodyname1=first, bodyname2=second)
            self.model = spec.compile()

    def _stand(self, data: mujoco.MjData, root: int) -> None:
        """Lower the robot from above until it all but touches the ground."""
        place = data.qpos[self.root_qpos]
        lowest = place[2] - _DEEPEST
        place[2] += _LIFT
        for step in _LOWERING_STEPS:
            while not len(touching := self._ground_contacts(data)):
                place[2] -= step
                if place[2] < lowest:
                    raise CharacterError("no shape of the robot collides with any ground under it")
            place[2] += step
        self._ground_contacts(data)
        if data.xmat[root, 8] < math.cos(MOST_TILT):
            raise CharacterError(
                "its root's z is not up. Give the model that `character new` wrote for it"
            )
        self.start, self.height = data.qpos.copy(), float(place[2] - touching[:, 2].min())

    def _ground_contacts(self, data: mujoco.MjData) -> np.ndarray:
        """Return the points [any, 3] where the robot touches anything but itself."""
        mujoco.mj_kinematics(self.model, data)
        mujoco.mj_collision(self.model, data)
        return np.array(data.contact.pos[self._is_own[data.contact.geom].sum(-1) == 1])


def _free(root: mujoco.MjsBody) -> None:
    if not root.joints:
        root.add_freejoint()
    elif root.joints[0].type != mujoco.mjtJoint.mjJNT_FREE:
        raise CharacterError(f"its root {root.name!r} must have a free joint, or none")


def _add_drives(
    spec: mujoco.MjSpec,
    original: mujoco.MjModel,
    controller: Controller,
    names: list[str],
    known: KnownRobot | None,
) -> None:
    """Give each joint its PD drive. What the model does not state of its motor is filled in."""
    stated, guessed = stated_drives(original), []
    for name, stiffness, damping in zip(names, controller.stiffness, controller.damping):
        usual = known.drives.get(name, {}) if known else {}
        armature = stated[name].armature or controller.armature.get(name, usual.get("armature"))
        if armature is None:
            guessed.append(name)
        spec.joint(name).armature = _USUAL_ARMATURE if armature is None else armature
        limit = stated[name].torque_limit or controller.torque_limit.get(name)
        limit = limit or usual.get("torque_limit", 0)
        drive = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        drive.set_to_position(kp=stiffness, kv=damping)
        # The model's defaults apply to a new actuator too.
        drive.gear, drive.dyntype = [1, 0, 0, 0, 0, 0], mujoco.mjtDyn.mjDYN_NONE
        drive.armature = drive.damping[:] = 0
        drive.ctrllimited, drive.forcelimited = False, bool(limit)
        drive.forcerange = [-limit, limit]
    if guessed:
        _log.warning(
            "Neither the model nor the export gives the armature of %d joints, such as %s. "
            "They get %g kg m^2.",
            len(guessed),
            guessed[0],
            _USUAL_ARMATURE,
        )

"""The MuJoCo model that the CPU and the Warp engine both simulate."""

from __future__ import annotations

import mujoco
import numpy as np

from amp_isaac.character.model import compile_model
from amp_isaac.world.drives import Drives
from amp_isaac.world.randomisation import most_centre_shift, trunk_of
from amp_isaac.world.scene import Scene


def physics_model(scene: Scene, physics_hz: int, integrator: str) -> mujoco.MjModel:
    """Compile the scene, with PD control on each joint and a ground force sensor on each body.

    The actuators have no `forcerange`. Engines instead hold the torque limit by clipping the PD
    target before each physics step, as `amp_isaac.world.drives` explains.
    """
    character = scene.character
    spec = scene.mujoco_spec()
    spec.option.timestep = 1 / physics_hz
    for name, stiffness in zip(character.joint_names, character.stiffness.tolist()):
        drive = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        drive.set_to_position(kp=stiffness)
        drive.ctrllimited = drive.forcelimited = mujoco.mjtLimited.mjLIMITED_FALSE
        drive.gear = [1, 0, 0, 0, 0, 0]
    force_field, net_force = 1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3
    for name in character.body_names:
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_BODY,
            objname="world",
            reftype=mujoco.mjtObj.mjOBJ_BODY,
            refname=name,
            intprm=[force_field, net_force, 1],
        )
    model = spec.compile()
    props = [b.damping * x for b in scene.props for x in 3 * [b.mass] + 3 * [b.inertia]]
    model.dof_damping[6:] = [*character.damping.tolist(), *props]
    model.opt.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator.upper()}")
    if integrator == "euler":
        _make_drives_implicit(model, Drives.of(Scene(character), 1, physics_hz, integrator))
    if scene.randomisation.centre_of_mass:
        _let_centre_move(model, scene)
    model.jnt_stiffness[:] = 0
    model.jnt_actfrclimited[:] = False
    return model


def _make_drives_implicit(model: mujoco.MjModel, drives: Drives) -> None:
    """Have explicit Euler steps integrate the drives implicitly, with one factorisation a step.

    The torque that a drive loses to its drift is in proportion to its joint's acceleration, so it
    acts exactly as more armature does.
    """
    joints, stiffness = slice(6, 6 + model.nu), drives.stiffness[0]
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
    model.dof_damping[joints] += stiffness * drives.coast
    model.dof_armature[joints] += stiffness * drives.yielding * model.opt.timestep


def _let_centre_move(model: mujoco.MjModel, scene: Scene) -> None:
    """Undo what MuJoCo's compiler has built on the place of the trunk's centre of mass.

    It notes where that centre is also the origin of the body or of a shape. It also measures the
    bounding boxes of the body's shapes from there, so they must grow or contacts would be missed.
    """
    trunk, unrelated = 1 + trunk_of(scene.character), mujoco.mjtSameFrame.mjSAMEFRAME_NONE
    model.body_sameframe[trunk] = model.geom_sameframe[model.geom_bodyid == trunk] = unrelated
    boxes = model.body_bvhadr[trunk] + np.arange(model.body_bvhnum[trunk])
    model.bvh_aabb[boxes, 3:] += 3**0.5 * most_centre_shift(scene.randomisation, scene.character)


def varied_fields(model: mujoco.MjModel, scene: Scene, count: int) -> dict[str, np.ndarray]:
    """Return the model's fields that domain randomisation changes, by name, as [count, ...]."""
    settings, fields, worlds = scene.randomisation, {}, scene.variation(count)
    bodies, joints = slice(1, 1 + len(scene.character.body_names)), slice(6, 6 + model.nu)

    def varied(name: str) -> np.ndarray:
        fields[name] = np.repeat(getattr(model, name)[None], count, 0)
        return fields[name]

    if settings.friction:
        shapes = slice(model.ngeom - len(scene.props))
        varied("geom_friction")[:, shapes, 0] = worlds.friction.numpy()[:, None]
    if settings.added_mass or settings.payload or settings.link_mass:
        factor, mass = worlds.mass_factor.numpy(), varied("body_mass")
        mass[:, bodies] = factor * mass[:, bodies] + worlds.added_mass.numpy()
        varied("body_inertia")[:, bodies] *= factor[..., None]
        subtree = fields["body_subtreemass"] = mass.copy()
        for body in reversed(range(1, model.nbody)):
            subtree[:, model.body_parentid[body]] += subtree[:, body]
    if settings.centre_of_mass:
        varied("body_ipos")[:, bodies] += worlds.centre_shift.numpy()
    if settings.gains or settings.joint_gains:
        gain = worlds.gain.numpy()
        varied("actuator_gainprm")[:] *= gain[..., None]
        varied("actuator_biasprm")[:] *= gain[..., None]
        varied("dof_damping")[:, joints] *= gain
        own = compile_model(scene.character.source).dof_armature[joints]
        varied("dof_armature")[:, joints] = own + gain * (model.dof_armature[joints] - own)
    return fields

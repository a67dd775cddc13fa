"""The MuJoCo model that the CPU and the Warp engine both simulate."""

from __future__ import annotations

import mujoco
import numpy as np

from amp_isaac.world.randomisation import variation
from amp_isaac.world.scene import Scene


def physics_model(scene: Scene, physics_hz: int) -> mujoco.MjModel:
    """Compile the scene, with PD control on each joint and a ground force sensor on each body.

    The damping is on the joint, and the actuator has no `forcerange`. With one, a saturated
    actuator would drop out of the implicit step and blow up, or, with the damping outside it, cap
    the joint's speed. Engines instead hold the torque limit by clipping the PD target before each
    physics step.
    """
    character = scene.character
    spec = scene.mujoco_spec()
    # This integrator is implicit in stiffness and damping, so stiff PD control is stable at 60 Hz.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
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
    model.jnt_stiffness[:] = 0
    model.jnt_actfrclimited[:] = False
    return model


def varied_fields(model: mujoco.MjModel, scene: Scene, count: int) -> dict[str, np.ndarray]:
    """Return the model's fields that domain randomisation changes, by name, as [count, ...]."""
    settings, fields = scene.randomisation, {}
    friction, added_mass, gain, _ = (x.numpy() for x in variation(settings, count))

    def varied(name: str) -> np.ndarray:
        fields[name] = np.repeat(getattr(model, name)[None], count, 0)
        return fields[name]

    if settings.friction:
        varied("geom_friction")[:, : model.ngeom - len(scene.props), 0] = friction[:, None]
    if settings.added_mass:
        varied("body_mass")[:, 1] += added_mass
        varied("body_subtreemass")[:, :2] += added_mass[:, None]
    if settings.gains:
        varied("actuator_gainprm")[:] *= gain[:, None, None]
        varied("actuator_biasprm")[:] *= gain[:, None, None]
        varied("dof_damping")[:, : 6 + model.nu] *= gain[:, None]
    return fields

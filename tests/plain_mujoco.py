"""Runs an exported policy as another simulator would. It imports nothing of amp_isaac.

The model is the character's own file on a plane, with MuJoCo's default options. An explicit PD loop
sets the torques at 1 kHz, and clips them at their limits.
"""

import json

import mujoco
import numpy as np
import onnxruntime

LOOP_HZ = 1000


def seconds_upright(policy_file, model_file, clip_file, frame, seconds=20):
    """Start in a frame of the clip. Return how long only feet touch the ground, and the travel."""
    policy = onnxruntime.InferenceSession(policy_file)
    about = {k: json.loads(v) for k, v in policy.get_modelmeta().custom_metadata_map.items()}
    kp, kd, limit = (np.array(about[key]) for key in ("stiffness", "damping", "torque_limit"))
    spec = mujoco.MjSpec.from_file(str(model_file))
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    spec.option.timestep = 1 / LOOP_HZ
    model = spec.compile()
    assert [model.joint(i).name for i in range(1, model.njnt)] == about["joint_names"]
    data = _start(model, np.load(clip_file), frame)
    named = [name.partition(" position (forward)") for name in about["input_names"]]
    key_bodies = [model.body(body.replace(" ", "_")).id for body, found, _ in named if found]

    actions, travelled, place = 0, 0.0, data.qpos[:2].copy()
    for step in range(seconds * LOOP_HZ):
        if step * about["control_hz"] >= actions * LOOP_HZ:
            observation = _observe(model, data, key_bodies)
            targets = policy.run(None, {"observation": observation[None]})[0][0]
            travelled += np.linalg.norm(data.qpos[:2] - place)
            actions, place = actions + 1, data.qpos[:2].copy()
        torque = kp * (targets - data.qpos[7:]) - kd * data.qvel[6:]
        data.qfrc_applied[6:] = torque.clip(-limit, limit)
        mujoco.mj_step(model, data)
        on_floor = data.contact.geom2[data.contact.geom1 == model.geom("floor").id]
        if not all(model.body(body).name.endswith("foot") for body in model.geom_bodyid[on_floor]):
            return step / LOOP_HZ, travelled
    return seconds, travelled


def _start(model, clip, frame):
    data = mujoco.MjData(model)
    poses = np.hstack([clip["root_pos"], clip["root_quat"], clip["joint_pos"]]).astype(float)
    data.qpos[:] = poses[frame]
    mujoco.mj_differentiatePos(model, data.qvel, 1 / float(clip["fps"]), *poses[frame : frame + 2])
    return data


def _observe(model, data, key_bodies):
    mujoco.mj_kinematics(model, data)
    axes = data.xmat[1].reshape(3, 3)
    root = [data.qpos[2:3], -axes[2], data.qvel[:3] @ axes, data.qvel[3:6]]
    limbs = ((data.xpos[key_bodies] - data.qpos[:3]) @ axes).ravel()
    return np.concatenate([*root, limbs, data.qpos[7:], data.qvel[6:]], dtype=np.float32)

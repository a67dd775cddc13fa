"""Drive the quadruped with an exported policy, using only onnxruntime and MuJoCo.

amp-isaac export quadruped_velocity -o quadruped.onnx
python examples/drive_quadruped.py quadruped.onnx assets/characters/quadruped.xml --command 1 0 0

As on a robot, a fast loop turns joint targets into torques, and the policy reads only sensors.
"""

from __future__ import annotations

import argparse
import json

import mujoco
import numpy as np
import onnxruntime

SUBSTEPS = 20  # of the motors' loop, in each of the policy's steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="an .onnx file of task=velocity with actor_inputs=onboard")
    parser.add_argument("model", help="the robot's MJCF file")
    parser.add_argument("--command", nargs=3, type=float, default=[1, 0, 0], help="m/s m/s rad/s")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--delay", type=float, default=0.01, help="seconds until targets act")
    options = parser.parse_args()

    policy = onnxruntime.InferenceSession(options.policy)
    about = {k: json.loads(v) for k, v in policy.get_modelmeta().custom_metadata_map.items()}
    if about["task"]["name"] != "velocity" or about["input_names"][0].startswith("root height"):
        parser.error("the policy needs task=velocity and actor_inputs=onboard")
    if len(about["input_names"]) != 9 + 3 * len(about["joint_names"]):
        parser.error("this example keeps no history of inputs, and knows no styles or added terms")
    if not 0 <= options.delay <= 1 / about["control_hz"]:
        parser.error("--delay must be from 0 to one control period")
    kp, kd, limit = (np.array(about[key]) for key in ("stiffness", "damping", "torque_limit"))

    spec = mujoco.MjSpec.from_file(options.model)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    spec.option.timestep = 1 / (about["control_hz"] * SUBSTEPS)
    model = spec.compile()
    data = mujoco.MjData(model)
    angles = [model.joint(name).qposadr[0] for name in about["joint_names"]]
    speeds = [model.joint(name).dofadr[0] for name in about["joint_names"]]
    data.qpos[angles] = targets = np.array(about["standing_angles"])
    mujoco.mj_forward(model, data)

    travelled = 0.0
    while data.time < options.seconds:
        gravity = -data.xmat[1].reshape(3, 3)[2]  # its direction, in the root's frame
        if gravity[2] > -0.5:
            raise SystemExit(f"It fell after {data.time:.1f} s.")
        sensors = [gravity, data.qvel[3:6], data.qpos[angles], data.qvel[speeds]]
        observation = np.concatenate([*sensors, targets, options.command], dtype=np.float32)
        held, targets = targets, policy.run(None, {"observation": observation[None]})[0][0]
        before = data.qpos[:2].copy()
        for substep in range(SUBSTEPS):
            acting = held if substep < round(options.delay / model.opt.timestep) else targets
            torque = kp * (acting - data.qpos[angles]) - kd * data.qvel[speeds]
            data.qfrc_applied[speeds] = torque.clip(-limit, limit)
            mujoco.mj_step(model, data)
        travelled += np.linalg.norm(data.qpos[:2] - before)
    print(f"It went {travelled:.1f} m in {data.time:.0f} s.")


if __name__ == "__main__":
    main()

"""Runs one trial: the controller at its own rate, and between its steps the drives at theirs."""

from __future__ import annotations

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from amp_isaac.deploy.controller import Controller, Reading, Session
from amp_isaac.deploy.sim2sim.robot import MOST_TILT, Robot
from amp_isaac.deploy.sim2sim.trials import Trial

_LEAST_HEIGHT = 0.4  # of the root's height in the default pose
_DIVERGED = int(mujoco.mjtWarning.mjWARN_BADQACC)


@dataclass(frozen=True)
class Record:
    """What happened in a trial, with a row for the start of each control step until any fall."""

    trial: Trial
    period: float
    root: np.ndarray  # [steps, 7]: its place and its orientation
    joint_pos: np.ndarray  # [steps, joints]
    joint_vel: np.ndarray  # [steps, joints]
    targets: np.ndarray  # [steps, joints]
    has_fallen: bool


def drive(robot: Robot, controller: Controller, trial: Trial) -> Record:
    """Run a trial from the default pose, until its time is up or the robot falls."""
    model, session = robot.model, Session(controller)
    data = mujoco.MjData(model)
    data.qpos[:] = robot.start
    root, root_vel, frame = data.qpos[robot.root_qpos], data.qvel[robot.root_qvel], np.empty(9)
    steps, command = round(trial.seconds / controller.period), np.array(trial.command)
    late_steps, late_substeps = divmod(round(trial.delay / model.opt.timestep), robot.substeps)
    sent = [controller.default_pose] * (late_steps + 1)
    action, rows, has_fallen = controller.first_action, [], False
    lowest = root[2] - (1 - _LEAST_HEIGHT) * robot.height
    for step in range(steps + 1):
        mujoco.mju_quat2Mat(frame, root[3:])
        angles, speeds = data.qpos[robot.angles], data.qvel[robot.speeds]
        clock = (step + 1) * controller.period
        reading = Reading(-frame[6:], root_vel[3:].copy(), angles, speeds, action, command, clock)
        action = session.act(session.observe(reading))
        sent.append(controller.targets(action))
        rows.append((root.copy(), angles, speeds, sent[-1]))
        is_up = frame[8] > math.cos(MOST_TILT) and root[2] > lowest
        has_diverged = data.warning.number[_DIVERGED] > 0 or not np.isfinite(action).all()
        has_fallen = bool(has_diverged or not is_up)
        if has_fallen or step == steps:
            break
        if step == steps // 2:
            heading = math.atan2(frame[3], frame[0])
            root_vel[:2] += trial.push * np.array([-math.sin(heading), math.cos(heading)])
        if late_substeps:
            data.ctrl[:] = sent[-2 - late_steps]
            mujoco.mj_step(model, data, late_substeps)
        data.ctrl[:] = sent[-1 - late_steps]
        mujoco.mj_step(model, data, robot.substeps - late_substeps)
    roots, joint_pos, joint_vel, targets = map(np.array, zip(*rows))
    return Record(trial, controller.period, roots, joint_pos, joint_vel, targets, has_fallen)

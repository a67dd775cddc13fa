"""A video of trials, drawn with the user's own model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np
import torch

from amp_isaac.deploy.sim2sim.driving import Record
from amp_isaac.deploy.sim2sim.robot import Robot
from amp_isaac.state import Coordinates
from amp_isaac.viewing import video
from amp_isaac.viewing.stage import HEIGHT, WIDTH, Frame, Stage

_FPS = 25  # or as near to it as whole control steps come
_LEAST_SIZE = 0.5  # metres, for a low and long robot


class _ModelStage(Stage):
    """The robot's model as it is, in place of a character on amp_isaac's floor."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self.model = robot, robot.model
        self.model.vis.global_.offwidth, self.model.vis.global_.offheight = WIDTH, HEIGHT
        self.data = mujoco.MjData(self.model)
        self.data.qpos[:] = robot.start

    def pose(self, frame: Frame) -> None:
        robot, now = self._robot, frame.coordinates
        self.data.qpos[robot.root_qpos] = torch.cat([now.root_pos, now.root_quat]).numpy()
        self.data.qpos[robot.angles] = now.joint_pos.numpy()
        mujoco.mj_fwdPosition(self.model, self.data)

    def aim(self, camera: mujoco.MjvCamera) -> None:
        robot = self._robot
        camera.distance = 3.3 * max(robot.height, _LEAST_SIZE)
        camera.azimuth, camera.elevation = 115, -12
        camera.lookat[:] = [*self.data.qpos[robot.root_qpos][:2], robot.start[robot.root_qpos][2]]


def write_film(path: Path, robot: Robot, records: Sequence[Record]) -> None:
    """Render these trials one after another."""
    hz = 1 / records[0].period
    every = max(1, round(hz / _FPS))
    poses = np.concatenate([np.hstack([r.root, r.joint_pos])[::every] for r in records])
    packed = torch.nn.functional.pad(torch.from_numpy(poses), (0, 6 + len(robot.angles)))
    frames = (Frame(Coordinates.unpack(row), torch.zeros(0, 3)) for row in packed)
    video.write_frames(path, _ModelStage(robot), frames, round(hz / every), len(packed))

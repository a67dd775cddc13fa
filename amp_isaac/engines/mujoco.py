"""MuJoCo on the CPU: many worlds on a thread pool."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.engines.base import Engine, EngineSettings
from amp_isaac.state import Coordinates, State
from amp_isaac.world.mujoco_model import physics_model
from amp_isaac.world.scene import Scene

_NO_STAGE = int(mujoco.mjtStage.mjSTAGE_NONE)
_POSITIONS = int(mujoco.mjtStage.mjSTAGE_POS)


class MujocoEngine(Engine):
    devices = ("cpu",)
    default_num_envs = 256

    def __init__(self, scene: Scene, settings: EngineSettings) -> None:
        super().__init__(scene, settings)
        # An unstable world is reported through `state.broken`, not in a stray log file.
        log = mujoco.MjLogConfig.get()
        log.logto_file = log.logto_console = False
        log.set()

        character, envs = scene.character, settings.num_envs
        model = physics_model(scene, settings.physics_hz)
        self._batch = Batch(model, envs, min(settings.threads, envs))
        self._qpos, self._qvel, self._ctrl, self._xpos, self._xquat, self._forces = map(
            self._batch.bind, ("qpos", "qvel", "ctrl", "xpos", "xquat", "sensordata")
        )
        self._stiffness = character.stiffness.double().numpy()
        self._damping = character.damping.double().numpy()
        self._limit = character.torque_limit.double().numpy()

        bodies, joints = len(character.body_names), len(character.joint_names)
        self.state = State.zeros(envs, bodies, joints, settings.substeps, settings.device)
        self._batch.forward(stage=_POSITIONS)
        self._read_poses()

    def step(self, joint_targets: Tensor) -> None:
        targets = joint_targets.numpy()
        angle, speed = self._qpos[:, 7:], self._qvel[:, 6:]
        torque = self.state.joint_torque.numpy()
        for substep in range(self.settings.substeps):
            # Clip the target to where the drive, with its damping, is at the torque limit.
            neutral = angle + self._damping * speed / self._stiffness
            reach = self._limit / self._stiffness
            np.clip(targets, neutral - reach, neutral + reach, out=self._ctrl)
            is_last = substep == self.settings.substeps - 1
            self._batch.step(stage=_POSITIONS if is_last else _NO_STAGE)
            # The integrator is implicit, so what it applied follows from the state after the step.
            torque[:, substep] = self._stiffness * (self._ctrl - angle) - self._damping * speed
        self._read_poses()
        self.state.ground_force.numpy()[:] = self._forces[:, 2::3]
        self.state.broken.numpy()[:] = self._batch.warning[..., 1].any(-1)

    def set_state(self, mask: Tensor, coordinates: Coordinates) -> None:
        ids = np.flatnonzero(mask.numpy())
        if not len(ids):
            return
        new = Coordinates.unpack(coordinates.pack()[ids])
        spin = rotations.rotate(rotations.inverse(new.root_quat), new.root_ang_vel)
        self._batch.reset(ids, stage=_NO_STAGE)
        self._qpos[ids] = torch.cat([new.root_pos, new.root_quat, new.joint_pos], -1).numpy()
        self._qvel[ids] = torch.cat([new.root_vel, spin, new.joint_vel], -1).numpy()
        self._batch.forward(ids, stage=_POSITIONS)
        self._read_poses()
        for tensor in (self.state.ground_force, self.state.joint_torque, self.state.broken):
            tensor.numpy()[ids] = 0

    def snapshot(self) -> Tensor:
        return torch.tensor(self._batch.state)

    def restore(self, snapshot: Tensor) -> None:
        self._batch.state[:] = snapshot.numpy()
        self._batch.forward(stage=_POSITIONS)
        self._read_poses()

    def close(self) -> None:
        del self._batch

    def _read_poses(self) -> None:
        state, out = self.state, self.state.coordinates
        sources = (*np.split(self._qpos, [3, 7], 1), *np.split(self._qvel, [3, 6], 1))
        for tensor, source in zip(out.tensors(), sources):
            tensor.numpy()[:] = source
        # A free joint's angular velocity is in the body's frame.
        out.root_ang_vel.copy_(rotations.rotate(out.root_quat, out.root_ang_vel))
        state.body_pos.numpy()[:] = self._xpos[:, 1:]
        state.body_quat.numpy()[:] = self._xquat[:, 1:]


ENGINE = MujocoEngine

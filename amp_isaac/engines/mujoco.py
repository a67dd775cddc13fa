"""MuJoCo on the CPU: many worlds on a thread pool."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.batch_poses import BatchPoses
from amp_isaac.engines.base import Engine, EngineSettings
from amp_isaac.state import Coordinates, State
from amp_isaac.world.drives import CATCH_UP, Drives
from amp_isaac.world.mujoco_model import physics_model, varied_fields
from amp_isaac.world.props import ROTATION, SPIN
from amp_isaac.world.scene import Scene

_ALL = slice(None)


class MujocoEngine(Engine):
    """The CPU engine, which steps a `mujoco.batch.Batch` and copies its results into `state`."""

    devices = ("cpu",)
    default_num_envs = 512

    def __init__(self, scene: Scene, settings: EngineSettings) -> None:
        super().__init__(scene, settings)
        # An unstable world is reported through `state.broken`, not in a stray log file.
        log = mujoco.MjLogConfig.get()
        log.logto_file = log.logto_console = False
        log.set()

        character, envs = scene.character, settings.num_envs
        model = physics_model(scene, settings.physics_hz, settings.integrator)
        self._batch = Batch(model, envs, min(settings.threads, envs))
        for name, values in varied_fields(model, scene, envs).items():
            self._batch.expand(name)[:] = values
        self._qpos, self._qvel, self._ctrl, self._forces = map(
            self._batch.bind, ("qpos", "qvel", "ctrl", "sensordata")
        )
        bodies, joints, props = len(character.body_names), model.nu, len(scene.props)
        self._qpos, self._prop_qpos = np.split(self._qpos, [7 + joints], -1)
        self._qvel, self._prop_qvel = np.split(self._qvel, [6 + joints], -1)
        self._blank = self._batch.state[0].copy()
        self._body_poses = BatchPoses(character)
        self._drives = Drives.of(scene, envs, settings.physics_hz, settings.integrator)

        self.state = State.zeros(envs, bodies, joints, props, settings.substeps, settings.device)
        self._read_poses()

    def step(self, joint_targets: Tensor) -> None:
        targets, drives = joint_targets.numpy(), self._drives
        torque = self.state.joint_torque.numpy()
        angle, speed = (x.astype(np.float32) for x in (self._qpos[:, 7:], self._qvel[:, 6:]))
        lead = drives.lag + drives.anticipation * drives.coast
        drift = None
        for substep in range(self.settings.substeps):
            below, above = drives.reaches(speed)
            if drift is not None and drives.anticipation:
                below, above = (
                    np.maximum(reach + np.minimum(x, CATCH_UP * x), 0)
                    for reach, x in ((below, -drift), (above, drift))
                )
            centre = angle + lead * speed
            clipped = np.minimum(np.maximum(targets, centre - below), centre + above)
            self._ctrl[:] = clipped
            self._batch.step()
            pull = clipped - angle - (drives.lag + drives.coast) * speed
            before = speed
            angle, speed = (x.astype(np.float32) for x in (self._qpos[:, 7:], self._qvel[:, 6:]))
            drift = drives.yielding * (speed - before)
            np.multiply(drives.stiffness, pull - drift, out=torque[:, substep])
        self._read_poses()
        self.state.ground_force.numpy()[:] = self._forces[:, 2::3]
        self.state.broken.numpy()[:] = self._batch.warning[..., 1].any(-1)

    def bare_step(self) -> None:
        self._batch.step(nstep=self.settings.substeps)

    def set_state(
        self, mask: Tensor, coordinates: Coordinates, props: Tensor | None = None
    ) -> None:
        ids = np.flatnonzero(mask.numpy())
        if not len(ids):
            return
        root_pos, root_quat, joint_pos, root_vel, spin, joint_vel = (
            tensor.numpy()[ids] for tensor in coordinates.tensors()
        )
        spin = np.einsum("nij,ni->nj", _axes(root_quat), spin)
        # A row of the batch is all of a world's state, with the solver's warm start.
        self._batch.state[ids], self._batch.warning[ids] = self._blank, 0
        self._qpos[ids] = np.concatenate([root_pos, root_quat, joint_pos], -1)
        self._qvel[ids] = np.concatenate([root_vel, spin, joint_vel], -1)
        if self.scene.props:
            rows = (self.state.props if props is None else props).numpy()[ids]
            rows[..., SPIN] = np.einsum(
                "npij,npi->npj", _axes(rows[..., ROTATION]), rows[..., SPIN]
            )
            self._prop_qpos[ids] = rows[..., :7].reshape(len(ids), -1)
            self._prop_qvel[ids] = rows[..., 7:].reshape(len(ids), -1)
        self._read_poses(ids)
        for tensor in (self.state.ground_force, self.state.joint_torque, self.state.broken):
            tensor.numpy()[ids] = 0

    def snapshot(self) -> Tensor:
        return torch.tensor(self._batch.state)

    def restore(self, snapshot: Tensor) -> None:
        self._batch.state[:] = snapshot.numpy()
        self._read_poses()

    def close(self) -> None:
        vars(self).pop("_batch", None)

    def _read_poses(self, ids: np.ndarray | slice = _ALL) -> None:
        """Update the coordinates, body poses and props in `state`, for the worlds `ids`."""
        state = self.state
        qpos, qvel = self._qpos[ids].astype(np.float32), self._qvel[ids].astype(np.float32)
        pose = qpos[:, :3], qpos[:, 3:7], qpos[:, 7:]
        # A free joint's angular velocity is in the body's frame.
        spin = np.einsum("nij,nj->ni", _axes(pose[1]), qvel[:, 3:6])
        bodies = (x.numpy() for x in self._body_poses(*map(torch.from_numpy, pose)))
        outputs = (*state.coordinates.tensors(), state.body_pos, state.body_quat)
        for tensor, source in zip(outputs, (*pose, qvel[:, :3], spin, qvel[:, 6:], *bodies)):
            tensor.numpy()[ids] = source
        if self.scene.props:
            parts = (
                x[ids].reshape(len(qpos), len(self.scene.props), -1)
                for x in (self._prop_qpos, self._prop_qvel)
            )
            rows = np.concatenate(list(parts), -1, dtype=np.float32)
            rows[..., SPIN] = np.einsum(
                "npij,npj->npi", _axes(rows[..., ROTATION]), rows[..., SPIN]
            )
            state.props.numpy()[ids] = rows


def _axes(quat: np.ndarray) -> np.ndarray:
    """Convert quaternions [..., 4] to rotation matrices [..., 3, 3]."""
    return rotations.to_matrix(torch.from_numpy(quat)).numpy()


ENGINE = MujocoEngine

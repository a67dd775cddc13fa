"""The joint torques that a clip calls for, by inverse dynamics."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.character.model import Character, compile_model
from amp_isaac.motion.clip import Clip
from amp_isaac.state import Coordinates

_SAMPLE_PERIOD = 1 / 30  # seconds between samples, and to either side for an acceleration
_MAX_SAMPLES = 2000
_CONTACT_HEIGHT = 0.03  # metres: the ground may push on any point below it
_FRICTION_CONE = np.array([[1, 0, 1], [-1, 0, 1], [0, 1, 1], [0, -1, 1.0]])  # its four edges
# The cost of a joint at its limit, where an unbalanced force of the character's weight costs 1.
_TORQUE_COST = 0.1
_GRAVITY = 9.81


def torque_ratios(clip: Clip, character: Character) -> Tensor:
    """Return the torque that each joint needs, as a multiple of its limit: [samples, joints].

    The ground reaction forces are those within the friction cone that help most.
    """
    count = min(_MAX_SAMPLES, round(clip.duration / _SAMPLE_PERIOD) + 1)
    times = torch.linspace(0, clip.duration, count, dtype=torch.float64)
    before, now, after = (clip.sample(times + step * _SAMPLE_PERIOD) for step in (-1, 0, 1))

    def rates(state: Coordinates, quat: Tensor) -> Tensor:
        """Return MuJoCo's `qvel`, whose angular part is in the root frame `quat`."""
        angular = rotations.rotate(rotations.inverse(quat), state.root_ang_vel)
        return torch.cat([state.root_vel, angular, state.joint_vel], -1)

    qpos = torch.cat([now.root_pos, now.root_quat, now.joint_pos], -1).numpy()
    qvel = rates(now, now.root_quat).numpy()
    qacc = (rates(after, now.root_quat) - rates(before, now.root_quat)).numpy() / (
        2 * _SAMPLE_PERIOD
    )
    poses = body_poses(character, now.root_pos, now.root_quat, now.joint_pos)
    bottoms = ball_bottoms(character, *poses).double().numpy()

    model = compile_model(character.source)
    data, limit = mujoco.MjData(model), character.torque_limit.numpy()
    scale = np.concatenate(
        [np.full(6, 1 / (_GRAVITY * model.body_mass.sum())), _TORQUE_COST / limit]
    )
    ratios, jacobian = np.empty((count, len(limit))), np.empty((3, model.nv))
    for sample, points in enumerate(bottoms):
        data.qpos, data.qvel, data.qacc = qpos[sample], qvel[sample], qacc[sample]
        needed = np.empty(model.nv)
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        mujoco.mj_rne(model, data, 1, needed)
        pushes = []
        for ball in np.flatnonzero(points[:, 2] < _CONTACT_HEIGHT):
            mujoco.mj_jac(
                model, data, jacobian, None, points[ball], int(character.ball_body[ball]) + 1
            )
            pushes.append(_FRICTION_CONE @ jacobian)
        if pushes:
            push = np.concatenate(pushes).T
            needed -= (
                push @ nnls(scale[:, None] * push, scale * needed, maxiter=50 * push.shape[1])[0]
            )
        ratios[sample] = np.abs(needed[6:]) / limit
    return torch.from_numpy(ratios)

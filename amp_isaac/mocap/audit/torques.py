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

_SAMPLE_PERIOD = 1 / 30  # seconds between samples, and to either side for an acceleration
_MAX_SAMPLES = 2000
_CONTACT_HEIGHT = 0.03
_FRICTION_CONE = np.array([[1, 0, 1], [-1, 0, 1], [0, 1, 1], [0, -1, 1.0]])
_EFFORT = 0.1  # a joint at its limit, against an unbalanced force of the character's weight


def torque_ratios(clip: Clip, character: Character) -> Tensor:
    """Torque over its limit [samples, joints], with the ground pushing where it helps most."""
    count = min(_MAX_SAMPLES, round(clip.duration / _SAMPLE_PERIOD) + 1)
    times = torch.linspace(0, clip.duration, count, dtype=torch.float64)
    before, now, after = (clip.sample(times + step * _SAMPLE_PERIOD) for step in (-1, 0, 1))

    def rates(state: object, quat: Tensor) -> Tensor:
        linear, angular, joints = (
            vars(state)[k] for k in ("root_vel", "root_ang_vel", "joint_vel")
        )
        return torch.cat([linear, rotations.rotate(rotations.inverse(quat), angular), joints], -1)

    qpos = torch.cat([now.root_pos, now.root_quat, now.joint_pos], -1).numpy()
    qvel = rates(now, now.root_quat).numpy()
    qacc = (rates(after, now.root_quat) - rates(before, now.root_quat)).numpy() / (
        2 * _SAMPLE_PERIOD
    )
    poses = body_poses(character, now.root_pos, now.root_quat, now.joint_pos)
    bottoms = ball_bottoms(character, *poses).double().numpy()

    model = compile_model(character.source)
    data, limit = mujoco.MjData(model), character.torque_limit.numpy()
    scale = np.concatenate([np.full(6, 1 / (9.81 * model.body_mass.sum())), _EFFORT / limit])
    ratios, jacobian = np.empty((count, len(limit))), np.empty((3, model.nv))
    for sample, points in enumerate(bottoms):
        data.qpos, data.qvel, data.qacc, needed = (
            qpos[sample],
            qvel[sample],
            qacc[sample],
            np.empty(model.nv),
        )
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

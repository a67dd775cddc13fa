"""The joint torques that a clip calls for, by inverse dynamics."""

from __future__ import annotations

import functools
from operator import itemgetter

import mujoco
import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.ik import CHARACTERS_KEPT, Pose
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import Character, compile_model
from amp_isaac.mocap.support import GRAVITY, clip_poses
from amp_isaac.motion.clip import Clip
from amp_isaac.state import Coordinates

_SAMPLE_PERIOD = 1 / 30  # seconds between samples, and to either side for an acceleration
_MAX_SAMPLES = 2000
_CONTACT_HEIGHT = 0.03  # metres: the ground may push on any point below it
_FRICTION_CONE = np.array([[1, 0, 1], [-1, 0, 1], [0, 1, 1], [0, -1, 1.0]])  # its four edges
# The cost of a joint at its limit, where an unbalanced force of the character's weight costs 1.
_TORQUE_COST = 0.1


@functools.lru_cache(CHARACTERS_KEPT)
def _model_of(character: Character) -> mujoco.MjModel:
    return compile_model(character.source)


def torque_ratios(clip: Clip, character: Character) -> Tensor:
    """Return the torque that each joint needs, as a multiple of its limit: [samples, joints].

    The ground reaction forces are those within the friction cone that help most.
    """
    count = min(_MAX_SAMPLES, round(clip.duration / _SAMPLE_PERIOD) + 1)
    times = torch.linspace(0, clip.duration, count, dtype=torch.float64)
    states = clip.sample(times + _SAMPLE_PERIOD * torch.tensor([[-1], [0], [1]]))
    before, now, after = (states.map(itemgetter(step)) for step in range(3))

    def rates(state: Coordinates, quat: Tensor) -> Tensor:
        """Return MuJoCo's `qvel`, whose angular part is in the root frame `quat`."""
        angular = rotations.rotate(rotations.inverse(quat), state.root_ang_vel)
        return torch.cat([state.root_vel, angular, state.joint_vel], -1)

    qpos = torch.cat([now.root_pos, now.root_quat, now.joint_pos], -1).numpy()
    qvel = rates(now, now.root_quat).numpy()
    qacc = (rates(after, now.root_quat) - rates(before, now.root_quat)).numpy() / (
        2 * _SAMPLE_PERIOD
    )
    poses = clip_poses(Pose(now.root_pos, now.root_quat, now.joint_pos), character)
    bottoms = ball_bottoms(character, *poses).double().numpy()

    model = _model_of(character)
    data, limit = mujoco.MjData(model), character.torque_limit.numpy()
    bodies = (character.ball_body + 1).tolist()  # as MuJoCo counts them
    scale = np.concatenate(
        [np.full(6, 1 / (GRAVITY * model.body_mass.sum())), _TORQUE_COST / limit]
    )
    needed, jacobians = np.empty((count, model.nv)), np.empty((len(bodies), 3, model.nv))
    for sample, (points, forces) in enumerate(zip(bottoms, needed)):
        data.qpos, data.qvel, data.qacc = qpos[sample], qvel[sample], qacc[sample]
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        mujoco.mj_rne(model, data, 1, forces)
        touching = np.flatnonzero(points[:, 2] < _CONTACT_HEIGHT).tolist()
        for jacobian, ball in zip(jacobians, touching):
            mujoco.mj_jac(model, data, jacobian, None, points[ball], bodies[ball])
        if touching:
            push = (_FRICTION_CONE @ jacobians[: len(touching)]).reshape(-1, model.nv)
            forces -= nnls((scale * push).T, scale * forces, maxiter=50 * len(push))[0] @ push
    return torch.from_numpy(np.abs(needed[:, 6:]) / limit)

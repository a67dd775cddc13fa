"""Which PD gains an explicit loop can run, such as the one in a robot's controller.

The engines integrate the drives implicitly, which is stable with any gains. An explicit loop holds
the torque `kp (target - q) - kd qdot` for a period `h`. With semi-implicit Euler steps, that is
stable as long as `M - (h kd / 2 + h² kp / 4)` is positive definite, where `M` is the mass matrix.
So the term in brackets, in kg m², is the inertia that a drive needs.

What counts is the inertia that the drive meets while all other joints and the base give way. With
a foot in the air, that is far less than the inertia that the joint carries.
"""

from __future__ import annotations

import mujoco
import numpy as np

from amp_isaac.character.model import Character, compile_model

LOOP_HZ = 500
_PERIOD = 1 / LOOP_HZ
_NEAR_POSES, _FAR_POSES = 32, 128
_NEAR = 0.7  # radians, to each side of the standing pose
# Guessed gains stay stable when multiplied by these: near the standing pose, and in any other.
_NEAR_MARGIN, _FAR_MARGIN = 2.0, 1.2
_GIMBAL_LOCK = 20.0  # a joint in gimbal lock meets this many times less inertia than when standing
_SHRINK = 0.05  # the most that one round takes from a joint
_STIFFNESS_SHARE = 0.5  # the most of a joint's inertia that goes to stiffness


def needed_inertia(stiffness: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """Return the inertia below which the explicit loop diverges, for each pair of gains."""
    return _PERIOD * damping / 2 + _PERIOD**2 * stiffness / 4


def gains_within(
    inertia: np.ndarray, stiffness: np.ndarray, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Lower gains until they need no more than `inertia`.

    Damping goes first, since it needs the most, and stiffness is what holds the robot up.
    """
    stiffness = np.minimum(stiffness, _STIFFNESS_SHARE * inertia * 4 / _PERIOD**2)
    rest = inertia - _PERIOD**2 * stiffness / 4
    return stiffness, np.minimum(damping, rest * 2 / _PERIOD)


def mass_matrix(model: mujoco.MjModel, angles: np.ndarray) -> np.ndarray:
    """Return the mass matrix [6 + joints, 6 + joints] at these joint angles, with the armature."""
    data = mujoco.MjData(model)
    data.qpos[7:] = angles
    mujoco.mj_fwdPosition(model, data)
    matrix = np.zeros((model.nv, model.nv))
    for unit, row in zip(np.eye(model.nv), matrix):
        mujoco.mj_mulM(model, data, row, unit)
    return matrix


def safe_inertia(character: Character, needed: np.ndarray) -> np.ndarray:
    """Return how much of the inertia `needed` [joints] the drives can have, with a margin."""
    standing, random = character.standing.numpy(), np.random.default_rng(0)
    low, high = np.clip(character.joint_range.numpy().T, standing - np.pi, standing + np.pi)
    near = _inverse_masses(character, _near_poses(character))
    far = _inverse_masses(character, random.uniform(low, high, (_FAR_POSES, len(standing))))
    # Where two axes line up with no mass between them, no useful gains are stable.
    is_locked = (far.diagonal(0, 1, 2) > _GIMBAL_LOCK * near[0].diagonal()).any(-1)
    inverses = np.concatenate([_NEAR_MARGIN * near, _FAR_MARGIN * far[~is_locked]])
    return _available_inertia(inverses, needed)


def unstable_joints(character: Character) -> list[str]:
    """List the joints whose drives would chatter or diverge near the standing pose."""
    needed = needed_inertia(
        character.stiffness.double().numpy(), character.damping.double().numpy()
    )
    inverses = _inverse_masses(character, _near_poses(character))
    is_short = _available_inertia(inverses, needed) < needed
    return [joint for joint, short in zip(character.joint_names, is_short) if short]


def _available_inertia(inverses: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Return how much of the inertia `needed` [joints] the drives can have all at once.

    `inverses` holds the inverse mass matrix of each pose. In each round, the joints of every
    diverging mode give up a little, by their share in that mode.
    """
    available = needed.astype(float)
    while True:
        root = np.sqrt(available)
        loads, modes = np.linalg.eigh(root[:, None] * inverses * root)
        # Less need never raises a load, so a pose that is stable once is done with.
        inverses = inverses[loads[:, -1] > 1]
        if not len(inverses):
            return available
        shares = modes.transpose(0, 2, 1)[loads > 1] ** 2
        shares /= shares.max(-1, keepdims=True)
        # A joint that hardly moves in a mode is not its cause.
        available *= 1 - _SHRINK * np.where(shares > 0.2, shares, 0).max(0)


def _near_poses(character: Character) -> np.ndarray:
    """Return joint angles [poses, joints]: the standing pose, and then some around it."""
    standing = character.standing.numpy()
    offsets = np.random.default_rng(0).uniform(-_NEAR, _NEAR, (_NEAR_POSES, len(standing)))
    offsets[0] = 0
    low, high = character.joint_range.numpy().T
    poses: np.ndarray = np.clip(standing + offsets, low, high)
    return poses


def _inverse_masses(character: Character, poses: np.ndarray) -> np.ndarray:
    """Return the joints' block of the inverse mass matrix in the air: [poses, joints, joints]."""
    model = compile_model(character.source)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    model.dof_armature += 1e-12  # so that hinges on one axis leave the matrix invertible
    return np.linalg.inv([mass_matrix(model, pose) for pose in poses])[:, 6:, 6:]

"""Turns the rotations of a character's own skeleton into angles of its hinges."""

from __future__ import annotations

import itertools
import warnings

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from scipy.spatial.transform import Rotation
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.mocap.smoothing import spread_jumps

_WINDINGS = 2 * np.pi * np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_CANDIDATES = 4  # sets of Euler angles that are tried in each frame
MAX_SPEED = 40.0  # rad/s: faster than a back-flip's arm swing
_FREE_SPEED = 8.0  # rad/s at which a hinge may turn, however still the source is
_SPEED_RATIO = 2.5  # by which stacked hinges may turn faster than the joint that they stand for
_RANGE_WEIGHT = 30.0  # a second spent a radian out of range, against a jump of a radian


def top_speed(quat: Tensor, fps: float) -> Tensor:
    """Return the rad/s [frames - 1] past which a hinge jumps, where it follows a chain of joints.

    `quat` [frames, joints, 4] holds their world rotations, starting with the one that carries them.
    """
    local = rotations.multiply(rotations.inverse(quat[:, :-1]), quat[:, 1:])
    speed = rotations.difference(local[:-1], local[1:]).norm(dim=-1).amax(-1) * fps
    nearby = maximum_filter1d(speed.numpy(), 2 * max(1, round(fps / 30)) + 1)
    return (_SPEED_RATIO * torch.from_numpy(nearby)).clamp(_FREE_SPEED, MAX_SPEED)


def is_plain(character: Character, body: int) -> bool:
    """Whether a body has one hinge, or three along its x, y and z axes."""
    axes = character.joint_axis[character.joints_of(body)].abs().numpy()
    return len(axes) == 1 or (len(axes) == 3 and np.allclose(axes.T @ axes, np.eye(3)))


def angles_of(character: Character, body: int, turn: Rotation, fps: float) -> np.ndarray:
    """Return the angles [frames, hinges] that rotate a plain body by `turn` from its zero pose."""
    joints = character.joints_of(body)
    axes, zero = character.joint_axis[joints].numpy(), character.joint_rest[joints].numpy()
    limits = character.joint_range[joints].numpy() - zero[:, None]
    if len(joints) == 3:
        return np.asarray(stacked_angles(turn, axes, limits, fps) + zero)
    middle = limits.clip(-10, 10).mean()  # a range may reach past half a turn
    return np.asarray(
        (turn.as_rotvec() @ axes.T - middle + np.pi) % (2 * np.pi) - np.pi + middle + zero
    )


def stacked_angles(turn: Rotation, axes: np.ndarray, limits: np.ndarray, fps: float) -> np.ndarray:
    """Return angles [frames, 3] of three stacked hinges that stay in range and do not jump.

    A rotation has two sets of Euler angles, each up to whole turns. Dynamic programming finds the
    path through them that moves least and leaves the range least. A full arm circle has no path in
    range, and unwinds once, over a few frames.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # any of the solutions there will do
        first = turn.as_euler("".join("XYZ"[i] for i in np.abs(axes).argmax(1))) * axes.sum(1)
    second = (first * [1, -1, 1] + 2 * np.pi) % (2 * np.pi) - np.pi
    options = (np.stack([first, second], 1)[:, :, None] + _WINDINGS).reshape(len(first), -1, 3)
    excess = np.abs(options - options.clip(*limits.T)).sum(-1)
    nearest = np.argsort(excess + 1e-3 * np.abs(options).sum(-1), 1)[:, :_CANDIDATES]
    options = np.take_along_axis(options, nearest[..., None], 1)
    penalty = np.take_along_axis(excess, nearest, 1) * _RANGE_WEIGHT / fps

    moves = np.abs(options[1:, :, None] - options[:-1, None]).sum(-1)  # [frames - 1, to, from]
    cost, origins = penalty[0], []
    for move, stay in zip(moves, penalty[1:]):
        origins.append((cost + move).argmin(1))
        cost = (cost + move).min(1) + stay
    path = [cost.argmin()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return spread_jumps(options[np.arange(len(options)), path[::-1]], MAX_SPEED / fps)

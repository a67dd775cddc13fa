"""Turns the rotations of a character's own skeleton into angles of its hinges."""

from __future__ import annotations

import itertools
import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.motion.clip import Clip

_WINDINGS = 2 * np.pi * np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_CANDIDATES = 4
_MAX_SPEED = 40.0  # rad/s: faster than a back-flip's arm swing
_RANGE_WEIGHT = 30.0  # a second spent a radian out of range, against a jump of a radian


def clip_from_rotations(
    name: str,
    fps: float,
    loop: bool,
    root_pos: np.ndarray,
    local: dict[str, Rotation],
    character: Character,
) -> Clip:
    """`local` holds each body's rotation in its parent's frame, by the character's body names."""
    moving = [0, *sorted(set(character.joint_body))]
    missing = [character.body_names[b] for b in moving if character.body_names[b] not in local]
    if missing:
        raise ClipError(
            f"its skeleton lacks these bodies of {character.name}: {', '.join(missing)}"
        )
    joint_pos = np.zeros((len(root_pos), len(character.joint_names)))
    for body in moving[1:]:
        joints, body_name = character.joints_of(body), character.body_names[body]
        rest = Rotation.from_quat(character.body_rotation[body, [1, 2, 3, 0]].numpy())
        turn = rest.inv() * local[body_name]
        axes, zero = character.joint_axis[joints].numpy(), character.joint_rest[joints].numpy()
        limits = character.joint_range[joints].numpy() - zero[:, None]
        if len(joints) == 1:
            angles = turn.as_rotvec() @ axes.T
        elif len(joints) == 3 and np.allclose(np.abs(axes).T @ np.abs(axes), np.eye(3)):
            angles = stacked_angles(turn, axes, limits, fps)
        else:
            raise ClipError(f"{body_name} needs one hinge, or three along its x, y and z axes")
        joint_pos[:, joints] = angles + zero
    root_quat = local[character.body_names[0]].as_quat()[:, [3, 0, 1, 2]]
    return Clip.from_arrays(name, fps, loop, root_pos, root_quat, joint_pos)


def stacked_angles(turn: Rotation, axes: np.ndarray, limits: np.ndarray, fps: float) -> np.ndarray:
    """Angles [frames, 3] of three stacked hinges that stay in range and do not jump.

    A rotation has two sets of Euler angles, each up to whole turns. This takes the path through
    them that moves least and leaves the range least. A full arm circle has no path in range, and
    unwinds once, over a few frames.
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
    return _spread_jumps(options[np.arange(len(options)), path[::-1]], _MAX_SPEED / fps)


def _spread_jumps(angles: np.ndarray, step: float) -> np.ndarray:
    """Make ramps, of at most `step` a frame, out of jumps. Slower motion is left as it is."""
    slope = step * np.arange(len(angles))[:, None]

    def floor_of(values: np.ndarray) -> np.ndarray:
        forward = np.minimum.accumulate(values - slope) + slope
        backward = np.minimum.accumulate((values + slope)[::-1])[::-1] - slope
        return np.minimum(forward, backward)

    return (floor_of(angles) - floor_of(-angles)) / 2

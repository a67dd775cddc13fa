"""Checks a frame rate that a file does not state against what gravity does to its motion.

In flight the centre of mass falls at g, which gives the rate. A leg swings like a pendulum, in a
time that varies little with the gait, which gives it within about half. A motion with neither,
such as standing or crawling, fits any rate.
"""

from __future__ import annotations

import math

import numpy as np

from amp_isaac.character.kinematics import (
    ball_bottoms,
    body_poses,
    centre_of_mass,
    standing_height,
)
from amp_isaac.character.model import Character
from amp_isaac.mocap.support import GRAVITY, runs_of
from amp_isaac.motion.clip import Clip

_MAX_FRAMES = 6000
_FLYING = 0.05  # the least height of a flight, as a share of the standing height
_MIN_FLIGHT_FRAMES = 5
_MIN_FIT = 0.98  # the share of a flight's curve that a parabola explains
_FLIGHT_TOLERANCE = 1.35  # Retargeting to a smaller robot weakens gravity.
_MIN_STRIDE = 0.3  # as a share of the standing height
_MIN_SWINGS = 2
_SWING_TIMES = (
    0.5,
    2.6,
)  # in units of sqrt(standing height / g). A run's is about 1, and a walk's 1.8.


def objection(clip: Clip, character: Character) -> str | None:
    """Say what in a clip's motion speaks against its frame rate, if anything does."""
    clip = clip.cut(slice(_MAX_FRAMES))
    poses = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)
    points, size = ball_bottoms(character, *poses).numpy(), standing_height(character)
    heights = centre_of_mass(character, *poses)[:, 2].double().numpy()
    rates = _flight_rates(heights, points[..., 2].min(-1), size)
    if any(abs(math.log(rate / clip.fps)) < math.log(_FLIGHT_TOLERANCE) for rate in rates):
        return None
    # A climb onto a box and down again can pass for a slow flight, so the steps have a say first.
    swings = _swing_frames(poses[0][:, character.roles.get("foot", [])].numpy(), size)
    if len(swings) >= _MIN_SWINGS:
        seconds, (shortest, longest) = float(np.median(swings)) / clip.fps, _SWING_TIMES
        if shortest < seconds / math.sqrt(size / GRAVITY) < longest:
            return None
        return f"a leg would take {seconds:.2g} s to swing"
    if rates:
        return f"it would fall at {GRAVITY * (clip.fps / min(rates)) ** 2:.1f} m/s^2 in flight"
    return None


def _flight_rates(centre: np.ndarray, lowest: np.ndarray, size: float) -> list[float]:
    """Return the frame rate that each flight gives, from two heights [frames] of the body."""
    rates = []
    for run in runs_of(lowest > np.quantile(lowest, 0.2) + _FLYING * size):
        frames, path = np.arange(run.stop - run.start), centre[run]
        if len(frames) < _MIN_FLIGHT_FRAMES or path.argmax() in (0, frames[-1]):
            continue
        line, parabola = (np.polyfit(frames, path, degree) for degree in (1, 2))
        curve, miss = (np.square(path - np.polyval(fit, frames)).sum() for fit in (line, parabola))
        if parabola[0] < 0 and miss < (1 - _MIN_FIT) * curve:
            rates.append(math.sqrt(GRAVITY / (-2 * parabola[0])))
    return rates


def _swing_frames(feet: np.ndarray, size: float) -> list[int]:
    """Count the frames of each stride in which one of two feet [frames, 2, 3] outruns the other."""
    if feet.shape[1] != 2:
        return []
    steps = np.linalg.norm(np.diff(feet[..., :2], axis=0), axis=-1).T
    counts = []
    for own, other in (steps, steps[::-1]):
        for run in runs_of(own > other):
            if own[run].sum() > _MIN_STRIDE * size:
                counts.append(int((own[run] > own[run].max() / 5).sum()))
    return counts

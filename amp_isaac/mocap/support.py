"""Measurements that repair and the audit share: a clip's poses, and what it stands on."""

from __future__ import annotations

import functools

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from amp_isaac.character.batch_poses import BatchPoses
from amp_isaac.character.ik import CHARACTERS_KEPT, Pose
from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.motion.clip import Clip

_SPEED_HZ = 30  # Speeds are measured across 1/30 s, which evens out the noise of a fast capture.
GRAVITY = 9.81  # m/s^2
_STEP_SECONDS = 0.75  # within which, before or after, some foot is down
_CHUNK = 4096  # frames at a time, which bounds the memory
_kinematics = functools.lru_cache(CHARACTERS_KEPT)(BatchPoses)


@functools.lru_cache(CHARACTERS_KEPT)
def size_of(character: Character) -> float:
    """Return the standing height of the root, to which distances and speeds are scaled."""
    return standing_height(character)


def clip_poses(clip: Clip | Pose, character: Character) -> tuple[Tensor, Tensor]:
    """Return the bodies' world positions [frames, bodies, 3] and rotations [frames, bodies, 4]."""
    parts = (part.split(_CHUNK) for part in (clip.root_pos, clip.root_quat, clip.joint_pos))
    pos, quat = zip(*map(_kinematics(character), *parts))
    return torch.cat(pos).contiguous(), torch.cat(quat).contiguous()


def above_local_floor(heights: Tensor, fps: float) -> Tensor:
    """Return `heights` [frames] less the lowest of them within a step's time, even on stairs."""
    window = 2 * round(_STEP_SECONDS * fps) + 1
    return heights - torch.from_numpy(ndimage.minimum_filter1d(heights.numpy(), window))


def runs_of(mask: Tensor | np.ndarray) -> list[slice]:
    """List the runs of consecutive true frames."""
    return [run for (run,) in ndimage.find_objects(ndimage.label(np.asarray(mask))[0])]


def speed_span(fps: float, frames: int) -> int:
    """Return the number of frames across which to measure a speed, in a motion of `frames`."""
    return max(1, min(round(fps / _SPEED_HZ), frames - 1))


def support_velocity(points: Tensor, span: int, fps: float) -> Tensor:
    """Return the horizontal velocity of whichever of `points` [frames, n, 3] is lowest.

    It is measured across `span` frames: [frames - span, 2].
    """
    lowest = (points[span:, :, 2] + points[:-span, :, 2]).argmin(-1)
    return (points[span:] - points[:-span])[torch.arange(len(lowest)), lowest, :2] * fps / span

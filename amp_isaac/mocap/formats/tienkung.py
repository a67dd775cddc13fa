"""TienKung-Lab's robot clips: JSON with AMP_for_hardware's keys, z up, Euler angles, no names.

A frame is the root's position, its angles about the moving x, y and z axes, the joints, and then
the rates of all those.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import joint_clips, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES, KEYS = "TienKung-Lab", (".txt", ".json"), ("frames", "frameduration")
_ROOT_VALUES = 6
_USUAL_RATES = (24, 30, 60, 90, 120)  # whose frame durations its converter rounds


def fits(content: dict[str, Any]) -> bool:
    """Whether a frame has two equal halves. AMP_for_hardware's has an odd length."""
    frames = content.get("frames")
    first = frames[0] if isinstance(frames, list) and frames else None
    return isinstance(first, list) and len(first) > 2 * _ROOT_VALUES and len(first) % 2 == 0


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Clip:
    """Read a clip of `motion_visualization`, and refuse the features of `motion_amp_expert`."""
    frames, duration = validation.table_of(content["frames"]), float(content["frameduration"])
    if not duration > 0:
        raise ClipError("its FrameDuration must be positive")
    half = frames.shape[1] // 2
    count = half - _ROOT_VALUES
    if _rate_fit(frames, 0, count, count) > max(_rate_fit(frames, _ROOT_VALUES, half, count), 0.5):
        raise ClipError(
            "it holds the features of motion_amp_expert, with no root pose. Use the file of the "
            "same name under motion_visualization"
        )
    rounded = (fps for fps in _USUAL_RATES if duration in (round(1 / fps, 3), round(1 / fps, 4)))
    fps = next(rounded, 1 / duration)
    pos, euler, dofs = np.split(frames[:, :half], [3, _ROOT_VALUES], 1)
    quat, mapping = Rotation.from_euler("XYZ", euler).as_quat(), replace(mapping, quaternion="xyzw")
    dofs, _ = joint_clips.ordered(dofs, character, mapping, pos, quat, fps)
    wraps = validation.choice("LoopMode", content.get("loopmode", "clamp"), "clamp", "wrap")
    loop = wraps == "wrap" and joint_clips.closes(np.abs(dofs[-1] - dofs[0]), dofs)
    return joint_clips.clip_of(character, mapping, fps, loop, pos, quat, "xyzw", dofs)


def _rate_fit(frames: np.ndarray, first: int, shift: int, count: int) -> float:
    """Return the cosine between the changes of `count` columns and those `shift` further on."""
    changes = np.diff(frames[:, first : first + count], axis=0).ravel()
    rates = frames[:-1, first + shift : first + shift + count].ravel()
    return float(changes @ rates / (np.linalg.norm(changes) * np.linalg.norm(rates) + 1e-12))

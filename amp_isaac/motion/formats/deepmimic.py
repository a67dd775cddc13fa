"""DeepMimic's humanoid clips: JSON in a `.txt`, y up, quaternions wxyz.

The joint order is that of the humanoid in xbpeng/DeepMimic.
"""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.motion.checks import frames_of, unit_quaternions
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.hinges import clip_from_rotations

SUFFIX = ".txt"
_LIMB = {"thigh": 4, "shin": 1, "foot": 4, "upper_arm": 4, "lower_arm": 1}
# Each body's columns, after the duration and the root position: a quaternion or one angle.
_WIDTHS = {
    "pelvis": 4,
    "torso": 4,
    "head": 4,
    **{f"{side}_{body}": width for side in ("right", "left") for body, width in _LIMB.items()},
}
_FRAME_WIDTH = 4 + sum(_WIDTHS.values())
_Y_UP_TO_Z_UP = Rotation.from_euler("x", 90, degrees=True)


def read(path: Path, character: Character) -> Clip:
    data = json.loads(path.read_bytes())
    if not isinstance(data, dict) or "Frames" not in data:
        raise ClipError("it is not a DeepMimic clip: it has no `Frames`")
    for index, frame in enumerate(data["Frames"]):
        if len(frame) != _FRAME_WIDTH:
            raise ClipError(
                f"frame {index} has {len(frame)} values, and the humanoid's has {_FRAME_WIDTH}"
            )
    loop = str(data.get("Loop", "none")).lower()
    if loop not in ("wrap", "none"):
        raise ClipError(f"`Loop` is {data['Loop']!r}, not 'wrap' or 'none'")
    frames = frames_of("Frames", np.reshape(data["Frames"], (-1, _FRAME_WIDTH)), _FRAME_WIDTH)
    durations = frames[:-1, 0]  # the last frame's own is unused, and often 0
    if durations.min() <= 0:
        raise ClipError(f"frame {durations.argmin()} has a duration of {durations.min()}")

    # Each frame has its own duration, and a clip has one rate.
    times = np.concatenate([[0], durations.cumsum()])
    even = np.linspace(0, times[-1], len(times))
    root_pos = np.stack([np.interp(even, times, axis) for axis in frames[:, 1:4].T], -1)
    local = {}
    columns = np.split(frames[:, 4:], np.cumsum(list(_WIDTHS.values()))[:-1], axis=1)
    for body, values in zip(_WIDTHS, columns):
        if values.shape[1] == 1:
            turn = Rotation.from_rotvec(values * [0, 0, 1])
        else:
            turn = Rotation.from_quat(unit_quaternions(body, values)[:, [1, 2, 3, 0]])
        local[body] = _Y_UP_TO_Z_UP * Slerp(times, turn)(even) * _Y_UP_TO_Z_UP.inv()
    fps = len(durations) / times[-1]
    return clip_from_rotations(
        path.stem, fps, loop == "wrap", _Y_UP_TO_Z_UP.apply(root_pos), local, character
    )

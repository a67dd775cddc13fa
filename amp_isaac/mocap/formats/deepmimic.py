"""DeepMimic's humanoid and dog clips: JSON, y up, quaternions wxyz."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import skeletons, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.root_order import require_order
from amp_isaac.mocap.take import Take

NAME, SUFFIXES, KEYS = "DeepMimic", (".txt", ".json"), ("frames",)
_Y_UP_TO_Z_UP = Rotation.from_euler("x", 90, degrees=True)


def _sides(sides: str, **widths: int) -> dict[str, int]:
    return {f"{side}_{body}": width for side in sides.split() for body, width in widths.items()}


# Each body's columns, after the duration and the root position: a quaternion or one angle.
_HUMANOID = {
    **dict.fromkeys(["pelvis", "torso", "head"], 4),
    **_sides("right left", thigh=4, shin=1, foot=4, upper_arm=4, lower_arm=1),
}
_DOG = {
    **dict.fromkeys(["root", "spine0", "spine1", "neck", "head"], 4),
    **_sides("left right", shoulder=4, forearm=1, hand=4, finger=4),
    **_sides("left right", upper_leg=4, leg=1, foot=4, toe=4),
    **dict.fromkeys(["tail0", "tail1"], 4),
}
_LAYOUTS = {44: (skeletons.HUMANOID, _HUMANOID), 84: (skeletons.DOG, _DOG)}


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read a clip as a take of the humanoid or the dog, resampled to an even frame rate."""
    frames = validation.table_of(content["frames"], {44: "the humanoid", 84: "the dog"})
    skeleton, widths = _LAYOUTS[frames.shape[1]]
    loop = validation.choice("Loop", content.get("loop", "none"), "none", "wrap") == "wrap"
    durations = frames[:-1, 0]  # the last frame's own is unused, and often 0
    if durations.min() <= 0:
        raise ClipError(f"frame {durations.argmin()} has a duration of {durations.min()}")

    columns = dict(zip(widths, np.split(frames[:, 4:], np.cumsum([*widths.values()])[:-1], 1)))
    balls = [body for body, width in widths.items() if width == 4]
    quats = validation.joint_quaternions(np.stack([columns[b] for b in balls], 1), "wxyz", mapping)
    turns = {
        body: Rotation.from_quat(q[:, [1, 2, 3, 0]]) for body, q in zip(balls, quats.swapaxes(0, 1))
    }
    # Each frame has its own duration, and a take has one rate.
    times = np.concatenate([[0], durations.cumsum()])
    even = np.linspace(0, times[-1], len(times))
    root_pos = np.stack([np.interp(even, times, axis) for axis in frames[:, 1:4].T], -1)
    local = {}
    for body, values in columns.items():
        turn = turns[body] if body in turns else Rotation.from_rotvec(values * [0, 0, 1])
        local[body] = _Y_UP_TO_Z_UP.apply(Slerp(times, turn)(even).as_rotvec())
    fps = len(durations) / times[-1]
    root_pos, root = _Y_UP_TO_Z_UP.apply(root_pos), balls[0]

    def points(quats: np.ndarray) -> Tensor:
        spin = _Y_UP_TO_Z_UP.apply(Rotation.from_quat(quats[:, [1, 2, 3, 0]]).as_rotvec())
        return skeletons.posed(skeleton, fps, loop, root_pos, {**local, root: spin}).pos

    require_order(columns[root], "wxyz", mapping, points, fps, up="y")
    return skeletons.posed(skeleton, fps, loop, root_pos, local)

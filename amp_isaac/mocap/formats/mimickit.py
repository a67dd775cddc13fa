"""MimicKit's clips: a pickled dict, z up, rotations as exponential maps, no joint names."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.model import Character
from amp_isaac.mocap.formats import joint_clips, skeletons, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.retarget.hinges import stacked_angles
from amp_isaac.mocap.take import Take
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES, KEYS = "MimicKit", (".pkl",), ("loop_mode", "fps", "frames")
_ROOT_VALUES = 6
_COUNTS = [count for *_, count in skeletons.HUMANOID_DOFS]
_HUMANOID_VALUES = sum(_COUNTS)
_HUMANOID_MAPS = [[*range(end - 3, end)] for end, n in zip(np.cumsum(_COUNTS), _COUNTS) if n == 3]


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take | Clip:
    """Read a take of MimicKit's humanoid, or else a clip of the character's joints in order."""
    fps = float(content["fps"])
    wraps = validation.choice("loop_mode", content["loop_mode"], "0", "1") == "1"
    width = len(content["frames"][0]) if len(content["frames"]) else 0
    balls = [j for j in map(character.joints_of, range(len(character.body_names))) if len(j) == 3]
    is_own = mapping.character or (len(character.joint_names) == _HUMANOID_VALUES and not balls)
    is_humanoid = width == _ROOT_VALUES + _HUMANOID_VALUES and not is_own
    maps = _HUMANOID_MAPS if is_humanoid else balls
    frames = _frames(content["frames"], maps)
    pos, spin, dofs = np.split(frames, [3, _ROOT_VALUES], 1)
    if is_humanoid:
        loop = wraps and _closes(dofs, maps)
        return skeletons.posed(skeletons.HUMANOID, fps, loop, pos, _humanoid(spin, dofs))
    quat = Rotation.from_rotvec(spin).as_quat()[:, [3, 0, 1, 2]]
    if balls:  # no other tool's order has exponential maps
        dofs = joint_clips.in_stated_order(dofs, character, mapping)
    else:
        stated = replace(mapping, quaternion="wxyz")
        dofs, _ = joint_clips.ordered(dofs, character, stated, pos, quat, fps)
    loop = wraps and _closes(dofs, balls)
    for joints in balls:
        axes, limits = character.joint_axis[joints].numpy(), character.joint_range[joints].numpy()
        dofs[:, joints] = stacked_angles(Rotation.from_rotvec(dofs[:, joints]), axes, limits, fps)
    return Clip.from_arrays("", fps, loop, pos, quat, dofs)


def _frames(rows: Any, maps: list[list[int]]) -> np.ndarray:
    """Validate the frames. `maps` lists the joint values that are exponential maps.

    A converter that divides by a zero angle leaves three NaNs, which MimicKit reads as no rotation.
    """
    if len({len(row) for row in rows}) == 1:
        rows = np.array(rows, dtype=float)
        for columns in np.array([[-3, -2, -1], *maps]) + _ROOT_VALUES:
            if columns.max() < rows.shape[1]:
                rows[np.ix_(np.isnan(rows[:, columns]).all(1), columns)] = 0
    return validation.table_of(rows)


def _closes(dofs: np.ndarray, maps: list[list[int]]) -> bool:
    gaps = np.abs(dofs[-1] - dofs[0])
    for joints in maps:
        first, last = (Rotation.from_rotvec(dofs[frame, joints]) for frame in (0, -1))
        gaps[joints] = (first.inv() * last).magnitude()
    return joint_clips.closes(gaps, dofs)


def _humanoid(spin: np.ndarray, dofs: np.ndarray) -> dict[str, np.ndarray]:
    """Convert the rotations of MimicKit's humanoid to rotation vectors on `skeletons.HUMANOID`.

    MimicKit's zero pose holds the arms out, and there its elbows turn about z.
    """
    turns = {**skeletons.humanoid_turns(dofs), "pelvis": spin}
    for side, sign in (("left", 1), ("right", -1)):
        raised = Rotation.from_rotvec([sign * np.pi / 2, 0, 0])
        shoulder = Rotation.from_rotvec(turns[f"{side}_upper_arm"]) * raised
        turns[f"{side}_upper_arm"] = shoulder.as_rotvec()
        turns[f"{side}_lower_arm"] = sign * turns[f"{side}_lower_arm"]
    return turns

"""poselib's `SkeletonMotion`: a pickled dict in a `.npy`, z up, quaternions xyzw."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.motion import pickles
from amp_isaac.motion.checks import frames_of, unit_quaternions
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.hinges import clip_from_rotations

SUFFIX = ".npy"
_KEYS = ("rotation", "root_translation", "skeleton_tree", "is_local", "fps")
_BONE_TOLERANCE = 0.05  # metres


def read(path: Path, character: Character) -> Clip:
    data = _load_dict(path)
    missing = [key for key in _KEYS if key not in data]
    if missing:
        raise ClipError(f"it is not a poselib motion: it lacks {', '.join(missing)}")
    tree = data["skeleton_tree"]
    names, parents = list(tree["node_names"]), tree["parent_indices"]["arr"]
    _check_bones(names, tree["local_translation"]["arr"], character)
    root_pos = frames_of("root_translation", data["root_translation"]["arr"], 3)
    quats = frames_of("rotation", data["rotation"]["arr"], len(names), 4, count=len(root_pos))
    turns = [Rotation.from_quat(q) for q in unit_quaternions("rotation", quats).swapaxes(0, 1)]
    if not data["is_local"]:
        turns = [turn if up < 0 else turns[up].inv() * turn for turn, up in zip(turns, parents)]
    local = dict(zip(names, turns))
    return clip_from_rotations(path.stem, float(data["fps"]), False, root_pos, local, character)


def _load_dict(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        data = pickles.load_data(file) if dtype.hasobject and shape == () else None
    if not isinstance(data, dict):
        raise ClipError("it holds a plain array, not a poselib motion")
    return data


def _check_bones(names: list[str], offsets: np.ndarray, character: Character) -> None:
    """The same rotations give the same pose only on a skeleton with the same zero pose."""
    for name, ours in zip(character.body_names[1:], character.body_offset[1:].numpy()):
        if name in names:
            gap = np.linalg.norm(offsets[names.index(name)] - ours)
            if not gap <= _BONE_TOLERANCE:
                raise ClipError(
                    f"its skeleton is not that of {character.name}: "
                    f"in the zero pose, the bone to {name} is {gap:.2f} m off"
                )

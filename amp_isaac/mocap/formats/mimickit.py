"""MimicKit's clips: a pickled dict, z up, rotations as exponential maps, no joint names."""

from __future__ import annotations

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


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take | Clip:
    """Read a take of MimicKit's humanoid, or else a clip of the character's joints in order."""
    frames = validation.table_of(content["frames"])
    fps, loop = (
        float(content["fps"]),
        validation.choice("loop_mode", content["loop_mode"], "0", "1") == "1",
    )
    pos, spin, dofs = np.split(frames, [3, 6], 1)
    balls = [j for j in map(character.joints_of, range(len(character.body_names))) if len(j) == 3]
    is_own = mapping.character or (len(character.joint_names) == 28 and not balls)
    if dofs.shape[1] == 28 and not is_own:
        return skeletons.posed(skeletons.HUMANOID, fps, loop, pos, _humanoid(spin, dofs))
    dofs = joint_clips.in_order(dofs, character, mapping)
    for joints in balls:
        axes, limits = character.joint_axis[joints].numpy(), character.joint_range[joints].numpy()
        dofs[:, joints] = stacked_angles(Rotation.from_rotvec(dofs[:, joints]), axes, limits, fps)
    return Clip.from_arrays(
        "", fps, loop, pos, Rotation.from_rotvec(spin).as_quat()[:, [3, 0, 1, 2]], dofs
    )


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

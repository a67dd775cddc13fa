"""BeyondMimic's, mjlab's and holosoma's robot clips: a `.npz`, z up, quaternions wxyz.

holosoma names its joints, and puts the root's pose before them. The others name nothing, and the
positions of their bodies show the order of the joints.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import joint_clips, joint_order, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.motion.clip import Clip, check_timing

NAME, SUFFIXES = "BeyondMimic, mjlab or holosoma", (".npz",)
KEYS = ("fps", "joint_pos", "body_pos_w", "body_quat_w")
_ROOT_VALUES = 7
_SAMPLES = 40  # frames in which bodies are compared
_SAME_PLACE = 0.02  # the mean gap between two models of one robot, in standing heights
_ROUNDING = 1e-4  # metres


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Clip:
    """Read a clip of the character's joints, by name or else by where they put the bodies."""
    fps, dofs = np.asarray(content["fps"]).item(), validation.table_of(content["joint_pos"])
    check_timing(len(dofs), mapping.fps or fps)
    names = [str(name) for name in content.get("joint_names", [])]
    count = np.shape(content["body_pos_w"])[1]
    validation.check_joint_count(count)
    bodies = validation.frames_of("body_pos_w", content["body_pos_w"], count, 3, count=len(dofs))
    if dofs.shape[1] == len(mapping.columns or names or character.joint_names) + _ROOT_VALUES:
        pos, quat, dofs = np.split(dofs, [3, _ROOT_VALUES], 1)
    else:
        quats = validation.frames_of(
            "body_quat_w", content["body_quat_w"], count, 4, count=len(dofs)
        )
        root = int(count > 1 and not bodies[:, 0].any() and np.ptp(quats[:, 0], axis=0).max() == 0)
        pos, quat = bodies[:, root], quats[:, root]  # MuJoCo's body 0 is the world

    if names and not mapping.columns:
        dofs = validation.frames_of("joint_pos", dofs, len(names))
        dofs = joint_clips.by_name(dofs, names, character)
    else:
        dofs = joint_clips.in_stated_order(dofs, character, mapping)
        if not mapping.columns:
            order, quaternion = _orders(character, pos, quat, dofs, bodies, mapping)
            dofs = joint_order.reordered(dofs, character, order)
            mapping = replace(mapping, quaternion=quaternion)
    return joint_clips.clip_of(character, mapping, fps, False, pos, quat, "wxyz", dofs, either=True)


def _orders(
    character: Character,
    pos: np.ndarray,
    quat: np.ndarray,
    dofs: np.ndarray,
    bodies: np.ndarray,
    mapping: MappingFile,
) -> tuple[str, str]:
    """Return the orders of the joints and of the quaternions that put the bodies where they are."""
    frames, scale = slice(None, None, max(len(dofs) // _SAMPLES, 1)), mapping.scale or 1
    theirs, gaps = torch.tensor(scale * (bodies - pos[:, None])[frames], dtype=torch.float32), {}
    for quaternion in [mapping.quaternion] if mapping.quaternion else ["wxyz", "xyzw"]:
        quats = validation.as_wxyz("the root's rotation", quat, quaternion)[frames]
        for order, columns in joint_order.known_orders(character).items():
            ours = joint_clips.points_of(character, 0 * pos[frames], dofs[frames, columns])(quats)
            apart = (ours[:, :, None] - theirs[:, None]).norm(dim=-1).mean(0)
            # Either may have bodies that the other lacks.
            gaps[order, quaternion] = float(min(apart.amin(0).mean(), apart.amin(1).mean()))
    least = min(gaps.values())
    if least > _SAME_PLACE * standing_height(character):
        raise ClipError(
            f"in every known joint order, its bodies are {100 * least:.0f} cm or more from those "
            f"of {character.name}. Is it another robot's? {joint_order.NAME_COLUMNS}"
        )
    return next(key for key, gap in gaps.items() if gap <= least + _ROUNDING)

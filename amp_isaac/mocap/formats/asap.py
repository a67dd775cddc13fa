"""ASAP's and PBHC's robot clips: a joblib file of named clips, z up, quaternions xyzw."""

from __future__ import annotations

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np

from amp_isaac.character.model import Character
from amp_isaac.mocap.formats import joint_clips, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES, KEYS = "ASAP", (".pkl",), ()
_log = logging.getLogger(__name__)
_CLIP_KEYS = {"fps", "root_trans_offset", "root_rot", "dof"}
# The joints that smaller versions of a robot lock, as in the two Unitree G1s with 23.
_LOCKED = ("wrist", "waist_(roll|pitch)|wrist_(pitch|yaw)")


def fits(content: dict[str, Any]) -> bool:
    return bool(_clips(content))


def animations(content: dict[str, Any]) -> list[str]:
    return list(_clips(content))


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Clip:
    """Read one of the file's clips. Joints that its robot had locked keep their standing angles."""
    clips = _clips(content)
    clip = list(clips.values())[validation.chosen_animation(list(clips), mapping)]
    dofs = validation.table_of(clip["dof"])
    pos = validation.frames_of("root_trans_offset", clip["root_trans_offset"], 3, count=len(dofs))
    quat = validation.frames_of("root_rot", clip["root_rot"], 4, count=len(dofs))
    fps = np.asarray(clip["fps"]).item()
    moving = None if mapping.columns else _moving_joints(dofs, clip.get("pose_aa"), character)
    if moving:
        locked = [name for j, name in enumerate(character.joint_names) if j not in moving]
        _log.info("It lacks %s, which stay still.", ", ".join(locked))
        whole = np.tile(character.standing.double().numpy(), (len(dofs), 1))
        whole[:, moving] = dofs
        dofs, mapping = whole, replace(mapping, columns=character.joint_names)
    dofs, _ = joint_clips.ordered(dofs, character, mapping, pos, quat, fps)
    return joint_clips.clip_of(character, mapping, fps, False, pos, quat, "xyzw", dofs, either=True)


def _clips(content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    listed = {"motion": content} if set(content) >= _CLIP_KEYS else content
    return {k: v for k, v in listed.items() if isinstance(v, dict) and set(v) >= _CLIP_KEYS}


def _moving_joints(dofs: np.ndarray, turns: Any, character: Character) -> list[int] | None:
    """Find the character's joints that a clip with fewer holds, or None if it is no such clip.

    `turns` has the root's rotation vector and then each column's, which shows the joint's axis.
    """
    count = dofs.shape[1]
    if count >= len(character.joint_names) or np.ndim(turns) != 3 or np.shape(turns)[1] <= count:
        return None
    for locked in _LOCKED:
        joints = [j for j, name in enumerate(character.joint_names) if not re.search(locked, name)]
        if len(joints) == count and np.allclose(
            dofs[..., None] * character.joint_axis[joints].numpy(),
            np.asarray(turns)[:, 1 : count + 1],
            atol=0.01,
        ):
            return joints
    return None

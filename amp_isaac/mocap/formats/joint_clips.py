"""Builds clips from formats that hold a robot's joint angles, binding columns to its joints."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from amp_isaac.character.kinematics import body_poses, standing_height
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import joint_order, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.root_order import Points, chosen_order, require_order
from amp_isaac.motion.clip import Clip, check_timing

_log = logging.getLogger(__name__)
_MAX_SEAM = math.radians(30)
_FILLER_WORDS = ("q", "qpos", "joint", "dof", "pos", "angle", "rad", "radians", "deg", "degrees")
_OTHER_ROBOT = "Use its robot as the character, or name that as `character` in a mapping file"


def _bare_name(name: str) -> str:
    """Strip from a joint's name what differs between tools: case, separators, units and `joint`."""
    words = re.split(r"[\W_]+", re.sub(r"[(\[].*", "", name.lower()))
    return re.sub("joint$", "", "".join(word for word in words if word not in _FILLER_WORDS))


def by_name(dofs: np.ndarray, names: Sequence[str], character: Character) -> np.ndarray:
    """Reorder columns of joint angles with these `names` into the character's order."""
    theirs, ours = [*map(_bare_name, names)], [*map(_bare_name, character.joint_names)]
    if sorted(theirs) != sorted(ours):
        shown = dict(zip(theirs + ours, [*names, *character.joint_names]))
        odd = sorted(shown[name] for name in set(theirs) ^ set(ours)) or ["a repeated name"]
        raise ClipError(
            f"its joints differ from those of {character.name} in {', '.join(odd[:4])}. "
            f"{_OTHER_ROBOT}. `columns` there renames a table's joints"
        )
    return dofs[:, [theirs.index(name) for name in ours]]


def in_stated_order(dofs: np.ndarray, character: Character, mapping: MappingFile) -> np.ndarray:
    """Bind columns that have no names, in the mapping file's order or else in the model's."""
    names = mapping.columns or character.joint_names
    if dofs.shape[1] != len(names):
        owner = "the mapping's `columns`" if mapping.columns else character.name
        raise ClipError(
            f"it has {dofs.shape[1]} joints, and {owner} has {len(names)}. {_OTHER_ROBOT}"
        )
    return by_name(dofs, names, character)


def ordered(
    dofs: np.ndarray,
    character: Character,
    mapping: MappingFile,
    root_pos: np.ndarray,
    root_quat: np.ndarray,
    fps: float,
) -> tuple[np.ndarray, str]:
    """Bind columns that have no names, in the mapping file's order or else the one that fits.

    The arrays are as the file has them. Returns the columns in the character's order, and which of
    the known orders they were in.
    """
    dofs = in_stated_order(dofs, character, mapping)
    if mapping.columns:
        return dofs, joint_order.MODEL_ORDER
    fps = mapping.fps or fps
    check_timing(len(dofs), fps)
    readings = [mapping.quaternion] if mapping.quaternion else list(validation.OTHER_ORDER)
    quats = [validation.as_wxyz("the root's rotation", root_quat, order) for order in readings]
    order = joint_order.likeliest(dofs, character, root_pos * (mapping.scale or 1), quats, fps)
    return joint_order.reordered(dofs, character, order), order


def closes(gaps: np.ndarray, dofs: np.ndarray) -> bool:
    """Whether a clip that is marked as a loop is a cycle. Some converters mark every clip so.

    `gaps` holds the radians between each joint's first and last pose, and `dofs` all frames.
    """
    if gaps.max() <= _MAX_SEAM + np.median(np.abs(np.diff(dofs, axis=0)).max(1)):
        return True
    _log.info(
        "It is marked as a loop, but its ends are %.0f degrees apart, so it does not loop unless "
        "asked to.",
        math.degrees(gaps.max()),
    )
    return False


def points_of(character: Character, root_pos: np.ndarray, dofs: np.ndarray) -> Points:
    """Make the function from root rotations to body positions that `root_order` needs."""

    def points(quats: np.ndarray) -> torch.Tensor:
        arrays = (torch.tensor(a, dtype=torch.float32) for a in (root_pos, quats, dofs))
        return body_poses(character, *arrays)[0]

    return points


def clip_of(
    character: Character,
    mapping: MappingFile,
    fps: float,
    loop: bool,
    root_pos: np.ndarray,
    root_quat: np.ndarray,
    order: str,
    dofs: np.ndarray,
    either: bool = False,
) -> Clip:
    """Build a clip from a file's arrays, after checking its quaternion order and up axis.

    Args:
        character: The character whose joints the file holds.
        mapping: What the user has stated. Its scale and quaternion order are applied here.
        fps: Frames in a second.
        loop: Whether the last frame is the first of the next cycle.
        root_pos: The root's position: [frames, 3].
        root_quat: The root's rotation, as the file has it: [frames, 4].
        order: The order that the format prescribes for `root_quat`, `wxyz` or `xyzw`.
        dofs: Joint angles in radians, in the character's order: [frames, joints].
        either: Whether some tools write the format in the other order, which is then no fault.
    """
    fps = mapping.fps or fps
    check_timing(len(dofs), fps)
    root_pos = root_pos * (mapping.scale or 1)
    points = points_of(character, root_pos, dofs)
    if either:
        mapping = replace(mapping, quaternion=chosen_order(root_quat, order, mapping, points, fps))
    quats = require_order(root_quat, order, mapping, points, fps)
    upward = Rotation.from_quat(quats[:, [1, 2, 3, 0]]).apply([0, 0, 1]).mean(0)
    is_y_up = upward[1] > 0.9 and abs(root_pos[:, 1] / standing_height(character) - 1).max() < 0.3
    if is_y_up or mapping.up not in (None, "z"):
        raise ClipError("it has y up or another axis, and a robot's own clip must have z up")
    return Clip.from_arrays("", fps, loop, root_pos, quats, dofs)

"""GMR's retargeted robot clips: a pickled dict, z up, no joint names, quaternions mostly xyzw."""

from __future__ import annotations

from typing import Any

from amp_isaac.character.model import Character
from amp_isaac.mocap.formats import joint_clips, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES, KEYS = "GMR", (".pkl",), ("fps", "root_pos", "root_rot", "dof_pos")


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Clip:
    """Read a clip whose joints are in the mapping file's order, or in the one that fits."""
    dofs = validation.table_of(content["dof_pos"])
    pos = validation.frames_of("root_pos", content["root_pos"], 3, count=len(dofs))
    quat = validation.frames_of("root_rot", content["root_rot"], 4, count=len(dofs))
    fps = float(content["fps"])
    dofs, _ = joint_clips.ordered(dofs, character, mapping, pos, quat, fps)
    return joint_clips.clip_of(character, mapping, fps, False, pos, quat, "xyzw", dofs, either=True)

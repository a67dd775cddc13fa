"""Our own clip: a `.npz` of plain arrays, with no pickle."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from amp_isaac import files
from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import joint_clips
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.validation import frames_of
from amp_isaac.mocap.take import Take, motion_for
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES = "amp_isaac", (".npz",)
KEYS = ("version", "character", "fps", "loop", "joint_names", "root_pos", "root_quat", "joint_pos")
IS_FINISHED = True
VERSION = 1


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take | Clip:
    """Read a clip of this character's joints.

    A clip of a bundled character of another build is returned as a take, to be retargeted.
    """
    if content["version"].item() != VERSION:
        raise ClipError(
            f"its format version is {content['version']}, "
            f"and this amp_isaac reads {VERSION}: upgrade"
        )
    if content["loop"].dtype.kind not in "biu":
        raise ClipError(f"`loop` is {content['loop'].tolist()!r}, not a boolean")
    names, owner = [str(name) for name in content["joint_names"]], character
    if str(content["character"]) in files.bundled(files.CHARACTERS, ".yaml"):
        bundled = load_character(str(content["character"]))
        if sorted(names) == sorted(bundled.joint_names):
            owner = bundled
    pos = frames_of("root_pos", content["root_pos"], 3)
    quat = frames_of("root_quat", content["root_quat"], 4, count=len(pos))
    dofs = frames_of("joint_pos", content["joint_pos"], len(names), count=len(pos))
    fps, loop = content["fps"].item(), content["loop"].item()
    dofs = joint_clips.by_name(dofs, names, owner)
    clip = joint_clips.clip_of(owner, mapping, fps, loop, pos, quat, "wxyz", dofs)
    return clip if owner is character else motion_for(clip, owner, character)


def write(path: Path, clip: Clip, character: Character) -> None:
    """Write a clip as our own `.npz`. docs/formats.md lists its keys."""
    with files.atomic_write(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(
            file,
            version=VERSION,
            character=character.name,
            fps=clip.fps,
            loop=clip.loop,
            joint_names=character.joint_names,
            root_pos=clip.root_pos.numpy(),
            root_quat=clip.root_quat.numpy(),
            joint_pos=clip.joint_pos.numpy(),
        )

"""Our own clip: a `.npz` of plain arrays, with no pickle."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from amp_isaac import files
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.motion.checks import frames_of, unit_quaternions
from amp_isaac.motion.clip import Clip

SUFFIX = ".npz"
VERSION = 1
_KEYS = ("version", "character", "fps", "loop", "joint_names", "root_pos", "root_quat", "joint_pos")


def read(path: Path, character: Character) -> Clip:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        missing = [key for key in _KEYS if key not in archive]
        if missing:
            raise ClipError(f"it is not an amp_isaac clip: it lacks {', '.join(missing)}")
        data = {key: archive[key] for key in _KEYS}
    if data["version"].item() != VERSION:
        raise ClipError(
            f"its format version is {data['version']}, and this amp_isaac reads {VERSION}: upgrade"
        )
    if data["loop"].dtype.kind not in "biu":
        raise ClipError(f"`loop` is {data['loop'].tolist()!r}, not a boolean")
    names = data["joint_names"].tolist()
    if sorted(names) != sorted(character.joint_names):
        odd = sorted(set(names) ^ set(character.joint_names)) or ["a repeated name"]
        raise ClipError(
            f"it was made for {data['character']}, and its joints differ from those of "
            f"{character.name} in {', '.join(odd[:6])}"
        )
    root_pos = frames_of("root_pos", data["root_pos"], 3)
    root_quat = frames_of("root_quat", data["root_quat"], 4, count=len(root_pos))
    joint_pos = frames_of("joint_pos", data["joint_pos"], len(names), count=len(root_pos))
    order = [names.index(name) for name in character.joint_names]
    arrays = (root_pos, unit_quaternions("root_quat", root_quat), joint_pos[:, order])
    return Clip.from_arrays(path.stem, data["fps"].item(), data["loop"].item(), *arrays)


def write(path: Path, clip: Clip, character: Character) -> None:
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

"""poselib's `SkeletonMotion`: a pickled dict in a `.npy`, z up, quaternions xyzw."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.root_order import require_upright
from amp_isaac.mocap.take import Skeleton, Take

NAME, SUFFIXES = "poselib", (".npy",)
KEYS = ("rotation", "root_translation", "skeleton_tree", "is_local", "fps")


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read a take on the skeleton that the file carries, from local or world rotations."""
    tree = content["skeleton_tree"]
    names = [str(name) for name in tree["node_names"]]
    validation.check_joint_count(len(names))
    parents = [int(parent) for parent in tree["parent_indices"]["arr"]]
    if parents[0] != -1 or not all(0 <= up <= joint for joint, up in enumerate(parents[1:])):
        raise ClipError("its skeleton must list one root first, and parents before their children")
    offsets = validation.frames_of(
        "local_translation", tree["local_translation"]["arr"], 3, count=len(names)
    )
    root_pos = validation.frames_of("root_translation", content["root_translation"]["arr"], 3)
    quats = validation.frames_of(
        "rotation", content["rotation"]["arr"], len(names), 4, count=len(root_pos)
    )
    validation.check_take_size(len(quats), float(content["fps"]), len(names))
    if content["is_local"]:
        local = torch.tensor(validation.joint_quaternions(quats, "xyzw", mapping))
    else:
        world = torch.tensor(validation.as_wxyz("rotation", quats, mapping.quaternion or "xyzw"))
        local = rotations.multiply(rotations.inverse(world[:, parents]), world)
        local[:, 0] = world[:, 0]
    skeleton = Skeleton(names, parents, torch.tensor(offsets, dtype=torch.float32))
    take = Take.from_local(
        skeleton, float(content["fps"]), False, local, {0: torch.tensor(root_pos)}
    )
    # A take that came straight from an FBX file keeps that file's axes.
    return replace(require_upright(take, "xyzw", mapping), is_z_up=False)

"""Isaac Lab's AMP clips: a `.npz` with named joints and bodies, z up.

Its quaternions are wxyz, and xyzw since Isaac Lab 3.0.
"""

from __future__ import annotations

from typing import Any

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import joint_clips, skeletons, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.root_order import chosen_order
from amp_isaac.mocap.take import Take
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES = "Isaac Lab", (".npz",)
KEYS = ("fps", "dof_names", "body_names", "dof_positions", "body_positions", "body_rotations")
_HUMANOID = [
    joint + axis
    for _, joint, count in skeletons.HUMANOID_DOFS
    for axis in (("_x", "_y", "_z") if count == 3 else ("",))
]


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take | Clip:
    """Read a take of Isaac Lab's humanoid, or else a clip of the character's joints by name.

    Of the bodies, only the root is read, since some files list only a few.
    """
    names, bodies = ([str(n).lower() for n in content[key]] for key in ("dof_names", "body_names"))
    is_humanoid = sorted(names) == sorted(_HUMANOID)
    root = "pelvis" if is_humanoid else character.body_names[0]
    dofs = validation.frames_of("dof_positions", content["dof_positions"], len(names))
    if not is_humanoid:
        dofs = joint_clips.by_name(dofs, names, character)
    if root.lower() not in bodies:
        raise ClipError(f"its body_names lack the root, {root}")
    fps, index, count = content["fps"].item(), bodies.index(root.lower()), len(dofs)
    pos = validation.frames_of(
        "body_positions", content["body_positions"], len(bodies), 3, count=count
    )
    quat = validation.frames_of(
        "body_rotations", content["body_rotations"], len(bodies), 4, count=count
    )
    pos, quat = pos[:, index], quat[:, index]
    if not is_humanoid:
        return joint_clips.clip_of(
            character, mapping, fps, False, pos, quat, "wxyz", dofs, either=True
        )
    turns = skeletons.humanoid_turns(dofs[:, [names.index(name) for name in _HUMANOID]])

    def take(quats: Any) -> Take:
        return skeletons.posed(skeletons.HUMANOID, fps, False, pos, {**turns, root: quats})

    order = chosen_order(quat, "wxyz", mapping, lambda quats: take(quats).pos, fps)
    return take(validation.as_wxyz("the root's rotation", quat, order))

"""The skeletons of formats that do not carry their own. All have z up and x forward, in metres.

The humanoid's and the dog's joint orders and bone lengths are those of xbpeng/DeepMimic, and the
A1's are Unitree's. SMPL's has that model's joints, with round lengths for an adult of 1.7 m.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Tuple

import numpy as np
import torch

from amp_isaac import rotations
from amp_isaac.mocap.take import Skeleton, Take

_Bone = Tuple[str, str, Tuple[float, float, float]]  # its name, its parent's, and its offset


def _skeleton(trunk: Sequence[_Bone], left: Sequence[_Bone]) -> Skeleton:
    """Build a symmetric skeleton from its trunk and left side. `*` in a name is the side."""
    bones = [*trunk]
    for side, sign in (("right", -1), ("left", 1)):
        bones += [
            (name.replace("*", side), parent.replace("*", side), (x, sign * y, z))
            for name, parent, (x, y, z) in left
        ]
    names = [name for name, _, _ in bones]
    parents = [names.index(parent) if parent else -1 for _, parent, _ in bones]
    return Skeleton(names, parents, torch.tensor([bone[2] for bone in bones], dtype=torch.float32))


HUMANOID = _skeleton(
    [
        ("pelvis", "", (0, 0, 0)),
        ("torso", "pelvis", (0, 0, 0.236)),
        ("head", "torso", (0, 0, 0.224)),
    ],
    [
        ("*_thigh", "pelvis", (0, 0.085, 0)),
        ("*_shin", "*_thigh", (0, 0, -0.422)),
        ("*_foot", "*_shin", (0, 0, -0.41)),
        ("*_upper_arm", "torso", (-0.024, 0.183, 0.244)),
        ("*_lower_arm", "*_upper_arm", (0, 0, -0.275)),
        ("*_hand", "*_lower_arm", (0, 0, -0.259)),
    ],
)
DOG = _skeleton(
    [
        ("root", "", (0, 0, 0)),
        ("spine0", "root", (0, 0, 0)),
        ("spine1", "spine0", (0.238, 0, 0)),
        ("neck", "spine1", (0.281, 0, 0)),
        ("head", "neck", (0.175, 0, 0)),
        ("tail0", "root", (-0.086, 0, 0)),
        ("tail1", "tail0", (-0.2, 0, 0)),
    ],
    [
        ("*_shoulder", "spine1", (0.304, 0.106, -0.11)),
        ("*_forearm", "*_shoulder", (0, 0, -0.19)),
        ("*_hand", "*_forearm", (0, 0, -0.223)),
        ("*_finger", "*_hand", (0, 0, -0.09)),
        ("*_upper_leg", "root", (-0.075, 0.06, -0.096)),
        ("*_leg", "*_upper_leg", (0, 0, -0.2)),
        ("*_foot", "*_leg", (0, 0, -0.225)),
        ("*_toe", "*_foot", (0, 0, -0.135)),
    ],
)
A1 = _skeleton(
    [("trunk", "", (0, 0, 0))],
    [
        bone
        for end, x in (("front", 0.183), ("rear", -0.183))
        for bone in (
            (f"{end}_*_hip", "trunk", (x, 0.047, 0)),
            (f"{end}_*_thigh", f"{end}_*_hip", (0, 0.085, 0)),
            (f"{end}_*_calf", f"{end}_*_thigh", (0, 0, -0.2)),
            (f"{end}_*_foot", f"{end}_*_calf", (0, 0, -0.2)),
        )
    ],
)
SMPL = _skeleton(
    [
        ("pelvis", "", (0, 0, 0)),
        ("spine1", "pelvis", (-0.03, 0, 0.11)),
        ("spine2", "spine1", (0, 0, 0.135)),
        ("spine3", "spine2", (0.025, 0, 0.055)),
        ("neck", "spine3", (-0.04, 0, 0.215)),
        ("head", "neck", (0.05, 0, 0.065)),
    ],
    [
        ("*_hip", "pelvis", (-0.005, 0.07, -0.09)),
        ("*_knee", "*_hip", (-0.005, 0.035, -0.38)),
        ("*_ankle", "*_knee", (-0.045, -0.015, -0.4)),
        ("*_foot", "*_ankle", (0.12, 0.025, -0.055)),
        ("*_collar", "spine3", (-0.035, 0.08, 0.12)),
        ("*_shoulder", "*_collar", (-0.01, 0.095, 0.03)),
        ("*_elbow", "*_shoulder", (-0.025, 0.255, -0.015)),
        ("*_wrist", "*_elbow", (0, 0.25, 0.01)),
    ],
)
# The humanoid's 28 values in IsaacGymEnvs, Isaac Lab and MimicKit: body, joint and count.
HUMANOID_DOFS = [
    ("torso", "abdomen", 3),
    ("head", "neck", 3),
    *(
        (f"{side}_{body}", f"{side}_{joint}", count)
        for limb in (
            [("upper_arm", "shoulder", 3), ("lower_arm", "elbow", 1)],
            [("thigh", "hip", 3), ("shin", "knee", 1), ("foot", "ankle", 3)],
        )
        for side in ("right", "left")
        for body, joint, count in limb
    ),
]


def posed(
    skeleton: Skeleton, fps: float, loop: bool, root_pos: np.ndarray, local: dict[str, np.ndarray]
) -> Take:
    """Build a take from the root's positions [frames, 3] and local rotations by joint name.

    A rotation is given as wxyz quaternions [frames, 4] or as rotation vectors [frames, 3]. Joints
    that `local` does not list keep their rest pose.
    """
    quats = rotations.from_yaw(torch.zeros(len(root_pos), len(skeleton.names)))
    for name, values in local.items():
        turn = torch.tensor(values)
        is_vector = turn.shape[-1] == 3
        quats[:, skeleton.names.index(name)] = (
            rotations.from_rotation_vector(turn) if is_vector else turn
        )
    return Take.from_local(skeleton, fps, loop, quats, {0: torch.tensor(root_pos)})


def humanoid_turns(dofs: np.ndarray) -> dict[str, np.ndarray]:
    """Convert the humanoid's values [frames, 28] to rotation vectors [frames, 3] by body.

    Three values of a joint are an exponential map, and a single value is an angle about y.
    """
    ends = np.cumsum([count for *_, count in HUMANOID_DOFS])
    return {
        body: values if count == 3 else values * [0, 1, 0]
        for (body, _, count), values in zip(HUMANOID_DOFS, np.split(dofs, ends[:-1], 1))
    }

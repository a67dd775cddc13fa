"""Write motions/wave.npz: the humanoid stands, and waves its right hand above its head."""

from __future__ import annotations

import math

import torch

from amp_isaac import files
from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import load_character
from amp_isaac.mocap.formats import native
from amp_isaac.motion.clip import Clip

FRAMES = 31  # one second


def main() -> None:
    humanoid = load_character("humanoid")
    swing = torch.sin(torch.linspace(0, math.tau, FRAMES))
    degrees = {
        "right_shoulder_x": -152 + 6 * swing,
        "right_shoulder_z": -45.0,
        "right_elbow": -15 + 12 * swing,
        "left_shoulder_x": 8.0,
        "left_elbow": -10.0,
    }
    joint_pos = torch.zeros(FRAMES, len(humanoid.joint_names))
    for name, angle in degrees.items():
        joint_pos[:, humanoid.joint_names.index(name)] = angle * math.pi / 180
    root = torch.tensor([0, 0, standing_height(humanoid), 1, 0, 0, 0]).expand(FRAMES, 7)
    clip = Clip("wave", 30.0, True, *root.split([3, 4], -1), joint_pos)
    native.write(files.MOTIONS / "wave.npz", clip, humanoid)


if __name__ == "__main__":
    main()

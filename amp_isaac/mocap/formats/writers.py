"""The formats that a clip can be saved in, by file suffix."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor

from amp_isaac.mocap.formats import bvh, native
from amp_isaac.motion.clip import Clip
from amp_isaac.world.scene import Scene

CLIP_SUFFIXES = (".npz", ".bvh", ".glb")


def write_clip(path: Path, clip: Clip, scene: Scene, props: Tensor | None = None) -> None:
    """Write a clip of the scene's character. Only a .glb holds the props and the terrain.

    `props` [frames, props, 7] holds the position and the rotation of each prop.
    """
    suffix = path.suffix.lower()
    if suffix == ".glb":
        from amp_isaac.mocap.glb import scenes

        scenes.write_character(path, clip, scene, torch.zeros(0, 0, 7) if props is None else props)
    else:
        (bvh if suffix == ".bvh" else native).write(path, clip, scene.character)

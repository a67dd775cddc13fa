"""Puts a character or a bare skeleton into a glTF file, with the props and the terrain."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor

from amp_isaac.mocap.glb.document import GlbFile
from amp_isaac.mocap.glb.meshes import ball_shape, bone_shapes, character_shapes, terrain_shapes
from amp_isaac.mocap.take import Take, take_of
from amp_isaac.motion.clip import Clip
from amp_isaac.world.props import POSITION, ROTATION
from amp_isaac.world.scene import Scene

_NO_TURN = torch.tensor([1.0, 0.0, 0.0, 0.0])


def write_character(path: Path, clip: Clip, scene: Scene, props: Tensor) -> None:
    """Write a clip with the character's shapes. `props` [frames, props, 7] holds their poses."""
    file = GlbFile(path.stem)
    file.add_skeleton(take_of(clip, scene.character), character_shapes(scene.character))
    _add_surroundings(file, scene, props, clip.fps)
    file.save(path)


def write_skeleton(
    path: Path,
    take: Take,
    pelvis: int,
    start: float,
    scene: Scene,
    props: Tensor,
    origin: Tensor,
    scale: float,
) -> None:
    """Write a take in metres with z up, and draw a stick for each bone below its `pelvis`.

    Args:
        start: The second at which it begins.
        scene: The props' shapes and the terrain.
        props: Their poses in the scene: [frames, props, 7].
        origin: Where the scene's origin is in the take's world: [3].
        scale: The take's metres for each of the scene's.
    """
    file = GlbFile(path.stem)
    file.add_skeleton(take, bone_shapes(take.skeleton, pelvis), start)
    _add_surroundings(file, scene, props, take.fps, start, origin, scale)
    file.save(path)


def _add_surroundings(
    file: GlbFile,
    scene: Scene,
    props: Tensor,
    fps: float,
    start: float = 0.0,
    origin: Tensor | float = 0.0,
    scale: float = 1.0,
) -> None:
    if scene.terrain:
        blocks = terrain_shapes(scene.terrain)
        file.add_object("terrain", blocks, scale, origin + torch.zeros(3), _NO_TURN)
    for index, (ball, poses) in enumerate(zip(scene.props, props.unbind(1))):
        pos, quat = origin + scale * poses[:, POSITION], poses[:, ROTATION]
        node = file.add_object(f"prop_{index}", [ball_shape(ball)], scale, pos[0], quat[0])
        file.move(node, pos, quat, fps, start)

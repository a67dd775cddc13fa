"""A stored episode and its clip as shapes that the page draws, so a report needs no OpenGL."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.character.model import Character, compile_model
from amp_isaac.state import Coordinates


def playback(character: Character, episode: dict[str, Any], fps: int) -> dict[str, Any]:
    """Return the data that the page's player draws, in millimetres.

    A shape is the hull of some balls. A frame holds the root's position, and then each ball's.
    """
    model, shapes = compile_model(character.source), []
    for geom in sorted(set(character.ball_shape)):
        balls = [ball for ball, owner in enumerate(character.ball_shape) if owner == geom]
        material = model.geom_matid[geom]
        rgba = model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom]
        shapes.append(
            {
                "balls": [ball + 1 for ball in balls],
                "radius": round(1000 * float(character.ball_radius[balls[0]])),
                "colour": [round(255 * float(value)) for value in rgba[:3]],
            }
        )
    first = Coordinates.unpack(episode["clip"][0])
    tracks = {name: _frames(character, episode[name], first) for name in ("clip", "policy")}
    return {"fps": fps, "shapes": shapes, **tracks}


def _frames(character: Character, packed: Tensor, first: Coordinates) -> list[Any]:
    """Turned so that the clip sets off along x."""
    c = Coordinates.unpack(packed)
    centres = ball_bottoms(character, *body_poses(character, c.root_pos, c.root_quat, c.joint_pos))
    centres[..., 2] += character.ball_radius
    points = torch.cat([c.root_pos[:, None], centres], 1)
    turned = rotations.rotate(rotations.from_yaw(-rotations.yaw(first.root_quat)), points)
    return (1000 * turned).round().int().tolist()

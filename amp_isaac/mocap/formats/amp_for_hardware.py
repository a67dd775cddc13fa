"""AMP_for_hardware's clips of a Unitree A1: JSON, z up, quaternions xyzw."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import skeletons, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.root_order import require_order
from amp_isaac.mocap.take import Take

NAME, SUFFIXES, KEYS = "AMP_for_hardware", (".txt", ".json"), ("frames", "frameduration")
_AXES = {"hip": [1, 0, 0], "thigh": [0, 1, 0], "calf": [0, 1, 0]}


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read a clip as a take of the A1's skeleton, whatever the order of its legs."""
    frames = validation.table_of(content["frames"], {61: "the A1"})
    loop = (
        validation.choice("LoopMode", content.get("loopmode", "clamp"), "clamp", "wrap") == "wrap"
    )
    duration, weight = float(content["frameduration"]), content.get("motionweight")
    if not duration > 0 or not (weight is None or 0 < float(weight) < np.inf):
        raise ClipError("its FrameDuration and MotionWeight must be positive")
    # Forks of the project put the legs in other orders. The toes' positions show which is which.
    toes = frames[:, 19:31].mean(0).reshape(4, 3)
    legs = [
        f"{'front' if x > 0 else 'rear'}_{'left' if y > 0 else 'right'}"
        for x, y, _ in toes - toes.mean(0)
    ]
    if len(set(legs)) < 4:
        raise ClipError("its columns 20 to 31 are not the positions of four toes")
    angles = iter(frames[:, 7:19].T[..., None])
    local = {f"{leg}_{bone}": next(angles) * axis for leg in legs for bone, axis in _AXES.items()}

    def take(quats: np.ndarray) -> Take:
        turns = {**local, "trunk": quats}
        return skeletons.posed(skeletons.A1, 1 / duration, loop, frames[:, :3], turns)

    def points(quats: np.ndarray) -> torch.Tensor:
        return take(quats).pos

    quats = require_order(frames[:, 3:7], "xyzw", mapping, points, 1 / duration)
    return replace(take(quats), weight=weight and float(weight))

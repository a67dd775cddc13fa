"""A clip on its character, beside the skeleton that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

import torch

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.mocap.retarget.solve import Retargeted
from amp_isaac.motion.clip import Clip
from amp_isaac.viewing.stage import Frame, Stage, beside, size_of
from amp_isaac.world.scene import Scene

FPS = 30


def beside_source(
    clip: Clip, fitted: Retargeted, character: Character, seconds: float
) -> tuple[Stage, Iterator[Frame]]:
    """Return a stage and its frames at `FPS`, turned so that the clip starts out facing x."""
    times = torch.arange(0, min(clip.duration, seconds) - 1e-6, 1 / FPS)
    c, turn = clip.sample(times), rotations.from_yaw(-rotations.yaw(clip.root_quat[0]))
    c.root_pos.copy_(rotations.rotate(turn, c.root_pos))
    c.root_quat.copy_(rotations.multiply(turn, c.root_quat))
    size = size_of(character)
    source = rotations.rotate(turn, fitted.source[(times * clip.fps).round().long()])
    source += beside(size)

    # A bone that stretches, such as one from a dummy root, is no part of the body.
    lengths = (source - source[:, list(fitted.parents)]).norm(dim=-1)
    bones = [
        (parent, joint, float(length.mean()))
        for (joint, parent), length in zip(enumerate(fitted.parents), lengths.T)
        if parent >= 0 and length.min() > max(1e-3, 0.7 * length.max()) and length.max() < size
    ]
    stage = Stage(Scene(character), size, bones=bones, aside=beside(size) / 2)
    return stage, (Frame(c.map(itemgetter(step)), source[step]) for step in range(len(times)))

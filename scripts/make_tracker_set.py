"""Write the clips that `humanoid_tracker` trains on: some takes, and random variations of them.

    python scripts/make_tracker_set.py ../shared/mocap tracker_set

A tracker that has seen only one actor falls on the next. Each variation is played at another speed
or backward, along a bent path, and with slow random offsets on the root and every joint. It is then
repaired like any import, which plants its feet again.
"""

from __future__ import annotations

import argparse
import logging
import math
from pathlib import Path

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.character_file import first_matches
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import Character, load_character
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips, mirrored
from amp_isaac.mocap.repair.steps import repaired
from amp_isaac.mocap.support import clip_poses
from amp_isaac.motion.clip import Clip

FPS = 30
LONGEST_SECONDS = 5.0
# The files, and how many variations each gets. The few dances count for more.
SOURCES = {
    "accad": 8,
    **{f"deepmimic/humanoid3d_{name}.txt": 16 for name in ("walk", "jog", "run", "zombie_walk")},
    **{f"deepmimic/humanoid3d_{name}.txt": 16 for name in ("long_walk3", "kick", "punch", "jump")},
    **{f"deepmimic/humanoid3d_{name}.txt": 40 for name in ("dance_a", "dance_b", "spin")},
}
SPEEDS = (0.7, 1.25)
BACKWARD_CHANCE = 0.25
FREQUENCIES = (0.1, 1.2)  # of the offsets, in Hz
# The typical offsets, in radians and metres. The first pattern that a joint's name matches counts.
JOINT_OFFSETS = {
    "*shoulder*": 0.6,
    "*elbow*": 0.6,
    "neck*": 0.25,
    "*hip_z": 0.2,
    "abdomen*": 0.2,
    "*hip_x": 0.08,
    "*": 0.12,
}
TILT, TWIST, SWAY, TURN_RATE = 0.07, 0.2, 0.015, 0.5
FASTEST_TURN_SPEED = 1.5  # m/s. A faster clip turns less, as a runner must lean into a bend.


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def wander(times: Tensor, count: int) -> Tensor:
    """Return smooth random signals [frames, count] of about unit size, each with its own mean."""
    cycles = uniform(*FREQUENCIES, 2, 1, count) * times[:, None] + uniform(0, 1, 2, 1, count)
    waves = (torch.randn(2, 1, count) * (math.tau * cycles).sin()).sum(0)
    return 0.7 * torch.randn(count) + 0.6 * waves


def lowest(clip: Clip, character: Character) -> Tensor:
    """Return the height [frames] of the character's lowest point."""
    return ball_bottoms(character, *clip_poses(clip, character))[..., 2].amin(-1)


def varied(clip: Clip, character: Character) -> Clip:
    speed, strength = float(uniform(*SPEEDS)), float(uniform(0.1, 1.1))
    seconds = LONGEST_SECONDS if clip.loop else min(LONGEST_SECONDS, clip.duration / speed)
    times = torch.arange(0, seconds, 1 / FPS)
    first = uniform(0, clip.duration if clip.loop else max(0.0, clip.duration - speed * seconds))
    c = clip.sample(first + speed * (times.flip(0) if uniform(0, 1) < BACKWARD_CHANCE else times))

    pace = float(c.root_vel[:, :2].norm(dim=-1).mean())
    turn_rate = strength * TURN_RATE / max(1, pace / FASTEST_TURN_SPEED) ** 2 * wander(times, 1)
    bend = rotations.from_yaw(turn_rate[:, 0].cumsum(0) / FPS)
    moves = rotations.rotate(bend, c.root_pos.diff(dim=0, prepend=c.root_pos[:1]))
    root_pos = c.root_pos[0] + moves.cumsum(0) + strength * SWAY * wander(times, 3)
    lean = strength * torch.tensor([TILT, TILT, TWIST]) * wander(times, 3)
    root_quat = rotations.multiply(bend, c.root_quat)
    root_quat = rotations.multiply(root_quat, rotations.from_rotation_vector(lean))

    names = character.joint_names
    sizes = [JOINT_OFFSETS[pattern] for pattern in first_matches(JOINT_OFFSETS, names).values()]
    joint_pos = c.joint_pos + strength * torch.tensor(sizes) * wander(times, len(names))
    joint_pos = joint_pos.clamp(*character.joint_range.T)
    moved = Clip(clip.name, FPS, False, root_pos, root_quat, joint_pos)
    plain = Clip(clip.name, FPS, False, c.root_pos, c.root_quat, c.joint_pos)
    root_pos[:, 2] += lowest(plain, character) - lowest(moved, character)
    return repaired(moved, character, ground=True, pin=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mocap", type=Path, help="the folder with accad/ and deepmimic/")
    parser.add_argument("output", type=Path, help="a new folder")
    options = parser.parse_args()
    options.output.mkdir()
    torch.manual_seed(0)
    logging.getLogger("amp_isaac").setLevel(logging.ERROR)
    character = load_character("humanoid")
    for source, count in SOURCES.items():
        for clip in load_clips(str(options.mocap / source), character):
            sides = [clip, mirrored(clip, character)]
            copies = sides + [varied(sides[index % 2], character) for index in range(count)]
            for index, copy in enumerate(copies):
                native.write(options.output / f"{clip.name}_{index}.npz", copy, character)


if __name__ == "__main__":
    main()

"""Write the clips that scripts/gaits.yaml describes into motions/.

The root moves at a steady velocity, plus keyframes. Each foot stands where it would be halfway
through its stance, and swings from one such place to the next. Inverse kinematics does the legs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
import yaml
from scipy.interpolate import CubicSpline
from torch import Tensor

from amp_isaac import files, rotations
from amp_isaac.character import ik
from amp_isaac.character.kinematics import pose_at_origin, standing_height
from amp_isaac.character.model import Character, load_character
from amp_isaac.mocap.formats import native
from amp_isaac.motion.clip import Clip

FPS = 60
_UP, _LEFT = torch.tensor([0.0, 0, 1]), torch.tensor([0.0, 1, 0])


@dataclass(frozen=True)
class Gait:
    character: str
    seconds: float  # of one cycle
    height: float  # of the root, in metres
    footfalls: list[float]  # when each foot lands, as a share of the cycle
    duty: float  # the share of the cycle that a foot stands for
    lift: float  # of a swinging foot, in metres
    velocity: tuple[float, float, float] = (0, 0, 0)  # ahead and left in m/s, turning in rad/s
    glide: float = 0.0  # a swinging foot's speed: 0 rises from rest and falls to it, 1 is even
    narrowing: float = 0.0  # how much closer together the feet are than in standing, as a share
    toe_off: float = 0.0  # degrees that a foot with joints of its own points down in its swing
    # Evenly spaced over the cycle: the root's y and z in metres, its pitch and yaw in degrees,
    # and joints in degrees from standing.
    keys: dict[str, list[float]] = field(default_factory=dict)

    def keyed(self, name: str, times: Tensor) -> Tensor:
        keys = self.keys.get(name, [0.0])
        knots = np.linspace(0, self.seconds, len(keys) + 1)
        return torch.tensor(CubicSpline(knots, [*keys, keys[0]], bc_type="periodic")(times)).float()

    def path(self, times: Tensor, point: Tensor) -> tuple[Tensor, Tensor]:
        """Where the steady velocity carries `point`, and the heading there."""
        yaw, ahead = self.velocity[2] * times, torch.tensor([*self.velocity[:2], 0.0])
        chord = (times * torch.sinc(yaw / math.tau))[:, None] * ahead
        travel = rotations.rotate(rotations.from_yaw(yaw / 2), chord)
        return travel + rotations.rotate(rotations.from_yaw(yaw), point), yaw


def foot_goals(gait: Gait, character: Character, index: int, times: Tensor) -> list[ik.Goal]:
    foot, footfall = character.roles["foot"][index], gait.footfalls[index]
    rest = pose_at_origin(character, character.standing)[0][foot]
    rest = rest - gait.narrowing * rest * _LEFT + standing_height(character) * _UP
    cycles = times / gait.seconds - footfall
    swing = ((cycles % 1 - gait.duty) / max(1 - gait.duty, 1e-6)).clamp(min=0)
    eased = (1 - torch.cos(math.pi * swing)) / 2
    steps = cycles.floor() + eased.lerp(swing, gait.glide)
    place, yaw = gait.path((steps + footfall + gait.duty / 2) * gait.seconds, rest)
    arch = torch.sin(math.pi * swing)[:, None].clamp(min=0) ** 1.5
    goals = [ik.position(ik.Point(foot, torch.zeros(3)), place + gait.lift * arch * _UP, 1.0)]
    if character.joints_of(foot):
        droop = rotations.from_rotation_vector(math.radians(gait.toe_off) * arch**2 * _LEFT)
        goals += ik.orientation(foot, rotations.multiply(rotations.from_yaw(yaw), droop), 0.5)
    return goals


def make_clip(name: str, gait: Gait, character: Character) -> Clip:
    times = torch.linspace(0, gait.seconds, round(gait.seconds * FPS) + 1)
    root_pos, yaw = gait.path(times, gait.height * _UP)
    sway = gait.keyed("y", times)[:, None] * _LEFT + gait.keyed("z", times)[:, None] * _UP
    root_pos = root_pos + rotations.rotate(rotations.from_yaw(yaw), sway)
    root_quat = rotations.multiply(
        rotations.from_yaw(yaw + gait.keyed("yaw", times).deg2rad()),
        rotations.from_rotation_vector(gait.keyed("pitch", times).deg2rad()[:, None] * _LEFT),
    )
    keyed = torch.stack([gait.keyed(joint, times) for joint in character.joint_names], -1)
    posture = character.standing + keyed.deg2rad()

    goals = [ik.position(ik.Point(0, torch.zeros(3)), root_pos, 3.0)]
    goals += ik.orientation(0, root_quat, 3.0)
    for index in range(len(gait.footfalls)):
        goals += foot_goals(gait, character, index, times)
    start = ik.Pose(root_pos, root_quat, posture)
    return Clip(name, FPS, True, *ik.Solver(character, goals).solve(start, posture, 0.01, 100))


def main() -> None:
    for name, fields in yaml.safe_load(Path(__file__).with_name("gaits.yaml").read_bytes()).items():
        character = load_character(fields["character"])
        clip = make_clip(name, Gait(**fields), character)
        native.write(files.MOTIONS / f"{name}.npz", clip, character)


if __name__ == "__main__":
    main()

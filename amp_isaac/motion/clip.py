"""One take of a character's motion, as a function of time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.errors import ClipError
from amp_isaac.state import Coordinates

MAX_SECONDS = 4 * 3600
MAX_FPS = 10_000
# A velocity is a difference across this many seconds. With any fewer, a one-frame glitch of the
# capture becomes a start that no policy can survive.
_VELOCITY_SPAN = 2 / 30
_ACROBATIC_LEAN = math.radians(70)
_UPSIDE_DOWN = math.radians(135)
_ACROBATIC_SPIN = 8.0  # rad/s
_SEAM_YAW = 0.3  # radians. Straight loops miss their first heading by up to this much.


def check_timing(frames: int, fps: float) -> None:
    if frames < 2:
        raise ClipError(f"it has {frames} frames, and a clip needs at least 2")
    if not 1 <= fps <= MAX_FPS:
        raise ClipError(f"its frame rate is {fps:g}, not 1 to {MAX_FPS} frames a second")
    if (frames - 1) / fps > MAX_SECONDS:
        raise ClipError(f"it lasts {(frames - 1) / fps:.0f} s, past the limit of {MAX_SECONDS} s")


@dataclass(frozen=True)
class Clip:
    """Evenly spaced poses. The last frame of a loop is the first frame of its next cycle."""

    name: str
    fps: float
    loop: bool
    root_pos: Tensor  # [frames, 3]
    root_quat: Tensor  # [frames, 4]
    joint_pos: Tensor  # [frames, joints], in the character's order
    weight: float = 1.0  # how often it is sampled, relative to the other clips
    style: str = ""  # in a set whose styles are switched
    joints: tuple[str, ...] = ()  # name patterns, if it is the motion of only these
    first_frame: int = 0  # the number that its first frame has in the file that it came from

    def __post_init__(self) -> None:
        check_timing(len(self.root_pos), self.fps)

    @staticmethod
    def from_arrays(name: str, fps: float, loop: bool, *arrays: np.ndarray) -> Clip:
        """Make a clip from NumPy data. No NumPy scalar is kept, as a checkpoint cannot hold one."""
        root_pos, root_quat, joint_pos = (torch.tensor(a, dtype=torch.float32) for a in arrays)
        return Clip(name, float(fps), bool(loop), root_pos, root_quat, joint_pos)

    @property
    def duration(self) -> float:
        return (len(self.root_pos) - 1) / self.fps

    def cut(self, frames: slice) -> Clip:
        pos, quat, joints = self.root_pos[frames], self.root_quat[frames], self.joint_pos[frames]
        return replace(self, root_pos=pos.clone(), root_quat=quat.clone(), joint_pos=joints.clone())

    def matches(self, other: Clip) -> bool:
        """Whether the two are the same motion with the same weight, up to rounding."""
        return all(
            a.shape == b.shape and torch.allclose(a, b, atol=1e-4)
            if isinstance(a, Tensor)
            else a == b
            for (key, a), b in zip(vars(self).items(), vars(other).values())
            if key != "first_frame"
        )

    def sample(self, times: Tensor) -> Coordinates:
        """Coordinates at `times`, in seconds, of any shape.

        Velocities are differences across a fixed span of time, whatever the clip's frame rate.
        """
        times = times.double()
        before, after = times - _VELOCITY_SPAN / 2, times + _VELOCITY_SPAN / 2
        if not self.loop:
            before = before.clamp(0, max(self.duration - _VELOCITY_SPAN, 0))
            after = (before + _VELOCITY_SPAN).clamp(max=self.duration)
        span = (after - before).unsqueeze(-1)
        pos0, quat0, joints0 = self._pose(before)
        pos1, quat1, joints1 = self._pose(after)
        velocities = (pos1 - pos0, rotations.difference(quat0, quat1), joints1 - joints0)
        return Coordinates(*self._pose(times), *(v / span for v in velocities)).map(Tensor.float)

    def _pose(self, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        last = len(self.root_pos) - 1
        cycle = (times / self.duration).floor() if self.loop else torch.zeros_like(times)
        frame = ((times - cycle * self.duration) * self.fps).clamp(0, last)
        i = frame.long().clamp(max=last - 1)
        share = (frame - i).unsqueeze(-1)
        pos = self.root_pos[i].double().lerp(self.root_pos[i + 1].double(), share)
        # A loop ends in the pose that it began with, so that its seam is no jump.
        j = (i + 1) % last if self.loop else i + 1
        joints = self.joint_pos[i].double().lerp(self.joint_pos[j].double(), share)
        turn = self.turn()
        next_quat = rotations.multiply(
            rotations.from_yaw(turn * (j == 0)), self.root_quat[j].double()
        )
        quat = rotations.slerp(self.root_quat[i].double(), next_quat, share)

        # Move on by whole cycles. Strides that each turn a little add up to a chord of a circle.
        origin, end = self.root_pos[[0, -1]].double() * torch.tensor([1, 1, 0])
        chord = cycle * torch.sinc(cycle * turn / math.tau) / torch.sinc(turn / math.tau)
        travel = rotations.rotate(rotations.from_yaw((cycle - 1) * turn / 2), end - origin)
        heading = rotations.from_yaw(cycle * turn)
        pos = origin + chord.unsqueeze(-1) * travel + rotations.rotate(heading, pos - origin)
        return pos, rotations.multiply(heading, quat), joints

    def is_acrobatic(self) -> bool:
        """Whether its root ever leans far over, or spins fast."""
        c = self.sample(torch.arange(0, self.duration, _VELOCITY_SPAN / 2))
        leans = rotations.to_matrix(c.root_quat)[:, 2, 2] < math.cos(_ACROBATIC_LEAN)
        return bool(leans.any() or (c.root_ang_vel.norm(dim=-1) > _ACROBATIC_SPIN).any())

    def turns_over(self) -> bool:
        """Whether its root is ever nearly upside down, as in a flip or a cartwheel."""
        return bool(rotations.to_matrix(self.root_quat)[:, 2, 2].min() < math.cos(_UPSIDE_DOWN))

    def turn(self) -> Tensor:
        """How far one cycle turns the heading, in radians."""
        first, last = self.root_quat[[0, -1]].double()
        turn = rotations.yaw(rotations.multiply(last, rotations.inverse(first)))
        return turn * (turn.abs() > _SEAM_YAW)

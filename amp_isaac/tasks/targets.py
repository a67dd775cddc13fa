"""What the tasks that go to a place share."""

from __future__ import annotations

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from amp_isaac import rotations
from amp_isaac.state import State
from amp_isaac.tasks.base import Demands, Task, TaskContext

ARRIVED = 0.5  # metres
_SPEED = 1.0  # m/s: the least that is asked for on the way
_STEERING_STEP = 0.5  # metres
_SIGHT = 4.0  # metres


def direction(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], -1)


def in_heading_frame(vectors: Tensor, state: State) -> Tensor:
    """Horizontal vectors [envs, 2], as ahead and to the left."""
    (cos, sin), (x, y) = direction(rotations.yaw(state.coordinates.root_quat)).T, vectors.T
    return torch.stack([cos * x + sin * y, cos * y - sin * x], -1)


def ring(centres: Tensor) -> Tensor:
    """Return points [envs, 12, 3] that circle the ground which counts as arrived at `centres`."""
    angles = torch.arange(12, device=centres.device) * math.tau / 12
    return centres[:, None] + pad(ARRIVED * direction(angles), (0, 1))


def location_reward(distance: Tensor, speed: Tensor) -> Tensor:
    """Return the reward for nearing a target, given the centre of mass's speed toward it."""
    approach = torch.exp(-(_SPEED - speed).clamp(min=0).square())
    return 0.7 * torch.exp(-0.5 * distance.square()) + 0.3 * approach.masked_fill(
        distance < ARRIVED, 1
    )


class TargetTask(Task):
    """The base of tasks whose goal is a place, `target` [envs, 3], in the world frame."""

    saved: ClassVar[tuple[str, ...]] = ("target", "_last_centre")
    observes_a_way = True
    goal_names: tuple[str, ...] = ("way (forward)", "way (left)", "distance [m]")
    arrow_labels = ("target ahead", "target back", "target left", "target right")

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        self.target, self._last_centre = context.zeros(3), context.zeros(2)

    def offset(self, state: State) -> Tensor:
        """Return the vector [envs, 2] from the root to the target, along the ground."""
        return self.target[:, :2] - state.coordinates.root_pos[:, :2]

    def approach_reward(self, state: State) -> Tensor:
        offset, velocity = self.offset(state), (self.context.centre(state) - self._last_centre)
        speed = (normalize(offset, dim=-1) * velocity).sum(-1) / self.context.control_period
        return location_reward(offset.norm(dim=-1), speed)

    def observe(self, state: State) -> Tensor:
        return self.way(self.offset(state), state)

    @staticmethod
    def way(offset: Tensor, state: State) -> Tensor:
        """Describe an offset [envs, 2] to the policy, as a direction and a distance [envs, 3].

        The direction shrinks within a metre, and the distance is capped.
        """
        offset = in_heading_frame(offset, state)
        distance = offset.norm(dim=-1, keepdim=True)
        return torch.cat([offset / distance.clamp(min=1), distance.clamp(max=_SIGHT)], -1)

    def reset(self, mask: Tensor, state: State) -> None:
        self._last_centre = torch.where(
            mask[:, None], self.context.centre(state), self._last_centre
        )

    def advance(self, state: State) -> None:
        self._last_centre = self.context.centre(state)

    def steer(self, ahead: int, left: int, state: State) -> str:
        """Move the target, as the character sees it."""
        yaw = rotations.yaw(state.coordinates.root_quat)
        step = ahead * direction(yaw) + left * direction(yaw + math.pi / 2)
        self.target[:, :2] += _STEERING_STEP * step
        return self.describe_command(state)

    def set_command(self, x: float, y: float) -> None:
        """Put the target at a point of the world, in metres."""
        self.target[:, :2] = self.target.new_tensor([x, y])

    def describe_command(self, state: State) -> str:
        (x, y), way = self.target[0, :2].tolist(), self.target[:, :2] - self.steered_point(state)
        return f"target ({x:.1f}, {y:.1f}), {float(way[0].norm()):.1f} m away"

    def demands(self) -> Demands:
        return Demands(0.0, _SPEED, turn_rate=1.0)

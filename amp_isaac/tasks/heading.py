"""Move along a wandering direction at a given speed."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.errors import require
from amp_isaac.state import State
from amp_isaac.tasks.base import Demands, Task, TaskContext
from amp_isaac.tasks.targets import direction

_CHANGE_SECONDS = (0.2, 0.5)
_TURN_DEVIATION = 0.15  # radians
_SHARP_TURN_CHANCE = 0.01
_NEW_SPEED_CHANCE = 0.02
_STEERING_TURN, _STEERING_SPEED = math.pi / 8, 0.5


def heading_reward(speed: Tensor, target: Tensor) -> Tensor:
    """Return the reward for the centre of mass's speed along the goal's direction."""
    return torch.exp(-0.25 * (target - speed).square()) * (speed >= 0)


class Heading(Task):
    """The AMP paper's target heading task. Its speeds are in m/s."""

    saved = ("angle", "speed", "_countdown", "_last_centre")
    observes_a_way = True
    goal_names = ("direction (forward)", "direction (left)", "speed [m/s]")
    arrow_labels = ("faster", "slower", "turn left", "turn right")

    def __init__(
        self, context: TaskContext, min_speed: float = 1.0, max_speed: float = 5.0
    ) -> None:
        super().__init__(context)
        require(0 < max_speed < math.inf, "task.max_speed", max_speed, "positive")
        require(0 <= min_speed <= max_speed, "task.min_speed", min_speed, f"0 to {max_speed}")
        self._speeds = (min_speed, max_speed)
        self.angle, self.speed = context.zeros(), context.zeros()
        self._countdown, self._last_centre = context.zeros(), context.zeros(2)

    def reward(self, state: State) -> Tensor:
        velocity = (self.context.centre(state) - self._last_centre) / self.context.control_period
        return heading_reward((velocity * direction(self.angle)).sum(-1), self.speed)

    def observe(self, state: State) -> Tensor:
        ahead = direction(self.angle - rotations.yaw(state.coordinates.root_quat))
        return torch.cat([ahead, self.speed[:, None]], -1)

    def reset(self, mask: Tensor, state: State) -> None:
        uniform = self.context.uniform
        self.angle = torch.where(mask, uniform(-math.pi, math.pi), self.angle)
        self.speed = torch.where(mask, uniform(*self._speeds), self.speed)
        self._countdown = torch.where(mask, uniform(*_CHANGE_SECONDS), self._countdown)
        self._last_centre = torch.where(
            mask[:, None], self.context.centre(state), self._last_centre
        )

    def advance(self, state: State) -> None:
        uniform = self.context.uniform
        self._last_centre = self.context.centre(state)
        if self.steered:
            return
        self._countdown -= self.context.control_period
        due = self._countdown <= 0
        sharp = uniform() < _SHARP_TURN_CHANCE
        turn = torch.where(sharp, uniform(-math.pi, math.pi), self.context.normal(_TURN_DEVIATION))
        self.angle = self.angle + turn * due
        redraw = due & (uniform() < _NEW_SPEED_CHANCE)
        self.speed = torch.where(redraw, uniform(*self._speeds), self.speed)
        self._countdown = torch.where(due, uniform(*_CHANGE_SECONDS), self._countdown)

    def steer(self, ahead: int, left: int, state: State) -> str | None:
        """Turn the direction, and change the speed within the task's range."""
        self.angle = self.angle + _STEERING_TURN * left
        self.speed = (self.speed + _STEERING_SPEED * ahead).clamp(*self._speeds)
        return self.describe_command(state)

    def set_command(self, speed: float, direction: float = 0.0) -> None:
        """Ask for a speed in m/s, along a direction in degrees from the world's x toward its y."""
        self.speed = torch.full_like(self.speed, speed)
        self.angle = torch.full_like(self.angle, math.radians(direction))

    def command_limits(self) -> dict[str, tuple[float, float]]:
        return {"speed": self._speeds}

    def demands(self) -> Demands:
        return Demands(*self._speeds, turn_rate=_TURN_DEVIATION / (sum(_CHANGE_SECONDS) / 2))

    def command(self) -> Tensor:
        return self.speed[:, None] * direction(self.angle)

    def markers(self, state: State) -> Tensor:
        """Return a dotted line on the ground, as long as half a second's travel."""
        seconds = torch.linspace(0.1, 0.5, 5, device=self.context.device)[:, None]
        dots = state.coordinates.root_pos[:, None, :2] + seconds * self.command()[:, None]
        return torch.nn.functional.pad(dots, (0, 1))


TASK = Heading

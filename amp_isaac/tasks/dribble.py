"""Fetch a ball, and move it to a target with the feet."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from amp_isaac.state import Coordinates, State
from amp_isaac.tasks.targets import ARRIVED, TargetTask, direction, in_heading_frame, ring
from amp_isaac.world.props import POSITION, ROTATION, SPIN, VELOCITY, Ball

BALL = Ball(radius=0.2, mass=0.43, friction=0.4, damping=0.4)
_BALL_DISTANCES, _TARGET_DISTANCES = (0.7, 10.0), (2.0, 10.0)  # metres
_TRAINING_NEARNESS = 3  # a power of the draws, as walking up to the ball teaches little


def dribble_reward(to_ball: Tensor, velocity: Tensor, to_goal: Tensor, rolling: Tensor) -> Tensor:
    """Return the reward for going to the ball and moving it to the target.

    Each argument is [envs, 2]. `to_goal` is from the ball, and `rolling` is the ball's velocity.
    """

    def lag(way: Tensor, moving: Tensor) -> Tensor:
        return (1 - (normalize(way, dim=-1) * moving).sum(-1)).clamp(min=0).square()

    return (
        0.1 * torch.exp(-1.5 * lag(to_ball, velocity))
        + 0.1 * torch.exp(-0.5 * to_ball.square().sum(-1))
        + 0.3 * torch.exp(-lag(to_goal, rolling))
        + 0.5 * torch.exp(-0.5 * to_goal.square().sum(-1))
    )


class Dribble(TargetTask):
    """The AMP paper's dribbling task."""

    saved = ()
    default_weights = (0.7, 0.3)
    episode_seconds = 60.0
    props = (BALL,)
    goal_names = (
        *(f"ball's {name}" for name in TargetTask.goal_names),
        *(f"target's {name} from the ball" for name in TargetTask.goal_names),
        *(f"ball's velocity ({axis}) [m/s]" for axis in ("forward", "left", "up")),
        *(f"ball's spin ({axis}) [rad/s]" for axis in ("roll", "pitch")),
        "ball's height [m]",
        "ball from the line to the target [m]",
        "ball along the line to the target [m]",
    )

    def reward(self, state: State) -> Tensor:
        velocity = (self.context.centre(state) - self._last_centre) / self.context.control_period
        to_ball, to_goal = self._ways(state)
        return dribble_reward(to_ball, velocity, to_goal, state.props[:, 0, VELOCITY][:, :2])

    def observe(self, state: State) -> Tensor:
        ball, (to_ball, to_goal) = state.props[:, 0], self._ways(state)
        velocity, spin = ball[:, VELOCITY], ball[:, SPIN]
        near, line = to_ball / to_ball.norm(dim=-1, keepdim=True).clamp(min=2), normalize(to_goal)
        across = near[:, 0] * line[:, 1] - near[:, 1] * line[:, 0]
        parts = [
            self.way(to_ball, state),
            self.way(to_goal, state),
            in_heading_frame(velocity[:, :2], state),
            velocity[:, 2:],
            in_heading_frame(spin[:, :2], state),
            ball[:, POSITION][:, 2:],
            2 * torch.stack([across, (near * line).sum(-1)], -1),
        ]
        return torch.cat(parts, -1)

    def arrange(self, mask: Tensor, start: Coordinates) -> Tensor:
        ball = self.context.zeros(13)
        place = start.root_pos[:, :2] + self._draw(*_BALL_DISTANCES)
        ball[:, POSITION] = pad(place, (0, 1), value=BALL.radius)
        ball[:, ROTATION.start].fill_(1)
        target = pad(place + self._draw(*_TARGET_DISTANCES), (0, 1))
        self.target = torch.where(mask[:, None], target, self.target)
        return ball[:, None]

    def succeeded(self, state: State) -> Tensor:
        return self._ways(state)[1].norm(dim=-1) < ARRIVED

    def steered_point(self, state: State) -> Tensor:
        """Return the ball's place."""
        return state.props[:, 0, :2]

    def markers(self, state: State) -> Tensor:
        return ring(self.target)

    def _ways(self, state: State) -> tuple[Tensor, Tensor]:
        """Return the vectors from the root to the ball, and from the ball to the target."""
        ball = self.steered_point(state)
        return ball - state.coordinates.root_pos[:, :2], self.target[:, :2] - ball

    def _draw(self, least: float, most: float) -> Tensor:
        share = self.context.uniform() ** (_TRAINING_NEARNESS if self.context.training else 1)
        angle = self.context.uniform(-math.pi, math.pi)
        return (least + (most - least) * share)[:, None] * direction(angle)


TASK = Dribble

"""Go to a target at the height of the chest, and hit it with the first hand."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from amp_isaac import rotations
from amp_isaac.errors import ConfigError, require
from amp_isaac.state import State
from amp_isaac.tasks.base import TaskContext
from amp_isaac.tasks.targets import TargetTask, direction, in_heading_frame

RADIUS = 0.2  # metres, of the target
HIT_SPEED = 1.5  # m/s
_NEAR = 1.375  # metres
_HEIGHTS, _NEAR_DISTANCES = (1.2, 1.4), (0.6, 1.1)
_WALKING = 1.2  # m/s
_FAR_CHANCE = 0.4
_EASY_RADIUS = 0.2  # metres more


def near_reward(hand_distance: Tensor, hand_speed: Tensor) -> Tensor:
    """Return the reward near the target. `hand_speed` is along the way from the root to it."""
    reach = torch.exp(-2 * hand_distance.square())
    return 0.3 + 0.3 * (0.2 * reach + 0.8 * (hand_speed / HIT_SPEED).clamp(0, 1))


class Strike(TargetTask):
    """The AMP paper's strike task. A far target is at most `max_distance` metres away.

    A hit by chance is too rare to learn from, and a policy learns to keep away instead. So while
    `ease` is above zero a near miss counts, reaching out pays, and the trunk may come closer.
    """

    saved = ("hit", "_last_hand")
    goal_names = (
        *TargetTask.goal_names,
        "reach (forward)",
        "reach (left)",
        "reach (up)",
        "target height [m]",
        "hit",
    )

    def __init__(self, context: TaskContext, max_distance: float = 10.0) -> None:
        super().__init__(context)
        least = _NEAR_DISTANCES[0]
        require(least <= max_distance < math.inf, "task.max_distance", max_distance, f"{least} up")
        character = context.character
        if not character.roles.get("hand"):
            raise ConfigError(f"task=strike: {character.name} has no body with the role `hand`")
        self._max_distance, self._hand = max_distance, character.roles["hand"][0]
        trunk = {
            0,
            *(b for head in character.roles.get("head", []) for b in character.path_to(head)),
        }
        balls = [ball for ball, body in enumerate(character.ball_body.tolist()) if body in trunk]
        self._trunk = torch.tensor(balls, dtype=torch.long, device=context.device)
        self.hit, self._last_hand = context.zeros().bool(), context.zeros(3)

    def reward(self, state: State) -> Tensor:
        distance, speed = self._swing(state)
        is_near = self.offset(state).norm(dim=-1) < _NEAR
        reaching = 0.3 + 0.5 * torch.exp(-3 * distance.square())
        near = near_reward(distance, speed).lerp(reaching, self.ease_tensor)
        before = torch.where(is_near, near, 0.3 * self.approach_reward(state))
        return before.masked_fill(self._has_hit(state, distance, speed), 1)

    def observe(self, state: State) -> Tensor:
        """Return the way to the target, the target from the hand, its height and the hit flag."""
        reach = self.target - state.body_pos[:, self._hand]
        reach = torch.cat([in_heading_frame(reach[:, :2], state), reach[:, 2:]], -1)
        reach = reach / reach.norm(dim=-1, keepdim=True).clamp(min=1)
        return torch.cat([super().observe(state), reach, self.target[:, 2:], self.hit[:, None]], -1)

    def reset(self, mask: Tensor, state: State) -> None:
        super().reset(mask, state)
        uniform, root = self.context.uniform, state.coordinates
        far = uniform() < _FAR_CHANCE
        anywhere = uniform(_NEAR_DISTANCES[0], self._max_distance)
        distance = torch.where(far, anywhere, uniform(*_NEAR_DISTANCES))
        angle = rotations.yaw(root.root_quat) + far * uniform(-math.pi, math.pi)
        place = root.root_pos[:, :2] + distance[:, None] * direction(angle)
        target = torch.cat([place, uniform(*_HEIGHTS)[:, None]], -1)
        self.target = torch.where(mask[:, None], target, self.target)
        self.hit = self.hit & ~mask
        self._last_hand = torch.where(mask[:, None], state.body_pos[:, self._hand], self._last_hand)

    def advance(self, state: State) -> None:
        self.hit = self._has_hit(state, *self._swing(state))
        self._last_hand = state.body_pos[:, self._hand].clone()
        super().advance(state)

    def failed(self, state: State) -> Tensor:
        """Return where the trunk or the head touches the target."""
        character = self.context.character
        bodies, centres, radii = (
            x.index_select(0, self._trunk)
            for x in (character.ball_body, character.ball_centre, character.ball_radius)
        )
        arms = rotations.rotate(state.body_quat.index_select(1, bodies), centres)
        gaps = (state.body_pos.index_select(1, bodies) + arms - self.target[:, None]).norm(dim=-1)
        return (gaps < (RADIUS + radii) * (1 - self.ease_tensor)).any(-1)

    def succeeded(self, state: State) -> Tensor:
        return self.hit

    def steer(self, ahead: int, left: int, state: State) -> str:
        """Move the target, which can then be hit again."""
        self.hit = torch.zeros_like(self.hit)
        return super().steer(ahead, left, state)

    def set_command(self, x: float, y: float, height: float) -> None:  # type: ignore[override]
        """Put a new target at a point of the world, in metres."""
        self.target[:] = self.target.new_tensor([x, y, height])
        self.hit = torch.zeros_like(self.hit)

    def command_limits(self) -> dict[str, tuple[float, float]]:
        return {"height": _HEIGHTS}

    def markers(self, state: State) -> Tensor:
        """Points around the target. They drop to the ground when it is hit."""
        corners = RADIUS / 2 * torch.eye(3, device=self.context.device)
        points = self.target[:, None] + torch.cat([corners, -corners, 0 * corners[:1]])
        return torch.where(self.hit[:, None, None], pad(points[..., :2], (0, 1)), points)

    def _swing(self, state: State) -> tuple[Tensor, Tensor]:
        """Return the hand's distance from the target, and its speed in the target's direction."""
        hand = state.body_pos[:, self._hand]
        velocity = (hand - self._last_hand)[:, :2] / self.context.control_period
        speed = (normalize(self.offset(state), dim=-1) * velocity).sum(-1)
        return (self.target - hand).norm(dim=-1), speed

    def _has_hit(self, state: State, distance: Tensor, speed: Tensor) -> Tensor:
        ease = self.ease_tensor
        radius, least = RADIUS + _EASY_RADIUS * ease, HIT_SPEED * (1 - ease / 2)
        lands = (distance < radius) & (speed >= least)
        if self.context.training and not self.is_eased:  # or it runs in with its hand held out
            lands &= state.coordinates.root_vel[:, :2].norm(dim=-1) < _WALKING
        return self.hit | lands


TASK = Strike

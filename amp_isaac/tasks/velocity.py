"""Follow a joystick: a velocity ahead, one to the left, and a rate of turn."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from amp_isaac import rotations
from amp_isaac.errors import require
from amp_isaac.motion.features import ROOT_SPIN, ROOT_TILT, ROOT_VELOCITY
from amp_isaac.motion.library import ROWS_PER_STEP
from amp_isaac.state import State
from amp_isaac.tasks.base import STANDING_SPEED, Demands, Task, TaskContext
from amp_isaac.tasks.targets import in_heading_frame

_HOLD_SECONDS = 10.0
_TRAINING_HOLD_SECONDS = (1.5, 5.0)  # Most falls follow a new command, so training has many.
# Even draws never ask for these, and a user often does.
_STAND_CHANCE, _STRAIGHT_CHANCE = 0.08, 0.1
_CENTRED_CHANCE = 0.25  # of each axis of the joystick on its own
_STALL_SECONDS, _STALL_SPEED = 0.6, 0.25  # how far back it looks, and the least command in m/s
_STALL_SHARE = 1 / 3  # of the commanded speed
_LOOK_AHEAD_SECONDS = 1.0  # over which the velocity of a clip is averaged to make a command
_STEERING_SPEED, _STEERING_TURN = 0.25, 0.4
_LEAST_UPRIGHT = 0.25  # of 1 + the cosine of the tilt. A root that is upside down has no heading.


def velocity_reward(error: Tensor) -> Tensor:
    """Return the reward for an error [..., 3] in the forward, sideways and turning velocity."""
    squares = error.square() / 0.25
    return 0.75 * torch.exp(-squares[..., :2].sum(-1)) + 0.25 * torch.exp(-squares[..., 2])


def asks_to_stand(command: Tensor) -> Tensor:
    return command.norm(dim=-1) < STANDING_SPEED


def joystick_velocity(features: Tensor) -> Tensor:
    """Return the root's forward, sideways and turning velocity [..., 3], in its heading frame."""
    up, velocity, spin = (
        -features[..., ROOT_TILT],
        features[..., ROOT_VELOCITY],
        features[..., ROOT_SPIN],
    )
    # That frame is the root's, tipped upright by the shortest turn. See `rotations.yaw`.
    halfway = up + pad(torch.ones_like(up[..., :1]), (2, 0))
    both = torch.stack([velocity, spin], -2) * halfway[..., None, :]
    rising, turning = (both.sum(-1) / halfway[..., 2:].clamp(min=_LEAST_UPRIGHT)).split(1, -1)
    return torch.cat([velocity[..., :2] - rising * up[..., :2], turning], -1)


class Velocity(Task):
    """Velocity command tracking, as legged robots are trained. Limits are in m/s and rad/s.

    A policy that is far from its command earns nothing either way, and learns to stand. So while
    `ease` is above zero the reward is wider, and an episode may ask for what its clip is about
    to do. Such an episode fails if it stalls, so that its samples are spent on the gait.
    """

    saved = (
        "wanted",
        "_countdown",
        "_place",
        "_yaw",
        "_continues_clip",
        "_recent_velocity",
        "_row",
    )
    default_weights = (0.3, 0.7)
    goal_names = ("command (forward) [m/s]", "command (left) [m/s]", "command (yaw) [rad/s]")
    arrow_labels = ("faster", "slower", "turn left", "turn right")

    def __init__(
        self,
        context: TaskContext,
        min_speed: float = -1.0,
        max_speed: float = 2.0,
        max_sideways: float = 0.3,
        max_turn: float = 1.57,
    ) -> None:
        super().__init__(context)
        require(abs(max_speed) < math.inf, "task.max_speed", max_speed, "finite")
        require(-math.inf < min_speed <= max_speed, "task.min_speed", min_speed, "up to max_speed")
        for key, most in (("max_sideways", max_sideways), ("max_turn", max_turn)):
            require(0 <= most < math.inf, f"task.{key}", most, "zero or more")
        self._spans = [(min_speed, max_speed), (-max_sideways, max_sideways), (-max_turn, max_turn)]
        self.wanted, self._countdown = context.zeros(3), context.zeros()
        self._place, self._yaw = context.zeros(2), context.zeros()
        self._continues_clip, self._recent_velocity = context.zeros().bool(), context.zeros(2)
        self._row = context.zeros().long()  # where an episode that continues its clip has got to
        self._next_row = context.library.later(ROWS_PER_STEP)
        self._clip_commands = self._commands_of_clips()

    def reward(self, state: State) -> Tensor:
        """Compare the command with the root's mean velocity over the step."""
        root = state.coordinates
        move = in_heading_frame(root.root_pos[:, :2] - self._place, state)
        turn = (rotations.yaw(root.root_quat) - self._yaw + math.pi) % math.tau - math.pi
        error = torch.cat([move, turn[:, None]], -1) / self.context.control_period - self.wanted
        return velocity_reward(error / (1 + self.ease_tensor))

    def observe(self, state: State) -> Tensor:
        return self.wanted

    def reset(self, mask: Tensor, state: State) -> None:
        self._remember_pose(state)
        self._draw(mask)
        if self.is_eased:
            self._recent_velocity = torch.where(
                mask[:, None], self._velocity(state), self._recent_velocity
            )
            self._row = torch.where(mask, self.context.start_row, self._row)
            doing = self._clip_commands[self._row]
            continues = mask & (self.context.uniform() < 2 * self.ease_tensor)
            self.wanted = torch.where(continues[:, None], doing, self.wanted)
            self._continues_clip = self._continues_clip | continues

    def failed(self, state: State) -> Tensor | None:
        if not self.is_eased:
            return None
        asked = self.wanted[:, :2].square().sum(-1)
        stalled = (self._recent_velocity * self.wanted[:, :2]).sum(-1) < _STALL_SHARE * asked
        return self._continues_clip & stalled & (asked > _STALL_SPEED**2)

    def advance(self, state: State) -> None:
        self._remember_pose(state)
        if self.is_eased:
            self._recent_velocity = self._recent_velocity.lerp(
                self._velocity(state), self.context.control_period / _STALL_SECONDS
            )
            self._row = self._next_row[self._row]
            self.wanted = torch.where(
                self._continues_clip[:, None], self._clip_commands[self._row], self.wanted
            )
        if not self.steered:
            self._countdown = self._countdown - self.context.control_period
            self._draw(self._countdown <= 0)

    def steer(self, ahead: int, left: int, state: State) -> str:
        """Change the command in whole steps, so that the keys can bring it to a stand."""
        speed, _, turn = self.wanted[0].tolist()
        speed = _STEERING_SPEED * (round(speed / _STEERING_SPEED) + ahead)
        turn = _STEERING_TURN * (round(turn / _STEERING_TURN) + left)
        limits = self.wanted.new_tensor(self._spans).T
        self.wanted[:] = self.wanted.new_tensor([speed, 0, turn]).clamp(*limits)
        return self.describe_command(state)

    def set_command(self, forward: float = 0.0, left: float = 0.0, turn: float = 0.0) -> None:
        """Ask for a velocity in m/s in the heading frame, and a turn to the left in rad/s."""
        self.wanted = self.wanted.new_tensor([forward, left, turn]).repeat(len(self.wanted), 1)

    def command_limits(self) -> dict[str, tuple[float, float]]:
        return dict(zip(("forward", "left", "turn"), self._spans))

    def describe_command(self, state: State) -> str:
        forward, left, turn = self.wanted[0].tolist()
        return f"forward {forward:.2f} m/s, left {left:.2f} m/s, turn {turn:.1f} rad/s"

    def demands(self) -> Demands:
        (slowest, fastest), _, (_, turn) = self._spans
        return Demands(max(slowest, -fastest, 0), max(fastest, -slowest), turn)

    def command(self) -> Tensor:
        level = pad(self.wanted[:, :2], (0, 1))
        return rotations.rotate(rotations.from_yaw(self._yaw), level)[:, :2]

    def asks_to_stand(self, goal: Tensor) -> Tensor:
        return asks_to_stand(goal)

    def markers(self, state: State) -> Tensor:
        """Dots along the next 0.8 s of the commanded path."""
        seconds = torch.linspace(0.2, 0.8, 4, device=self.context.device)
        chords = seconds[:, None] * pad(self.command(), (0, 1))[:, None]
        bent = rotations.rotate(rotations.from_yaw(self.wanted[:, 2:] * seconds / 2), chords)
        return pad(self._place, (0, 1))[:, None] + bent

    def _commands_of_clips(self) -> Tensor:
        """Return, for each row of the library, the command [rows, 3] that its clip then follows."""
        steps = round(_LOOK_AHEAD_SECONDS / self.context.control_period)
        ahead = joystick_velocity(self.context.clip_features)
        total = ahead.clone()
        for _ in range(steps - 1):
            ahead = ahead[self._next_row]
            total += ahead
        return total / steps

    def _velocity(self, state: State) -> Tensor:
        return in_heading_frame(state.coordinates.root_vel[:, :2], state)

    def _remember_pose(self, state: State) -> None:
        self._place = state.coordinates.root_pos[:, :2].clone()
        self._yaw = rotations.yaw(state.coordinates.root_quat)

    def _draw(self, mask: Tensor) -> None:
        uniform = self.context.uniform
        wanted = torch.stack([uniform(*span) for span in self._spans], -1)
        if self.context.training:
            wanted[:, 1:] *= uniform()[:, None] > _STRAIGHT_CHANCE
            wanted *= torch.stack([uniform() for _ in self._spans], -1) > _CENTRED_CHANCE
            wanted *= uniform()[:, None] > _STAND_CHANCE
        self.wanted = torch.where(mask[:, None], wanted, self.wanted)
        self._continues_clip = self._continues_clip & ~mask
        hold = uniform(*_TRAINING_HOLD_SECONDS) if self.context.training else _HOLD_SECONDS
        self._countdown = torch.where(mask, hold, self._countdown)


def is_plain_joystick(task: Task) -> bool:
    """Whether the task's goal and reward are those of `Velocity`. A subclass may have others."""
    return type(task).reward is Velocity.reward and type(task).observe is Velocity.observe


TASK = Velocity

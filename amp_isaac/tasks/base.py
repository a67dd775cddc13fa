"""What a task is. It sees the character's state, and never the engine."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from amp_isaac.character.kinematics import centre_of_mass
from amp_isaac.character.model import Character
from amp_isaac.motion.library import MotionLibrary
from amp_isaac.saved import Saved
from amp_isaac.state import Coordinates, State
from amp_isaac.world.props import Ball
from amp_isaac.world.terrain import Terrain

STANDING_SPEED = 0.1  # A command slower than this, in m/s or rad/s, asks the character to stand.


@dataclass(frozen=True)
class TaskContext:
    """What a task knows of its environment."""

    character: Character
    num_envs: int
    device: torch.device
    generator: torch.Generator  # Draw from this alone, so that one seed gives one result.
    library: MotionLibrary
    clip_features: Tensor  # [rows, features]: of each of the library's rows
    start_row: Tensor  # [envs]: the library's row that each episode began in
    control_period: float  # seconds in one step
    episode_seconds: float  # the time limit of an episode
    training: bool = False
    terrain: Terrain | None = None  # what the task's `terrain` gave, on the device

    def zeros(self, *shape: int) -> Tensor:
        """Return zeros [envs, *shape] on the device."""
        return torch.zeros(self.num_envs, *shape, device=self.device)

    def centre(self, state: State) -> Tensor:
        """Return the centre of mass along the ground: [envs, 2]."""
        return centre_of_mass(self.character, state.body_pos, state.body_quat)[:, :2]

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Tensor:
        """Draw one number for each environment: [envs]."""
        return self.zeros().uniform_(low, high, generator=self.generator)

    def normal(self, deviation: float) -> Tensor:
        return self.zeros().normal_(0, deviation, generator=self.generator)


@dataclass(frozen=True)
class Demands:
    """The movement that a task calls for, to be compared with the clips'."""

    min_speed: float
    max_speed: float
    turn_rate: float  # rad/s, either way


class Task(Saved, ABC):
    """A goal for each environment, and the reward for pursuing it.

    Only `reward` must be written. The keyword arguments of the constructor are the `task.*`
    settings. Each step calls `reward`, `advance`, `failed`, `finished` and `observe`, in that
    order. Choose with masks and `torch.where`, not by indexing, so that a step never waits for a
    GPU.

    Attributes:
        has_goal: False for a task whose reward is always zero.
        default_weights: The default `task_weight` and `style_weight`.
        goal_names: The name of each column that `observe` gives. An export lists them, and
            `initial_weights` matches inputs by them.
        first_target: The goal's column from which on it suggests a PD target for each joint, if it
            does. The actor then gives only a correction to those.
        observes_a_way: The goal's first three columns are a direction, and how fast or far to go.
            `initial_weights` then carries them over from any other task that says the same.
        episode_seconds: The time limit in evaluation and play.
        props: The balls in the scene.
        saved: The tensor attributes that a resume restores, beside those that its parents list.
            If a class has no list, they are all those with one row for each environment.
        ease: From 1 early in training to 0, for a task that should start easier.
        is_eased: Whether `ease` is above 0.
        steered: A user has taken over, so goals should no longer change by themselves.
        arrow_labels: What the keys up, down, left and right do through `steer`, for a viewer.
    """

    has_goal: ClassVar[bool] = True
    default_weights: ClassVar[tuple[float, float]] = (0.5, 0.5)
    goal_names: tuple[str, ...] = ()
    first_target: int | None = None
    observes_a_way: ClassVar[bool] = False
    episode_seconds: ClassVar[float] = 20.0
    props: ClassVar[tuple[Ball, ...]] = ()
    arrow_labels: ClassVar[tuple[str, ...]] = ("ahead", "back", "left", "right")
    ease = 0.0
    is_eased = False
    steered = False

    def __init__(self, context: TaskContext) -> None:
        self.context = context

    def saved_attributes(self) -> Sequence[str]:
        names = [name for kind in type(self).__mro__ for name in vars(kind).get("saved", ())]
        if "saved" not in vars(type(self)):
            tensors = {name: x for name, x in vars(self).items() if isinstance(x, Tensor)}
            names += [
                name for name, x in tensors.items() if x.shape[:1] == (self.context.num_envs,)
            ]
        return names

    @cached_property
    def ease_tensor(self) -> Tensor:
        """`ease` as a tensor with no dimensions, whose changes a CUDA graph sees."""
        return torch.zeros((), device=self.context.device)

    def set_ease(self, ease: float) -> None:
        self.ease, self.is_eased = ease, ease > 0
        self.ease_tensor.fill_(ease)

    def hand_over(self) -> None:
        """Leave the goals to a user, who sets them through `steer` or `set_command`."""
        self.steered = True

    @classmethod
    def terrain(cls) -> Terrain | None:
        """Return the task's terrain, or None for flat ground."""
        return None

    @abstractmethod
    def reward(self, state: State) -> Tensor:
        """Return the reward [envs], from 0 to 1, for the step that led to `state`."""

    def observe(self, state: State) -> Tensor:
        """Return the goal as the policy sees it, in its heading frame: [envs, any]."""
        return self.context.zeros(0)

    def choose_starts(self, rows: Tensor) -> Tensor:
        """Return the library's rows [envs] to start from, given some that were drawn at random."""
        return rows

    def arrange(self, mask: Tensor, start: Coordinates) -> Tensor | None:
        """Place the character and the props before a reset.

        Args:
            mask: [envs], true where an episode is about to start. Only those rows are used.
            start: The start states, which stand over the origin. Move them in place.

        Returns:
            The props' states [envs, props, 13], or None to leave them.
        """
        return None

    def reset(self, mask: Tensor, state: State) -> None:
        """Draw goals for the environments in `mask`, which have just been reset in `state`."""

    def advance(self, state: State) -> None:
        """Move the goals on by one step."""

    def failed(self, state: State) -> Tensor | None:
        """Return which episodes [envs] have failed, in a task with its own way to fail."""
        return None

    def finished(self, state: State) -> Tensor | None:
        """Return which episodes [envs] are over through no fault. That counts as a time-out."""
        return None

    def succeeded(self, state: State) -> Tensor | None:
        """Return which episodes [envs] are at their goal, in a task where it can be reached."""
        return None

    def recorded(self) -> dict[str, Tensor]:
        """Return any tensors [envs] that a learner needs with each transition."""
        return {}

    def steer(self, ahead: int, left: int, state: State) -> str | None:
        """Move the goal by one press of an arrow key, each -1, 0 or 1, and say where it is now."""
        return None

    def set_command(self, *args: Any, **command: Any) -> None:
        """Give every environment a user's command, in a task that takes one.

        Write it with a named argument for each number of the command. Those are the columns of a
        timeline. A path is followed through the names that docs/recording.md lists.
        """
        raise NotImplementedError

    def command_limits(self) -> dict[str, tuple[float, float]]:
        """Return the least and the most that training asks for, by the names of `set_command`."""
        return {}

    def steered_point(self, state: State) -> Tensor:
        """Return the point on the ground [envs, 2] that is to follow a path."""
        return state.coordinates.root_pos[:, :2]

    def describe_command(self, state: State) -> str | None:
        """Say what the first environment is asked to do, in ASCII, for a viewer."""
        command = self.command()
        if command is None:
            return None
        x, y = command[0].tolist()
        return (
            f"{math.hypot(x, y):.1f} m/s toward {round(math.degrees(math.atan2(y, x))) % 360} deg"
        )

    def demands(self) -> Demands | None:
        """Return the speeds and turns that the task asks for, to compare with the clips'."""
        return None

    def command(self) -> Tensor | None:
        """Return the commanded horizontal velocity [envs, 2], in a task that commands one."""
        return None

    def asks_to_stand(self, goal: Tensor) -> Tensor | None:
        """Return where [envs] the present goal is to stand still, in a task that has a command."""
        command = self.command()
        return None if command is None else command.norm(dim=-1) < STANDING_SPEED

    def markers(self, state: State) -> Tensor:
        """Return points [envs, any, 3] that show the goal in a viewer."""
        return self.context.zeros(0, 3)

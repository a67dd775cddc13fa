"""What a task is. It sees the character's state, and never the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from amp_isaac.character.kinematics import centre_of_mass
from amp_isaac.character.model import Character
from amp_isaac.motion.library import MotionLibrary
from amp_isaac.state import Coordinates, State
from amp_isaac.world.props import Ball
from amp_isaac.world.terrain import Terrain


@dataclass(frozen=True)
class TaskContext:
    character: Character
    num_envs: int
    device: torch.device
    generator: torch.Generator
    library: MotionLibrary
    start_row: Tensor  # [envs]: the library's row that each episode began in
    training: bool = False
    terrain: Terrain | None = None  # what the task's `terrain` gave, on the device

    def zeros(self, *shape: int) -> Tensor:
        """[envs, *shape]."""
        return torch.zeros(self.num_envs, *shape, device=self.device)

    def centre(self, state: State) -> Tensor:
        """The centre of mass, along the ground: [envs, 2]."""
        return centre_of_mass(self.character, state.body_pos, state.body_quat)[:, :2]

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Tensor:
        """One draw for each environment."""
        return self.zeros().uniform_(low, high, generator=self.generator)

    def normal(self, deviation: float) -> Tensor:
        return self.zeros().normal_(0, deviation, generator=self.generator)


@dataclass(frozen=True)
class Demands:
    """The movement that a task calls for, to be compared with the clips'."""

    min_speed: float
    max_speed: float
    turn_rate: float  # rad/s, either way


class Task(ABC):
    """Goals and their reward. Keyword arguments of the constructor are the `task.*` settings.

    Choose with masks and `torch.where`, not by indexing, so that a step never waits for a GPU.
    Keep what changes in tensor attributes, and draw from the context: a resume restores those.
    """

    has_goal: ClassVar[bool] = True
    default_weights: ClassVar[tuple[float, float]] = (0.5, 0.5)  # of the task, and of the style
    # Its goal begins with a direction and how fast or far to go, so weights carry over.
    observes_a_way: ClassVar[bool] = False
    goal_names: ClassVar[tuple[str, ...]] = ()  # of what `observe` gives, for an export
    episode_seconds: ClassVar[float] = 20.0  # in evaluation and play
    props: ClassVar[tuple[Ball, ...]] = ()
    ease = 0.0  # in training it falls from 1 to 0 with the guide, for a task that starts easier
    steered = False  # a user has taken over, so goals should no longer change by themselves

    def __init__(self, context: TaskContext) -> None:
        self.context = context

    @classmethod
    def terrain(cls) -> Terrain | None:
        """None is flat ground."""
        return None

    @abstractmethod
    def reward(self, state: State) -> Tensor:
        """The reward [envs], from 0 to 1, for the step that led to `state`."""

    def observe(self, state: State) -> Tensor:
        """The goal as the policy sees it, in its heading frame: [envs, any]."""
        return self.context.zeros(0)

    def arrange(self, mask: Tensor, start: Coordinates) -> Tensor | None:
        """Before a restart: move `start`, which is over the origin, in place, and give the props'
        states [envs, props, 13]. Only the rows in `mask` are used.
        """
        return None

    def reset(self, mask: Tensor, state: State) -> None:  # noqa: B027
        """Draw goals for the environments in `mask`, which have just restarted in `state`."""

    def advance(self, state: State) -> None:  # noqa: B027
        """Move the goals on by one step. It follows `reward`."""

    def failed(self, state: State) -> Tensor | None:
        """[envs], in a task that has its own way to fail. It follows `advance`."""
        return None

    def finished(self, state: State) -> Tensor | None:
        """[envs]: the episode can go no further, through no fault. It follows `advance`."""
        return None

    def succeeded(self, state: State) -> Tensor | None:
        """[envs]: the goal is reached, in a task where it can be. It follows `advance`."""
        return None

    def steer(self, ahead: int, left: int, state: State) -> str | None:
        """Move the goal by one press of an arrow key, each -1, 0 or 1, and say where it is now."""
        return None

    def demands(self) -> Demands | None:
        return None

    def command(self) -> Tensor | None:
        """The horizontal velocity [envs, 2] that is asked for, in a task that asks for one."""
        return None

    def markers(self, state: State) -> Tensor:
        """Points [envs, any, 3] that show the goal in a viewer."""
        return self.context.zeros(0, 3)

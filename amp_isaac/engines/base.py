"""The contract that every simulator meets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from amp_isaac.state import Coordinates, State
from amp_isaac.world.scene import Scene


@dataclass(frozen=True)
class EngineSettings:
    num_envs: int
    device: torch.device
    physics_hz: int
    threads: int
    graphics: bool = False  # whether an engine with its own viewer must be able to open it
    control_hz: int = 30

    @property
    def control_period(self) -> float:
        """The duration of one control step, in seconds."""
        return 1 / self.control_hz

    @property
    def substeps(self) -> int:
        """The decimation: how many physics steps make one control step."""
        return self.physics_hz // self.control_hz


class Engine(ABC):
    """A batch of independent worlds. Conventions are those of `amp_isaac.state`."""

    devices: ClassVar[tuple[str, ...]]  # the kinds it runs on, the preferred one first
    default_num_envs: ClassVar[int]
    default_physics_hz: ClassVar[int] = 60
    one_per_process: ClassVar[bool] = False
    needs_display: ClassVar[bool] = False  # watching it opens its own viewer, which needs a display

    state: State  # tensors on `settings.device`, at addresses that never change

    def __init__(self, scene: Scene, settings: EngineSettings) -> None:
        self.scene = scene
        self.settings = settings

    @property
    def simulator(self) -> Engine:
        """The engine that does the work: this one, unless it is a view of a larger one."""
        return self

    @abstractmethod
    def step(self, joint_targets: Tensor) -> None:
        """Advance one control period, with PD drives toward `joint_targets` [envs, joints]."""

    @abstractmethod
    def bare_step(self) -> None:
        """For benchmarks: one control period of the simulator alone. `state` is not updated."""

    @abstractmethod
    def set_state(
        self, mask: Tensor, coordinates: Coordinates, props: Tensor | None = None
    ) -> None:
        """Restart the worlds in `mask` [envs], whatever they held, from `coordinates`.

        Without `props` [envs, props, 13], those stay as they are.
        """

    def snapshot(self) -> Tensor:
        """Every world's state. An engine that can add its solver's own makes a resume exact."""
        return torch.cat([self.state.coordinates.pack(), self.state.props.flatten(1)], -1)

    def restore(self, snapshot: Tensor) -> None:
        like = self.state.props
        own, props = snapshot.tensor_split([snapshot.shape[1] - like[0].numel()], -1)
        everywhere = torch.ones_like(self.state.broken)
        self.set_state(everywhere, Coordinates.unpack(own), props.reshape(like.shape))

    @abstractmethod
    def close(self) -> None:
        """Release the simulator. The engine cannot be used afterwards."""

"""The interface that every physics engine implements. `engines.contract` checks its laws."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from amp_isaac.config.schema import DEFAULT_CONTROL_HZ, EngineConfig
from amp_isaac.state import Coordinates, State
from amp_isaac.world.scene import Scene


@dataclass(frozen=True)
class EngineSettings:
    """How a scene is simulated.

    Attributes:
        num_envs: The number of independent worlds.
        device: Where the simulation runs and its tensors are.
        physics_hz: Physics steps per second, a multiple of `control_hz`.
        threads: The number of CPU threads that the engine may use.
        graphics: Whether an engine that has its own viewer must be able to open it.
        control_hz: Control steps per second, which is how often the policy acts.
        integrator: The value of `engine.integrator`, which only the MuJoCo engines read.
    """

    num_envs: int
    device: torch.device
    physics_hz: int
    threads: int
    graphics: bool = False
    control_hz: int = DEFAULT_CONTROL_HZ
    integrator: str = EngineConfig().integrator

    @property
    def control_period(self) -> float:
        """The duration of one control step, in seconds."""
        return 1 / self.control_hz

    @property
    def substeps(self) -> int:
        """The decimation: how many physics steps make one control step."""
        return self.physics_hz // self.control_hz


class Engine(ABC):
    """A physics simulator for a batch of independent worlds, each a copy of one scene.

    Units, frames and orders are those of `amp_isaac.state`. Every tensor that goes in or comes out
    is on `settings.device`. To add an engine, put a module in this package that names a subclass
    `ENGINE`. The contract's tests then pick it up.

    Args:
        scene: The character, ground, props and domain randomisation to simulate.
        settings: The number of worlds, the device and the rates.

    Attributes:
        devices: The kinds of device that it runs on, with the preferred one first.
        default_num_envs: The number of worlds, unless the user sets one.
        default_physics_hz: The physics rate, before it is rounded up to suit the control rate.
        least_physics_hz: The least rate for a policy that was trained on another engine.
        one_per_process: Whether a process can create only one such engine.
        needs_display: Whether watching it opens its own viewer, which needs a display.
        state: The current state of every world. Its tensors are updated in place, and their
            addresses never change.
    """

    devices: ClassVar[tuple[str, ...]]
    default_num_envs: ClassVar[int]
    default_physics_hz: ClassVar[int] = 120
    least_physics_hz: ClassVar[int] = 1
    one_per_process: ClassVar[bool] = False
    needs_display: ClassVar[bool] = False

    state: State

    def __init__(self, scene: Scene, settings: EngineSettings) -> None:
        self.scene = scene
        self.settings = settings

    @property
    def simulator(self) -> Engine:
        """The engine that does the work: this one, unless it is a view of a larger one."""
        return self

    @abstractmethod
    def step(self, joint_targets: Tensor) -> None:
        """Advance every world by one control step under PD control, and update `state`.

        Args:
            joint_targets: The PD targets in radians, held for `settings.substeps` physics steps:
                [envs, joints].
        """

    @abstractmethod
    def bare_step(self) -> None:
        """Run the simulator alone for one control step, for benchmarks. `state` is not updated."""

    @abstractmethod
    def set_state(
        self, mask: Tensor, coordinates: Coordinates, props: Tensor | None = None
    ) -> None:
        """Reset some worlds to a given state, whatever they held before, even NaN.

        `state` shows the result at once. The other worlds are left exactly as they were.

        Args:
            mask: True for each world to reset: [envs].
            coordinates: The character's new state, with a row for every world: [envs, ...]. Rows
                outside `mask` are ignored.
            props: The props' new state: [envs, props, 13]. If it is None, they stay as they are.
        """

    def snapshot(self) -> Tensor:
        """Return the state of every world, for `restore`: [envs, any width].

        An engine can make a resumed run exact by overriding both to include its solver's state.
        """
        return torch.cat([self.state.coordinates.pack(), self.state.props.flatten(1)], -1)

    def restore(self, snapshot: Tensor) -> None:
        """Put every world back in the state that `snapshot` returned."""
        like = self.state.props
        own, props = snapshot.tensor_split([snapshot.shape[1] - like[0].numel()], -1)
        everywhere = torch.ones_like(self.state.broken)
        self.set_state(everywhere, Coordinates.unpack(own), props.reshape(like.shape))

    @abstractmethod
    def close(self) -> None:
        """Release the simulator. The engine cannot be used afterwards, except to close it again."""

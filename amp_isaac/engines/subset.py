"""A view of part of an engine, so that training and evaluation can share one simulator."""

from __future__ import annotations

from dataclasses import replace

from torch import Tensor

from amp_isaac.engines.base import Engine
from amp_isaac.state import Coordinates


class FirstWorlds(Engine):
    """The first `count` worlds of a larger engine, for when a process can have only one engine.

    A step moves the other worlds too, so reset those before using them again.
    """

    def __init__(self, whole: Engine, count: int) -> None:
        super().__init__(whole.scene, replace(whole.settings, num_envs=count))
        self._whole = whole
        self.state = whole.state.map(lambda tensor: tensor[:count])

    @property
    def simulator(self) -> Engine:
        return self._whole

    def step(self, joint_targets: Tensor) -> None:
        self._whole.step(self._padded(joint_targets))

    def bare_step(self) -> None:
        self._whole.bare_step()

    def set_state(
        self, mask: Tensor, coordinates: Coordinates, props: Tensor | None = None
    ) -> None:
        props = None if props is None else self._padded(props)
        self._whole.set_state(self._padded(mask), coordinates.map(self._padded), props)

    def close(self) -> None:
        self._whole.close()

    def _padded(self, rows: Tensor) -> Tensor:
        """Append rows of zeros, up to the number of worlds in the whole engine."""
        padded = rows.new_zeros(self._whole.settings.num_envs, *rows.shape[1:])
        padded[: len(rows)] = rows
        return padded

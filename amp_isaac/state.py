"""The state of a batch of characters.

SI units, z up, x forward, quaternions wxyz. Root velocities are in the world frame, at the root
body's origin. Joints and bodies are in the character's order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Coordinates:
    """All that it takes to put a character in a state. Any leading dimensions are allowed."""

    root_pos: Tensor  # [..., 3]
    root_quat: Tensor  # [..., 4]
    joint_pos: Tensor  # [..., joints]
    root_vel: Tensor  # [..., 3]
    root_ang_vel: Tensor  # [..., 3]
    joint_vel: Tensor  # [..., joints]

    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(vars(self).values())

    def map(self, function: Callable[[Tensor], Tensor]) -> Coordinates:
        return Coordinates(*map(function, self.tensors()))

    def pack(self) -> Tensor:
        """Return all fields side by side: [..., 13 + 2 * joints]."""
        return torch.cat(self.tensors(), -1)

    @staticmethod
    def unpack(packed: Tensor) -> Coordinates:
        """Return views into a tensor that is laid out as `pack` does it."""
        joints = (packed.shape[-1] - 13) // 2
        return Coordinates(*packed.split([3, 4, joints, 3, 3, joints], -1))


@dataclass(frozen=True)
class State:
    """What an engine reports. It updates these tensors in place, so copy what must last."""

    coordinates: Coordinates
    body_pos: Tensor  # [envs, bodies, 3]
    body_quat: Tensor  # [envs, bodies, 4]
    props: Tensor  # [envs, props, 13], laid out as in `amp_isaac.world.props`
    # The rest describe the last control step, and are zero after `set_state`.
    ground_force: Tensor  # [envs, bodies]: upward force of the ground in the last physics step
    joint_torque: Tensor  # [envs, physics steps, joints]: what the drives applied
    broken: Tensor  # [envs], bool: the world diverged or ran out of contact space

    @staticmethod
    def zeros(
        envs: int, bodies: int, joints: int, props: int, substeps: int, device: torch.device
    ) -> State:
        return State(
            coordinates=Coordinates.unpack(torch.zeros(envs, 13 + 2 * joints, device=device)),
            body_pos=torch.zeros(envs, bodies, 3, device=device),
            body_quat=torch.zeros(envs, bodies, 4, device=device),
            props=torch.zeros(envs, props, 13, device=device),
            ground_force=torch.zeros(envs, bodies, device=device),
            joint_torque=torch.zeros(envs, substeps, joints, device=device),
            broken=torch.zeros(envs, dtype=torch.bool, device=device),
        )

    def tensors(self) -> tuple[Tensor, ...]:
        coordinates, *rest = vars(self).values()
        return (*coordinates.tensors(), *rest)

    def map(self, function: Callable[[Tensor], Tensor]) -> State:
        coordinates, *rest = vars(self).values()
        return State(coordinates.map(function), *map(function, rest))

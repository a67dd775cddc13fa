"""Motor curves on Isaac Gym, whose own drives have only a fixed torque limit."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.engines.base import EngineSettings
from amp_isaac.world.drives import Drives, motor_shares
from amp_isaac.world.scene import Scene


class MotorCurves:
    """Clips the PD targets of joints that turn too fast for their motors' full torque.

    PhysX holds the full torque limit itself, so the targets of slower joints are left alone.

    Args:
        joint_of_dof: The character's index for each of Isaac Gym's joints.
    """

    def __init__(self, scene: Scene, settings: EngineSettings, joint_of_dof: Tensor) -> None:
        # PhysX's drives act on the state at the end of a step, as those of `discrete` do.
        drives = Drives.of(scene, settings.num_envs, settings.physics_hz, "discrete")
        self._reach, self._lead, self._at_rest, self._fading = (
            torch.tensor(values, device=settings.device).index_select(-1, joint_of_dof)
            for values in (drives.reach, drives.lag + drives.coast, drives.at_rest, drives.fading)
        )

    def clip(self, targets: Tensor, dofs: Tensor) -> Tensor:
        """Return the targets [envs, joints] for one physics step, all in Isaac Gym's order.

        Args:
            dofs: Each joint's angle and speed: [envs, joints, 2].
        """
        angle, speed = dofs.unbind(-1)
        below, above = (
            (self._reach * share).masked_fill(share == 1, torch.inf)
            for share in motor_shares(self._at_rest, self._fading, speed)
        )
        centre = angle + self._lead * speed
        return targets.clamp(centre - below, centre + above)

"""How the MuJoCo engines integrate the PD drives, and hold their torque limits and motor curves.

A drive's torque is `kp (target - neutral)`, where `neutral = q + (kd / kp) qdot` is the target that
would give no torque. A stiff drive is stable with long steps only if it is implicit, which means
that it acts on a state from later in the step. Its torque is then

    kp (target - neutral - coast * qdot - drift),    drift = yielding * (the step's change of qdot)

The torque limit is held by clipping the target before each step. The drift is not known until the
step is over. Left out, it would weaken a saturated drive by more the longer the step is, so with
`euler` the drift of the step before stands in for it, as far as `CATCH_UP` allows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from torch import Tensor

from amp_isaac.world.scene import Scene

# How far into a step of length h a drive looks, for each value of `engine.integrator`: its spring
# acts on q + h (a qdot + b change), and its damper on qdot + c change. These are a, b and c.
# `discrete` is MuJoCo's backward Euler. Those of `euler` are stable with any gains and inertia, as
# c > 1/2 and b > 1/4 + a/2, and are close to these bounds, where the error is smallest.
_SHARES = {"euler": (0.2, 0.4, 0.6), "discrete": (1.0, 1.0, 1.0)}
# Where the drift has added to a drive's torque, all of it is allowed for in the next step. Where it
# has taken torque away, only this share is. With more, impacts often take a drive past its limit.
CATCH_UP = 0.3
Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True)
class Drives:
    """The coefficients of a scene's drives at one physics rate.

    Attributes:
        stiffness: kp in each world: [envs, joints].
        reach: The distance of the target from neutral that gives the torque limit: [envs, joints].
        lag: kd / kp in seconds: [joints].
        coast: In seconds.
        yielding: In seconds: [joints].
        anticipation: 1 if the clipping allows for the coasting and the drift, and else 0.
        at_rest: With `fading`, the motor's curve. At the joint speed v, the share of the torque
            limit that is left to drive it on is `at_rest - fading * v`, kept from 0 to 1: [joints].
    """

    stiffness: np.ndarray
    reach: np.ndarray
    lag: np.ndarray
    coast: float
    yielding: np.ndarray
    anticipation: float
    at_rest: np.ndarray
    fading: np.ndarray

    @staticmethod
    def of(scene: Scene, envs: int, physics_hz: int, integrator: str) -> Drives:
        character, (coast, spring, damper) = scene.character, _SHARES[integrator]
        stiffness = scene.stiffness(envs).numpy()
        lag = (character.damping / character.stiffness).numpy()
        fading = 1 / (character.speed_limit - character.full_torque_speed)
        return Drives(
            stiffness=stiffness,
            reach=character.torque_limit.numpy() / stiffness,
            lag=lag,
            coast=coast / physics_hz,
            yielding=damper * lag + spring / physics_hz,
            anticipation=float(integrator == "euler"),
            at_rest=(1 + fading * character.full_torque_speed).numpy(),
            fading=fading.numpy(),
        )

    def reaches(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far below and above neutral the targets may be, at these joint speeds."""
        if not self.fading.any():
            return self.reach, self.reach
        backward, forward = motor_shares(self.at_rest, self.fading, speed)
        return self.reach * backward, self.reach * forward


def motor_shares(at_rest: Array, fading: Array, speed: Array) -> tuple[Array, Array]:
    """Return the shares of its torque limit that a motor has backward and forward, at a speed.

    It brakes with all of its torque. `at_rest` and `fading` are those of `Drives`.
    """
    lost = fading * speed
    return (at_rest + lost).clip(0, 1), (at_rest - lost).clip(0, 1)

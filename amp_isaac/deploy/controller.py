"""An export as a robot's controller runs it: sensors in, joint targets out. It needs no torch."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

import numpy as np
import onnxruntime

_STANDING_COMMAND = 0.1  # Below this, the gait's clock reads zero.


class Reading(NamedTuple):
    """What a controller knows at one step. Vectors are in the root's frame."""

    gravity: np.ndarray  # its direction
    spin: np.ndarray
    joint_pos: np.ndarray
    joint_vel: np.ndarray
    last_action: np.ndarray  # the network's last output, before scale and offset
    command: np.ndarray  # forward, left and turn
    seconds: float = 0.0  # on the gait's clock


Sensor = Callable[[Reading], np.ndarray]


def gait_phase(period: float, reading: Reading) -> np.ndarray:
    """Return the sine and cosine of a clock that turns once in `period`, or zeros at a stand."""
    angle = math.tau * reading.seconds / period
    is_moving = np.linalg.norm(reading.command) >= _STANDING_COMMAND
    return np.array([math.sin(angle), math.cos(angle)]) * is_moving


@dataclass(frozen=True)
class Term:
    """One observation term, of which the network gets the last `history` values."""

    sensor: Sensor
    history: int = 1


@dataclass(frozen=True)
class Controller:
    """A network with all that it takes to run it. Arrays and lists are in the policy's joint order.

    Attributes:
        is_frame_by_frame: Whether the input has each step's terms together, rather than each
            term's steps. Either way the oldest comes first.
        period: The seconds from one step to the next.
        scale: A target is `action * scale + offset`.
        first_action: What counts as the last action at the first step.
        target_clip: [joints, 2], what the controller clips the targets to, if it does.
        command_ranges: [3, 2], the least and the most of each part of the command, if known.
        sdk_indices: The number of each joint's motor, if known.
        joint_names: They are empty if the export does not say. So are the two dicts, by name.
    """

    network: onnxruntime.InferenceSession
    terms: list[Term]
    is_frame_by_frame: bool
    period: float
    stiffness: np.ndarray
    damping: np.ndarray
    default_pose: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    first_action: np.ndarray
    target_clip: np.ndarray | None = None
    command_ranges: np.ndarray | None = None
    sdk_indices: list[int] = field(default_factory=list)
    joint_names: list[str] = field(default_factory=list)
    armature: dict[str, float] = field(default_factory=dict)
    torque_limit: dict[str, float] = field(default_factory=dict)

    def targets(self, action: np.ndarray) -> np.ndarray:
        """Return the PD targets in radians that an output of the network stands for."""
        targets: np.ndarray = action * self.scale + self.offset
        return targets if self.target_clip is None else targets.clip(*self.target_clip.T)


class Session:
    """A controller from the moment that it takes over. It keeps the history of the terms."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._input = controller.network.get_inputs()[0].name
        self._output = [controller.network.get_outputs()[0].name]
        self._values: list[deque[np.ndarray]] = [deque(maxlen=t.history) for t in controller.terms]

    def observe(self, reading: Reading) -> np.ndarray:
        """Take in a reading, and return the network's input. The first one fills the history."""
        for term, values in zip(self._controller.terms, self._values):
            values.extend([term.sensor(reading)] * (1 if values else term.history))
        if self._controller.is_frame_by_frame:
            ages = range(max(map(len, self._values)), 0, -1)
            parts = [values[-age] for age in ages for values in self._values if age <= len(values)]
        else:
            parts = [value for values in self._values for value in values]
        return np.concatenate(parts, dtype=np.float32)

    def act(self, observation: np.ndarray) -> np.ndarray:
        """Return the network's output [joints] for one observation."""
        (action,) = self._controller.network.run(self._output, {self._input: observation[None]})
        return np.asarray(action[0])

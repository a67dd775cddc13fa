"""What the actor and the critic are told. The actor reads the end of an observation."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.env.features import ROOT_SPIN, ROOT_TILT, described_features
from amp_isaac.tasks import TaskContext
from amp_isaac.world.randomisation import Randomisation

# The most that a sensor is off by, by its unit, and for a joint's speed.
_NOISE = {"": 0.05, "m": 0.01, "m/s": 0.1, "rad": 0.01, "rad/s": 0.2}
_JOINT_SPEED_NOISE = 1.5


class Senses:
    """With `onboard` the actor has only what an IMU and joint encoders give, its own last targets
    and its goal. The critic also has all features, free of noise, and its world's physics.
    """

    def __init__(self, context: TaskContext, randomisation: Randomisation, onboard: bool) -> None:
        self._context, self.onboard, device = context, onboard, context.device
        described, joints = described_features(context.character), context.character.joint_names
        everything = list(range(len(described)))
        measured = everything[ROOT_TILT] + everything[ROOT_SPIN] + everything[-2 * len(joints) :]
        sensed = [described[column] for column in (measured if onboard else everything)]
        self.names = [f"{f.name} [{f.unit}]" if f.unit else f.name for f in sensed]
        self.names += [f"{joint} last target [rad]".replace("_", " ") for joint in joints * onboard]
        noise = [
            _JOINT_SPEED_NOISE if f.joint is not None and f.unit == "rad/s" else _NOISE[f.unit]
            for f in sensed
        ]
        self._is_noisy = randomisation.sensor_noise > 0
        self._noise = randomisation.sensor_noise * torch.tensor(noise, device=device)
        self._measured = torch.tensor(measured, device=device)
        self._physics = torch.stack(randomisation.variation(context.num_envs), -1).to(device)
        self.privileged = len(described) + self._physics.shape[1] if onboard else 0  # inputs
        self.last_targets = context.zeros(len(joints))

    def reset(self, mask: Tensor, joint_pos: Tensor) -> None:
        if self.onboard:
            self.last_targets = torch.where(mask[:, None], joint_pos, self.last_targets)

    def observe(self, features: Tensor, *goals: Tensor) -> Tensor:
        sensed = features.index_select(1, self._measured) if self.onboard else features
        if self._is_noisy:
            draws = torch.empty_like(sensed).uniform_(-1, 1, generator=self._context.generator)
            sensed = sensed.addcmul(draws, self._noise)
        parts = [features, self._physics, sensed, self.last_targets] if self.onboard else [sensed]
        return torch.cat([*parts, *goals], -1)

"""The built-in observation terms. Each returns [envs, any], and can name its columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import torch
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.env.step import Step, Term
from amp_isaac.motion.features import ROOT_SPIN, ROOT_TILT, Feature, described_features
from amp_isaac.world.randomisation import SUMMARY

# The most that a sensor is off by, by its unit, at `randomisation.sensor_noise=1`.
_NOISE = {"": 0.05, "m": 0.01, "m/s": 0.1, "rad": 0.01, "rad/s": 0.2}
_JOINT_SPEED_NOISE = 1.5


@dataclass(frozen=True)
class ObservationTerm:
    """A function of a step, with a description of each column that it gives.

    Attributes:
        is_measured: It stands for sensors, so the actor gets it with sensor noise.
    """

    function: Term
    describe: Callable[[Character], list[Feature]]
    is_measured: bool = False


def sensor_noise(feature: Feature) -> float:
    """Return the most that a typical robot's measurement of this feature is off by."""
    is_joint_speed = feature.joint is not None and feature.unit == "rad/s"
    return _JOINT_SPEED_NOISE if is_joint_speed else _NOISE[feature.unit]


def _onboard_sensors(step: Step) -> Tensor:
    imu = [step.features[:, ROOT_TILT], step.features[:, ROOT_SPIN]]
    return torch.cat([*imu, step.joint_pos, step.joint_vel], -1)


def _describe_onboard_sensors(character: Character) -> list[Feature]:
    described = described_features(character)
    encoders = [feature for feature in described if feature.joint is not None]
    return described[ROOT_TILT] + described[ROOT_SPIN] + encoders


def _describe_last_targets(character: Character) -> list[Feature]:
    return [Feature(f"{j} last target".replace("_", " "), "rad") for j in character.joint_names]


def _describe_physics(_: Character) -> list[Feature]:
    units = {"friction": "", "added mass": "kg", "gain factor": "", "action delay": "s"}
    return [Feature(name, unit) for name, unit in units.items()]


def _describe_contacts(character: Character) -> list[Feature]:
    return [Feature(f"{body} contact".replace("_", " "), "") for body in character.body_names]


TERMS = {
    # All that the discriminator sees of a state.
    "features": ObservationTerm(lambda step: step.features, described_features, True),
    # What an IMU and joint encoders measure.
    "onboard_sensors": ObservationTerm(_onboard_sensors, _describe_onboard_sensors, True),
    "last_targets": ObservationTerm(lambda step: step.action, _describe_last_targets),
    "physics": ObservationTerm(lambda step: step.physics[:, SUMMARY], _describe_physics),
    # 1 for each body that touches the ground.
    "contacts": ObservationTerm(lambda step: step.state.ground_force > 0, _describe_contacts),
}
# For each value of `actor_inputs`: the actor's terms, and those for the critic alone.
BASE_TERMS = {
    "full": (["features"], []),
    "onboard": (["onboard_sensors", "last_targets"], ["features", "physics"]),
}

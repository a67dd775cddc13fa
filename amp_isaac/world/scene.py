"""A character on flat ground, and that scene as a MuJoCo model."""

from __future__ import annotations

from dataclasses import dataclass, field

import mujoco
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.errors import require
from amp_isaac.world.randomisation import Randomisation

CONTROL_HZ = 30
CONTROL_PERIOD = 1 / CONTROL_HZ
GROUND = "amp_isaac_ground"


@dataclass(frozen=True)
class Scene:
    character: Character
    randomisation: Randomisation = field(default_factory=Randomisation)

    def __post_init__(self) -> None:
        span, mass = self.randomisation.added_mass, float(self.character.body_mass[0])
        rule = f"above -{mass:.3g}, as that is all that the root of {self.character.name} weighs"
        require(not span or span[0] > -mass, "randomisation.added_mass", span, rule)

    def stiffness(self, count: int) -> Tensor:
        """Of each world's drives: [count, joints]. Their damping keeps its ratio to it."""
        return self.randomisation.variation(count).gain[:, None] * self.character.stiffness

    def mujoco_spec(self) -> mujoco.MjSpec:
        """The character over a plane, without the model file's own floor, motors and sensors."""
        spec = mujoco.MjSpec.from_string(self.character.source.mjcf)
        for element in [*spec.sensors, *spec.keys, *spec.actuators, *spec.worldbody.geoms]:
            spec.delete(element)
        spec.worldbody.add_geom(
            name=GROUND,
            type=mujoco.mjtGeom.mjGEOM_PLANE,
            size=[0, 0, 1],
            contype=0xFFFF,
            conaffinity=0xFFFF,
            condim=3,
            friction=[1, 0.005, 0.0001],
        )
        return spec

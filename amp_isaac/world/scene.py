"""A character on flat ground, and that scene as a MuJoCo model."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco

from amp_isaac.character.model import Character

CONTROL_HZ = 30
CONTROL_PERIOD = 1 / CONTROL_HZ
GROUND = "amp_isaac_ground"


@dataclass(frozen=True)
class Scene:
    character: Character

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

"""A character with its ground and its props, and that scene as a MuJoCo model."""

from __future__ import annotations

from dataclasses import dataclass, field

import mujoco
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.config.schema import Randomisation
from amp_isaac.errors import ConfigError, require
from amp_isaac.world.props import COLOUR, Ball
from amp_isaac.world.randomisation import Variation, variation
from amp_isaac.world.terrain import FLOOR, Terrain

GROUND = "amp_isaac_ground"


@dataclass(frozen=True)
class Scene:
    """What every world of an engine holds. Without `terrain`, the ground is a plane at z = 0.

    Attributes:
        draw: Which draw of the randomised physics the worlds have, counted from 0.
    """

    character: Character
    randomisation: Randomisation = field(default_factory=Randomisation)
    props: tuple[Ball, ...] = ()
    terrain: Terrain | None = None
    draw: int = 0

    def __post_init__(self) -> None:
        span, mass = self.randomisation.added_mass, float(self.character.body_mass[0])
        rule = f"above -{mass:.3g}, as that is all that the root of {self.character.name} weighs"
        require(not span or span[0] > -mass, "randomisation.added_mass", span, rule)

    def variation(self, count: int) -> Variation:
        """Return the physics of each of `count` worlds."""
        worlds = variation(self.randomisation, self.character, count, self.draw)
        if (worlds.masses(self.character) < 0).any():
            raise ConfigError(
                "randomisation: added_mass, payload and link_mass together take more from a body "
                f"of {self.character.name} than it weighs"
            )
        return worlds

    def stiffness(self, count: int) -> Tensor:
        """Return the PD stiffness in each of `count` worlds: [count, joints].

        Randomised gains scale the damping too, so it keeps its ratio to the stiffness.
        """
        return self.variation(count).gain * self.character.stiffness

    def mujoco_spec(self) -> mujoco.MjSpec:
        """Return the character's model with our ground and props added.

        The model file's own floor, actuators, sensors and keyframes are removed. The props' bodies
        come after the character's.
        """
        spec = mujoco.MjSpec.from_string(self.character.source.mjcf)
        for element in [*spec.sensors, *spec.keys, *spec.actuators, *spec.worldbody.geoms]:
            spec.delete(element)
        solid = {"contype": 0xFFFF, "conaffinity": 0xFFFF, "condim": 3}
        # A contact has the friction of the shape with the higher priority, or else the larger of
        # the two. The ground has the least of both, so the shape that touches it always decides.
        priorities = [0, *(geom.priority for geom in spec.geoms)]
        ground = {**solid, "friction": 3 * [mujoco.mjMINMU], "priority": min(priorities)}
        shapes = mujoco.mjtGeom
        floor = [0, 0, FLOOR if self.terrain else 0]
        spec.worldbody.add_geom(
            name=GROUND, type=shapes.mjGEOM_PLANE, pos=floor, size=[0, 0, 1], **ground
        )
        for centre, half in self.terrain.boxes().tolist() if self.terrain else []:
            spec.worldbody.add_geom(type=shapes.mjGEOM_BOX, pos=centre, size=half, **ground)
        for index, ball in enumerate(self.props):
            body = spec.worldbody.add_body(name=f"amp_isaac_prop_{index}", pos=[2 + index, 0, 1])
            body.add_freejoint()
            body.add_geom(
                type=shapes.mjGEOM_SPHERE,
                size=[ball.radius, 0, 0],
                mass=ball.mass,
                friction=[ball.friction, 0.005, 0.0001],
                priority=max(priorities) + 1,  # so its friction holds, whatever it touches
                rgba=[*COLOUR, 1],
                **solid,
            )
        return spec

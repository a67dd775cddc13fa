"""Gives Isaac Gym's links the masses, centres of mass and inertias of each world."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np
from isaacgym import gymapi

from amp_isaac.character.model import Character
from amp_isaac.engines.isaac_gym import asset as mjcf
from amp_isaac.errors import EngineError
from amp_isaac.world.randomisation import Variation


class Inertias:
    """The inertial properties that each body is to have in each world.

    Args:
        link_of_body: Isaac Gym's index for each of the character's bodies.

    Attributes:
        need_setting: Whether any differ from those that the asset is loaded with.
    """

    def __init__(
        self,
        character: Character,
        model: mujoco.MjModel,
        worlds: Variation,
        link_of_body: list[int],
    ) -> None:
        self._names, self._links = character.body_names, link_of_body
        masses, factors = worlds.masses(character).numpy(), worlds.mass_factor.numpy()
        centres = character.body_com + character.links.body_origin + worlds.centre_shift
        tensors = np.stack([mjcf.inertia_tensor(model, body) for body in range(1, model.nbody)])
        self._masses = np.where(masses > 0, masses, mjcf.HELPER_MASS)
        self._centres, self._tensors = centres.numpy(), factors[..., None, None] * tensors
        varies = (worlds.mass_factor != 1) | (worlds.added_mass != 0) | worlds.centre_shift.any(-1)
        self._changed = np.flatnonzero(varies.any(0).numpy() | mjcf.has_turned_inertia(model))
        self.need_setting = bool(len(self._changed))

    def write(self, links: Sequence[gymapi.RigidBodyProperties], world: int) -> None:
        """Change the properties of an actor's links, as they were loaded, to those of a world."""
        for body in self._changed:
            link, inertia = links[self._links[body]], gymapi.Mat33()
            rows = self._tensors[world, body].tolist()
            inertia.x, inertia.y, inertia.z = (gymapi.Vec3(*row) for row in rows)
            link.mass, link.inertia = float(self._masses[world, body]), inertia
            link.com = gymapi.Vec3(*self._centres[world, body].tolist())

    def check(self, links: Sequence[gymapi.RigidBodyProperties], world: int) -> None:
        """Refuse an actor whose masses, centres of mass or inertias differ from its world's.

        An importer that worked them out by itself would silently give another character.
        """
        for body, name in enumerate(self._names):
            link = links[self._links[body]]
            mass, com, inertia = link.mass, link.com, link.inertia
            wanted = [self._masses[world, body], *self._centres[world, body]]
            if not np.allclose([mass, com.x, com.y, com.z], wanted, rtol=0.01, atol=0.002):
                raise EngineError(
                    f"Isaac Gym loaded {name} with another mass or centre of "
                    f"mass ({mass:.3f} kg at {com.x:.3f}, {com.y:.3f}, {com.z:.3f})"
                )
            rows = [[row.x, row.y, row.z] for row in (inertia.x, inertia.y, inertia.z)]
            own = self._tensors[world, body]
            if not np.allclose(rows, own, rtol=0, atol=0.02 * own.max()):
                raise EngineError(f"Isaac Gym loaded {name} with another inertia: {rows}")

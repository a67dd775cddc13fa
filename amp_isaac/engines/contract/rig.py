"""The scenes that the contract's checks run in, and the assertions that they use."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.testing import assert_close

from amp_isaac.character.model import Character, CharacterSource, load_character
from amp_isaac.config.schema import Randomisation
from amp_isaac.engines.base import Engine, EngineSettings
from amp_isaac.state import Coordinates, State
from amp_isaac.world.props import Ball
from amp_isaac.world.scene import Scene
from amp_isaac.world.terrain import Block, Terrain

WORLDS = 4
GRAVITY = 9.81  # m/s²
STANDING_HEIGHT = 0.882  # metres: the humanoid's root when it stands
FINE_HZ = 1920  # the lopsided rig's least physics rate, at which integration error is negligible
# A model that exposes mistakes of frame. The root's centre of mass is off its origin, and the
# hinges are tilted, offset and not at zero.
_LOPSIDED = """
<mujoco>
  <worldbody>
    <body name="trunk" pos="0 0 1">
      <freejoint/>
      <geom type="box" pos="0.3 0.1 -0.1" size="0.2 0.1 0.15" mass="8"/>
      <body name="arm" pos="0.1 0.3 0" euler="20 -30 40">
        <joint name="swing" axis="0 1 1" pos="0.02 0 0.05" ref="15" armature="0.02"/>
        <joint name="twist" axis="1 0 0" pos="0 -0.03 0" ref="-20" range="-110 70" armature="0.02"/>
        <geom type="capsule" fromto="0 0 0 0 0.3 0" size="0.04" mass="1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
# A sled with a slippery underside and a rough top. Its small rotor never reaches the ground.
SLED_FRICTIONS = (0.4, 1.5)
_SLED = f"""
<mujoco>
  <worldbody>
    <body name="sled" pos="0 0 1">
      <freejoint/>
      <geom type="box" pos="0 0 -0.02" size="0.5 0.3 0.02" mass="5" friction="{SLED_FRICTIONS[0]}"/>
      <geom type="box" pos="0 0 0.02" size="0.5 0.3 0.02" mass="5" friction="{SLED_FRICTIONS[1]}"/>
      <body name="rotor">
        <joint name="spin" axis="0 0 1" armature="0.02"/>
        <geom type="sphere" size="0.01" mass="0.1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
# A slab that carries two flywheels with upright axles. Only the first one's motor has a curve. Its
# centre of mass is at its origin, where an engine might assume that it stays.
SLAB_HEIGHT = 0.1  # metres: of its origin, when it lies on the ground
WHEEL_INERTIA = 2.0  # kg m²
_WHEEL = f'<inertial pos="0 0 0" mass="10" diaginertia="1.5 1.5 {WHEEL_INERTIA}"/>'
_FLYWHEELS = f"""
<mujoco>
  <worldbody>
    <body name="slab" pos="0 0 1">
      <freejoint/>
      <inertial pos="0 0 0" mass="40" diaginertia="5 6 8"/>
      <geom type="box" pos="0 0 0" size="0.6 0.6 {SLAB_HEIGHT}"/>
      <geom type="sphere" pos="0 0 0.1" size="0.05"/>
      <body name="upper" pos="0.1 0 0.2"><joint name="curved" axis="0 0 1"/>{_WHEEL}</body>
      <body name="lower" pos="-0.2 0.1 0"><joint name="plain" axis="0 0 1"/>{_WHEEL}</body>
    </body>
  </worldbody>
</mujoco>
"""
_OWN_MODELS = {"lopsided": _LOPSIDED, "sled": _SLED, "flywheels": _FLYWHEELS}
_DRIVE = {"stiffness": 100.0, "damping": 5.0, "torque_limit": 30.0}
_OWN_DRIVES = {"curved": {**_DRIVE, "full_torque_speed": 4.0, "speed_limit": 12.0}, "*": _DRIVE}
_BALL = Ball(radius=0.2, mass=0.5, friction=0.4, damping=0.4)
_SURROUNDINGS: dict[str, dict[str, Any]] = {
    "varied": {"randomisation": Randomisation([0.2, 0.8], [-6.0, 12.0], [0.5, 1.5])},
    "flywheels": {
        "randomisation": Randomisation(
            payload=[-0.1, 0.3], link_mass=[0.6, 1.4], centre_of_mass=1.0, joint_gains=[0.5, 1.5]
        )
    },
    "course": {"props": (_BALL,), "terrain": Terrain([Block(0, 4, 0), Block(6, 16, 0.3)], 2)},
    "ball": {"props": (_BALL, _BALL)},
}


def at_rest(character: Character, count: int, height: float) -> Coordinates:
    """Return `count` motionless characters in the model's own pose, with the root at `height`."""
    coordinates = Coordinates.unpack(torch.zeros(count, 13 + 2 * len(character.joint_names)))
    coordinates.root_pos[:, 2] = height
    coordinates.root_quat[:, 0] = 1
    coordinates.joint_pos[:] = character.joint_rest
    return coordinates


def random_coordinates(character: Character, count: int) -> Coordinates:
    """Return `count` characters high in the air, with random poses and velocities.

    The root has any orientation, and each joint is anywhere in its range.
    """
    coordinates = Coordinates.unpack(torch.randn(count, 13 + 2 * len(character.joint_names)))
    coordinates.root_pos[:, 2] += 10
    coordinates.root_quat.div_(coordinates.root_quat.norm(dim=-1, keepdim=True))
    low, high = character.joint_range.clamp(-3, 3).T
    coordinates.joint_pos.copy_(low + (high - low) * torch.rand_like(coordinates.joint_pos))
    return coordinates


class Rig:
    """An engine with a small test scene, which takes and returns tensors on the CPU.

    Args:
        name: The scene, as a key of `CHECKS`.
        engine: The class of the engine under test.
        settings: Its settings. The rig always has `WORLDS` worlds.

    Attributes:
        rest: The PD targets of the model's own pose: [envs, joints].
        worlds: The physics that each world is meant to have.
        period: The duration of a control step, in seconds.
    """

    def __init__(self, name: str, engine: type[Engine], settings: EngineSettings) -> None:
        settings = replace(settings, num_envs=WORLDS)
        if name in _OWN_MODELS:
            self.character = Character(CharacterSource(name, _OWN_MODELS[name], {}, _OWN_DRIVES))
        else:
            self.character = load_character("humanoid")
        if name == "lopsided":
            substeps = math.ceil(FINE_HZ / settings.control_hz)
            settings = replace(settings, physics_hz=substeps * settings.control_hz)
        scene = Scene(self.character, **_SURROUNDINGS.get(name, {}))
        self.engine, self._device = engine(scene, settings), settings.device
        self.rest = self.character.joint_rest.expand(WORLDS, -1)
        self.worlds = scene.variation(WORLDS)
        self.period = settings.control_period

    def put(
        self, coordinates: Coordinates, only: int | None = None, props: Tensor | None = None
    ) -> State:
        """Reset every world, or just the world `only`, and return a copy of the state."""
        mask = torch.arange(WORLDS) == only if only is not None else torch.ones(WORLDS).bool()
        props = None if props is None else props.to(self._device)
        there = coordinates.map(lambda x: x.to(self._device))
        self.engine.set_state(mask.to(self._device), there, props)
        return self.step(self.rest, times=0)

    def step(self, targets: Tensor, times: int = 1) -> State:
        """Take `times` control steps with the same PD targets, and return a copy of the state."""
        for _ in range(times):
            self.engine.step(targets.to(self._device))
        return self.engine.state.map(lambda tensor: tensor.cpu().clone())

    def hold(self, targets: Tensor, seconds: float) -> State:
        """Keep the same PD targets for about `seconds`, and return a copy of the state."""
        return self.step(targets, times=round(seconds / self.period))


def expect(holds: Tensor | bool, claim: str) -> None:
    """Fail unless `holds` is true everywhere. `claim` completes the words "expected that"."""
    if not torch.as_tensor(holds).all():
        raise AssertionError(f"expected that {claim}")


def near(actual: Tensor, wanted: Tensor | float, tolerance: float, what: str) -> None:
    """Fail unless `actual` is within an absolute `tolerance` of `wanted` everywhere."""
    wanted = torch.as_tensor(wanted, dtype=actual.dtype).expand_as(actual)
    assert_close(actual, wanted, atol=tolerance, rtol=0, msg=lambda text: f"{what}: {text}")

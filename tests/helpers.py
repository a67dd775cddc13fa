"""Small clips, characters and environments that tests build for themselves."""

import importlib.util
import math
import shutil
from pathlib import Path

import pytest
import torch

from amp_isaac import rotations
from amp_isaac.character.model import Character, CharacterSource
from amp_isaac.engines import engine_class, engine_names
from amp_isaac.engines.base import EngineSettings
from amp_isaac.env.environment import Environment
from amp_isaac.env.reference import Reference
from amp_isaac.motion.clip import Clip
from amp_isaac.state import Coordinates
from amp_isaac.world.scene import Scene

ROOT = Path(__file__).resolve().parents[1]
MOCAP = ROOT.parent / "shared" / "mocap"
CPU = torch.device("cpu")
HEADING = {"name": "heading", "min_speed": 1.0, "max_speed": 5.0}

needs_mocap = pytest.mark.skipif(not MOCAP.is_dir(), reason="no third-party clips")
needs_warp = pytest.mark.skipif(
    not importlib.util.find_spec("mujoco_warp"), reason="no [gpu] extra"
)
ENGINES = [
    pytest.param(name, marks=[needs_warp] if name == "mujoco_warp" else [])
    for name in engine_names()
]

# The root's centre of mass is off its origin, and the hinges are tilted, offset and not at zero.
LOPSIDED = """
<mujoco>
  <worldbody>
    <body name="trunk" pos="0 0 1">
      <freejoint/>
      <geom type="box" pos="0.3 0.1 -0.1" size="0.2 0.1 0.15" mass="8"/>
      <body name="arm" pos="0.1 0.3 0" euler="20 -30 40">
        <joint name="swing" axis="0 1 1" pos="0.02 0 0.05" ref="15" armature="0.02"/>
        <joint name="twist" axis="1 0 0" armature="0.02"/>
        <geom type="capsule" fromto="0 0 0 0 0.3 0" size="0.04" mass="1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


def lopsided():
    drives = {"*": {"stiffness": 100.0, "damping": 10.0, "torque_limit": 30.0}}
    return Character(CharacterSource("lopsided", LOPSIDED, {"foot": ["arm"]}, drives))


def sway_clip(character, fps=30.0, seconds=2.0, loop=False, speed=0.5, name="sway"):
    """A smooth function of time with a period of 2 s, sampled at `fps`."""
    t = torch.arange(round(seconds * fps) + 1) / fps
    wave = torch.sin(math.pi * t)
    root_pos = torch.stack([speed * t, 0.05 * wave, 0.9 + 0.01 * wave], -1)
    root_quat = rotations.from_rotation_vector(wave[:, None] * torch.tensor([0.03, 0.05, 0.2]))
    phases = torch.arange(len(character.joint_names))
    centre = torch.zeros(len(phases)).clamp(*(character.joint_range + torch.tensor([0.1, -0.1])).T)
    joint_pos = centre + 0.08 * torch.sin(math.pi * t[:, None] + phases)
    return Clip(name, fps, loop, root_pos, root_quat, joint_pos)


def make_engine(character, name="mujoco", num_envs=4, physics_hz=60):
    """On a GPU if the engine can use one and there is one."""
    engine = engine_class(name)
    device = "cuda:0" if "cuda" in engine.devices and torch.cuda.is_available() else "cpu"
    return engine(Scene(character), EngineSettings(num_envs, torch.device(device), physics_hz, 2))


def make_env(character, clips=None, engine="mujoco", num_envs=4, task=None, window=2, **options):
    simulator = make_engine(character, engine, num_envs)
    reference = Reference(
        clips or [sway_clip(character)], character, window, simulator.settings.device
    )
    options = {"episode_seconds": 10, "seed": 1, **options}
    return Environment(simulator, reference, task or {"name": "imitate"}, **options)


def at_rest(character, count, height):
    coordinates = Coordinates.unpack(torch.zeros(count, 13 + 2 * len(character.joint_names)))
    coordinates.root_pos[:, 2] = height
    coordinates.root_quat[:, 0] = 1
    return coordinates


def random_coordinates(character, count):
    """High in the air, at any orientation, with the joints anywhere in their ranges."""
    coordinates = Coordinates.unpack(torch.randn(count, 13 + 2 * len(character.joint_names)))
    coordinates.root_pos[:, 2] += 10
    coordinates.root_quat.div_(coordinates.root_quat.norm(dim=-1, keepdim=True))
    low, high = character.joint_range.clamp(-3, 3).T
    coordinates.joint_pos.copy_(low + (high - low) * torch.rand_like(coordinates.joint_pos))
    return coordinates


def copy_of_checkout(destination):
    """A build leaves files in its source folder, so tests build from a copy."""
    junk = shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, destination, ignore=junk)


class RunsCode:
    """Unpickling this creates the file `path`."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")

"""Small clips, characters and environments that tests build for themselves."""

import importlib.util
import json
import math
import shutil
import time
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from amp_isaac import files, rotations
from amp_isaac.capture.tape import waits_for_device
from amp_isaac.character.kinematics import body_poses
from amp_isaac.character.packages import has_robots
from amp_isaac.cli.overrides import parse_overrides
from amp_isaac.config.layers import merge
from amp_isaac.config.reading import read_layer, read_recipe, read_request
from amp_isaac.engines import engine_class, engine_names
from amp_isaac.engines.base import EngineSettings
from amp_isaac.engines.contract.rig import WORLDS, Rig
from amp_isaac.env.environment import Environment
from amp_isaac.env.reference import Reference
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.mocap.load import import_file
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.sets import entries_of
from amp_isaac.motion.clip import Clip
from amp_isaac.run.experiment import playing_experiment, training_experiment
from amp_isaac.run.shipping import is_vendors_robot
from amp_isaac.tasks import task_class
from amp_isaac.world.scene import Scene

ROOT = Path(__file__).resolve().parents[1]
MOCAP = ROOT.parent / "shared" / "mocap"
STAND_IN = ROOT / "tests" / "stand_in"
CPU = torch.device("cpu")
SMALL = [
    "train",
    "--headless",
    "num_envs=4",
    "train.horizon=16",
    "max_iterations=2",
    "num_threads=1",
]
HEADING = {"name": "heading", "min_speed": 1.0, "max_speed": 5.0}

needs_mocap = pytest.mark.skipif(not MOCAP.is_dir(), reason="no third-party clips")
needs_warp = pytest.mark.skipif(
    not importlib.util.find_spec("mujoco_warp"), reason="no [gpu] extra"
)
needs_robots = pytest.mark.skipif(not has_robots(), reason="no [robots] extra")
_MARKS = {"mujoco_warp": [needs_warp], "isaac_gym": [pytest.mark.isaac_gym]}
ENGINES = [pytest.param(name, marks=_MARKS.get(name, [])) for name in engine_names()]


def robot_marks(name):
    """The marks for a test of a bundled character, recipe or policy, which may be a vendor's."""
    is_recipe = name in files.bundled(files.CONFIGS / "recipe", ".yaml")
    character = read_recipe(name).get("character", "") if is_recipe else name
    return [needs_robots] if is_vendors_robot(character) else []


def skipping_robots(names):
    """Parameters, of which those that need the [robots] extra are skipped without it."""
    return [pytest.param(name, marks=robot_marks(name)) for name in names]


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


def replay(character, clip, steps=120, starts=(0.0, 0.7)):
    """The episodes of a policy that follows `clip` exactly, with its feet loaded."""
    start, shape = torch.tensor(starts, dtype=torch.float64), (steps, len(starts))
    c = clip.sample(start + torch.arange(1, steps + 1)[:, None] / 30)
    force = torch.zeros(*shape, 15)
    force[..., character.roles["foot"]] = 240
    return Episodes(
        30,
        60,
        torch.full((len(start),), steps),
        torch.zeros(len(start), dtype=torch.long),
        start,
        torch.ones(shape, dtype=torch.bool),
        c,
        *body_poses(character, c.root_pos, c.root_quat, c.joint_pos),
        ground_force=force,
        over_torque=torch.zeros(shape),
        task_reward=torch.full(shape, 0.8),
        markers=torch.zeros(*shape, 0, 3),
        command=None,
        style=torch.zeros(shape, dtype=torch.long),
        succeeded=None,
        work=torch.full(shape, 2.0),
        props=torch.zeros(*shape, 0, 13),
    )


def read_clip(motion, character, **options):
    """One file on the character, with no repair."""
    (entry,) = entries_of(str(motion), ClipOptions(**options))
    return import_file(entry.path, character, entry.options).fitted.clip


def settings_for(engine, num_envs, control_hz=30):
    """On a GPU if there is one, and the engine is a real one that can use it."""
    on_gpu = "cuda" in engine.devices and torch.cuda.is_available() and not engine.one_per_process
    device = torch.device("cuda:0" if on_gpu else "cpu")
    physics_hz = control_hz * math.ceil(engine.default_physics_hz / control_hz)
    return EngineSettings(num_envs, device, physics_hz, threads=2, control_hz=control_hz)


def make_engine(character, name="mujoco", num_envs=4, **scene):
    engine = engine_class(name)
    return engine(Scene(character, **scene), settings_for(engine, num_envs))


def make_rig(rig, name):
    engine = engine_class(name)
    return Rig(rig, engine, settings_for(engine, WORLDS))


def config_of(*overrides):
    """The schema's defaults under these `key=value` arguments, with no layer of the machine's."""
    request = read_request(parse_overrides(overrides))
    return merge(request.recipe, request.user)


def experiment_of(*overrides):
    """What `train` would run."""
    return training_experiment(read_request(parse_overrides(overrides)))


def stored_experiment(policy, *overrides):
    """What `eval` would run."""
    return playing_experiment(read_request(parse_overrides(overrides), policy), True)


def make_env(
    character,
    clips=None,
    engine="mujoco",
    num_envs=4,
    task=None,
    window=2,
    episode_seconds=10,
    seed=1,
    training=False,
    **settings,
):
    """`settings` are nested, as in `randomisation={"push_speed": 1}`."""
    config = merge(read_layer({"task": task or "imitate", **settings}))
    kind, engine_type = task_class(config.task["name"]), engine_class(engine)
    scene = Scene(character, config.randomisation, kind.props, kind.terrain())
    simulator = engine_type(scene, settings_for(engine_type, num_envs, config.control_hz))
    clips, device = clips or [sway_clip(character)], simulator.settings.device
    reference = Reference(clips, character, window, config.control_hz, device)
    return Environment(simulator, reference, config, episode_seconds, seed, training)


def make_parts(env, *overrides):
    """The networks, priors, aids and collector of a run in `env`, in float32."""
    defaults = ["train.mixed_precision=false", "task_weight=0.3", "style_weight=0.7"]
    return TrainingParts(config_of(*defaults, *overrides), env, env.reference)


def iterate(learner, parts, progress):
    parts.set_progress(progress)
    return learner.iterate(progress)


def collected(parts, noise=0.15):
    parts.collector.collect(noise)
    return parts.collector.take()


def copy_of_checkout(destination):
    """A build leaves files in its source folder, so tests build from a copy."""
    junk = shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, destination, ignore=junk)


def rows(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def leaves(value, name=""):
    """Nested dicts and lists as one flat dict."""
    if not isinstance(value, (dict, list)):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in leaves(item, f"{name}/{key}").items()}


def assert_identical(first, second):
    first, second = leaves(first), leaves(second)
    assert first.keys() == second.keys()
    for name, value in first.items():
        same = torch.equal if isinstance(value, torch.Tensor) else lambda a, b: a == b
        assert same(value, second[name]), name


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, "the process ended early"
        time.sleep(0.02)


class RunsCode:
    """Unpickling this creates the file `path`."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


class SyncCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.syncs = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if waits_for_device(function, args):
            self.syncs.append(function.__name__)
        return function(*args, **(kwargs or {}))

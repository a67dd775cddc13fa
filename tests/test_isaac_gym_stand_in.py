"""The stand-in refuses each known misuse of Isaac Gym, and has its conventions."""

import importlib
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import STAND_IN, make_engine

from amp_isaac.engines.contract.rig import at_rest

pytestmark = pytest.mark.isaac_gym


@pytest.fixture
def isaac(gym):
    """The stand-in's modules, with no sim yet."""
    modules = ("gymapi", "gymtorch")
    return SimpleNamespace(
        gym=gym,
        Misuse=sys.modules["isaacgym"].Misuse,
        **{name: importlib.import_module(f"isaacgym.{name}") for name in modules},
    )


@pytest.fixture
def running(isaac, humanoid):
    """With a prepared sim of two environments."""
    isaac.engine = make_engine(humanoid, "isaac_gym", num_envs=2)
    isaac.sim, isaac.roots = isaac.gym.sim, torch.from_numpy(isaac.gym.sim.buffers["root_states"])
    isaac.ids = torch.tensor([1], dtype=torch.int32)
    return isaac


def params(isaac, **changes):
    made = isaac.gymapi.SimParams()
    made.up_axis, made.gravity = isaac.gymapi.UP_AXIS_Z, isaac.gymapi.Vec3(0, 0, -9.81)
    made.substeps = 1
    for name, value in changes.items():
        setattr(made, name, value)
    return made


def set_roots(i, roots=None, ids=None):
    roots, ids = (i.roots if roots is None else roots), (i.ids if ids is None else ids)
    unwrap = i.gymtorch.unwrap_tensor
    return i.gym.set_actor_root_state_tensor_indexed(i.sim, unwrap(roots), unwrap(ids), len(ids))


def test_it_must_be_imported_before_torch():
    command = [sys.executable, "-c", "import torch, isaacgym"]
    failed = subprocess.run(command, cwd=STAND_IN, capture_output=True, text=True)
    assert "PyTorch was imported before isaacgym" in failed.stderr


def test_torch_utils_does_not_import(isaac):
    with pytest.raises(AttributeError, match="numpy"):
        importlib.import_module("isaacgym.torch_utils")


@pytest.mark.parametrize(
    ("graphics", "changes", "rule"),
    [
        (-1, {"up_axis": 0}, "z up"),
        (-1, {"use_gpu_pipeline": True}, "both of its flags"),
        (0, {}, "headless is graphics device -1"),
    ],
)
def test_a_sim_needs_the_right_parameters(isaac, graphics, changes, rule):
    with pytest.raises(isaac.Misuse, match=rule):
        isaac.gym.create_sim(0, graphics, isaac.gymapi.SIM_PHYSX, params(isaac, **changes))


@pytest.mark.parametrize("call", ["prepare_sim", "acquire_dof_state_tensor", "simulate"])
def test_a_sim_is_built_in_order(isaac, call):
    sim = isaac.gym.create_sim(0, -1, isaac.gymapi.SIM_PHYSX, params(isaac))
    with pytest.raises(isaac.Misuse, match="out of order"):
        getattr(isaac.gym, call)(sim)


def test_several_hinges_on_a_body_are_refused(isaac, humanoid):
    Path("humanoid.xml").write_text(humanoid.source.mjcf)
    with pytest.raises(isaac.Misuse, match="spherical joint"):
        importlib.import_module("isaacgym.physics").Asset("humanoid.xml")


def drives_without(i, field, value):
    env = i.sim.envs[0]
    drives = env.drives.copy()
    drives[field] = value
    i.gym.set_actor_dof_properties(env, 0, drives)


def in_turn(*calls):
    return lambda i: [
        getattr(i.gym, call)(i.sim) if isinstance(call, str) else call(i) for call in calls
    ]


def fetch(i):
    i.gym.fetch_results(i.sim, True)


MISUSES = {
    "one sim per process": lambda i: i.gym.create_sim(0, -1, 0, params(i)),
    "out of order": lambda i: i.gym.add_ground(i.sim, i.gymapi.PlaneParams()),
    "acquire each tensor once": in_turn("acquire_dof_state_tensor"),
    "set the drive mode": lambda i: drives_without(i, "driveMode", 0),
    "set effort explicitly": lambda i: drives_without(i, "effort", float("nan")),
    "set armature explicitly": lambda i: drives_without(i, "armature", float("nan")),
    "at most once": in_turn(set_roots, set_roots),
    "whole tensor": lambda i: set_roots(i, roots=i.roots[1:]),
    "contiguous": lambda i: set_roots(i, roots=torch.zeros(13, 2).T),
    "int32": lambda i: set_roots(i, ids=torch.tensor([1])),
    "sim-wide": lambda i: set_roots(i, ids=i.ids + 1),
    "freed before": in_turn(lambda i: set_roots(i, ids=i.ids.clone()), "simulate"),
    "needs fetch_results": in_turn("simulate", "refresh_dof_state_tensor"),
    "refresh before a setter": in_turn("simulate", fetch, set_roots),
    "before any setter": in_turn(set_roots, "refresh_dof_state_tensor"),
    "needs a graphics device": lambda i: i.gym.create_viewer(i.sim, None),
    "after destroy_sim": in_turn("destroy_sim", "simulate"),
}


@pytest.mark.parametrize("rule", MISUSES)
def test_a_misuse_raises(running, rule):
    with pytest.raises(running.Misuse, match=rule):
        MISUSES[rule](running)


def test_the_collision_group_is_the_environments_index(running):
    running.sim.stage = "envs"
    zero = running.gymapi.Vec3()
    env = running.gym.create_env(running.sim, zero, zero, 1)
    with pytest.raises(running.Misuse, match="collision group"):
        running.gym.create_actor(env, running.sim.envs[0].asset, None, "character", 0, 0)


def test_a_viewer_frame_has_its_calls_in_order(running):
    gym, sim = running.gym, running.sim
    sim.graphics_device = 0
    viewer = gym.create_viewer(sim, running.gymapi.CameraProperties())
    gym.query_viewer_has_closed(viewer)
    with pytest.raises(running.Misuse, match="a frame is"):
        gym.draw_viewer(viewer, sim, True)
    with pytest.raises(running.Misuse, match="real time"):
        gym.sync_frame_time(sim)


def test_its_conventions_are_not_ours(running, humanoid):
    simulation, worlds = running.engine.simulation, running.sim.worlds
    assert simulation.dof_of_joint != sorted(simulation.dof_of_joint)
    start = at_rest(humanoid, 2, 5)
    start.root_ang_vel[:, 0] = 10
    running.engine.set_state(torch.ones(2, dtype=torch.bool), start)
    running.engine._send_resets()
    sway = -10 * float(humanoid.body_com[0, 2])
    assert running.roots[0, 3:10].tolist() == pytest.approx([0, 0, 0, 1, 0, sway, 0])

    worlds.set_root_states(running.ids.numpy(), running.roots[1:].numpy())
    assert worlds.root_states()[1, 2] == 5
    assert worlds.body_states()[1, 0, 2] < 1  # stale until the next `simulate`

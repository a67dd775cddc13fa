"""The adapter, on the stand-in. The contract itself runs in test_engine_contract.py."""

import importlib
import itertools
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from helpers import ROOT, make_engine, make_env, make_rig

from amp_isaac.character.model import Character, compile_model, load_character
from amp_isaac.engines import engine_class
from amp_isaac.engines.base import EngineSettings
from amp_isaac.engines.contract import CHECKS
from amp_isaac.engines.contract.rig import STANDING_HEIGHT, at_rest, random_coordinates
from amp_isaac.errors import EngineError
from amp_isaac.world.scene import Scene
from amp_isaac.world.terrain import Block, Terrain

pytestmark = pytest.mark.isaac_gym
PACKAGE = "amp_isaac.engines.isaac_gym"


def drives_are_bound_by_name(rig):
    simulation, character = rig.engine.simulation, rig.character
    env = simulation.envs[0]
    order = [simulation.gym.get_asset_dof_names(env.asset).index(n) for n in character.joint_names]
    for field, wanted in [
        ("stiffness", character.stiffness),
        ("damping", character.damping),
        ("effort", character.torque_limit),
        ("armature", compile_model(character.source).dof_armature[6:]),
    ]:
        np.testing.assert_allclose(env.drives[field][order], wanted, rtol=1e-6)


def shapes_and_masses_are_where_the_model_has_them(rig):
    """Also, the same pairs of bodies touch, in poses that are full of self-contact."""
    ours, loaded = compile_model(rig.character.source), rig.engine.simulation.sim.worlds.model
    for pose in random_coordinates(rig.character, 40).joint_pos:
        found = []
        for model, angles in ((ours, pose), (loaded, pose - rig.character.joint_rest)):
            data = mujoco.MjData(model)
            data.qpos[:7] = [0, 0, 10, 1, 0, 0, 0]
            for name, angle in zip(rig.character.joint_names, angles.tolist()):
                data.joint(name).qpos = angle
            mujoco.mj_forward(model, data)
            bodies = [model.body(name).id for name in rig.character.body_names]
            owner = model.geom_bodyid * (model.geom_contype != 0)
            shapes = np.concatenate([np.flatnonzero(owner == body) for body in bodies])
            axes = np.abs(data.geom_xmat[shapes, 2::3])
            axes[model.geom_type[shapes] == mujoco.mjtGeom.mjGEOM_SPHERE] = 0
            points = [data.xipos[bodies], data.geom_xpos[shapes], axes, model.geom_size[shapes]]
            touching = model.geom_bodyid[data.contact.geom[data.contact.dist < -1e-3]]
            found.append(
                (np.concatenate(points), {frozenset(map(bodies.index, p)) for p in touching})
            )
        np.testing.assert_allclose(found[0][0], found[1][0], atol=1e-5)
        assert found[0][1] == found[1][1]


PLAIN_RIGS = ("lopsided", "humanoid")
OWN_CHECKS = [drives_are_bound_by_name, shapes_and_masses_are_where_the_model_has_them]


@pytest.mark.parametrize(("rig_name", "check"), list(itertools.product(PLAIN_RIGS, OWN_CHECKS)))
def test_isaac_gym_is_given_the_same_character(rig_name, check):
    check(make_rig(rig_name, "isaac_gym"))


# Each conversion in the adapter's source, and what it would read if it were forgotten.
CONVERSIONS = [
    ("engine", "self._to_dofs(joint_targets - ", "(joint_targets - "),
    ("engine", "joint_targets - self._character.joint_rest", "joint_targets"),
    ("engine", "self._to_joints(self._torques)", "self._torques"),
    ("engine", "self._dof_of_joint.argsort()", "self._dof_of_joint"),
    ("engine", "(*c.tensors(), *poses)", "c.tensors()"),
    ("engine", "rotate(root_quat, ", "rotate(torch.eye(4)[:1], "),
    ("engine", "self._roots[:, :3] - origins", "self._roots[:, :3]"),
    ("engine", "self._roots[:, 3:7].roll(1, -1)", "self._roots[:, 3:7]"),
    ("engine", " - self._swing(c.root_quat, c.root_ang_vel)", ""),
    ("engine", "self._to_joints(self._dofs[..., 0])", "self._dofs[..., 0]"),
    ("engine", " + character.joint_rest", ""),
    ("engine", "self._to_joints(self._dofs[..., 1])", "self._dofs[..., 1]"),
    ("engine", "_links.index_select(1, self._link_of_body)", "_links[:, :len(state.body_pos[0])]"),
    ("engine", "links[..., 3:7].roll(1, -1)", "links[..., 3:7]"),
    ("engine", " - origins[:, None]", ""),
    ("engine", " + to_origin", ""),
    ("engine", "self._link_of_body).clamp", "self._link_of_body.sort()[0]).clamp"),
    ("engine", " * self._has_any(heights < CONTACT_OFFSET)", ""),
    ("engine", "device)).int()", "device))"),
    ("engine", "worlds * each + ", "worlds + "),
    ("engine", "state.props[..., POSITION] -= origins[:, None]", ""),
    ("engine", "self._props[..., ROTATION].roll(1, -1)", "self._props[..., ROTATION]"),
    ("engine", "[..., ROTATION].roll(-1, -1)", "[..., ROTATION]"),
    ("engine", " - self._terrain.level(points)", ""),
    ("surroundings", "number // _WORLDS_IN_A_LANE, [0, pitch, 0]", "number, [3, 0, 0]"),
    ("simulation", "surroundings.shape_friction(wanted, self._ground_friction)", "wanted"),
    ("simulation", "else own_friction", "else friction"),
    ("surroundings", "itertools.chain(*own_frictions)", "[1.0]"),
    ("engine", "c.root_pos + self.simulation.origins", "c.root_pos"),
    ("engine", "c.root_quat.roll(-1, -1)", "c.root_quat"),
    ("engine", " + self._swing(c.root_quat, c.root_ang_vel)", ""),
    ("engine", "self._to_dofs(c.joint_pos - ", "(c.joint_pos - "),
    ("engine", "c.joint_pos - self._character.joint_rest", "c.joint_pos"),
    ("engine", "self._to_dofs(c.joint_vel)", "c.joint_vel"),
    ("simulation", " - character.joint_rest[:, None]", ""),
    ("simulation", "properties[field][self.dof_of_joint]", "properties[field]"),
    ("simulation", "self._filters[body]", "0"),
    ("engine", " + simulation.worlds.centre_shift[:, 0].to(device)", ""),
    ("simulation", '["stiffness"][self.dof_of_joint]', '["stiffness"]'),
    ("simulation", '["damping"][self.dof_of_joint]', '["damping"]'),
    ("motors", ".index_select(-1, joint_of_dof)", ""),
    ("inertias", "factors[..., None, None] * ", "(1 + 0 * factors[..., None, None]) * "),
    ("inertias", " + worlds.centre_shift", " + 0 * worlds.centre_shift"),
    ("asset", "origin + model.body_ipos[body]", "model.body_ipos[body]"),
    ("asset", "origin + model.geom_pos[geom]", "model.geom_pos[geom]"),
    ("asset", "quat=_text(links.rotation[link])", "quat='1 0 0 0'"),
]  # fmt: skip


def run_every_check():
    for name, checks in CHECKS.items():
        sys.modules["isaacgym.gymapi"].new_process()
        rig = make_rig(name, "isaac_gym")
        for check in [*OWN_CHECKS * (name in PLAIN_RIGS), *checks]:
            torch.manual_seed(0)
            check(rig)


def rewrite(monkeypatch, module, old, new):
    """Import the adapter from a copy of its source with one change."""
    source = ROOT / "amp_isaac/engines/isaac_gym"
    copy = shutil.copytree(source, Path("engines/isaac_gym").resolve())
    text = (source / f"{module}.py").read_text()
    assert text.count(old) == 1
    (copy / f"{module}.py").write_text(text.replace(old, new))
    monkeypatch.setattr("amp_isaac.engines.__path__", [str(copy.parent)])


def test_a_copy_with_nothing_broken_passes_every_check(monkeypatch):
    rewrite(monkeypatch, "engine", "def _rows", "def  _rows")
    run_every_check()
    assert Path.cwd() in Path(sys.modules[PACKAGE].__file__).parents


@pytest.mark.parametrize(("module", "old", "new"), CONVERSIONS, ids=range(len(CONVERSIONS)))
def test_breaking_any_one_conversion_fails_a_check(monkeypatch, module, old, new):
    rewrite(monkeypatch, module, old, new)
    with pytest.raises((AssertionError, EngineError)):
        run_every_check()


def adapter_lines_and_calls_in_a_step(humanoid, count):
    gym = sys.modules["isaacgym.gymapi"].new_process()
    env = make_env(humanoid, engine="isaac_gym", num_envs=count)  # it queues a reset for them all
    gym.calls.clear()
    lines = []

    def trace(frame, event, _argument):
        if frame.f_globals["__name__"].startswith("amp_isaac."):
            lines.append((frame.f_code.co_name, frame.f_lineno))
            return trace
        return None

    sys.settrace(trace)
    try:
        observation, transition = env.step(torch.zeros(count, 28))
    finally:
        sys.settrace(None)
    assert observation.isfinite().all()
    assert not transition.broken.any()
    return lines, gym.calls


def test_4096_environments_take_the_same_python_as_two(humanoid):
    assert engine_class("isaac_gym").default_num_envs == 4096
    lines, calls = adapter_lines_and_calls_in_a_step(humanoid, 4096)
    assert (lines, calls) == adapter_lines_and_calls_in_a_step(humanoid, 2)
    assert "_send_resets" in dict(lines)
    assert calls["simulate"] == 4
    assert [count for name, count in calls.items() if name.startswith("set_")] == [1, 1, 1]


def test_on_terrain_the_worlds_spread_over_lanes_that_each_carry_them(humanoid):
    terrain = Terrain([Block(0, 4, 0.3)], width=2)
    engine = make_engine(humanoid, "isaac_gym", num_envs=130, terrain=terrain)
    start = at_rest(humanoid, 130, STANDING_HEIGHT + 0.3)
    start.root_pos[:, 0] = 2
    engine.set_state(torch.ones(130, dtype=torch.bool), start)
    for _ in range(6):
        engine.step(start.joint_pos)
    assert len(engine.simulation.origins.unique(dim=0)) == 3
    assert (engine.state.coordinates.root_pos - start.root_pos).abs().max() < 0.03


def test_a_body_on_terrain_touches_it_even_if_no_force_is_reported(humanoid, monkeypatch):
    engine = make_engine(humanoid, "isaac_gym", terrain=Terrain([Block(0, 4, 0.3)], width=2))
    monkeypatch.setattr(engine, "_contacts", torch.zeros_like(engine._contacts))
    start = at_rest(humanoid, 4, STANDING_HEIGHT + 0.3)
    start.root_pos[:, 0] = 2
    engine.set_state(torch.ones(4, dtype=torch.bool), start)
    for _ in range(6):
        engine.step(start.joint_pos)
    assert engine.state.ground_force[0].nonzero()[:, 0].tolist() == sorted(humanoid.roles["foot"])


@pytest.mark.parametrize("name", ["quadruped", "trex"])
def test_inertias_keep_their_axes(name):
    character = load_character(name)
    loaded = make_engine(character, "isaac_gym").simulation.sim.worlds.model

    def tensor(model, body):
        axes = np.zeros(9)
        mujoco.mju_quat2Mat(axes, model.body(body).iquat)
        return axes.reshape(3, 3) @ np.diag(model.body(body).inertia) @ axes.reshape(3, 3).T

    ours = compile_model(character.source)
    for body in character.body_names:
        np.testing.assert_allclose(tensor(loaded, body), tensor(ours, body), rtol=2e-3, atol=2e-5)


def test_resets_between_two_steps_reach_isaac_gym_as_one(humanoid, gym):
    engine, start = make_engine(humanoid, "isaac_gym"), random_coordinates(humanoid, 4)
    for world in (0, 2):
        engine.set_state(torch.arange(4) == world, start)
    engine.step(start.joint_pos)
    assert gym.calls["set_dof_state_tensor_indexed"] == 1
    assert (engine.state.coordinates.root_pos[:, 2] > 5).tolist() == [True, False, True, False]


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
def test_sim_device_chooses_the_pipeline(humanoid, gym, monkeypatch, device):
    """The stand-in has no GPU memory, so the engine keeps its tensors on the CPU."""
    simulation = importlib.import_module(f"{PACKAGE}.simulation")
    tensor = torch.tensor
    monkeypatch.setattr(torch, "tensor", lambda *a, device=None, **k: tensor(*a, **k))
    simulation.Simulation(Scene(humanoid), EngineSettings(2, torch.device(device), 120, threads=1))
    params, on_gpu = gym.sim.params, device != "cpu"
    assert (params.use_gpu_pipeline, params.physx.use_gpu) == (on_gpu, on_gpu)
    assert (gym.sim.compute_device, gym.sim.graphics_device) == (int(on_gpu), -1)
    assert params.dt == 1 / 120


@pytest.mark.parametrize(
    "call", ["prepare_sim", "set_dof_position_target_tensor", "set_dof_state_tensor_indexed"]
)
def test_a_call_that_returns_false_is_an_error(humanoid, gym, monkeypatch, call):
    monkeypatch.setattr(type(gym), call, lambda *arguments: False)
    with pytest.raises(EngineError, match="failed"):
        make_env(humanoid, engine="isaac_gym").step(torch.zeros(4, 28))


def test_a_shape_that_isaac_gym_lacks_is_refused_by_name(humanoid):
    mjcf = humanoid.source.mjcf.replace('type="box"', 'type="ellipsoid"')
    character = Character(replace(humanoid.source, mjcf=mjcf))
    with pytest.raises(EngineError, match=r"right_foot has .* ellipsoid"):
        make_engine(character, "isaac_gym")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the dev tools are installed on 3.11")
def test_every_gymapi_name_and_argument_is_in_nvidias_stubs():
    (stubs,) = (f for f in metadata.files("isaacgym-stubs") if f.name == "gymapi.pyi")
    package = Path("stubs/isaacgym")
    package.mkdir(parents=True)
    text = stubs.read_text().replace("lambda", "lambda_")  # two properties have that name
    (package / "gymapi.pyi").write_text(re.sub(r"ndarray\[.*?\]", "ndarray", text))
    (package / "__init__.pyi").touch()
    (package / "gymtorch.pyi").write_text("def __getattr__(name): ...")
    Path("mypy.ini").write_text(
        "[mypy]\nmypy_path = stubs\nignore_missing_imports = True\nfollow_imports = silent\n"
        "[mypy-isaacgym.*]\nignore_errors = True\n"
        "[mypy-torch.*,mujoco.*,scipy.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    Path("wrong.py").write_text(
        f"from {PACKAGE} import ENGINE\n"
        "def wrong(engine: ENGINE) -> None: engine.simulation.gym.simulate()\n"
    )
    sources = [ROOT / "amp_isaac/engines/isaac_gym", ROOT / "amp_isaac/viewing/isaac_gym.py"]
    command = [sys.executable, "-m", "mypy", "--no-error-summary", "wrong.py", *sources]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    errors = [line for line in printed.splitlines() if ": error: " in line]
    assert len(errors) == 1, printed
    assert errors[0].startswith("wrong.py:2: error: Missing positional argument")

"""Training, playing and `doctor` with `engine=isaac_gym`, on the stand-in."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import MOCAP, ROOT, STAND_IN, needs_mocap

from amp_isaac.engines import build_supports, checked_device
from amp_isaac.errors import EngineError
from amp_isaac.run.checkpoint import load_checkpoint

on_stand_in = pytest.mark.isaac_gym
SMALL = ["num_envs=4", "max_iterations=2", "num_threads=1"]
OTHER_PYTHON = os.environ.get("OTHER_PYTHON")  # 3.11 where this is 3.8; `make test-3.8` sets it


def run(*arguments, python=sys.executable, path=STAND_IN):
    """In a process of its own, where importing torch first is an error."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [ROOT, path]))}
    command = [python, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def succeeds(*arguments, **options):
    process = run(*arguments, **options)
    assert process.returncode == 0, process.stderr
    return process


@pytest.fixture
def display(monkeypatch):
    monkeypatch.setenv("DISPLAY", "stand-in")


def test_every_entry_point_imports_it_before_torch():
    script = shutil.which("amp-isaac", path=Path(sys.executable).parent)
    trained = succeeds(ROOT / "train.py", "--headless", *SMALL)
    assert "Engine: isaac_gym" in trained.stderr
    checkpoint = load_checkpoint(Path("runs/walk/nn/last.pth"))
    assert [checkpoint.settings[f"engine.{k}"] for k in ("name", "physics_hz")] == [
        "isaac_gym",
        120,
    ]
    assert checkpoint.samples == 64

    printed = succeeds(script, "eval", "runs/walk/nn/best.pth", "--json", "num_threads=1")
    assert json.loads(printed.stdout)["samples"] == 64  # and none of Isaac Gym's own output
    assert "ran with isaac_gym" in succeeds("-m", "amp_isaac", "doctor", "num_threads=1").stdout


@on_stand_in
def test_training_goes_on_after_an_evaluation_in_the_one_sim(cli, gym):
    cli("train", "--headless", "engine=isaac_gym", *SMALL, "train.eval_every=1", "task=heading")
    rows = [json.loads(line) for line in Path("runs/walk/metrics.jsonl").read_text().splitlines()]
    assert [row["episode/broken_worlds"] for row in rows] == [0, 0]
    assert all(row["eval/task_return"] > 0 for row in rows)
    assert (gym.calls["create_sim"], gym.sim.graphics_device) == (1, -1)
    assert gym.sim.stage == "destroyed"


@on_stand_in
def test_humanoid_walk_plays_with_a_following_camera_a_pause_and_a_clean_quit(cli, gym, display):
    gym.script = {30: "space", 35: "space", 60: "f", 70: "escape"}
    cli("train", "test=True", "checkpoint=humanoid_walk")
    frames = gym.sim.viewer.frames
    root, eye, target = (
        np.array([list(getattr(frame, name)) for frame in frames[1:]])
        for name in ("root", "eye", "target")
    )
    assert len(frames) == 71
    assert root[:, 2].min() > 0.7
    assert np.linalg.norm(root[-1] - root[0]) > 2
    assert np.flatnonzero(~np.diff(root, axis=0).any(-1)).tolist() == [29, 30, 31, 32, 33]
    np.testing.assert_allclose(target[:59, :2], root[:59, :2], atol=1e-4)
    np.testing.assert_allclose(eye - target - (eye - target)[0], 0, atol=1e-4)
    assert (target[59:] == target[59]).all()
    assert gym.sim.viewer.destroyed
    assert gym.sim.stage == "destroyed"


@on_stand_in
def test_the_viewer_names_its_keys_draws_a_ghost_pushes_and_resets(cli, gym, display):
    gym.script = {2: "g", 3: "h", 4: "p", 8: "r", 11: "escape"}
    printed = cli("play", "humanoid_styles", "--style", "zombie").err
    frames = gym.sim.viewer.frames
    assert "P      push" in printed and "Enter  next style" in printed
    assert "Style: zombie" in printed
    assert [len(frame.lines) for frame in frames[:4]] == [14, 14, 0, 0]
    moves = np.diff([frame.root[:2] for frame in frames], axis=0)
    assert np.linalg.norm(moves[4] - moves[3]) > 0.01 > np.linalg.norm(moves[3] - moves[2])
    np.testing.assert_allclose(frames[10].root, frames[1].root, atol=1e-3)


@on_stand_in
def test_training_does_not_draw_every_step(cli, gym, display, monkeypatch, few_episodes):
    monkeypatch.setattr("amp_isaac.run.loop._FRAMES_PER_SECOND", 1e-6)
    cli("train", *SMALL)
    assert len(gym.sim.viewer.frames) == 1


@on_stand_in
def test_training_shows_the_goal_and_saves_when_the_viewer_closes(cli, gym, display, monkeypatch):
    monkeypatch.setattr("amp_isaac.run.loop._FRAMES_PER_SECOND", float("inf"))
    gym.script = {20: "close"}
    cli("train", *SMALL, "max_iterations=50", "task=heading")
    assert len(gym.sim.viewer.frames) == 20
    for frame in gym.sim.viewer.frames:
        assert len(frame.lines) >= 3
    assert load_checkpoint(Path("runs/walk/nn/last.pth")).samples == 64
    assert gym.sim.stage == "destroyed"


@on_stand_in
def test_the_viewer_needs_a_display(refusal):
    assert "add --headless" in refusal("train", *SMALL)
    assert not Path("runs").exists()


@pytest.mark.skipif(not OTHER_PYTHON, reason="it needs both Pythons: make test-3.8")
@pytest.mark.parametrize("order", [1, -1], ids=["from_3.8", "to_3.8"])
def test_checkpoints_cross_between_the_pythons(order):
    isaac = {"python": sys.executable, "path": STAND_IN}, "isaac_gym"
    mujoco = {"python": OTHER_PYTHON, "path": ROOT}, "mujoco"
    (first, _), (second, engine) = [isaac, mujoco][::order]
    versions = [succeeds("-V", **side).stdout.split(".")[1] for side, _ in (isaac, mujoco)]
    assert versions[0] == "8" != versions[1]

    succeeds("-m", "amp_isaac", "train", "--headless", *SMALL, **first)
    last = "runs/walk/nn/last.pth"
    played = succeeds("-m", "amp_isaac", "eval", last, "--json", "num_threads=1", **second)
    assert json.loads(played.stdout)["samples"] == 64
    resume = ["train", "--headless", f"checkpoint={last}", "max_iterations=3"]
    succeeds("-m", "amp_isaac", *resume, f"engine={engine}", **second)
    resumed = load_checkpoint(Path(last))
    assert (resumed.samples, resumed.settings["engine.name"]) == (96, engine)


def test_without_it_the_engine_says_where_to_get_it(refusal):
    message = refusal("train", "--headless", "engine=isaac_gym")
    assert "https://developer.nvidia.com/isaac-gym" in message
    assert "engine=mujoco" in message
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        (
            "ImportError('libpython3.8.so.1.0: cannot open shared object file')",
            "export LD_LIBRARY_PATH=",
        ),
        (
            "RuntimeError('No gym module found for the active version of Python')",
            "Reinstall it" if sys.version_info < (3, 9) else "It needs Python 3.8",
        ),
    ],
    ids=["libpython", "python"],
)
def test_doctor_has_the_remedy_for_a_broken_install(failure, remedy):
    Path("broken/isaacgym").mkdir(parents=True)
    Path("broken/isaacgym/__init__.py").write_text(f"raise {failure}")
    assert remedy in run("-m", "amp_isaac", "doctor", "num_threads=1", path="broken").stdout
    refused = run(ROOT / "train.py", "--headless", "engine=isaac_gym", path="broken")
    assert refused.returncode == 1
    assert remedy in refused.stderr


def test_a_card_that_the_torch_build_lacks_is_named(monkeypatch):
    built = ["sm_50", "sm_80", "sm_86", "sm_90"]
    cards = [(8, 9), (9, 0), (12, 0), (3, 7)]
    assert [build_supports(built, *card) for card in cards] == [True, True, False, False]
    assert build_supports([*built, "compute_90"], 12, 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (12, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    with pytest.raises(EngineError, match=r"no kernels for this card \(sm_120\).*mujoco_warp"):
        checked_device("sim_device", "cuda:0")


def test_doctor_runs_the_contract_and_notices_a_simulator_that_differs():
    arguments = ["-m", "amp_isaac", "doctor", "--engine", "isaac_gym", "num_threads=1"]
    assert "The engine meets the contract" in succeeds(*arguments).stdout

    physics = Path(shutil.copytree(STAND_IN, "other"), "isaacgym/physics.py")
    physics.write_text(physics.read_text().replace("np.cross(", "0 * np.cross("))
    differing = run(*arguments, "--rig", "lopsided", path="other")  # velocities are at the origin
    assert differing.returncode == 1
    assert "FAILED root velocities" in differing.stdout


@needs_mocap
@on_stand_in
@pytest.mark.verify
def test_it_learns_the_walk(cli):
    clip = MOCAP / "deepmimic/humanoid3d_walk.txt"
    cli(
        "train",
        "--headless",
        "engine=isaac_gym",
        "num_envs=256",
        f"motion={clip}",
        "experiment=run",
    )
    last = json.loads(Path("runs/run/metrics.jsonl").read_text().splitlines()[-1])
    assert last["eval/survival"] >= 0.95
    assert last["eval/pose_error_m"] <= 0.04
    assert 0.85 <= last["eval/speed_ratio"] <= 1.15

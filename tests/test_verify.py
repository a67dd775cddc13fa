"""Checks that train for minutes or install from a registry. `make verify` runs them."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from helpers import MOCAP, ROOT, copy_of_checkout, needs_mocap
from plain_mujoco import seconds_upright

pytestmark = pytest.mark.verify


@pytest.fixture
def train(cli):
    """Train with these overrides, and return a function that evaluates the best checkpoint."""

    def train(*overrides):
        cli("train", "--headless", "experiment=run", *overrides)
        assert json.loads(Path("runs/run/diagnosis.json").read_text())["cause"] is None
        return lambda *more: json.loads(cli("eval", "runs/run/nn/best.pth", "--json", *more).out)

    return train


def assert_walks(evaluate):
    metrics = evaluate()
    assert metrics["survival"] >= 0.95
    assert metrics["pose_error_m"] <= 0.040
    assert 0.85 <= metrics["speed_ratio"] <= 1.15
    assert metrics["over_torque_share"] <= 0.02
    assert metrics["learned"]
    assert evaluate("engine.physics_hz=960")["survival"] >= 0.9
    assert evaluate("engine=mujoco_warp")["survival"] >= 0.9


def test_the_default_command_learns_the_bundled_walk(train):
    evaluate = train()
    assert_walks(evaluate)
    assert evaluate("engine.physics_hz=960")["flight_share"] < 0.03


def test_the_default_runs_export_walks_in_plain_mujoco(train, cli):
    train()
    cli("export", "runs/run/nn/best.pth", "-o", "walk.onnx")
    model, clip = ROOT / "assets/characters/humanoid.xml", ROOT / "motions/walk.npz"
    for frame in (0, 9, 18):
        seconds, metres = seconds_upright("walk.onnx", model, clip, frame)
        assert seconds == 20
        assert metres > 25


@needs_mocap
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("skill", ["walk", "run", "spinkick", "backflip"])
def test_the_defaults_hold_in_accurate_physics(train, skill, seed):
    evaluate = train(f"motion={MOCAP / f'deepmimic/humanoid3d_{skill}.txt'}", f"seed={seed}")
    trained, accurate = evaluate(), evaluate("engine.physics_hz=960")
    assert trained["learned"] and accurate["learned"]
    assert accurate["survival"] >= 0.9
    assert accurate["pose_error_m"] == pytest.approx(trained["pose_error_m"], abs=0.015)
    assert max(trained["foot_sink_m"], accurate["foot_sink_m"]) <= 0.03
    if skill in ("walk", "run"):
        assert 0.9 <= accurate["speed_ratio"] <= 1.1


@needs_mocap
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_deepmimic_walk(train, seed):
    clip = MOCAP / "deepmimic/humanoid3d_walk.txt"
    assert_walks(train(f"motion={clip}", "max_samples=1500000", f"seed={seed}"))


@needs_mocap
@pytest.mark.parametrize(
    "settings",
    [
        "max_samples=1500000 control_hz=50 actor_history=4 rewards.action_rate=-0.01",
        "max_samples=6000000 train=paper",
    ],
)
def test_the_deepmimic_walk_with_other_settings(train, settings):
    clip = MOCAP / "deepmimic/humanoid3d_walk.txt"
    metrics = train(f"motion={clip}", "seed=1", *settings.split())()
    assert metrics["survival"] >= 0.95
    assert metrics["pose_error_m"] <= 0.03


@needs_mocap
@pytest.mark.parametrize(
    "clip",
    [
        "poselib/amp_humanoid_walk.npy",
        "poselib/amp_humanoid_run.npy",
        "deepmimic/humanoid3d_run.txt",
        "deepmimic/humanoid3d_jog.txt",
        "deepmimic/humanoid3d_zombie_walk.txt",
    ],
)
def test_other_gaits_with_the_same_defaults(train, clip):
    metrics = train(f"motion={MOCAP / clip}")()
    assert metrics["survival"] >= 0.9
    assert metrics["pose_error_m"] <= 0.07
    assert 0.7 <= metrics["speed_ratio"] <= 1.3


@needs_mocap
@pytest.mark.parametrize("robot", [False, True], ids=["bvh", "g1"])
def test_a_users_own_clip_and_robot(train, cli, robot):
    settings = [f"motion={MOCAP / 'bvh/bandai_walk.bvh'}"]
    if robot:
        cli("character", "new", MOCAP.parent / "robots/g1.xml", "-o", "g1.yaml")
        clip = MOCAP / "g1/walk1_subject1.csv"
        settings = ["character=g1.yaml", f"motion={clip}", "motion_frames=[150,270]"]
    metrics = train(*settings)()
    assert metrics["survival"] >= 0.9
    assert 0.8 <= metrics["speed_ratio"] <= 1.2


@needs_mocap
def test_pybullets_a1_learns_to_trot(train, cli):
    data = Path(pytest.importorskip("pybullet_data").getDataPath())
    cli("character", "new", data / "a1/a1.urdf", "-o", "a1.yaml")
    metrics = train("character=a1.yaml", f"motion={MOCAP / 'a1/trot0.txt'}")()
    assert metrics["survival"] >= 0.95
    assert metrics["pose_error_m"] <= 0.02
    assert 0.85 <= metrics["speed_ratio"] <= 1.15


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_install_trains_and_plays(tmp_path, origin):
    def run(*command, cwd=None):
        subprocess.run(command, check=True, cwd=cwd)

    source = copy_of_checkout(tmp_path / "source")
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", source)
        requirement = next(tmp_path.glob("dist/*.whl"))
    else:
        run("git", "init", cwd=source)
        run("git", "add", ".", cwd=source)
        run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=source)
        requirement = f"git+{source.as_uri()}"
    venv.create("env", with_pip=True)
    run("env/bin/pip", "install", "torch==2.13.0", requirement)
    run("env/bin/amp-isaac", "train", "--headless", "max_iterations=2")
    for policy in ("runs/walk/nn/best.pth", "humanoid_walk"):
        run("env/bin/amp-isaac", "play", policy, "--seconds", "1")
    assert Path("runs/walk/metrics.jsonl").read_text().count("\n") == 2

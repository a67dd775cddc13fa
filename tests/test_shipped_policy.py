"""`humanoid_walk`, through the commands that take a policy."""

import json
import shutil
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from helpers import config_of, needs_warp

from amp_isaac.cli.main import main
from amp_isaac.mocap.load import load_clips
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint


def test_copied_alone_it_walks_like_the_bundled_clip(cli):
    shutil.copy(find_checkpoint("humanoid_walk"), "copy.pth")
    printed = cli("eval", "copy.pth", "--json").out
    metrics = json.loads(printed)
    assert metrics["survival"] >= 0.95
    assert metrics["pose_error_m"] <= 0.04
    assert 0.85 <= metrics["speed_ratio"] <= 1.15
    assert metrics["over_torque_share"] <= 0.02
    assert metrics["samples"] >= 4_000_000
    assert cli("eval", "copy.pth", "--json").out == printed


@pytest.mark.parametrize(
    "physics", ["engine.physics_hz=240", pytest.param("engine=mujoco_warp", marks=needs_warp)]
)
def test_it_has_not_learned_a_quirk_of_the_integrator(cli, physics):
    assert json.loads(cli("eval", "humanoid_walk", physics, "--json").out)["survival"] >= 0.9


def test_it_embeds_the_bundled_clip_and_no_other(humanoid):
    checkpoint = load_checkpoint(find_checkpoint("humanoid_walk"))
    (embedded,), (bundled,) = checkpoint.clips, load_clips("walk", humanoid)
    assert torch.equal(embedded.joint_pos, bundled.joint_pos)
    assert checkpoint.settings["motion"] == config_of("recipe=humanoid_walk").motion == "walk"


def test_a_checkpoint_from_a_gpu_plays_on_whatever_is_here(cli):
    data = torch.load(find_checkpoint("humanoid_walk"), weights_only=True)
    data["config"].update(sim_device="cuda:7", rl_device="cuda:7", character="/elsewhere/h.yaml")
    data["config"]["engine"]["name"] = "mujoco_warp"
    torch.save(data, "gpu.pth")
    cli("record", "gpu.pth", "-o", "take.npz", "--seconds", "1")
    assert Path("take.npz").exists()


@pytest.mark.parametrize("loop", [[], ["--loop"]])
def test_a_recorded_clip_is_training_data(cli, humanoid, loop):
    cli("record", "humanoid_walk", "-o", "take.npz", "--seconds", "6", *loop)
    (clip,) = load_clips("take.npz", humanoid)
    assert clip.loop == bool(loop)
    assert 1 < (clip.root_pos[-1] - clip.root_pos[0]).norm() / clip.duration < 2
    cli("train", "--headless", "motion=take.npz", "num_envs=2", "max_iterations=1")


@pytest.mark.parametrize(("name", "count"), [("my walk.mp4", 12), ("walk.gif", 10)])
def test_a_video_is_rendered_with_no_display(cli, name, count):
    cli("record", "humanoid_walk", "-o", name, "--seconds", "0.4")
    assert [path.name for path in Path().iterdir()] == [name]
    reader = imageio_ffmpeg.read_frames(name)
    next(reader)
    frames = np.array([np.frombuffer(frame, np.uint8).reshape(-1, 3) for frame in reader], int)
    assert len(frames) == count
    orange = frames[..., 0] - frames[..., 2] > 80  # the right limbs
    assert orange.mean(1).min() > 0.003
    assert (orange[0] != orange[-1]).mean() > 0.003


def test_doctor_tries_training_and_reports_a_missing_gpu(cli, capsys):
    assert "ok     training" in cli("doctor").out
    assert main(["doctor", "sim_device=cuda:99"]) == 1
    assert "FAILED training  sim_device=cuda:99: no such GPU" in capsys.readouterr().out
    assert list(Path().iterdir()) == []

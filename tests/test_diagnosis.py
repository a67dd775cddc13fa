"""The diagnosis: on clips with known faults, and on made-up policies."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import CPU, MOCAP, needs_mocap

from amp_isaac.env.reference import Reference
from amp_isaac.evaluation.diagnosis import RunStatus, diagnose
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.features import described_features

LATE = RunStatus(iteration=1000, progress=1.0, survival=1.0, has_goal=False)


def spoil(clip, character, fault):
    sign = 1 - 2 * (torch.arange(28) == character.joint_names.index("left_knee"))
    changes = {
        None: {},
        "lifted": {"root_pos": clip.root_pos + torch.tensor([0, 0, 0.1])},
        "flipped": {"joint_pos": clip.joint_pos * sign},
        "fast": {"fps": 2 * clip.fps},
    }
    return replace(clip, **changes[fault])


@pytest.fixture
def train_on(cli, humanoid):
    def train_on(motion, fault, *settings):
        (clip,) = load_clips(str(motion), humanoid)
        native.write(Path("take.npz"), spoil(clip, humanoid, fault), humanoid)
        printed = cli("train", "--headless", "motion=take.npz", "ground_clips=False", *settings).err
        return json.loads(Path("runs/take/diagnosis.json").read_text()), printed

    return train_on


@pytest.mark.parametrize(
    ("fault", "feature", "cause"),
    [("lifted", "root height: clip 0.9", "cm too high"), ("flipped", "left knee angle", "sign")],
)
def test_a_pose_that_cannot_be_held_is_named_early(train_on, fault, feature, cause):
    diagnosis, printed = train_on("walk", fault, "num_envs=8", "max_iterations=100")
    assert feature in " ".join(diagnosis["features"][:3])
    assert cause in diagnosis["cause"]
    assert feature in printed
    assert diagnosis["cause"] in printed


def test_a_healthy_run_that_still_falls_raises_no_alarm(train_on):
    diagnosis, printed = train_on("walk", None, "num_envs=8", "max_iterations=100")
    assert diagnosis["cause"] is None
    assert "discriminator" not in printed


@pytest.fixture
def judge(humanoid):
    """The diagnosis of a policy that walks as the bundled clip does, against `faults` of it."""
    (walk,) = load_clips("walk", humanoid)
    policy = Reference([walk], humanoid, 2, 30, CPU).sample_windows(4000)[:, -1]
    policy += 0.3 * policy.std(0) * torch.randn_like(policy)

    def judge(faults, stage=LATE):
        clips = [spoil(walk, humanoid, fault) for fault in faults]
        return diagnose(humanoid, Reference(clips, humanoid, 2, 30, CPU), policy, stage)

    return judge


def test_a_noisy_copy_is_no_fault(judge):
    assert judge([None]).cause is None


@pytest.mark.parametrize(("offset", "alarm"), [(1.25, False), (2.5, True)])
def test_where_ranges_overlap_a_gap_must_be_wider(humanoid, offset, alarm):
    reference = Reference(load_clips("walk", humanoid), humanoid, 2, 30, CPU)
    policy = reference.sample_windows(4000)[:, -1]
    knee = [feature.name for feature in described_features(humanoid)].index("left knee velocity")
    policy[:, knee] += offset * (1 + policy[:, knee].std() / 4)
    diagnosis = diagnose(humanoid, reference, policy, LATE)
    assert diagnosis.features[0].startswith("left knee velocity")
    assert (diagnosis.cause is not None) == alarm


def test_a_speed_that_is_never_reached_is_named_only_late_in_a_run(judge):
    late = judge(["fast"])
    assert late.features[0].startswith("root velocity (forward): clip 3.")
    assert " m/s, policy 1." in late.features[0]
    assert any("velocity: clip swings by" in line and "rad/s" in line for line in late.features)
    assert "frame rate" in late.cause
    assert judge(["fast"], replace(LATE, progress=0.5)).cause is None
    assert judge(["fast"], replace(LATE, iteration=200)).cause is None


def test_using_one_of_several_clips_is_no_fault(judge):
    assert judge([None, "fast"]).cause is None


def test_with_a_goal_the_task_is_the_likely_cause(judge):
    assert "task" in judge(["fast"], replace(LATE, has_goal=True)).cause


@needs_mocap
@pytest.mark.verify
@pytest.mark.parametrize(
    ("fault", "feature"),
    [("lifted", "root height"), ("flipped", "left knee"), ("fast", "velocity")],
)
def test_faults_of_the_deepmimic_walk(train_on, fault, feature):
    diagnosis, _ = train_on(MOCAP / "deepmimic/humanoid3d_walk.txt", fault, "max_samples=1500000")
    assert feature in " ".join(diagnosis["features"][:3])

"""`clip_coverage`, the score that picks best.pth, and the verdict."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import SMALL, replay

import amp_isaac
from amp_isaac.evaluation.metrics import measure, score
from amp_isaac.evaluation.verdict import judge
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.clip import Clip


def dance(character, loop=True, seconds=12):
    """On the spot, with every joint on a random course that repeats only after `seconds`."""
    random = torch.Generator().manual_seed(0)
    t = torch.linspace(0, math.tau, 30 * seconds + 1)[:, None, None]
    cycles = torch.arange(seconds // 2, 3 * seconds // 2)
    phases = math.tau * torch.rand(len(character.joint_names), len(cycles), generator=random)
    joints = 0.5 * torch.sin(cycles * t + phases).sum(-1) / len(cycles) ** 0.5
    root = torch.tensor([0, 0, 0.9, 1, 0, 0, 0]).expand(len(t), 7)
    return Clip("dance", 30.0, loop, root[:, :3], root[:, 3:], joints)


def frozen(clip):
    """It stands in the clip's mean pose, and slides along at the clip's speed."""
    pose = clip.joint_pos.mean(0).expand_as(clip.joint_pos)
    return replace(clip, joint_pos=pose, root_quat=clip.root_quat[:1].expand_as(clip.root_quat))


def played(character, motion, seconds=20):
    return replay(character, motion, 30 * seconds, starts=[0.37 * i % 1 for i in range(8)])


def judged(episodes, character, *clips, has_goal=False):
    metrics = measure(episodes, character, clips, has_goal)
    return metrics, judge(metrics, episodes, character, clips)


@pytest.fixture(scope="module")
def walk(humanoid):
    return load_clips("walk", humanoid)[0]


@pytest.mark.parametrize("loop", [True, False])
def test_a_copy_of_the_clip_is_learned(humanoid, loop):
    clip = dance(humanoid, loop)
    metrics, verdict = judged(played(humanoid, clip), humanoid, clip)
    assert metrics["clip_coverage"] == 1
    assert verdict.learned
    assert "physics at 60 Hz" in verdict.text and "engine.physics_hz=960" in verdict.text


def test_a_walk_that_is_a_little_slow_and_stooped_is_learned(humanoid, walk):
    own = replace(walk, fps=0.9 * walk.fps, joint_pos=0.9 * walk.joint_pos + 0.05)
    episodes = replace(played(humanoid, own), physics_hz=960)
    metrics, verdict = judged(episodes, humanoid, walk)
    assert metrics["clip_coverage"] > 0.95
    assert verdict.learned and "Hz" not in verdict.text


@pytest.mark.parametrize("name", ["dance", "walk"])
def test_a_frozen_pose_is_not_learned(humanoid, walk, name):
    clip = walk if name == "walk" else dance(humanoid)
    metrics, verdict = judged(played(humanoid, frozen(clip)), humanoid, clip)
    assert metrics["survival"] == 1 and metrics["clip_coverage"] < 0.02
    assert verdict.text.startswith(f"Not learned. It performs none of {name}.")


def test_a_walk_on_the_spot_is_not_learned(humanoid, walk):
    on_the_spot = replace(walk, root_pos=walk.root_pos * torch.tensor([0, 0, 1]))
    metrics, verdict = judged(played(humanoid, on_the_spot), humanoid, walk)
    assert metrics["clip_coverage"] == 0 and not verdict.learned


def test_a_policy_that_falls_at_once_is_not_learned(humanoid):
    clip = dance(humanoid, loop=False, seconds=2)
    episodes = played(humanoid, clip)
    episodes.alive[30:] = False  # Until then it copies the clip.
    metrics, verdict = judged(episodes, humanoid, clip)
    assert metrics["clip_coverage"] < 0.05 and metrics["pose_error_m"] > 0.9
    assert verdict.text.startswith("Not learned. It falls in 100% of episodes, typically after 1.0")


def test_falls_count_however_many_episodes_perform_a_stretch(humanoid, walk):
    take = replace(walk, loop=False)  # Every episode performs its start, for which few are due.
    episodes = played(humanoid, walk)
    episodes.alive[300:] = False
    assert judged(episodes, humanoid, take)[0]["clip_coverage"] == pytest.approx(0.5)


def test_a_third_of_a_clip_is_not_learned_and_is_named(humanoid):
    clip = dance(humanoid)
    metrics, verdict = judged(played(humanoid, clip.cut(slice(120, 241))), humanoid, clip)
    assert metrics["clip_coverage"] == pytest.approx(1 / 3, abs=0.1)
    assert not verdict.learned
    span = re.search(r"performs only seconds (\S+) to (\S+)\. ", verdict.text).groups()
    assert [float(second) for second in span] == pytest.approx([4, 8], abs=0.5)  # a stretch


def test_one_good_episode_among_many_is_not_enough(humanoid, walk):
    good, still = played(humanoid, walk), played(humanoid, frozen(walk))
    still.body_pos[:, 0] = good.body_pos[:, 0]
    for own, other in zip(still.coordinates.tensors(), good.coordinates.tensors()):
        own[:, 0] = other[:, 0]
    assert judged(still, humanoid, walk)[0]["clip_coverage"] == pytest.approx(1 / 8)


def test_a_dropped_clip_is_named_and_is_a_fault_only_without_a_goal(humanoid, walk):
    clips = walk, dance(humanoid, seconds=2)
    episodes = replace(played(humanoid, walk), start_clip=torch.arange(8) % 2)
    assert judged(episodes, humanoid, *clips)[1].text.startswith(
        "Not learned. It has dropped dance"
    )
    with_goal = judged(episodes, humanoid, *clips, has_goal=True)[1]
    assert with_goal.learned and "It leaves out dance." in with_goal.text


def test_a_good_gait_that_ignores_its_goal_is_not_learned(humanoid, walk):
    episodes = played(humanoid, walk)
    backward = replace(episodes, command=torch.tensor([-1.0, 0]).expand(600, 8, 2))
    assert "Asked for 1.0 m/s" in judged(backward, humanoid, walk, has_goal=True)[1].text
    lost = replace(episodes, succeeded=torch.zeros_like(episodes.alive))
    assert "reaches its goal in 0%" in judged(lost, humanoid, walk, has_goal=True)[1].text


def test_dancing_for_a_while_and_then_falling_beats_standing_still(humanoid):
    clip = dance(humanoid)
    tries = played(humanoid, clip)
    tries.alive[120:] = False
    still = played(humanoid, frozen(clip))
    assert score(judged(tries, humanoid, clip)[0]) > score(judged(still, humanoid, clip)[0])


def test_an_untrained_run_says_so_everywhere(cli, humanoid, walk):
    native.write(Path("step.npz"), replace(walk.cut(slice(0, 16)), loop=False), humanoid)
    printed = cli(*SMALL, "motion=step.npz", "task=imitate").err
    metrics = json.loads(cli("eval", "runs/step/nn/best.pth", "--json").out)
    assert metrics["pose_error_m"] > 0.8 and metrics["learned"] is False
    assert metrics["verdict"].startswith("Not learned. It falls in 100%")
    assert metrics["verdict"] in printed
    cli("report", "runs/step", "-o", "step.html")
    page = Path("step.html").read_text()
    assert metrics["verdict"] in page and "no fault" not in page


@pytest.mark.parametrize("policy", ["humanoid_walk", "trex_walk", "humanoid_styles"])
def test_a_healthy_policy_is_learned(policy):
    metrics = amp_isaac.evaluate(policy, {"num_envs": 8})
    assert metrics["clip_coverage"] > 0.95 and metrics["learned"]

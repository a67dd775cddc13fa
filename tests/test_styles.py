"""Several priors: styles that are switched, and parts of the body."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import (
    SMALL,
    assert_identical,
    collected,
    make_env,
    make_parts,
    sway_clip,
)
from torch.testing import assert_close

from amp_isaac.character.kinematics import body_poses
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import measure
from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.features import columns_of, described_features
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.viewing.steering import steer

ARM = ("right_shoulder_*", "right_elbow")


@pytest.fixture
def two_styles(humanoid):
    return [
        replace(sway_clip(humanoid, loop=True, speed=speed, name=name), style=name)
        for name, speed in (("slow", 0.5), ("fast", 2.0))
    ]


def guided(parts, windows, styles):
    """The guide's targets and their weights, for one step of each environment."""
    steps = replace(collected(parts).steps, window=windows, style=styles)
    targets, weights = parts.aids.cloning(parts.aids.lead(steps))
    return targets[0], weights[0]


def test_an_episode_starts_in_its_clips_style_and_switches(humanoid, two_styles):
    env = make_env(humanoid, two_styles, num_envs=200, empty_styles=["free"])
    observation = env.reset()
    assert observation.shape[1] == 78 + 3
    assert torch.equal(observation[:, 78:].argmax(-1), (observation[:, 4] > 1).long())
    first, left = env.styles.style, torch.zeros(200, dtype=torch.bool)
    for step in range(211):
        env.styles.advance()
        left |= env.styles.style != first
        assert step > 88 or not left.any()
    assert left.all()
    assert set(env.styles.style.tolist()) == {0, 1, 2}


def test_styles_switch_within_short_training_episodes(humanoid, two_styles):
    env = make_env(humanoid, two_styles, num_envs=50, episode_seconds=3, training=True)
    first, left = env.styles.style, torch.zeros(50, dtype=torch.bool)
    for _ in range(env.episode_steps - 1):
        env.styles.advance()
        left |= env.styles.style != first
    assert left.all()


def test_a_style_that_is_absent_from_a_rollout_is_not_trained(humanoid, two_styles):
    priors = make_parts(make_env(humanoid, two_styles)).priors
    before = deepcopy(priors[1].state_dict())
    styles, usable = torch.tensor([[0, 0, 0, 1]]), torch.tensor([[1, 1, 1, 0]]).bool()
    figures = priors.update(
        torch.randn(1, 4, 2, 78), styles, usable, 0, priors.present(styles, usable)
    )
    assert {name.split("/")[0] for name in figures} == {"slow"}
    assert len(priors[0].replay) > len(priors[1].replay) == 0
    assert_identical(before, priors[1].state_dict())


def test_enter_chooses_a_style_for_good(humanoid, two_styles):
    env = make_env(humanoid, two_styles)
    wanted = 1 - env.styles.style
    steer(env, "enter")
    for _ in range(300):
        env.styles.advance()
    assert torch.equal(env.reset()[:, 78:].argmax(-1), wanted)


def test_each_prior_scores_and_learns_from_its_own_style_only(humanoid, two_styles):
    parts = make_parts(make_env(humanoid, two_styles))
    priors = parts.priors
    styles, broken = torch.tensor([[0, 1, 2, 1]]), torch.tensor([[0, 0, 0, 1]]).bool()
    windows = torch.randn(1, 4, 2, 78)
    scores = [priors[i].reward(windows)[0] for i in (0, 1)]
    wanted = torch.tensor([scores[0][0], scores[1][1], 0, scores[1][3]])
    assert_close(priors.reward(windows, styles)[0], wanted)
    assert guided(parts, windows, styles)[1].sum(-1).tolist() == [28, 28, 0, 28]
    assert "fast/accuracy" in priors.update(windows, styles, ~broken, 0, [True, True])
    for index, speed in enumerate((0.5, 2.0)):
        assert (priors[index].replay.windows == windows[0, index]).all()
        assert priors[index].sample_reference(99)[..., 4].mean() == pytest.approx(speed, rel=0.05)


def test_a_part_has_its_own_prior_and_the_body_has_the_rest(humanoid):
    (wave,) = load_clips("wave", humanoid)
    env = make_env(humanoid, [sway_clip(humanoid), replace(wave, joints=ARM)], num_envs=50)
    names = [feature.name for feature in described_features(humanoid)]
    body, arm = (columns_of(humanoid, g.joints, g.has_root) for g in env.reference.groups)
    assert sorted(body + arm) == list(range(78))
    assert len(arm) == 11
    assert all(names[i].startswith(("right shoulder", "right elbow", "right hand")) for i in arm)
    assert len(env.inputs.actor_names) == 78
    assert (env.reference.library.clip_of_row[env.start_rows] == 0).all()

    parts = make_parts(env)
    priors, windows = parts.priors, env.reference.sample_windows(5)[None]
    scores = [priors[i].reward(windows[..., own]) for i, own in enumerate((body, arm))]
    assert_close(priors.reward(windows, torch.zeros(1, 5)), (scores[0] + scores[1]) / 2)
    targets, _ = guided(parts, windows, torch.zeros(1, 5))
    assert targets[:, humanoid.joint_names.index("right_shoulder_x")].max() < -2
    assert targets[:, humanoid.joint_names.index("left_shoulder_x")].abs().max() < 0.3


def played(humanoid, env, clips):
    """A episodes in which each episode plays one of `clips` exactly."""
    episodes = run_episodes(env, lambda _: torch.zeros(4, 28))
    times = torch.arange(len(episodes.alive)) / 30
    c = episodes.coordinates.unpack(torch.stack([clip.sample(times).pack() for clip in clips], 1))
    pos, quat = body_poses(humanoid, c.root_pos, c.root_quat, c.joint_pos)
    alive = torch.ones_like(episodes.alive)
    return replace(episodes, coordinates=c, body_pos=pos, body_quat=quat, alive=alive)


def test_clip_shares_and_style_match(humanoid, two_styles):
    slow, fast = two_styles
    episodes = played(
        humanoid, make_env(humanoid, two_styles, episode_seconds=0.5), [slow] * 3 + [fast]
    )
    episodes.style[:] = torch.tensor([0, 0, 1, 1])
    metrics = measure(episodes, humanoid, two_styles, False)
    assert (metrics["clip_shares/slow"], metrics["clip_shares/fast"]) == (0.75, 0.25)
    assert metrics["style_match"] == 0.5


def test_a_hand_is_raised_above_the_top_of_the_head(humanoid):
    (wave,), sway = load_clips("wave", humanoid), sway_clip(humanoid)
    lower = replace(wave, joint_pos=0.75 * wave.joint_pos)  # at the height of the face
    episodes = played(humanoid, make_env(humanoid, episode_seconds=0.5), [wave, lower, sway, sway])
    metrics = measure(episodes, humanoid, [wave, sway], False)
    assert (metrics["hand_raised_share"], metrics["style_match"]) == (0.25, None)


def test_a_run_with_styles_and_a_part_resumes_exactly(cli):
    Path("set.yaml").write_text(
        "motions:\n- {file: walk, style: a}\n- {file: wave, style: b}\n"
        "- {file: wave, style: a, joints: [right_elbow]}"
    )
    start = [*SMALL, "motion=set.yaml", "empty_styles=[c]", "task=strike"]
    assert "Styles: a, b, c." in cli(*start, "max_iterations=4", "experiment=unbroken").err
    cli(*start)
    cli("train", "--headless", "checkpoint=runs/set/nn/last.pth", "max_iterations=4", SMALL[-1])
    ends = [load_checkpoint(Path(f"runs/{name}/nn/last.pth")) for name in ("set", "unbroken")]
    assert_identical(*([end.actor, end.training.ranks, end.training.priors[2]] for end in ends))
    shares = json.loads(cli("eval", "runs/set/nn/last.pth", "--json").out)["clip_shares"]
    assert list(shares) == ["walk", "wave"]
    assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("motions", "message"),
    [
        ("{file: walk, style: a}, {file: wave}", "every motion a style"),
        ("{file: walk, style: 3}", "must be a name"),
        ("{file: walk, style: free}", "a name of its own"),
        ("{file: walk}, {file: wave, joints: right_elbow}", "must be a list"),
        ("{file: walk}, {file: wave, joints: [elbo]}", "no joint matches 'elbo'"),
        ("{file: wave, joints: [right_elbow]}", "must move the body"),
        (
            "{file: walk}, {file: wave, joints: ['right_*']}, {file: wave, joints: ['*_elbow']}",
            "right_elbow is in two",
        ),
    ],
)
def test_a_wrong_set(refusal, motions, message):
    Path("set.yaml").write_text(f"motions: [{motions}]")
    assert message in refusal(*SMALL, "motion=set.yaml", "empty_styles=[free]")
    assert not Path("runs").exists()

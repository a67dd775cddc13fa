"""Every shipped policy against the scores that the gallery gives it, and every recipe."""

import json
import re

import pytest
import torch
from helpers import ROOT, SMALL, rows

from amp_isaac import files
from amp_isaac.character.kinematics import body_poses
from amp_isaac.cli.compose import compose
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.pose_error import pose_distances, poses
from amp_isaac.mocap.sets import has_extra, needs_extra
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.run.setup import Setup

POLICIES = list(files.bundled(files.POLICIES, ".pth"))
RECIPES = list(files.bundled(files.CONFIGS / "recipe", ".yaml"))
# Rounding differs between machines, and so do episodes. One fall in 32 adds 0.03 m of pose error.
TOLERANCES = {"pose_error_m": 0.03, "samples": 0}
with_extra = pytest.mark.skipif(not has_extra(), reason="no [mocap] extra")


def section(policy):
    page = (ROOT / "docs/gallery.md").read_text()
    return re.search(rf"^## `{policy}`\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)[1]


def published(policy):
    table = [line for line in section(policy).splitlines() if line[:1] == "|"]
    names, _, values = (line.split("|")[1:-1] for line in table)
    return {name.strip("` "): float(value.replace(",", "")) for name, value in zip(names, values)}


def stored(policy, *overrides):
    checkpoint = load_checkpoint(find_checkpoint(policy))
    return Setup(compose(overrides, checkpoint.config), checkpoint)


@with_extra
@pytest.mark.parametrize("policy", POLICIES)
def test_a_shipped_policy_has_its_published_scores(cli, policy):
    metrics, scores = json.loads(cli("eval", policy, "--json").out), published(policy)
    assert len(scores) >= 3
    for name, score in scores.items():
        share = 0.08 if name == "distance_m" else 0  # two or three falls
        assert metrics[name] == pytest.approx(score, share, TOLERANCES.get(name, 0.07)), name


@with_extra
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_starts(cli, few_episodes, recipe):
    cli(*SMALL, f"recipe={recipe}", "max_iterations=1", "experiment=run")
    assert len(rows("runs/run")) == 1


@with_extra
@pytest.mark.parametrize("policy", POLICIES)
def test_no_third_party_clip_is_embedded(policy):
    checkpoint, recipe = load_checkpoint(find_checkpoint(policy)), compose([f"recipe={policy}"])
    assert checkpoint.config["motion"] == recipe.motion
    assert checkpoint.starts_only == needs_extra(recipe.motion)
    assert ([clip.name for clip in checkpoint.clips] == ["start states"]) == checkpoint.starts_only


def test_without_the_extra_a_policy_plays_and_eval_asks_for_it(cli, refusal, monkeypatch):
    monkeypatch.setattr("amp_isaac.mocap.sets._EXTRA", "not_installed")
    assert "fell" not in cli("record", "humanoid_heading", "-o", "take.npz", "--seconds", "2").err
    assert "[mocap] extra" in refusal("eval", "humanoid_heading")


@with_extra
def test_heading_walks_then_runs_then_walks():
    setup = stored("humanoid_heading")
    env, flight = setup.environment(16), []
    policy, observation = setup.policy(env), env.reset()
    env.task.steered = True
    for speed in (1, 3.5, 1):
        env.task.speed, airborne = torch.full((16,), float(speed)), []
        for _ in range(180):
            observation, transition = env.step(policy(observation))
            airborne.append((env.engine.state.ground_force <= 0).all(-1) & ~transition.done)
        flight.append(float(torch.stack(airborne[60:]).float().mean()))
    assert flight[1] > max(0.4, 4 * flight[0], 4 * flight[2])


@with_extra
@pytest.mark.parametrize("task", ["obstacles", "stepping_stones"])
def test_seeing_the_ground_takes_a_policy_three_times_as_far(task):
    """A blind policy falls at a random obstacle, so it takes many episodes to find its mean."""
    heading, course = stored("humanoid_heading"), stored(f"humanoid_{task}")
    flat, env = heading.environment(1), course.environment(512)
    blind = heading.policy(flat)

    def distance(policy):
        episodes = run_episodes(env, policy)
        moves = episodes.coordinates.root_pos[..., 0].diff(dim=0)
        return float((moves * episodes.alive[1:]).sum(0).mean())

    # A course's observation begins as that of `heading` does.
    distances = [
        distance(course.policy(env)),
        distance(lambda seen: blind(seen[:, : flat.observation_size])),
    ]
    assert distances[0] >= 3 * distances[1]
    stated = re.search(r"covers (\S+) m, and.*? (\S+) m", section(f"humanoid_{task}"), re.DOTALL)
    assert distances == pytest.approx([float(x) for x in stated.groups()], rel=0.12)


@pytest.mark.parametrize(("speed", "clip"), [(0, "stand"), (0.5, "walk"), (2, "canter")])
def test_the_quadruped_picks_a_gait_for_its_speed(speed, clip):
    fixed = [f"task.{key}={speed}" for key in ("min_speed", "max_speed")]
    fixed += ["task.max_sideways=0", "task.max_turn=0", "randomisation.push_speed=0"]
    setup = stored("quadruped_velocity", *fixed)
    env = setup.environment(16, seconds=8)
    episodes = run_episodes(env, setup.policy(env))
    # The fast turn is a second canter, and the two would split its share.
    setup.clips = [other for other in setup.clips if "fast_turn" not in other.name]
    assert setup.measure(episodes, env)[f"clip_shares/quadruped_{clip}"] > 0.7
    moved = (episodes.coordinates.root_pos[60:, :, :2].diff(dim=0).norm(dim=-1)).mean() * 30
    assert moved == pytest.approx(speed, abs=0.03 + 0.15 * speed)


def test_the_trex_has_under_half_the_error_of_a_frozen_mean_pose():
    setup = stored("trex_walk")
    c = setup.clips[0].sample(torch.arange(32) / 30)
    played = poses(body_poses(setup.character, c.root_pos, c.root_quat, c.joint_pos)[0])
    frozen = pose_distances(played.mean(0, keepdim=True), played).mean()
    assert frozen == pytest.approx(0.091, abs=0.001)
    assert published("trex_walk")["pose_error_m"] <= frozen / 2

"""Every shipped policy against the scores that the gallery gives it, and every recipe."""

import json
import re

import pytest
import torch
from helpers import (
    ROOT,
    SMALL,
    config_of,
    needs_robots,
    robot_marks,
    rows,
    skipping_robots,
    stored_experiment,
)

import amp_isaac
from amp_isaac import files
from amp_isaac.character.kinematics import body_poses
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import measure
from amp_isaac.evaluation.pose_error import pose_distances, poses
from amp_isaac.mocap.sets import has_extra, needs_extra
from amp_isaac.run.building import make_environment
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint

POLICIES = list(files.bundled(files.POLICIES, ".pth"))
RECIPES = list(files.bundled(files.CONFIGS / "recipe", ".yaml"))
VENDORS = ROOT.parent / "shared" / "robots" / "unitree"
with_extra = pytest.mark.skipif(not has_extra(), reason="no [mocap] extra")


def section(policy):
    page = (ROOT / "docs/gallery.md").read_text()
    return re.search(rf"^## `{policy}`\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)[1]


def published(policy):
    table = [line for line in section(policy).splitlines() if line[:1] == "|"]
    names, _, values = (line.split("|")[1:-1] for line in table)
    return {name.strip("` "): float(value.replace(",", "")) for name, value in zip(names, values)}


def tolerance(name, score):
    """Rounding differs between machines, and so do episodes. The tolerance follows the figure."""
    if name == "samples":
        return 0
    if name in ("survival", "success"):
        return 2 / 32 + 0.005  # two episodes, and the table's rounding
    return max(0.002 if name.endswith("error_m") else 0.02, 0.08 * score)


@with_extra
@pytest.mark.parametrize("policy", skipping_robots(POLICIES))
def test_a_shipped_policy_has_its_published_scores(cli, policy):
    metrics, scores = json.loads(cli("eval", policy, "--json").out), published(policy)
    assert len(scores) >= 3
    for name, score in scores.items():
        # A fall that is within the tolerance of `survival` adds up to 1 m to its episode's error.
        falls = max(0, scores["survival"] - metrics["survival"]) * (name == "pose_error_m")
        assert abs(metrics[name] - score) <= tolerance(name, score) + falls, name


@with_extra
@pytest.mark.parametrize(
    "policy",  # Each takes up to a minute, so the ordinary tests try only one that falls soon.
    [
        pytest.param(p, marks=robot_marks(p) + [pytest.mark.verify] * (p != "humanoid_run"))
        for p in POLICIES
    ],
)
def test_a_shipped_policy_has_its_published_survival_in_accurate_physics(policy):
    page = (ROOT / "docs/gallery.md").read_text()
    survival = float(re.search(rf"^\| ([\d.]+) \| .*`{policy}`", page, re.MULTILINE)[1])
    accurate_hz = 1000 if amp_isaac.load_policy(policy).control_hz == 50 else 960
    metrics = amp_isaac.evaluate(policy, {"engine.physics_hz": accurate_hz})
    spread = 2 * (survival * (1 - survival) / 32) ** 0.5  # two standard errors
    assert abs(metrics["survival"] - survival) <= max(spread, tolerance("survival", survival))


@with_extra
@pytest.mark.parametrize("recipe", skipping_robots(RECIPES))
def test_a_recipe_starts(cli, few_episodes, recipe):
    cli(*SMALL, f"recipe={recipe}", "max_iterations=1", "experiment=run")
    assert len(rows("runs/run")) == 1


@with_extra
@pytest.mark.parametrize("policy", skipping_robots(POLICIES))
def test_no_third_party_clip_is_embedded(policy):
    checkpoint, recipe = load_checkpoint(find_checkpoint(policy)), config_of(f"recipe={policy}")
    assert checkpoint.settings["motion"] == recipe.motion
    assert checkpoint.starts_only == needs_extra(recipe.motion)
    assert ([clip.name for clip in checkpoint.clips] == ["start states"]) == checkpoint.starts_only


def test_without_the_extra_a_policy_plays_and_eval_asks_for_it(cli, refusal, monkeypatch):
    monkeypatch.setattr("amp_isaac.mocap.sets._EXTRA", "not_installed")
    assert "fell" not in cli("record", "humanoid_heading", "-o", "take.npz", "--seconds", "2").err
    assert "[mocap] extra" in refusal("eval", "humanoid_heading")


@with_extra
def test_heading_walks_then_runs_then_walks():
    env, flight = make_environment(stored_experiment("humanoid_heading"), 16), []
    policy, observation = amp_isaac.load_policy("humanoid_heading"), env.reset()
    env.task.hand_over()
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
    env = make_environment(stored_experiment(f"humanoid_{task}"), 512)
    blind = amp_isaac.load_policy("humanoid_heading")
    columns = [env.inputs.actor_names.index(name) for name in blind.input_names]

    def distance(policy):
        episodes = run_episodes(env, policy)
        moves = episodes.coordinates.root_pos[..., 0].diff(dim=0)
        return float((moves * episodes.alive[1:]).sum(0).mean())

    distances = [
        distance(amp_isaac.load_policy(f"humanoid_{task}")),
        distance(lambda seen: blind(seen[:, columns])),
    ]
    assert distances[0] >= 3 * distances[1]
    stated = re.search(r"covers (\S+) m, and.*? (\S+) m", section(f"humanoid_{task}"), re.DOTALL)
    assert distances == pytest.approx([float(x) for x in stated.groups()], rel=0.12)


@pytest.mark.parametrize(
    ("speed", "clips"), [(0, ["stand"]), (0.5, ["walk"]), (2, ["canter", "fast_turn"])]
)
def test_the_quadruped_picks_a_gait_for_its_speed(speed, clips):
    """The fast turn is a second canter."""
    fixed = [f"task.{key}={speed}" for key in ("min_speed", "max_speed")]
    fixed += ["task.max_sideways=0", "task.max_turn=0", "randomisation.push_speed=0"]
    experiment = stored_experiment("quadruped_velocity", *fixed)
    env = make_environment(experiment, 16, seconds=8)
    episodes = run_episodes(env, amp_isaac.load_policy("quadruped_velocity"))
    metrics = measure(episodes, experiment.character, experiment.clips, True)
    names = tuple(f"clip_shares/quadruped_{name}" for name in clips)
    assert sum(share for name, share in metrics.items() if name.startswith(names)) > 0.7
    moved = (episodes.coordinates.root_pos[60:, :, :2].diff(dim=0).norm(dim=-1)).mean() * 30
    assert moved == pytest.approx(speed, abs=0.03 + 0.15 * speed)


@needs_robots
@pytest.mark.skipif(not VENDORS.is_dir(), reason="no vendor's models")
@pytest.mark.parametrize(("robot", "speed", "turn"), [("g1", 0.088, 0.093), ("go2", 0.12, 0.12)])
def test_a_shipped_robot_passes_the_trials_on_the_vendors_model(robot, speed, turn):
    folder = amp_isaac.export(f"{robot}_velocity", "out", controller="unitree")
    found = amp_isaac.sim2sim(folder, VENDORS / f"{robot}.xml")["summary"]
    assert (found["trials"], found["pushes"]) == (14, 6)
    assert found["falls"] == found["falls_when_pushed"] == 0
    assert found["speed_error_mps"] <= speed
    assert found["turn_error_radps"] <= turn
    assert found["standing_joint_speed_radps"] < 0.02
    assert robot != "g1" or found["target_step_rad"] <= 0.04


def test_the_trex_has_under_half_the_error_of_a_frozen_mean_pose():
    experiment = stored_experiment("trex_walk")
    c = experiment.clips[0].sample(torch.arange(32) / 30)
    played = poses(body_poses(experiment.character, c.root_pos, c.root_quat, c.joint_pos)[0])
    frozen = pose_distances(played.mean(0, keepdim=True), played).mean()
    assert frozen == pytest.approx(0.091, abs=0.001)
    assert published("trex_walk")["pose_error_m"] <= frozen / 2

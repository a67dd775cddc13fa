"""`eval --command`, and the metrics of turns, targets and footfalls."""

import json
from dataclasses import replace

import pytest
import torch
from helpers import make_env, replay, sway_clip

import amp_isaac
from amp_isaac import rotations
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import measure


def test_a_command_holds_from_the_first_step_to_the_last(humanoid):
    env = make_env(humanoid, task={"name": "heading"})
    episodes = run_episodes(env, lambda _: torch.zeros(4, 28), held={"speed": 2, "direction": 90})
    torch.testing.assert_close(episodes.command, torch.tensor([0.0, 2]).expand_as(episodes.command))
    assert episodes.turn_command is None


def test_the_quadruped_stands_and_trots_on_command(cli):
    calm = {"num_envs": 2, "randomisation": "none"}
    standing = amp_isaac.evaluate("quadruped_velocity", calm, command={"forward": 0})
    arguments = ["--json", "--command", "1", "0", "-0.5", "num_envs=2", "randomisation=none"]
    trotting = json.loads(cli("eval", "quadruped_velocity", *arguments).out)
    assert standing["footfalls_per_s"] < 1 and standing["duty_factor"] > 0.9
    assert 4 < trotting["footfalls_per_s"] < 20 and 0.2 < trotting["duty_factor"] < 0.8
    assert standing["target_step_rad"] < 0.02 < trotting["target_step_rad"]
    assert trotting["distance_m"] == pytest.approx(22, abs=5)
    assert trotting["turn_error_radps"] < 0.2
    assert trotting["verdict"] is trotting["learned"] is None


def test_a_command_that_does_not_fit_is_refused(refusal):
    def refused(policy, *command):
        return refusal("eval", policy, "num_envs=1", "--command", *command)

    assert "takes no command" in refused("humanoid_walk", 1)
    assert "forward, left, turn" in refused("quadruped_velocity", 1, 0, 0, 0)
    assert "not a number" in refused("quadruped_velocity", "fast")
    assert "trained on -1 to 2" in refused("quadruped_velocity", 9)
    assert "in order" in refused("quadruped_velocity", "seed=1")


def test_the_new_metrics_of_a_known_motion(humanoid):
    clip = sway_clip(humanoid, loop=True)
    episodes, step = replay(humanoid, clip, steps=122), torch.arange(122)[:, None].expand(122, 2)
    left, right = humanoid.roles["foot"]
    episodes.ground_force[..., left] *= step % 30 < 18
    episodes.ground_force[..., right] *= ((step + 15) % 30 < 18) & (step % 30 != 20)  # a bounce
    episodes = replace(
        episodes,
        coordinates=replace(episodes.coordinates, root_quat=rotations.from_yaw(2 * step / 30)),
        turn_command=torch.full((122, 2), 1.75),
        targets=0.04 * (step % 2)[..., None].expand(122, 2, 28),
    )
    found = measure(episodes, humanoid, [clip], has_goal=True)
    assert found["turn_error_radps"] == pytest.approx(0.25, abs=1e-4)
    assert found["target_step_rad"] == pytest.approx(0.04)
    assert found["footfalls_per_s"] == pytest.approx(2)
    assert found["duty_factor"] == pytest.approx(17.5 / 30, abs=0.01)

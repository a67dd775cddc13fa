import math
from dataclasses import replace

import pytest
import torch
from helpers import MOCAP, needs_mocap, replay, sway_clip
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.errors import ClipError
from amp_isaac.evaluation.metrics import measure, score
from amp_isaac.evaluation.pose_error import pose_distances, pose_error, poses, warped_cost
from amp_isaac.evaluation.recording import one_cycle
from amp_isaac.mocap.load import load_clips


def test_warping_agrees_with_the_textbook_recurrence():
    distances = torch.rand(9, 9)
    table = torch.full((10, 10), math.inf)
    table[0, 0] = 0
    for i in range(9):
        for j in range(9):
            table[i + 1, j + 1] = distances[i, j] + min(
                table[i, j], table[i + 1, j], table[i, j + 1]
            )
    assert warped_cost(distances) == pytest.approx(table[9, 9].item())


def test_pose_distance_forgives_yaw_and_place_but_not_height():
    bodies = torch.randn(1, 15, 3)
    moved = rotations.rotate(rotations.from_yaw(torch.tensor(2.0)), bodies) + torch.tensor(
        [4, 5, 0.3]
    )
    assert pose_distances(poses(bodies), poses(moved)).item() == pytest.approx(0.3 / 15, abs=1e-5)


def test_a_perfect_copy_scores_perfectly(humanoid):
    clip = sway_clip(humanoid, loop=True)
    metrics = measure(replay(humanoid, clip), humanoid, [clip], has_goal=False)
    expected = {
        "survival": 1,
        "pose_error_m": 0,
        "speed_ratio": 1,
        "flight_share": 0,
        "inverted_share": 0,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-3)
    assert metrics["task_return"] is metrics["distance_m"] is None


def test_a_fall_costs_a_metre_a_step_and_the_rest_of_the_return(humanoid):
    clip = sway_clip(humanoid, loop=True)
    episodes = replay(humanoid, clip, starts=(0.0, 0.3, 0.7))
    episodes.alive[30:, 0] = False
    episodes.over_torque[30:, 0] = episodes.body_pos[30:, 0] = math.nan  # what follows is ignored
    metrics = measure(episodes, humanoid, [clip], has_goal=True)
    expected = {
        "survival": 2 / 3,
        "pose_error_m": 0.25,
        "median_pose_error_m": 0,
        "task_return": 0.6,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-3)
    assert all(math.isfinite(value) for value in metrics.values() if value is not None)


def test_a_clip_that_does_not_loop_is_compared_to_its_end_and_a_later_fall_still_counts(humanoid):
    episodes = replay(humanoid, sway_clip(humanoid, loop=True), starts=(1.0,))
    episodes.body_pos[30:] += torch.randn(15, 3)  # after the clip's end

    def error():
        return measure(episodes, humanoid, [sway_clip(humanoid)], has_goal=False)["pose_error_m"]

    assert error() == pytest.approx(0, abs=1e-3)
    episodes.alive[60:] = False
    assert error() == pytest.approx(0.5, abs=1e-3)
    episodes.alive[15:] = False
    assert error() == pytest.approx(105 / 120, abs=1e-3)


def test_speeds_against_the_clip_and_the_command(humanoid):
    fast = sway_clip(humanoid, loop=True, speed=1.0)
    fast.root_quat[:], fast.joint_pos[:], fast.root_pos[:, 1] = torch.tensor([1.0, 0, 0, 0]), 0, 0
    episodes = replace(replay(humanoid, fast), command=torch.tensor([3.0, 0]).expand(120, 2, 2))
    episodes.ground_force[:30] = 0
    metrics = measure(episodes, humanoid, [sway_clip(humanoid, loop=True)], has_goal=True)
    expected = {
        "speed_ratio": 2,
        "distance_m": 4,
        "speed_error_mps": 2,
        "foot_slip_mps": 1,
        "flight_share": 0.25,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, rel=0.02)
    in_place = sway_clip(humanoid, loop=True, speed=0)
    assert measure(episodes, humanoid, [in_place], has_goal=True)["speed_ratio"] is None


def test_the_best_is_by_task_then_by_coverage_and_pose(humanoid):
    clip = sway_clip(humanoid, loop=True)
    several = measure(replay(humanoid, clip), humanoid, [clip, clip], has_goal=False)
    assert score(several) == 1
    assert score({**several, "pose_error_m": 0.2}) == 0.8
    assert score({**several, "pose_error_m": 0.2, "task_return": 0.4}) == 0.4


@needs_mocap
@pytest.mark.parametrize(("name", "known"), [("walk", 0.073), ("run", 0.144), ("spinkick", 0.226)])
def test_a_frozen_mean_pose_scores_its_known_figure(humanoid, name, known):
    (clip,) = load_clips(str(MOCAP / f"deepmimic/humanoid3d_{name}.txt"), humanoid)
    episodes = replay(humanoid, clip, 600, starts=(0.0,))
    bodies, heading = episodes.body_pos[:, 0], rotations.yaw(episodes.coordinates.root_quat)
    frozen = rotations.rotate(rotations.from_yaw(-heading), poses(bodies)).mean(0)
    frozen[1:] += frozen[0]
    assert pose_error(frozen.expand_as(bodies), bodies, 600) == pytest.approx(known, rel=0.1)


def test_one_cycle_is_cut_from_a_repeating_motion(humanoid):
    loop = one_cycle(sway_clip(humanoid, seconds=9))
    assert (loop.loop, loop.duration) == (True, 2)
    assert_close(loop.root_pos[0, :2], torch.zeros(2))
    assert (loop.root_pos[-1] - loop.root_pos[0]).norm() == pytest.approx(1, abs=1e-3)
    noise = replace(loop, loop=False, joint_pos=torch.randn_like(loop.joint_pos))
    with pytest.raises(ClipError, match="does not repeat"):
        one_cycle(noise)

"""`location` and `strike`, and steering."""

import math
from collections import deque
from dataclasses import replace

import pytest
import torch
from helpers import HEADING, make_env, make_parts, sway_clip
from torch.testing import assert_close

from amp_isaac.character.model import Character
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.errors import ConfigError
from amp_isaac.evaluation.demands import uncovered
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import measure
from amp_isaac.tasks.base import Demands
from amp_isaac.tasks.strike import near_reward
from amp_isaac.tasks.targets import location_reward
from amp_isaac.viewing import live
from amp_isaac.viewing.steering import steer

LOCATION = {"name": "location", "max_distance": 10.0}
STRIKE = {"name": "strike", "max_distance": 10.0}
ALL = torch.ones(4, dtype=torch.bool)


def standing(humanoid, task):
    env = make_env(humanoid, task=task)
    env.engine.set_state(ALL, at_rest(humanoid, 4, 0.9))
    env.task.reset(ALL, env.engine.state)
    return env, env.task, env.engine.state


def test_the_location_reward_by_hand():
    rewards = location_reward(torch.tensor([0.0, 0.4, 2, 2, 2]), torch.tensor([0.0, -3, 0, 1, 4]))
    far = 0.7 * math.exp(-2)
    wanted = [1, 0.7 * math.exp(-0.08) + 0.3, far + 0.3 / math.e, far + 0.3, far + 0.3]
    assert rewards.tolist() == pytest.approx(wanted)


def test_a_location_is_within_10_m_and_changes_every_5_to_10_s(humanoid):
    env = make_env(humanoid, task=LOCATION, num_envs=200)
    task, state = env.task, env.engine.state
    assert 9 < task.offset(state).norm(dim=-1).max() <= 10
    first, changed = task.target, []
    for _ in range(301):
        task.advance(state)
        changed.append(float((task.target != first).any(-1).float().mean()))
    assert (changed[148], changed[-1]) == (0, 1)
    assert changed[224] == pytest.approx(0.5, abs=0.12)


def test_a_target_is_seen_in_the_heading_frame(humanoid):
    _, task, state = standing(humanoid, LOCATION)
    state.coordinates.root_quat[:] = torch.tensor([1, 0, 0, 1]) / 2**0.5  # facing +y
    task.target = torch.tensor([[0, 3, 0], [-9, 0, 0], [0.3, 0, 0], [0, 0, 0.0]])
    wanted = torch.tensor([[1, 0, 3], [0, 1, 4], [0, -0.3, 0.3], [0, 0, 0]])
    assert_close(task.observe(state), wanted)
    assert task.succeeded(state).tolist() == [False, False, True, True]


def test_the_near_reward_by_hand():
    rewards = near_reward(torch.tensor([0, 0.5, 0.5]), torch.tensor([3, 0.75, -1]))
    reach = 0.06 * math.exp(-0.5)
    assert rewards.tolist() == pytest.approx([0.6, 0.42 + reach, 0.3 + reach])


def test_strike_targets_are_near_and_ahead_or_far_and_anywhere(humanoid):
    env = make_env(humanoid, task=STRIKE, num_envs=1000)
    ahead, _, distance = env.task.observe(env.engine.state)[:, :3].T
    assert 1.2 <= env.task.target[:, 2].min() < env.task.target[:, 2].max() <= 1.4
    assert distance.min() >= 0.6
    assert (distance > 1.1).float().mean() == pytest.approx(0.38, abs=0.05)
    assert (ahead < 0).float().mean() == pytest.approx(0.2, abs=0.04)


def test_a_hit_must_be_close_and_fast_and_then_pays_in_full(humanoid):
    _, task, state = standing(humanoid, STRIKE)
    hand = humanoid.roles["hand"][0]
    task.target = torch.tensor([0.8, 0, 1.3]).repeat(4, 1)
    ends = task.target - torch.tensor([[0.15, 0, 0], [0.25, 0, 0], [0.15, 0, 0], [0.15, 0, 0]])
    moves = torch.tensor([[1.6, 0, 0], [1.6, 0, 0], [1.4, 0, 0], [0, 3, 0]]) / 30
    task._last_hand, state.body_pos[:, hand] = ends - moves, ends
    assert (task.reward(state) == 1).tolist() == [True, False, False, False]
    task.advance(state)
    state.body_pos[:, hand] = 0
    assert task.observe(state)[:, -1].tolist() == [1, 0, 0, 0]
    assert task.reward(state)[0] == 1
    task.reset(ALL, state)
    assert not task.succeeded(state).any()


def test_a_near_miss_counts_only_while_training_is_eased(humanoid):
    env, task, state = standing(humanoid, STRIKE)
    make_parts(env)
    assert task.ease == 0  # as in evaluation
    for progress, counts in ((0, True), (0.6, False)):
        env.set_progress(progress)
        task.hit[:] = False
        assert task._has_hit(state, torch.full((4,), 0.35), torch.ones(4)).all() == counts


@pytest.mark.parametrize("training", [False, True])
def test_only_training_asks_for_a_hit_at_a_walk(humanoid, training):
    env = make_env(humanoid, task=STRIKE, training=training)
    env.engine.state.coordinates.root_vel[:, 0] = torch.tensor([0, 1, 2, 3])
    hits = env.task._has_hit(env.engine.state, torch.zeros(4), torch.full((4,), 2))
    assert hits.tolist() == [True, True, not training, not training]


def test_the_trunk_or_the_head_on_the_target_fails(humanoid):
    env, task, _ = standing(humanoid, STRIKE)
    task.target = torch.tensor([[0.25, 0, 1.25], [0, 0, 1.8], [0.5, 0, 1.25], [0, 0.4, 0.9]])
    assert env.advance(torch.zeros(4, 28)).failed.tolist() == [True, True, False, False]


def test_success_is_the_share_of_episodes_that_get_there(humanoid):
    env = make_env(humanoid, task={**LOCATION, "max_distance": 1}, num_envs=32, episode_seconds=0.1)
    episodes = run_episodes(env, lambda _: torch.zeros(32, 28))
    gaps = episodes.markers.mean(2)[..., :2] - episodes.coordinates.root_pos[..., :2]
    share = (gaps.norm(dim=-1) < 0.5).any(0).float().mean()
    assert 0 < measure(episodes, humanoid, [sway_clip(humanoid)], True)["success"] == share < 1


def test_pairings_that_make_no_sense_are_refused(humanoid):
    handless = Character(replace(humanoid.source, roles={"foot": ["left_foot", "right_foot"]}))
    with pytest.raises(ConfigError, match="no body with the role `hand`"):
        make_env(handless, task=STRIKE)


def test_keys_set_direction_and_speed_and_the_goal_then_holds(humanoid):
    env, task, state = standing(humanoid, HEADING)
    angle, task.speed = task.angle, torch.full((4,), 4.2)
    for key in ("left", "left", "up", "up", "down", "enter"):
        steer(env, key)
    for _ in range(100):
        task.advance(state)
    assert_close(task.angle, angle + math.pi / 4)
    assert task.speed.tolist() == [4.5] * 4


@pytest.mark.parametrize("settings", [LOCATION, STRIKE])
def test_keys_move_the_target(humanoid, settings):
    env, task, state = standing(humanoid, settings)
    before = task.target.clone()
    for key in ("up", "up", "right"):
        steer(env, key)
    for _ in range(400):
        task.advance(state)
    assert_close(task.target - before, torch.tensor([1, -0.5, 0]).expand(4, 3))


def test_play_hands_a_viewers_keys_on(humanoid):
    class Pressing:
        paused, keys = False, deque(["down"] * 10)

        def show(self, frame):
            return bool(self.keys)

    env = make_env(humanoid, task=HEADING)
    live.play(env, lambda _: torch.zeros(4, 28), Pressing(), seconds=60)
    assert env.task.speed.tolist() == [1] * 4


def test_coverage_names_the_speeds_and_turns_that_no_clip_shows(humanoid):
    clips = [sway_clip(humanoid, loop=True, speed=speed) for speed in (1, 3.2)]
    assert uncovered(Demands(0.8, 1.2, 0), clips) == []
    assert uncovered(Demands(2.19, 3, 0), clips) == [], "too narrow a gap to print"
    assert uncovered(Demands(2, 2, 0), clips) == ["a speed of 2.0 m/s"]
    low, between, high, left, right = uncovered(Demands(0, 5, 1), clips)
    assert low.startswith("speeds of 0.0 to 0.")
    assert between.endswith("to 2.2 m/s")
    assert high == "speeds of 4.2 to 5.0 m/s"
    assert left.startswith("left turns at 1.0 rad/s")
    assert right.startswith("right turns")


def test_a_run_says_what_its_clips_do_not_cover(cli):
    small = ["train", "--headless", "num_envs=2", "max_iterations=1", "task=heading"]
    assert "to 5.0 m/s" in cli(*small).err
    assert "no clip shows" not in cli(*small, "style_weight=0").err


def test_a_fall_after_the_task_has_finished_does_not_count(humanoid):
    env = make_env(humanoid, task=HEADING, episode_seconds=1)
    env.task.finished = lambda _: (env._age >= 3) & torch.tensor([True, True, True, False])
    env.task.failed = lambda _: env._age >= 6
    env.task.reward = lambda _: torch.ones(4)
    episodes = run_episodes(env, lambda _: torch.zeros(4, 28))
    metrics = measure(episodes, humanoid, env.reference.library.clips, True)
    assert metrics["survival"] == 0.75
    assert metrics["task_return"] == pytest.approx((3 + 5 / 30) / 4)

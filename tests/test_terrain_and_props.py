"""`obstacles`, `stepping_stones` and `dribble`. The engine contract covers their physics."""

import math

import mujoco
import pytest
import torch
from helpers import SyncCounter, make_env, make_parts
from torch.testing import assert_close

from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.features import ROOT_HEIGHT
from amp_isaac.tasks import task_class
from amp_isaac.tasks.dribble import dribble_reward
from amp_isaac.viewing import live
from amp_isaac.viewing.stage import Stage
from amp_isaac.world.terrain import Block, Terrain

COURSES = ["obstacles", "stepping_stones"]


def walking(humanoid, task, **options):
    return make_env(humanoid, load_clips("walk", humanoid), task={"name": task}, **options)


def unseen(task):
    kind = task_class(task)
    start, end, top = torch.tensor(kind.terrain().blocks[sum(kind.counts[:2]) :]).T
    return end - start, start[1:] - end[:-1], top.diff()


def within(values, low, high):
    """They fill the range, up to the terrain's grid."""
    slack = 0.2 * (high - low)
    return low - 0.011 < values.min() < low + slack and high - slack < values.max() < high + 0.011


def test_evaluation_has_the_stated_sizes():
    lengths, gaps, steps = unseen("stepping_stones")
    assert within(lengths, 0.5, 0.7) and within(gaps, 0.15, 0.3) and not steps.any()
    lengths, gaps, steps = unseen("obstacles")
    assert within(lengths[1:] + gaps, 3, 5) and within(gaps[gaps > 0.001], 0.3, 0.7)
    assert within(steps, -0.25, 0.25)
    assert ((gaps > 0.001) ^ (steps != 0)).all()


def test_heights_by_hand():
    terrain = Terrain([Block(0, 1, 0), Block(1.5, 3, 0.2)], 1)
    edges = torch.tensor([0.5, 0.9, 1.1, 1.45, 1.55, 2, 5])
    assert_close(
        terrain.mean_heights(edges), torch.tensor([0, -0.5, -1, -0.4, 0.2, -0.6]), atol=1e-4, rtol=0
    )
    assert terrain.level(edges[:, None]).tolist() == pytest.approx([0] * 4 + [0.2] * 3)


@pytest.mark.parametrize("task", COURSES)
def test_episodes_start_on_a_block_and_training_never_sees_evaluations_ground(humanoid, task):
    kind = task_class(task)
    blocks = torch.tensor(kind.terrain().blocks)
    border = blocks[sum(kind.counts[:2]), 0]
    for training in (False, True):
        env = walking(humanoid, task, num_envs=200, training=training)
        env.task.stage += 1
        height, state = env.reset()[:, ROOT_HEIGHT], env.engine.state
        feet = state.body_pos[:, humanoid.roles["foot"]]
        x, _, z = feet[torch.arange(200), feet[..., 2].argmin(1)].T
        under = blocks[torch.searchsorted(blocks[:, 0].contiguous(), x.contiguous()) - 1]
        assert (x < under[:, 1]).all()
        assert ((z > under[:, 2]) & (z < under[:, 2] + 0.15)).all()
        assert (height - 0.87).abs().median() < 0.05
        assert ((x > border) != training).all()
    state.body_pos[..., 0] += border - 9.5 - state.body_pos[:, :1, 0]
    env.task.advance(state)
    assert env.task.finished(state).all()


@pytest.mark.parametrize(("seconds", "metres"), [(10, 6), (3, 2)])
def test_the_curriculum_moves_on_only_those_who_got_far(humanoid, seconds, metres):
    env = walking(humanoid, "stepping_stones", training=True, episode_seconds=seconds)
    state, task = env.engine.state, env.task
    task.stage += 0.5
    state.body_pos[:2, :, 0] += metres
    task.advance(state)
    task.arrange(torch.tensor([True, False, True, False]), state.coordinates)
    assert task.stage.tolist() == pytest.approx([0.7, 0.5, 0.4, 0.5])


def test_the_scan_has_100_heights_and_shows_the_gaps(humanoid):
    env = walking(humanoid, "stepping_stones")
    scan = env.task.observe(env.engine.state)[:, 4:]
    assert scan.shape[1] == 100
    assert_close(
        torch.stack(scan.aminmax(dim=1)), torch.tensor([[-1.0] * 4, [0] * 4]), atol=0.01, rtol=0
    )


def test_the_dribble_reward_by_hand():
    to_ball, to_goal = torch.tensor([[2.0, 0], [0, 1]]), torch.tensor([[0, 3.0], [0.1, 0]])
    velocity, rolling = torch.tensor([[1.5, 0], [0, 0]]), torch.tensor([[5, 0.5], [2.0, 0]])
    wanted = [
        0.1 + 0.1 * math.exp(-2) + 0.3 * math.exp(-0.25) + 0.5 * math.exp(-4.5),
        0.1 * math.exp(-1.5) + 0.1 * math.exp(-0.5) + 0.3 + 0.5 * math.exp(-0.005),
    ]
    assert dribble_reward(to_ball, velocity, to_goal, rolling).tolist() == pytest.approx(wanted)


def test_the_ball_and_its_target_are_as_far_as_stated(humanoid):
    env = walking(humanoid, "dribble", num_envs=300)
    state = env.engine.state
    ball = state.props[:, 0, :2]
    assert within(ball.norm(dim=-1), 0.7, 10) and ball.norm(dim=-1).median() > 4.5
    assert within((env.task.target[:, :2] - ball).norm(dim=-1), 2, 10)
    assert not env.task.succeeded(state).any()
    state.props[0, 0, :2] = env.task.target[0, :2] + 0.3
    assert env.task.succeeded(state).nonzero().tolist() == [[0]]


def test_the_stage_draws_the_ball_and_the_blocks(humanoid):
    env = walking(humanoid, "dribble")
    stage = Stage.of(env)
    stage.pose(live.current_frame(env))
    assert stage.data.body("amp_isaac_prop_0").xpos == pytest.approx(
        env.engine.state.props[0, 0, :3].numpy()
    )
    env = walking(humanoid, "obstacles")
    model = Stage.of(env).model
    boxes = (model.geom_type == mujoco.mjtGeom.mjGEOM_BOX) & (model.geom_bodyid == 0)
    assert model.geom_pos[boxes] == pytest.approx(env.terrain.boxes()[:, 0].numpy())


@pytest.mark.parametrize("task", [*COURSES, "dribble"])
def test_a_step_never_waits_for_the_device(humanoid, monkeypatch, task):
    env = walking(humanoid, task, training=True)
    make_parts(env, "train.follow_weight=[1,1]")
    for name in ("step", "set_state"):
        monkeypatch.setattr(env.engine, name, lambda *arguments: None)
    with SyncCounter() as counter:
        env.step(torch.zeros(4, 28))
    assert counter.syncs == []

import math

import pytest
import torch
from helpers import CPU
from torch import tensor
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.state import State
from amp_isaac.tasks import TaskContext
from amp_isaac.tasks.heading import Heading, heading_reward


def standing(character, count, x=0.0, y=0.0, yaw=0.0):
    c = at_rest(character, count, 0.9)
    c.root_pos[:, :2] = tensor([x, y])
    c.root_quat.copy_(rotations.from_yaw(tensor(yaw)))
    return State(c, *body_poses(character, c.root_pos, c.root_quat, c.joint_pos), *[None] * 4)


def started(character, count):
    context = TaskContext(
        character, count, CPU, torch.Generator().manual_seed(0), None, None, None, 1 / 30, 10
    )
    task = Heading(context, 1.0, 5.0)
    task.reset(torch.ones(count, dtype=torch.bool), standing(character, count))
    return task


def test_the_reward_by_hand():
    reward = heading_reward(tensor([2.0, 1.0, 4.0, -0.1]), tensor([2.0, 3.0, 3.0, 1.0]))
    assert_close(reward, tensor([1, math.exp(-1), math.exp(-0.25), 0]))


def test_the_reward_follows_the_centre_of_mass_along_the_goal(humanoid):
    task = started(humanoid, 2)
    task.angle, task.speed = tensor([math.pi / 2, -math.pi / 2]), tensor([5.0, 5.0])
    reward = task.reward(standing(humanoid, 2, x=0.7, y=0.1))  # 3 m/s along y
    assert_close(reward, tensor([math.exp(-1), 0]))


def test_the_policy_sees_the_goal_in_its_heading_frame(humanoid):
    task = started(humanoid, 1)
    task.angle, task.speed = tensor([0.0]), tensor([2.0])
    assert_close(task.observe(standing(humanoid, 1, yaw=math.pi / 2)), tensor([[0.0, -1, 2]]))


def test_goals_wander_at_the_papers_rates(humanoid):
    task, state = started(humanoid, 1000), standing(humanoid, 1000)
    assert task.angle.std() == pytest.approx(math.pi / math.sqrt(3), rel=0.05)
    history = []
    for _ in range(300):
        task.advance(state)
        history.append((task.angle, task.speed))
    angles, speeds = (torch.stack(values) for values in zip(*history))
    turns = angles.diff(dim=0)[angles.diff(dim=0) != 0]
    assert 10 / (len(turns) / 1000) == pytest.approx(0.37, abs=0.02)  # seconds between changes
    assert turns[turns.abs() < 0.6].std() == pytest.approx(0.15, rel=0.05)
    assert (turns.abs() > 0.6).float().mean() == pytest.approx(0.008, abs=0.002)
    assert (speeds.diff(dim=0) != 0).sum() / len(turns) == pytest.approx(0.02, abs=0.004)
    assert 1 <= speeds.min() < 1.1 < 4.9 < speeds.max() <= 5


def test_a_reset_changes_only_the_masked_goals(humanoid):
    task = started(humanoid, 2)
    before = task.command()
    task.reset(tensor([True, False]), standing(humanoid, 2))
    assert (task.command() != before).any(-1).tolist() == [True, False]

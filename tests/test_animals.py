"""The quadruped and the T-Rex: their clips, the `velocity` task and the cost of transport."""

import importlib
import math
from dataclasses import replace

import pytest
import torch
import yaml
from helpers import ROOT, config_of, make_env, sway_clip
from test_metrics import replay
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.character.model import load_character
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import measure
from amp_isaac.mocap.load import load_clips
from amp_isaac.tasks.velocity import velocity_reward

GAITS = yaml.safe_load((ROOT / "scripts/gaits.yaml").read_bytes())


def velocity_env(**options):
    dog = load_character("quadruped")
    return make_env(dog, load_clips("walk", dog), task=config_of("task=velocity").task, **options)


@pytest.mark.parametrize("name", GAITS)
def test_a_clip_is_what_the_gait_script_makes(monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script, character = (
        importlib.import_module("make_gait_clips"),
        load_character(GAITS[name]["character"]),
    )
    gait, (clip,) = script.Gait(**GAITS[name]), load_clips(name, character)
    assert_close(
        script.make_clip(name, gait, character).joint_pos, clip.joint_pos, atol=0.01, rtol=0
    )
    c = clip.sample(torch.linspace(0, 3 * clip.duration, 301)[1:])
    local = rotations.rotate(rotations.from_yaw(-rotations.yaw(c.root_quat)), c.root_vel)
    moving = [*local.mean(0)[:2].tolist(), float(c.root_ang_vel[:, 2].mean())]
    assert moving == pytest.approx(list(gait.velocity), abs=0.03)


def test_the_velocity_reward_by_hand():
    rewards = velocity_reward(torch.tensor([[0, 0, 0], [0.3, -0.4, 0], [0, 0, 1.0]]))
    assert rewards.tolist() == pytest.approx([1, 0.75 / math.e + 0.25, 0.75 + 0.25 * math.exp(-4)])


def test_a_command_is_in_the_heading_frame_even_as_the_yaw_wraps():
    env, everywhere = velocity_env(), torch.ones(4, dtype=torch.bool)
    c = at_rest(env.character, 4, 0.5)
    c.root_quat.copy_(rotations.from_yaw(torch.tensor(math.pi - 0.01)))
    env.engine.set_state(everywhere, c)
    env.task.reset(everywhere, env.engine.state)
    env.task.wanted = torch.tensor([1.5, 0.3, 0.6]).repeat(4, 1)
    assert_close(env.task.command()[0], torch.tensor([-1.5, -0.3]), atol=0.02, rtol=0)
    c.root_pos[:, :2] = torch.tensor([-1.5, -0.3]) / 30
    c.root_quat.copy_(rotations.from_yaw(torch.tensor(-math.pi + 0.01)))
    env.engine.set_state(everywhere, c)
    assert env.task.reward(env.engine.state).min() > 0.99


def test_evaluation_draws_commands_evenly_and_training_also_asks_for_a_stand():
    even, trained = (velocity_env(num_envs=500, training=x).task.wanted for x in (False, True))
    limits = torch.tensor([[-1, -0.3, -1.57], [2, 0.3, 1.57]])
    assert_close(torch.stack(even.aminmax(dim=0)), limits, atol=0.05, rtol=0)
    assert even.all()
    assert (trained == 0).all(-1).float().mean() == pytest.approx(0.11, abs=0.04)
    for axis in torch.eye(3, dtype=torch.bool):
        assert ((trained != 0) == axis).all(-1).float().mean() > 0.02


def test_early_in_training_an_episode_that_stalls_in_its_clips_gait_fails():
    env = velocity_env(training=True)
    env.task.set_ease(1)
    env.reset()
    assert env.task.wanted[:, 0].tolist() == pytest.approx([0.5] * 4, abs=0.01)
    env.engine.state.coordinates.root_vel[:2] = 0
    for _ in range(24):
        env.task.advance(env.engine.state)
    assert env.task.failed(env.engine.state).tolist() == [True, True, False, False]
    env.task.set_ease(0)
    assert env.task.failed(env.engine.state) is None


def test_the_keys_can_bring_it_to_a_stand():
    env = velocity_env()
    env.task.wanted[0] = torch.tensor([0.3, 0.1, -0.35])
    env.task.steer(-1, 1, env.engine.state)
    assert not env.task.wanted.any()


def test_the_cost_of_transport_by_hand(humanoid):
    clip = sway_clip(humanoid, seconds=6, speed=3)
    episodes = replay(humanoid, clip)  # 2 J and 0.1 m in a step
    command = torch.tensor([[1.0, 0], [0.2, 0]]).expand(120, 2, 2)
    episodes.work[:, 1] = 100
    cost = measure(replace(episodes, command=command), humanoid, [clip], True)["cost_of_transport"]
    assert cost == pytest.approx(2 / (0.1 * 9.81 * 48.9), rel=0.01)


def test_work_is_the_energy_that_the_drives_put_in(humanoid):
    """A leg is lifted slowly from a body that lies on its back."""
    env = make_env(humanoid, num_envs=1, episode_seconds=3, ground_bodies=humanoid.body_names)
    lying, hip = at_rest(humanoid, 1, 0.1), humanoid.joint_names.index("left_hip_y")
    lying.root_quat.copy_(rotations.from_rotation_vector(torch.tensor([0, -math.pi / 2, 0])))
    env.reference.start_states = lambda rows: lying
    angles = iter(torch.cat([torch.zeros(30), torch.linspace(0, -1.2, 60)]))
    episodes = run_episodes(env, lambda _: next(angles) * (torch.arange(28) == hip)[None])
    centres = episodes.body_pos + rotations.rotate(episodes.body_quat, humanoid.body_com)
    energy = 9.81 * centres[:, 0, :, 2] @ humanoid.body_mass
    assert float(episodes.work[30:].sum()) == pytest.approx(
        float(energy[-1] - energy[29]), rel=0.15
    )

"""Pushes, delays, noise and onboard inputs. The engine contract covers friction, mass and gains."""

import pytest
import torch
from helpers import SMALL, assert_identical, config_of, make_env, make_parts
from test_resume import outcome
from torch.testing import assert_close

from amp_isaac.world.randomisation import variation


def test_32_worlds_cover_the_ranges_and_do_not_depend_on_the_count():
    settings = config_of("randomisation=robot").randomisation
    few, many = variation(settings, 32), variation(settings, 1000)
    for values, more, (low, high) in zip(few, many, [(0.25, 1.75), (-1, 1), (0.9, 1.1), (0, 0.02)]):
        assert torch.equal(values, more[:32])
        assert torch.histc(values, 4, low, high).tolist() == [8] * 4


@pytest.mark.parametrize(("delay", "wanted"), [(0.01, [0.7, 1, 1]), (0.05, [0, 0.5, 1])])
def test_an_action_comes_late(humanoid, monkeypatch, delay, wanted):
    env, sent = make_env(humanoid, randomisation={"action_delay": [delay, delay]}), []
    monkeypatch.setattr(env.engine, "step", sent.append)
    start = env.engine.state.coordinates.joint_pos.clone()
    for _ in range(3):
        env.advance(start + 1)
    assert_close(torch.stack(sent) - start, torch.tensor(wanted)[:, None, None].expand(3, 4, 28))


def test_a_push_comes_once_in_its_interval_and_is_level(humanoid, monkeypatch):
    env = make_env(humanoid, num_envs=64, randomisation={"push_speed": 1, "push_seconds": 1})
    monkeypatch.setattr(env.engine, "step", lambda targets: None)
    now, speeds = env.engine.state.coordinates, []
    for _ in range(32):
        env.advance(now.joint_pos.clone())
        speeds.append(now.root_vel.clone())
    kicks = torch.stack(speeds).diff(dim=0)[:30]
    assert ((kicks.norm(dim=-1) > 1e-4).sum(0) == 1).all()
    assert 0.9 < kicks[..., :2].abs().max() <= 1
    assert not kicks[..., 2].any()


def test_noise_reaches_the_actor_and_not_the_critic_or_the_prior(humanoid):
    env = make_env(humanoid, num_envs=64, actor_inputs="onboard", randomisation={"sensor_noise": 1})
    targets = torch.rand(64, 28)
    step = env.advance(targets)
    clean, sensed = step.window[:, -1], step.observation
    assert torch.equal(step.privileged[:, :78], clean)
    assert torch.equal(sensed[:, -28:], targets)
    off = (sensed[:, :-28] - torch.cat([clean[:, 1:4], clean[:, 7:10], clean[:, -56:]], 1)).abs()
    most = torch.tensor([0.05] * 3 + [0.2] * 3 + [0.01] * 28 + [1.5] * 28)
    assert_close(off.amax(0) / most, torch.full((62,), 0.9), atol=0.101, rtol=0)


def test_only_the_critic_sees_what_a_robot_cannot_measure(humanoid):
    env = make_env(humanoid, actor_inputs="onboard")
    critic, seen = make_parts(env).critic, env.reset()
    assert not torch.equal(critic(seen, env.privileged), critic(seen, env.privileged + 1))
    names = env.inputs.actor_names
    assert seen.shape[1] == len(names)
    assert not [name for name in names if "root velocity" in name or "[m]" in name]
    assert {"root height [m]", "true left knee angle [rad]", "friction"} < {
        *env.inputs.critic_names
    }


@pytest.mark.parametrize(
    "settings",
    [
        ["recipe=quadruped_velocity"],
        ["task=dribble"],
        ["control_hz=50", "actor_history=3", "rewards.action_rate=-0.1", "randomisation=robot"],
        ["task=stepping_stones", "train.follow_weight=[0.5,0.5]"],
    ],
)
def test_a_resume_is_exact(cli, few_episodes, settings):
    run = [*SMALL, *settings, "train.episode_seconds=1"]
    cli(*run, "max_iterations=4", "experiment=unbroken")
    cli(*run, "experiment=run")
    cli(
        "train",
        "--headless",
        "num_threads=1",
        "checkpoint=runs/run/nn/last.pth",
        "max_iterations=4",
    )
    assert_identical(outcome("runs/run"), outcome("runs/unbroken"))


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ("randomisation=wild", "none, robot"),
        ("randomisation.friction=[1.5,0.5]", "[low,high]"),
        ("randomisation.gains=[0,1]", "positive"),
        ("randomisation.added_mass=[-20,0]", "above -10"),
        ("randomisation.action_delay=[0,20]", "0 to 0.2 s"),
        ("randomisation.sensor_noise=-1", "zero or more"),
        ("actor_inputs=some", "full or onboard"),
    ],
)
def test_a_bad_setting_is_refused(refusal, setting, rule):
    message = refusal(*SMALL, setting)
    assert setting.split("=")[0] in message
    assert rule in message

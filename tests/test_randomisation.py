"""Pushes, delays, noise, encoders and redraws. The engine contract covers the physics itself."""

from dataclasses import replace

import mujoco
import pytest
import torch
from helpers import SMALL, assert_identical, config_of, make_env, make_parts
from test_resume import outcome
from torch.testing import assert_close

from amp_isaac.aids.redraws import Redraws
from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character, CharacterSource
from amp_isaac.config.schema import Randomisation
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.errors import ConfigError
from amp_isaac.world.mujoco_model import physics_model
from amp_isaac.world.randomisation import joint_variation, trunk_of
from amp_isaac.world.scene import Scene


def test_32_worlds_cover_the_ranges_and_do_not_depend_on_the_count(humanoid):
    scene = Scene(humanoid, config_of("randomisation=robot").randomisation)
    few, many, settings = scene.variation(32), scene.variation(1000), scene.randomisation
    for values, more in zip(few, many):
        assert torch.equal(values, more[:32])
    for values, (low, high) in [
        (few.friction, settings.friction),
        (few.added_mass.sum(-1) / humanoid.body_mass.sum(), settings.payload),
        (few.delay, settings.action_delay),
    ]:
        assert torch.histc(values, 4, low, high).tolist() == [8] * 4


def test_each_link_and_joint_fills_its_range_and_only_the_trunk_is_loaded(humanoid):
    settings = Randomisation(
        payload=[0, 0.1],
        link_mass=[0.9, 1.2],
        centre_of_mass=0.04,
        joint_gains=[0.8, 1.1],
        encoder_offset=0.02,
    )
    worlds, trunk = Scene(humanoid, settings).variation(1000), trunk_of(humanoid)
    for values, span in [
        (worlds.mass_factor, (0.9, 1.2)),
        (worlds.gain, (0.8, 1.1)),
        (worlds.encoder_offset / 0.02, (-1, 1)),
        (worlds.centre_shift[:, trunk] / (0.04 * standing_height(humanoid)), (-1, 1)),
    ]:
        for reached, end in zip(values.aminmax(dim=0), span):
            assert_close(reached, torch.full_like(reached, end), atol=0.02, rtol=0)
        assert values.T.corrcoef().fill_diagonal_(0).abs().max() < 0.2
    loaded = worlds.added_mass.any(0) | worlds.centre_shift.any(0).any(-1)
    assert loaded.nonzero().tolist() == [[trunk]]


def test_no_body_is_left_with_less_than_no_mass(humanoid):
    lightened = Scene(humanoid, Randomisation(payload=[-0.5, -0.5])).variation(2).masses(humanoid)
    assert (lightened >= humanoid.body_mass / 2).all()
    with pytest.raises(ConfigError, match="take more from a body"):
        Scene(humanoid, Randomisation(added_mass=[-9, -9], link_mass=[0.5, 0.5])).variation(2)


def test_a_shifted_centre_of_mass_loses_no_contact():
    """MuJoCo measures the bounding boxes of a body's shapes from its centre of mass."""
    mjcf = """<mujoco><worldbody><body name="bar"><freejoint/>
      <geom size="0.1" pos="-0.3 0 0"/><geom size="0.1" pos="0.3 0 0"/>
      <body name="link"><joint name="a"/><geom size="0.01" pos="0 0 0.5"/>
        <body name="tip"><joint name="b"/>
          <geom size="0.01" pos="0.405 0 0"/><geom size="0.01" pos="0.5 0 0"/>
    </body></body></body></worldbody></mujoco>"""
    drives = {"*": {"stiffness": 1, "damping": 1, "torque_limit": 1}}
    bar = Character(CharacterSource("bar", mjcf, {}, drives))
    model = physics_model(Scene(bar, Randomisation(centre_of_mass=0.5)), 120, "euler")
    model.body_ipos[1, 0] -= 0.05
    data = mujoco.MjData(model)
    data.qpos[2] = 1
    mujoco.mj_forward(model, data)
    assert data.ncon == 1


@pytest.mark.parametrize("inputs", ["onboard", "full"])
def test_the_actor_reads_the_encoders_and_the_critic_and_prior_the_truth(humanoid, inputs):
    plain, off = (
        make_env(humanoid, actor_inputs=inputs, randomisation={"encoder_offset": most})
        for most in (0, 0.1)
    )
    offset = off.engine.scene.variation(4).encoder_offset
    targets = 0.1 * torch.rand(4, 28)
    true, read = plain.advance(targets), off.advance(targets + offset)
    assert_close(read.window, true.window, atol=1e-3, rtol=0)  # The drives work on their encoders.
    assert_close(read.privileged, true.privileged, atol=1e-3, rtol=0)
    names = off.inputs.actor_names
    wanted = torch.zeros(4, len(names))
    for joint, name in enumerate(humanoid.joint_names):
        label = name.replace("_", " ")
        wanted[:, [n.startswith(label) and n.endswith("[rad]") for n in names]] = offset[:, [joint]]
    assert wanted.any()
    assert_close(read.observation - true.observation, wanted, atol=1e-3, rtol=0)


def test_a_redraw_changes_the_physics_and_keeps_the_episodes(humanoid):
    drawn = {"link_mass": [0.5, 1.5], "joint_gains": [0.5, 1.5], "encoder_offset": 0.02}
    env = make_env(humanoid, randomisation=drawn)
    env.add_aids([Redraws(env, 3)])
    first, draws = env.physics, []
    for progress in (0, 0.3, 0.4, 0.7, 1):
        env.advance(torch.zeros(4, 28))
        before = env.engine.state.coordinates.pack()
        env.set_progress(progress)
        assert torch.equal(env.engine.state.coordinates.pack(), before)
        draws.append(env.engine.scene.draw)
    assert draws == [0, 0, 1, 2, 2]
    worlds = replace(env.engine.scene, draw=2).variation(4)
    assert torch.equal(joint_variation(env.physics)[0], worlds.gain)
    assert (joint_variation(first)[0] != worlds.gain).all()

    env.engine.set_state(torch.ones(4, dtype=torch.bool), at_rest(humanoid, 4, 0.882))
    for _ in range(10):
        env.engine.step(torch.zeros(4, 28))
    carried = env.engine.state.ground_force.sum(-1) / 9.81
    assert_close(carried, worlds.masses(humanoid).sum(-1), atol=0.8, rtol=0)


@pytest.mark.parametrize(("worlds", "draws"), [(4, []), (9, [3])])
def test_a_run_draws_as_often_as_it_takes_to_meet_its_worlds(humanoid, worlds, draws):
    aids = make_parts(make_env(humanoid), f"randomisation.worlds={worlds}").aids.in_episodes
    assert [aid._draws for aid in aids if isinstance(aid, Redraws)] == draws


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
        ["randomisation=robot", "learner=world_model", "actor_inputs=onboard"],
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
        ("randomisation.payload=[-0.9,0]", "-0.5 to 10"),
        ("randomisation.link_mass=[0,1]", "positive"),
        ("randomisation.joint_gains=[1.1,0.9]", "[low,high]"),
        ("randomisation.centre_of_mass=3", "0 to 1"),
        ("randomisation.encoder_offset=-0.01", "0 to 1"),
        ("randomisation.worlds=0", "positive"),
        ("actor_inputs=some", "full or onboard"),
    ],
)
def test_a_bad_setting_is_refused(refusal, setting, rule):
    message = refusal(*SMALL, setting)
    assert setting.split("=")[0] in message
    assert rule in message

import math
from dataclasses import replace

import mujoco
import pytest
import torch
from helpers import CPU, ENGINES, config_of, leaves, make_engine, make_env, sway_clip
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import Character
from amp_isaac.config.names import builtin_tasks
from amp_isaac.engines.contract.rig import at_rest, random_coordinates
from amp_isaac.env.reference import Reference
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.features import compiled_features, described_features, features
from amp_isaac.state import Coordinates

STILL = torch.zeros(4, 28)


def test_features_by_hand(humanoid):
    c = at_rest(humanoid, 1, 0.9)
    c.root_quat.copy_(rotations.from_yaw(torch.tensor(math.pi / 2)))  # facing +y
    c.root_vel[0, 1], c.root_ang_vel[0, 0], c.joint_vel[0, 0] = 2, 3, 4
    keys = torch.tensor([0.0, 0.5, 0.2]).expand(1, 4, 3)
    names = [feature.name for feature in described_features(humanoid)]
    named = dict(zip(names, features(c, keys)[0].tolist()))
    expected = dict.fromkeys(names, 0.0)
    expected.update({"root height": 0.9, "gravity direction (up)": -1})
    expected.update({"root angular velocity (pitch)": -3, "waist y velocity": 4})
    expected["root velocity (forward)"] = 2
    for body in ("left hand", "right hand", "left foot", "right foot"):
        expected.update({f"{body} position (forward)": 0.5, f"{body} position (up)": -0.7})
    assert len(named) == features(c, keys).shape[1] == 78
    assert named == pytest.approx(expected, abs=1e-5)


def test_features_ignore_place_and_heading(humanoid):
    c, keys = random_coordinates(humanoid, 8), torch.randn(8, 4, 3)
    turn, shift = rotations.from_yaw(torch.tensor(2.0)), torch.tensor([3.0, -1.0, 0.0])
    moved = Coordinates(
        rotations.rotate(turn, c.root_pos) + shift,
        rotations.multiply(turn, c.root_quat),
        c.joint_pos,
        rotations.rotate(turn, c.root_vel),
        rotations.rotate(turn, c.root_ang_vel),
        c.joint_vel,
    )
    assert_close(features(moved, rotations.rotate(turn, keys) + shift), features(c, keys))


@pytest.mark.parametrize("name", ENGINES)
def test_a_clip_and_an_engine_in_its_state_give_the_same_features(name, humanoid):
    frames = random_coordinates(humanoid, 8)
    clip = Clip("tumble", 4.0, False, frames.root_pos, frames.root_quat, frames.joint_pos)
    engine = make_engine(humanoid, name)
    reference = Reference([clip], humanoid, 2, 30, engine.settings.device)
    rows = reference.library.sample_windows(4)[:, -1]
    engine.set_state(torch.ones_like(rows, dtype=torch.bool), reference.start_states(rows))
    simulated = features(engine.state.coordinates, engine.state.body_pos[:, humanoid.key_bodies])
    assert_close(simulated, reference.features[rows], atol=1e-4, rtol=0)


def test_one_take_at_30_and_120_fps_gives_the_same_windows(humanoid):
    windows = []
    for fps in (30.0, 120.0):
        torch.manual_seed(0)
        windows.append(
            Reference([sway_clip(humanoid, fps)], humanoid, 3, 30, CPU).sample_windows(500)
        )
    assert_close(*windows, atol=0.01, rtol=0)


@pytest.mark.parametrize("window", [2, 4])
def test_no_window_spans_a_restart(humanoid, window):
    env = make_env(humanoid, window=window, episode_seconds=0.2)
    observation, restarts = env.reset(), 0
    fresh, previous = torch.ones(4, dtype=torch.bool), None
    for _ in range(20):
        rows = env.start_rows[:, 1:-1]
        following, transition = env.step(STILL + 0.3)
        # A window runs from what the policy acted on to what came of it, restart or not.
        assert torch.equal(transition.window[:, -2], observation)
        assert torch.equal(transition.window[:, -1], transition.observation)
        # Its older states are the clip's after a restart, and otherwise the episode's own.
        assert torch.equal(transition.window[fresh, :-2], env.reference.features[rows[fresh]])
        if previous is not None:
            assert torch.equal(transition.window[~fresh, :-1], previous[~fresh, 1:])
        fresh, previous, observation = transition.done, transition.window, following
        assert (following != transition.observation).any(-1).tolist() == fresh.tolist()
        restarts += int(fresh.sum())
    assert restarts >= 12


def test_a_time_out_is_not_a_failure(humanoid):
    env = make_env(humanoid, episode_seconds=0.1)
    transitions = [env.step(STILL)[1] for _ in range(6)]
    assert [t.timed_out.sum() for t in transitions] == [0, 0, 4, 0, 0, 4]
    assert not any(t.failed.any() for t in transitions)


def test_a_fall_on_the_last_step_is_a_failure(humanoid):
    env = make_env(humanoid, episode_seconds=1 / 30)
    lying = at_rest(humanoid, 4, 0.09)
    lying.root_quat.copy_(rotations.from_rotation_vector(torch.tensor([0, math.pi / 2, 0])))
    env.engine.set_state(torch.tensor([True, False, False, False]), lying)
    _, transition = env.step(STILL)
    assert transition.failed.tolist() == [True, False, False, False]
    assert transition.timed_out.tolist() == [False, True, True, True]


def test_a_diverged_world_fails_and_leaks_no_nan(humanoid, tmp_path):
    env = make_env(humanoid, task={"name": "heading", "min_speed": 1, "max_speed": 2})
    env.engine.set_state(torch.tensor([False, True, False, False]), at_rest(humanoid, 4, math.nan))
    observation, transition = env.step(STILL)
    assert transition.failed.tolist() == transition.broken.tolist() == [False, True, False, False]
    assert all(x.isfinite().all() for x in [observation, *leaves(vars(transition)).values()])
    assert list(tmp_path.iterdir()) == []  # and MuJoCo left no log file


def test_start_states_are_lifted_out_of_the_ground(humanoid):
    clip = sway_clip(humanoid)
    clip.root_pos[:, 2] -= 0.1
    state = make_env(humanoid, [clip]).engine.state
    lowest = ball_bottoms(humanoid, state.body_pos, state.body_quat)[..., 2].amin(-1)
    assert_close(lowest, torch.zeros(4), atol=1e-4, rtol=0)


def test_bodies_that_touch_the_ground_in_a_clip_may_do_so(humanoid):
    c = at_rest(humanoid, 3, 0.1)
    c.root_quat.copy_(rotations.from_rotation_vector(torch.tensor([0, -math.pi / 2, 0])))
    lying = Clip("lying", 2.0, False, c.root_pos, c.root_quat, c.joint_pos)
    assert set(make_env(humanoid).reference.ground_bodies) <= set(humanoid.roles["foot"])
    assert not make_env(humanoid, [lying]).step(STILL)[1].failed.any()
    feet_only = make_env(humanoid, [lying], ground_bodies=["left_foot", "right_foot"])
    assert any(feet_only.step(STILL)[1].failed.all() for _ in range(3))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("task", builtin_tasks())
def test_every_task_steps_on_every_engine(humanoid, task, engine):
    env = make_env(
        humanoid, engine=engine, task=config_of(f"task={task}").task, episode_seconds=0.1
    )
    for _ in range(4):
        observation, transition = env.step(STILL.to(env.device))
        assert observation.shape == (4, len(env.inputs.actor_names))
        assert observation.isfinite().all()
        assert ((transition.task_reward >= 0) & (transition.task_reward <= 1)).all()
    assert env.task.markers(env.engine.state).shape[::2] == (4, 3)


def test_compiled_features_are_the_same(humanoid):
    c, keys = random_coordinates(humanoid, 8), torch.randn(8, 4, 3)
    assert_close(compiled_features()(c, keys), features(c, keys))
    assert torch._dynamo.explain(features)(c, keys).graph_break_count == 0


def test_a_character_whose_feet_alone_collide_fails_when_it_falls_through_the_ground(humanoid):
    spec = mujoco.MjSpec.from_string(humanoid.source.mjcf)
    for geom in spec.geoms:
        if not geom.parent.name.endswith("_foot"):
            geom.contype = geom.conaffinity = 0
    env = make_env(Character(replace(humanoid.source, mjcf=spec.to_xml())))
    env.reset()
    bowing = env.character.standing.repeat(4, 1)
    bowing[:, env.character.joint_names.index("waist_y")] = 1
    failed = torch.stack([env.advance(bowing).failed for _ in range(90)])
    assert not failed[:10].any()
    assert failed.any(0).all()

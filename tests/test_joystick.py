"""What teaches a robot to follow a joystick: standing starts, motion matching and hard starts."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from helpers import CPU, ROOT, config_of, experiment_of, make_env, needs_robots
from test_world_model import TINY
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.aids.matching import MotionMatching
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import load_character
from amp_isaac.engines.contract.rig import random_coordinates
from amp_isaac.env.reference import Reference
from amp_isaac.errors import ConfigError
from amp_isaac.learn.world_model.policy_update import command_miss
from amp_isaac.learn.world_model.starts import draw_starts
from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.features import GRAVITY_UP, ROOT_VELOCITY, features
from amp_isaac.run.trainer import make_trainer
from amp_isaac.tasks.velocity import joystick_velocity

STEPS = 16


@pytest.fixture(scope="module")
def dog():
    return load_character("quadruped")


@pytest.fixture(scope="module")
def gaits(dog):
    return load_clips("quadruped_gaits", dog)


def test_the_velocity_from_features_is_that_of_the_heading_frame_however_the_root_leans(humanoid):
    c = random_coordinates(humanoid, 64).map(torch.Tensor.double)
    lean = rotations.from_rotation_vector(torch.rand(64, 3).double() - 0.5)
    c = replace(
        c, root_quat=rotations.multiply(rotations.from_yaw(6 * torch.rand(64).double()), lean)
    )
    later = rotations.multiply(rotations.from_rotation_vector(1e-6 * c.root_ang_vel), c.root_quat)
    yaw = rotations.yaw(c.root_quat)
    level = rotations.rotate(rotations.from_yaw(-yaw), c.root_vel)[:, :2]
    expected = torch.cat([level, (rotations.yaw(later) - yaw)[:, None] / 1e-6], -1)
    assert_close(joystick_velocity(features(c, c.root_pos[:, None])), expected, atol=1e-3, rtol=0)


def test_swaying_about_the_command_is_no_miss():
    steps = torch.zeros(2, 2, 20)
    steps[..., GRAVITY_UP] = -1
    steps[..., ROOT_VELOCITY.start] = torch.tensor([[0.5, 0.4], [1.5, 0.4]])
    command = torch.tensor([1.0, 0, 0]).expand(2, 3)
    swaying, slow = command_miss(steps, command, torch.ones(2, 2)).tolist()
    assert swaying == pytest.approx(0.3 * math.log1p((0.08 + 0.4 * 0.08) / 0.3))
    assert slow == pytest.approx(0.3 * math.log1p((math.hypot(0.6, 0.08) + 0.4 * 0.08) / 0.3))


def test_a_share_of_episodes_start_at_rest_in_the_standing_pose(dog, gaits):
    env = make_env(dog, gaits, num_envs=400, task="velocity", standing_starts=0.3)
    state = env.engine.state
    stands = (state.coordinates.joint_pos == dog.standing).all(-1)
    assert stands.float().mean() == pytest.approx(0.3, abs=0.07)
    assert not state.coordinates.pack()[stands, -18:].any()
    lowest = ball_bottoms(dog, state.body_pos, state.body_quat)[stands, :, 2].amin(-1)
    assert lowest.abs().max() < 1e-5
    window = env.state_dict()["window"][stands]
    assert_close(window[:, 0], window[:, 1])


def test_tracking_refuses_standing_starts(humanoid):
    with pytest.raises(ConfigError, match=r"standing_starts.*task=track"):
        make_env(humanoid, task="track", standing_starts=0.1)


def test_early_in_training_the_command_follows_the_clip(humanoid):
    clips = load_clips(str(ROOT / "motions/locomotion/stand_to_walk.npz"), humanoid)
    env = make_env(humanoid, clips, task="velocity", training=True)
    env.task.set_ease(1)
    env.task.hand_over()  # so that no new command is drawn
    env.start_from(0)
    env.reset()
    assert env.task.wanted[:, 0].max() < 0.2
    for _ in range(180):
        env.task.advance(env.engine.state)
    assert env.task.wanted[:, 0].min() > 0.8


@pytest.mark.parametrize(
    ("command", "clip"),
    [
        ([0, 0, 0], "stand"),
        ([0.5, 0, 0], "walk"),
        ([2.2, 0, 0], "canter"),
        ([-0.7, 0, 0], "back"),
        ([0, 0.3, 0], "sidestep"),
        ([0, 0, 1.0], "spin"),
    ],
)
def test_a_standing_robot_is_matched_with_the_clip_for_its_command(dog, gaits, command, clip):
    reference = Reference(gaits, dog, 2, 30, CPU)
    _, standing, _ = reference.standing()
    matching, style = MotionMatching(reference, STEPS, 1), torch.zeros(1).long()
    rows = matching.match(standing[None], torch.tensor([command]).float(), style)
    (index,) = reference.library.clip_of_row[rows].unique().tolist()
    assert gaits[index].name == f"quadruped_{clip}"


def test_a_clip_is_nearer_to_its_match_than_the_same_steps_with_still_arms(humanoid):
    reference = Reference(load_clips("walk", humanoid), humanoid, 2, 30, CPU)
    path = reference.features[reference.library.paths(torch.tensor([20]), STEPS)]
    windows = torch.stack([path[:-1], path[1:]], 2)
    still = windows.clone()
    arm = -2 * len(humanoid.joint_names) + humanoid.joint_names.index("left_shoulder_y")
    still[..., arm] = windows[0, ..., arm]
    command, style = joystick_velocity(path[1:]).mean(0), torch.zeros(1).long()
    matching = MotionMatching(reference, STEPS, 2)
    own = matching.distance(windows, command, style).mean()
    assert own == pytest.approx(2 * 0.05**0.5, rel=0.01)  # the least that there is
    assert matching.distance(still, command, style).mean() > 1.05 * own
    # The second style has no clips, so nothing is asked of it.
    assert matching.distance(still, command, style + 1).mean() == pytest.approx(2 * 0.05**0.5)


def test_a_match_keeps_to_the_style_that_is_asked_for(humanoid):
    reference = Reference(load_clips("walk_or_zombie", humanoid), humanoid, 2, 30, CPU)
    style, command = torch.tensor([0, 1]), torch.tensor([1.0, 0, 0]).expand(2, 3)
    rows = MotionMatching(reference, STEPS, 2).match(reference.features[[9, 9]], command, style)
    assert (reference.style_of_row[rows] == style).all()


def drawn(*settings):
    """Starts whose value is their observation, which counts down."""

    def starts(count, latest):
        values = -torch.arange(count).float()[:, None]
        return {"observation": values, "privileged": values, "state": torch.zeros(count, 9)}

    critic = SimpleNamespace(value=lambda observation, privileged: observation)
    return draw_starts(SimpleNamespace(starts=starts), 1, critic, config_of(*settings))


def test_hard_starts_are_those_of_the_lowest_value():
    start = drawn("train.world_model.starts=4", "train.world_model.hard_start_share=0.5")
    assert start["observation"][:, 0].tolist() == [0, -1, -19, -18]


def test_a_share_of_starts_are_pushed_but_only_where_real_episodes_are():
    settings = ["train.world_model.starts=1000", "train.world_model.pushed_share=0.25"]
    assert not drawn(*settings)["state"].any()
    state = drawn(*settings, "randomisation.push_speed=1")["state"]
    assert state.any(0).nonzero()[:, 0].tolist() == [4, 5]
    assert state.any(1).float().mean() == pytest.approx(0.25, abs=0.05)
    assert state.abs().max() == pytest.approx(1.2, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "matches"),
    [([], True), (["train=paper"], False), (["style_weight=0"], False), (["task=heading"], False)],
)
def test_matching_is_a_default_of_the_joystick_that_can_be_turned_off(settings, matches):
    task = [] if "task=heading" in settings else ["task=velocity"]
    with make_trainer(experiment_of(*TINY, *task, *settings)) as trainer:
        assert (trainer.parts.aids.matching is not None) == matches


@needs_robots
@pytest.mark.parametrize(
    ("recipe", "character"), [("g1_velocity", "humanoid"), ("go2_velocity", "quadruped")]
)
def test_a_robots_recipe_serves_another_character(recipe, character):
    with make_trainer(
        experiment_of(*TINY, f"recipe={recipe}", f"character={character}")
    ) as trainer:
        assert trainer.iterate()["episode/broken_worlds"] == 0
        assert trainer.env.control_hz == 50

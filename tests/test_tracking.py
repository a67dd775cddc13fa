"""`task=track`, its goal and its path, and when it is the default."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import SMALL, collected, experiment_of, make_env, make_parts, replay, sway_clip
from torch.testing import assert_close

import amp_isaac
from amp_isaac import rotations
from amp_isaac.errors import ConfigError
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import measure
from amp_isaac.learn.networks import Actor
from amp_isaac.learn.world_model.imagination import Imagination
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.features import pd_targets
from amp_isaac.motion.repetition import repeats_itself
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.tasks import track

ALL = torch.ones(4, dtype=torch.bool)
TRACK, PHASE = {"name": "track"}, {"name": "track", "phase": True}


def circling(character):
    """A loop whose cycle ends a quarter turn from where it began."""
    clip = sway_clip(character, loop=True)
    angle = torch.linspace(0, math.pi / 2, len(clip.root_pos))
    place = torch.stack([angle.sin(), 1 - angle.cos(), 0.9 + 0 * angle], -1)
    return replace(clip, root_pos=place, root_quat=rotations.from_yaw(angle))


def gesture(character, seconds=3.0):
    """A take that does not repeat itself: the arms rise, once."""
    clip = sway_clip(character, seconds=seconds, speed=0, name="gesture")
    joint_pos = clip.joint_pos[:1].repeat(len(clip.joint_pos), 1)
    for name in ("left_shoulder_y", "right_shoulder_y"):
        joint_pos[:, character.joint_names.index(name)] = torch.linspace(0, -1.5, len(joint_pos))
    return replace(clip, joint_pos=joint_pos)


def unrolled(clip, seconds):
    c = clip.sample(torch.arange(0, seconds, 1 / 30))
    return Clip(clip.name, 30, False, c.root_pos, c.root_quat, c.joint_pos)


@pytest.mark.parametrize("task", [TRACK, PHASE])
@pytest.mark.parametrize("make", [sway_clip, lambda c: sway_clip(c, loop=True), circling])
def test_it_pays_in_full_for_the_clip_played_on_time_and_in_place(humanoid, make, task):
    clip = make(humanoid)
    env = make_env(humanoid, [clip], task=task)
    start = env.reference.library.times[env.start_rows[:, -1]]
    for step in range(1, 140):
        times = start + step / 30 if clip.loop else (start + step / 30).clamp(max=2)
        env.engine.set_state(ALL, clip.sample(times + 1))
        late = env.task.reward(env.engine.state)
        env.engine.set_state(ALL, clip.sample(times))
        assert env.task.reward(env.engine.state).min() > 0.999
        assert late.max() < 0.95 or not clip.loop
        env.task.advance(env.engine.state)
        if task is PHASE:
            angle = (times * math.pi / (1 if clip.loop else 2)).float()
            assert_close(env.task.observe(env.engine.state)[:, 1], angle.sin(), atol=1e-3, rtol=0)
        else:
            assert (
                env.task.finished(env.engine.state).tolist()
                == ((times > 1.999) & (not clip.loop)).tolist()
            )


def test_only_the_phase_is_limited_to_one_clip(humanoid):
    clips = [sway_clip(humanoid), gesture(humanoid)]
    env = make_env(humanoid, clips, task=TRACK)
    library, rows = env.reference.library, env.start_rows[:2, -1]
    assert (library.clip_of_row[rows].tolist(), library.times[rows].tolist()) == ([0, 1], [0, 0])
    with pytest.raises(ConfigError, match="follows one clip"):
        make_env(humanoid, clips, task=PHASE)
    with pytest.raises(ConfigError, match="whole body"):
        make_env(humanoid, [clips[0], replace(clips[1], joints=("left_elbow",))], task=TRACK)


def test_the_goal_shows_the_drift_and_the_frames_to_come(humanoid):
    clip = circling(humanoid)
    env = make_env(humanoid, [clip], task=TRACK)
    env.start_from(env.reference.library.row_at(0, 1.0))  # It faces 45° to the left there.
    env.reset()
    moved = clip.sample(torch.ones(4))
    moved.root_pos[:, :2] -= torch.tensor([0.1, 0.1]) * torch.tensor([[0], [1], [10], [0]])
    moved.root_quat[3] = rotations.from_yaw(torch.tensor(math.pi / 4 - 0.3))
    env.engine.set_state(ALL, moved)
    goal = dict(zip(env.inputs.actor["goal"], env.task.observe(env.engine.state).T))
    ahead = goal["way to the clip's root (forward) [m]"]
    assert ahead.tolist() == pytest.approx([0, 0.1 * 2**0.5, 0.5, 0], abs=1e-4)
    turn = goal["turn to the clip's heading [rad]"]
    assert turn.tolist() == pytest.approx([0, 0, 0, 0.3], abs=1e-4)
    later = env.reference.features[env.reference.library.row_at(0, 1 + 1 / 30)]
    knee = humanoid.joint_names.index("left_knee")
    assert_close(goal["clip's left knee target [rad]"][0], pd_targets(humanoid, later)[knee])


def test_an_episode_that_strays_fails(humanoid):
    clip = sway_clip(humanoid)
    env = make_env(humanoid, [clip], task=TRACK)
    c = clip.sample(env.reference.library.times[env.start_rows[:, -1]])
    c.root_quat[1] = rotations.from_rotation_vector(torch.tensor([0, 1.2, 0]))
    c.root_pos[2, 0] += 5  # Leaving the path costs only reward.
    env.engine.set_state(ALL, c)
    assert env.task.failed(env.engine.state).tolist() == [False, True, False, False]


def test_a_new_actor_gives_the_clips_own_targets_and_is_stored_with_that(humanoid):
    parts = make_parts(make_env(humanoid, task=TRACK))
    env, names = parts.env, parts.env.inputs.actor_names
    columns = [index for index, name in enumerate(names) if name.endswith(" target [rad]")]
    mean = parts.actor.mean_action(env.observation)
    assert_close(mean, env.observation[:, columns], atol=0.05, rtol=0)
    stored = Actor.from_weights(parts.actor.state_dict())
    assert torch.equal(stored.mean_action(env.observation), mean)


def test_episodes_start_just_before_failures(humanoid):
    env = make_env(humanoid, [sway_clip(humanoid, seconds=20)], task=TRACK, num_envs=256)
    parts = make_parts(env, "train.hard_start_share=0.5", "train=paper")
    (aid,), library = parts.aids.in_episodes, env.reference.library
    env.task.row = torch.full_like(env.task.row, library.row_at(0, 12))
    aid.retries(torch.ones(256, dtype=torch.bool), None)
    times = library.times[aid.choose_starts(torch.zeros(256, dtype=torch.long))]
    assert (times > 0).float().mean() == pytest.approx(0.5, abs=0.1)
    assert 10.5 <= times[times > 0].min() < times.max() <= 11.7


def test_imagined_steps_have_the_real_goals_and_rewards(humanoid):
    """Given a model that predicts just what really happened."""
    env = make_env(humanoid, [sway_clip(humanoid, loop=True)], task=TRACK, training=True)
    parts = make_parts(env, "style_weight=0", "train=paper", "train.horizon=4")
    imagination, rollout = Imagination(parts), collected(parts, noise=1e-9)
    assert not rollout.steps.done.any()
    real = imagination.record(rollout)
    states = iter(real["state"][1:])

    class Oracle:
        def __call__(self, *_):
            return next(states), torch.zeros(4, 1)

        def __getattr__(self, name):
            return lambda x, *_: x[..., 0] + 1 if name == "survival" else x[..., :0]

    start = {name: x[0] for name, x in real.items()}
    with torch.no_grad():
        imagined = imagination.imagine(Oracle(), start, 3, 0).rollout.steps
    assert real[track.ROW].shape == (4, 4)
    assert_close(imagined.observation, rollout.steps.observation[1:])
    assert_close(imagined.task_reward, rollout.steps.task_reward[1:])


def test_the_metrics_compare_each_step_with_its_frame(humanoid):
    clip = sway_clip(humanoid, seconds=6)
    episodes = replace(replay(humanoid, clip), is_tracked=True)
    episodes.coordinates.joint_pos.add_(math.radians(2))
    episodes.coordinates.root_pos[..., 1] += 0.3
    found = measure(episodes, humanoid, [clip], True)
    assert (found["joint_error_deg"], found["path_error_m"]) == pytest.approx((2, 0.3), rel=1e-3)


def test_an_episode_is_over_where_its_take_ends(humanoid):
    env = make_env(humanoid, [gesture(humanoid, seconds=0.3)], task=TRACK)
    episodes = run_episodes(env, make_parts(env, "train=paper").actor)
    assert (episodes.planned_steps[0], episodes.survived[0]) == (9, True)


def test_gaits_and_cycles_repeat_themselves_and_performances_do_not(humanoid):
    (walk,), (wave,) = (load_clips(name, humanoid) for name in ("walk", "wave"))
    strides, rising = unrolled(walk, 3), gesture(humanoid, seconds=6)
    c = walk.sample(torch.linspace(0.6, 1.4, 240).cumsum(0) / 30)
    hurrying = Clip("hurrying", 30, False, c.root_pos, c.root_quat, c.joint_pos)
    hops = hurrying.cut(slice(None))
    hops.root_pos[:, 2] += 0.3 * (math.tau * c.root_pos[:, 0] / walk.root_pos[-1, 0]).sin()
    repeating = [walk, strides, hurrying, unrolled(wave, 3 * wave.duration)]
    assert [repeats_itself(clip, humanoid) for clip in repeating] == [True] * 4
    shortest = rising.cut(slice(0, 2))
    assert [repeats_itself(clip, humanoid) for clip in (rising, hops, shortest)] == [False] * 3


@pytest.fixture
def take(tmp_path, humanoid):
    native.write(tmp_path / "gesture.npz", gesture(humanoid), humanoid)
    return "motion=gesture.npz"


@pytest.mark.parametrize(
    ("settings", "task", "learner"),
    [
        ([], "track", "world_model"),
        (["motion_mirror=True"], "track", "world_model"),
        (["learner=ppo"], "track", "ppo"),
        (["task=track", "task.phase=True"], "track", "ppo"),
        (["task=imitate"], "imitate", "ppo"),
        (["train=paper"], "imitate", "ppo"),
        (["motion=walk", "initial_weights=humanoid_tracker"], "track", "world_model"),
        (["motion_loop=True"], "imitate", "ppo"),
        (["motion=walk_and_wave"], "imitate", "ppo"),
    ],
)
def test_a_single_take_is_tracked_unless_something_asks_for_amp(take, settings, task, learner):
    config = experiment_of(take, *settings).config
    assert (config.task["name"], config.learner) == (task, learner)


def test_ppo_tracks_at_its_own_rate_and_budget(take):
    tracking, amp = (experiment_of(take, other).config for other in ("learner=ppo", "task=imitate"))
    assert tracking.train.actor_learning_rate == amp.train.actor_learning_rate
    assert (tracking.num_envs, tracking.max_samples) == (amp.num_envs, amp.max_samples)


def test_a_loop_may_be_shorter_than_the_look_ahead(humanoid):
    clips = [sway_clip(humanoid, seconds=0.2, loop=True), gesture(humanoid)]
    library = make_env(humanoid, clips, task=TRACK).reference.library
    assert torch.equal(library.clip_of_row[library.later(100)], library.clip_of_row)


class WithHeight(track.Track):
    def observe(self, state):
        return torch.cat([state.coordinates.root_pos[:, 2:], super().observe(state)], -1)


def test_a_subclass_with_another_goal_suggests_no_targets(humanoid):
    env = make_env(humanoid, task={"name": "test_tracking.WithHeight"})
    assert make_parts(env).actor.first_target is None


def test_a_longer_take_gets_a_larger_budget(take, humanoid):
    native.write(Path("long.npz"), gesture(humanoid, seconds=30), humanoid)
    short, long = (experiment_of(motion).config for motion in (take, "motion=long.npz"))
    assert (short.max_iterations, long.max_iterations) == (460, 1000)
    assert experiment_of(take, "max_samples=1e6").config.max_iterations is None


def test_the_run_says_that_it_tracks_and_it_resumes_exports_and_reports(cli, take, few_episodes):
    printed = cli(*SMALL, take).err
    assert "gesture does not repeat itself, so it is tracked" in printed
    assert "learner=world_model" in printed
    last = "runs/gesture/nn/last.pth"
    assert "afresh" not in cli("train", "--headless", f"checkpoint={last}", "max_iterations=3").err
    cli("report", "runs/gesture", "-o", "report.html")
    assert amp_isaac.export(last, "tracker.onnx").exists()


@pytest.mark.parametrize(
    ("source", "task"), [("humanoid_walk", "track"), ("humanoid_tracker", "imitate")]
)
def test_weights_carry_over_between_tracking_and_amp(cli, few_episodes, source, task):
    cli(*SMALL, f"initial_weights={source}", f"task={task}")
    actor = load_checkpoint(Path("runs/walk/nn/last.pth")).load_actor()
    assert (actor.first_target is not None) == (task == "track")


def test_the_shipped_tracker_performs_a_take_that_it_never_saw(humanoid):
    (walk,) = load_clips("walk", humanoid)
    native.write(Path("strides.npz"), unrolled(walk, 6), humanoid)
    amp_isaac.record("humanoid_tracker", "clean.npz", {"motion": "strides.npz"})
    (wanted,), (played,) = (load_clips(name, humanoid) for name in ("strides.npz", "clean.npz"))
    assert len(played.root_pos) == len(wanted.root_pos)
    assert (played.joint_pos - wanted.joint_pos).abs().mean() < math.radians(4)
    assert (played.root_pos - wanted.root_pos).norm(dim=-1).max() < 0.5

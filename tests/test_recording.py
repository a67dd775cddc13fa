"""Recording a tracker's take, and recordings on terrain."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import read_clip, sway_clip
from torch.testing import assert_close

import amp_isaac
from amp_isaac.cli.overrides import parse_overrides
from amp_isaac.config.reading import read_request
from amp_isaac.engines import engine_class
from amp_isaac.env.direction.director import Direction, Director
from amp_isaac.errors import ClipError
from amp_isaac.evaluation.recording import one_cycle
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips
from amp_isaac.run import playing
from amp_isaac.run.experiment import playing_experiment
from amp_isaac.tasks import task_class
from amp_isaac.tasks.track import Track
from amp_isaac.viewing.live import current_frame


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    """A tracking policy that has learned nothing, at 50 Hz and with pushes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("a tracker's run"))
        patch.setattr("amp_isaac.evaluation.metrics.EPISODES", 1)
        small = {"num_envs": 2, "max_iterations": 1, "num_threads": 1, "learner": "ppo"}
        settings = {"task": "track", "control_hz": 50, "randomisation.push_speed": 1, **small}
        return amp_isaac.train(settings).best.resolve()


@pytest.fixture
def puppet(monkeypatch):
    """In place of physics, each step puts the character exactly where its clip is by then."""
    made = {}

    def reset(task, mask, state):
        made.update(task=task, steps=0)
        task_reset(task, mask, state)

    def step(engine, joint_targets):
        made["steps"] += 1
        made["engine"], context = engine, made["task"].context
        clip = context.library.clips[context.library.clip_of_row[context.start_row[0]]]
        times = context.library.times[context.start_row] + made["steps"] * context.control_period
        state = clip.sample(times)
        state.root_pos[:, 2] -= 0.7 * (times > made.get("falls_at", 1e9))
        engine.set_state(torch.tensor([True]), state)

    task_reset = Track.reset
    monkeypatch.setattr(Track, "reset", reset)
    monkeypatch.setattr(engine_class("mujoco"), "step", step)
    return made


def write_take(name, character, fps=120.0, seconds=1.0, **more):
    """Write a take that is away from the origin, and return it as it is loaded."""
    clip = sway_clip(character, fps, seconds, **more)
    native.write(
        Path(name), replace(clip, root_pos=clip.root_pos + torch.tensor([3, -2, 0])), character
    )
    return load_clips(name, character)[0]


@pytest.mark.parametrize(("fps", "frames"), [(120, 1262), (24, 30), (29.97, 32), (1000, 1004)])
def test_a_take_comes_back_frame_for_frame(cli, humanoid, tracker, puppet, fps, frames):
    take = write_take("take.npz", humanoid, fps, (frames - 1) / fps)
    printed = cli("record", tracker, "motion=take.npz", "-o", "clean.npz").err
    clean = read_clip("clean.npz", humanoid)
    assert (len(clean.root_pos), clean.fps) == (frames, pytest.approx(fps))
    assert_close(clean.joint_pos[0], take.joint_pos[0])
    assert_close(clean.joint_pos, take.joint_pos, atol=0.005, rtol=0)
    assert_close(clean.root_pos[:, :2], take.root_pos[:, :2], atol=0.01, rtol=0)
    assert f"Performed {take.duration:.2f} s of take from frame 0, 0 cm" in printed


def test_a_clip_a_start_and_a_length_are_chosen(cli, refusal, humanoid, tracker, puppet):
    Path("takes").mkdir()
    write_take("takes/a.npz", humanoid)
    take = write_take("takes/b.npz", humanoid, fps=24, seconds=2, speed=1)
    record = ["record", tracker, "motion=takes", "motion_frames=[5,48]", "-o", "out.npz", "--force"]
    assert "Performing a, of 2 clips" in cli(*record).err
    for seconds, last in (("0.5", 23), ("60", 48)):
        cli(*record, "--clip", "b", "--start", "11", "--seconds", seconds)
        played = read_clip("out.npz", humanoid).root_pos[:, :2]
        assert_close(played, take.root_pos[11 : last + 1, :2], atol=0.005, rtol=0)
    assert "one of a, b" in refusal(*record, "--clip", "c")
    for frame in (4, 48):
        assert "5 to 47" in refusal(*record, "--start", frame)


def test_a_loop_is_tracked_for_the_default_length(cli, humanoid, tracker, puppet, monkeypatch):
    monkeypatch.setattr(playing, "RECORD_SECONDS", 2.5)
    write_take("take.npz", humanoid, seconds=2, loop=True)
    cli("record", tracker, "motion=take.npz", "-o", "out.npz")
    assert read_clip("out.npz", humanoid).duration == 2.5


def test_a_take_past_the_limit_is_refused_unsimulated(refusal, humanoid, tracker, monkeypatch):
    monkeypatch.setattr("amp_isaac.run.takes.MAX_RECORD_SECONDS", 1)
    monkeypatch.delattr("amp_isaac.run.building.make_environment")
    write_take("take.npz", humanoid, seconds=2)
    assert "past the limit of 1 s" in refusal("record", tracker, "motion=take.npz", "-o", "a.bvh")


@pytest.mark.parametrize(
    ("settings", "hz", "push"),
    [({}, 1000, 0), ({"engine.physics_hz": 100, "randomisation.push_speed": 2}, 100, 2)],
)
def test_a_tracker_records_in_accurate_physics_unless_told(tracker, puppet, settings, hz, push):
    amp_isaac.record(tracker, "out.npz", settings, seconds=0.1)
    assert puppet["engine"].settings.physics_hz == hz
    assert puppet["engine"].scene.randomisation.push_speed == push


def test_a_failure_names_the_files_frame_and_the_command(cli, humanoid, tracker, puppet):
    clip = sway_clip(humanoid, fps=100, seconds=2)
    clip.joint_pos[10:13] = humanoid.joint_range[:, 1]  # a calibration pose
    native.write(Path("it's mine.npz"), clip, humanoid)
    puppet["falls_at"] = 0.61
    settings = ["motion=it's mine.npz", "motion_frames=[10,190]", "ground_clips=False"]
    printed = cli("record", tracker, *settings, "-o", "out.npz").err
    assert "dropped 3 calibration" in printed
    assert "after 0.60 s, at frame 73 of it's mine" in printed
    assert len(read_clip("out.npz", humanoid).root_pos) == 61
    command = shlex.split(re.search("amp-isaac train.*", printed)[0])
    assert command[2:] == ["--headless", "task=track", f"initial_weights={tracker}", *settings]
    assert read_request(parse_overrides(command[3:])).user["motion_frames"] == [10, 190]


def test_play_starts_a_tracker_at_its_first_frame(humanoid, tracker, monkeypatch):
    take, shown = write_take("take.npz", humanoid), []
    monkeypatch.setattr(
        "amp_isaac.viewing.live.show", lambda frames, *_: shown.append(next(frames))
    )
    amp_isaac.play(tracker, {"motion": "take.npz"})
    assert_close(shown[0].coordinates.root_pos[:2], take.root_pos[0, :2])
    assert_close(shown[0].coordinates.joint_pos, take.joint_pos[0])


def test_a_trackers_ghost_is_in_the_takes_time_and_place(humanoid, tracker):
    take = write_take("take.npz", humanoid)
    experiment = playing_experiment(read_request({"motion": "take.npz"}, tracker))
    with playing.playing(experiment, 1) as (env, actor):
        director = Director(env, Direction(start=30))
        director.reset()
        for _ in range(5):
            director.step(actor)
        frame = current_frame(env)
    assert_close(frame.ghost.root_pos, take.root_pos[42])
    assert frame.status == {"Clip": "take, frame 42"}


def test_a_recording_on_terrain_keeps_the_worlds_heights(humanoid):
    amp_isaac.record("humanoid_obstacles", "run.npz", seconds=6)
    root_pos = read_clip("run.npz", humanoid).root_pos
    levels = task_class("obstacles").terrain().level(root_pos)
    assert levels.diff().abs().max() > 0.1
    assert root_pos[:, 2].diff().abs().max() < 0.08
    assert (root_pos[:, 2] - levels).median() == pytest.approx(0.87, abs=0.08)


def test_a_cycle_does_not_climb(humanoid):
    clip = sway_clip(humanoid, seconds=5)
    clip.root_pos[:, 2] += 0.5 * clip.root_pos[:, 0]
    with pytest.raises(ClipError, match="does not repeat"):
        one_cycle(clip)


def test_a_recording_has_the_props_poses():
    experiment = playing_experiment(read_request({}, "humanoid_dribble"))
    recording = playing.perform(experiment, Direction(), 0.2).recording("dribble")
    (ball,) = recording.scene.props
    assert recording.props.shape == (7, 1, 7)
    assert recording.props[:, 0, 2].tolist() == pytest.approx([ball.radius] * 7, abs=0.01)

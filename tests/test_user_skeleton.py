"""A character's motion, written on the skeleton of a user's file."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import MOCAP, needs_mocap, read_clip
from motion_files import poses, write, write_actor
from torch.testing import assert_close

import amp_isaac
from amp_isaac import rotations
from amp_isaac.character.model import load_character
from amp_isaac.env.direction.start import find_start
from amp_isaac.errors import ClipError
from amp_isaac.evaluation.recording import Recording
from amp_isaac.mocap import formats
from amp_isaac.mocap.formats import bvh, native
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.skeletons import DOG
from amp_isaac.mocap.load import load_clips
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.take import Skeleton, Take
from amp_isaac.mocap.user_skeleton import Followed, UserSkeleton
from amp_isaac.motion.clip import Clip
from amp_isaac.world.scene import Scene

X, Y, Z = torch.eye(3)
SPINE = ("spine1", "spine2", "spine3")


def part_of(name, character, seconds, fps=30.0):
    """The start of a bundled clip, as one that does not loop."""
    c = read_clip(name, character).sample(torch.arange(round(seconds * fps) + 1) / fps)
    return Clip(name, fps, False, c.root_pos, c.root_quat, c.joint_pos)


@pytest.fixture(scope="module")
def walk(humanoid):
    return part_of("walk", humanoid, 2)


@pytest.fixture
def source(humanoid, tmp_path):
    """A walk at 60 Hz by a person with a long spine, a neck, collar bones, toes and a finger.

    It starts far from the origin, and the finger curls by a degree in each frame.
    """
    walk = part_of("walk", humanoid, 2, 60.0)
    walk = replace(walk, root_pos=walk.root_pos + torch.tensor([3.0, -2.0, 0.0]))
    take = formats.read(write("smpl", tmp_path, humanoid, walk), humanoid, MappingFile()).motion
    own, (_, local), frames = take.skeleton, take.local(), torch.arange(121.0)
    parents = [*own.parents, own.names.index("left_wrist")]
    skeleton = Skeleton([*own.names, "finger"], parents, torch.cat([own.offsets, 0.08 * Y[None]]))
    curl = rotations.from_rotation_vector(frames.deg2rad()[:, None] * X)
    local = torch.cat([local, curl[:, None]], 1)
    for name in (*SPINE, "neck", "left_collar", "right_collar"):
        sway = rotations.from_rotation_vector(0.03 * (frames / 20).sin()[:, None] * Y)
        local[:, own.names.index(name)] = sway
    take = Take.from_local(skeleton, 60.0, False, local, {0: take.pos[:, 0]})
    bvh.write_take(tmp_path / "source.bvh", take)
    return tmp_path / "source.bvh"


def written(source, clip, character, followed=None, name="out.bvh"):
    skeleton = UserSkeleton(str(source), character, ClipOptions())
    skeleton.write(Path(name), clip, Scene(character), followed=followed)
    return Path(name)


def error_m(path, clip, character):
    """The mean distance in the world between the bodies of a clip and of a file's import."""
    (back,) = load_clips(str(path), character)
    assert back.duration == pytest.approx(clip.duration, abs=1 / back.fps)
    then = clip.sample(torch.arange(len(back.root_pos)) / back.fps)
    return float((poses(character, back)[0] - poses(character, then)[0]).norm(dim=-1).mean())


def channels_of(path, joint):
    file = bvh.load(path)
    index = file.skeleton.names.index(joint)
    start = sum(map(len, file.channels[:index]))
    return file.rows[:, start : start + len(file.channels[index])]


def changed(clip, character, **angles):
    joint_pos = clip.joint_pos.clone()
    for name, angle in angles.items():
        joint_pos[:, character.joint_names.index(name)] += angle
    return replace(clip, joint_pos=joint_pos)


def turns_of(path, names):
    """Each joint's mean rotation vector in its parent's frame: left, up and forward."""
    take = bvh.load(path).take()
    turns = take.local()[1][:, [take.skeleton.names.index(name) for name in names]]
    return rotations.to_rotation_vector(turns).mean(0)


@pytest.mark.parametrize(
    "actor",
    [
        {},
        {"scheme": "unreal", "up": "z", "order": "XYZ"},
        {"scheme": "acclaim", "unit": 0.056, "order": "ZYX"},
        {"seed": 1, "unit": 1, "order": "YZX"},
    ],
    ids=str,
)
def test_any_motion_keeps_the_hierarchy_and_comes_back(humanoid, walk, actor):
    source = write_actor(Path("actor.bvh"), humanoid, part_of("walk", humanoid, 1, 50.0), **actor)
    turn = rotations.from_yaw(torch.linspace(0, 0.5, 61) + 1.3)  # through a gimbal lock of ZYX
    zombie = part_of("zombie", humanoid, 2)
    travel = rotations.rotate(turn[1:], zombie.root_pos.diff(dim=0)).cumsum(0)
    root_pos = zombie.root_pos[0] + torch.cat([torch.zeros(1, 3), travel])
    clip = replace(zombie, root_pos=root_pos, root_quat=rotations.multiply(turn, zombie.root_quat))
    path = written(source, clip, humanoid)
    assert path.read_text().split("MOTION")[0] == source.read_text().split("MOTION")[0]
    file = bvh.load(path)
    assert (len(file.rows), file.frame_time) == (101, 0.02)
    assert np.abs(np.diff(file.rows[:, 3:], axis=0)).max() < 120  # no flip to other Euler angles
    assert error_m(path, clip, humanoid) < 0.01


def test_a_tracked_take_lines_up_and_keeps_its_fingers(humanoid, source):
    (take,) = load_clips(str(source), humanoid)
    clip = changed(take, humanoid, left_elbow=-0.5)
    path = written(source, clip, humanoid, Followed(take))
    for joint in ("finger", "left_wrist", "right_foot"):
        np.testing.assert_array_equal(channels_of(path, joint), channels_of(source, joint))
    before, after = (bvh.load(each).take() for each in (source, path))
    moved_cm = dict(zip(before.skeleton.names, (after.pos - before.pos).norm(dim=-1).mean(0)))
    assert max(moved_cm[name] for name in ("pelvis", "head", "right_wrist", "left_ankle")) < 2.5
    assert moved_cm["left_wrist"] == pytest.approx(25 * 0.5, abs=2.5)
    assert error_m(path, clip, humanoid) < 0.01


@pytest.mark.parametrize("knows_its_frames", [True, False])
def test_a_part_of_a_take_is_found_in_its_file(humanoid, source, caplog, knows_its_frames):
    (take,) = load_clips(str(source), humanoid, options=ClipOptions([30, 110]))
    take = replace(take, first_frame=30 if knows_its_frames else 0)
    caplog.set_level(logging.INFO, "amp_isaac")
    clip, followed = take.cut(slice(15, None)), Followed(take, 0.25)
    path = written(source, clip, humanoid, followed)
    np.testing.assert_array_equal(
        channels_of(path, "finger"), channels_of(source, "finger")[45:111]
    )
    assert "out.bvh begins at frame 45 of source.bvh" in caplog.text


def test_a_tracked_loop_repeats_its_fingers(humanoid, source):
    (loop,) = load_clips(str(source), humanoid, options=ClipOptions([0, 70], loop=True))
    c = loop.sample(torch.arange(100) / 60)
    clip = Clip("", 60.0, False, c.root_pos, c.root_quat, c.joint_pos)
    path = written(source, clip, humanoid, Followed(loop))
    wanted = channels_of(source, "finger")[np.arange(100) % 70]
    np.testing.assert_array_equal(channels_of(path, "finger"), wanted)


def test_calibration_frames_stay_so_that_frames_keep_their_numbers(humanoid, source):
    file = bvh.load(source)
    rows = np.vstack([np.zeros_like(file.rows[:2]), file.rows])
    rows[:2, 3] = 90
    replace(file, rows=rows).save(source)
    (take,) = load_clips(str(source), humanoid)
    path = written(source, take, humanoid, Followed(take))
    np.testing.assert_array_equal(bvh.load(path).rows[:2], rows[:2])
    np.testing.assert_array_equal(channels_of(path, "finger"), channels_of(source, "finger"))
    assert error_m(path, take, humanoid) < 0.01


def test_the_fingers_hold_a_usual_pose_under_another_take(humanoid, source):
    other = part_of("zombie", humanoid, 1, 60.0)
    curl = channels_of(written(source, other, humanoid, Followed(other)), "finger")
    assert (curl == curl[0]).all()
    assert 40 < np.abs(curl[0]).max() < 80


def test_the_spine_neck_and_collar_bones_share_the_motion(humanoid, source, walk):
    names = (*SPINE, "neck", "head", "left_collar")
    plain = turns_of(written(source, walk, humanoid), names)
    bent = changed(walk, humanoid, waist_y=0.6, neck_z=0.8, left_shoulder_x=2.0)
    path = written(source, bent, humanoid)
    turns = turns_of(path, names) - plain
    assert 0.05 < turns[:3, 0].min() < turns[:3, 0].max() < 0.35
    assert_close(turns[3:5, 1], torch.tensor([0.4, 0.4]), atol=0.1, rtol=0)
    assert 0.1 < turns[5, 2] < 0.45
    assert error_m(path, bent, humanoid) < 0.01


def test_planted_feet_stay_put_on_legs_of_other_proportions(humanoid, source):
    (clip,) = load_clips("walk", humanoid)
    file = bvh.load(source)
    short = file.hierarchy.replace("-38.0000", "-33.0000").replace("-40.0000", "-45.0000")
    assert short != file.hierarchy
    replace(file, hierarchy=short).save(source)
    take = bvh.load(written(source, replace(clip, loop=False), humanoid)).take()
    ours = poses(humanoid, clip.sample(torch.arange(len(take.pos)) / 60))[0]
    ours = ours[:, humanoid.body_names.index("left_foot")]
    own_speed = ours.diff(dim=0).norm(dim=-1) * 60
    is_planted = own_speed < 0.1
    speed = take.pos[:, take.skeleton.names.index("left_ankle")].diff(dim=0).norm(dim=-1) * 0.6
    assert is_planted.sum() > 10
    assert (speed - own_speed)[is_planted].abs().mean() < 0.02


def test_a_file_of_one_pose_is_a_skeleton(humanoid, source, walk):
    file = bvh.load(source)
    t_pose = np.zeros_like(file.rows[:1])
    t_pose[0, 1] = 93
    replace(file, rows=t_pose).save(source)
    path = written(source, walk, humanoid)
    assert error_m(path, walk, humanoid) < 0.01
    assert channels_of(path, "left_elbow")[:, 0].mean() < -10  # It folds forward.


def test_a_quadruped_goes_on_a_dog():
    dog = load_character("quadruped")
    local = rotations.from_yaw(torch.zeros(2, len(DOG.names)))
    bends = {"shoulder": 0.4, "forearm": -0.7, "upper_leg": -0.5, "leg": 1.1, "foot": -0.7}
    for joint, name in enumerate(DOG.names):
        local[:, joint] = rotations.from_rotation_vector(bends.get(name.split("_", 1)[-1], 0) * Y)
    bvh.write_take(Path("dog.bvh"), Take.from_local(DOG, 30.0, False, local, {0: 0.6 * Z}))
    trot = part_of("quadruped_trot", dog, 2)
    assert error_m(written("dog.bvh", trot, dog), trot, dog) < 0.01


@pytest.mark.parametrize("suffix", [".bvh", ".glb"])
@pytest.mark.parametrize("kind", ["gltf", "fbx", "smpl", "poselib"])
def test_other_formats_give_their_hierarchy(humanoid, walk, tmp_path, kind, suffix):
    source, clip = write(kind, tmp_path, humanoid, walk), part_of("zombie", humanoid, 1)
    path = written(source, clip, humanoid, name=f"out{suffix}")
    theirs, ours = (
        formats.read(p, humanoid, MappingFile()).motion.skeleton for p in (source, path)
    )
    links = [{(n, s.names[p]) for n, p in zip(s.names[1:], s.parents[1:])} for s in (theirs, ours)]
    assert links[0] == {link for link in links[1] if not link[0].endswith(bvh.END_SITE)}
    if suffix == ".glb" and theirs.axes is not None:
        assert rotations.difference(theirs.axes, ours.axes).norm(dim=-1).max() < 1e-4
    assert error_m(path, clip, humanoid) < 0.01


def test_a_knee_with_one_channel_serves_and_a_hip_with_one_does_not(humanoid, walk):
    source = write_actor(Path("actor.bvh"), humanoid, walk, order="YXZ")

    def with_one_channel(joint):
        file = bvh.load(source)
        index = file.skeleton.names.index(joint)
        start, at = sum(map(len, file.channels[:index])), file.hierarchy.index(joint)
        rest = file.hierarchy[at:].replace("3 Yrotation Xrotation Zrotation", "1 Xrotation", 1)
        rows = np.delete(file.rows, [start, start + 2], 1)
        replace(file, hierarchy=file.hierarchy[:at] + rest, rows=rows).save(source)
        return source

    assert error_m(written(with_one_channel("r7:LeftLeg"), walk, humanoid), walk, humanoid) < 0.01
    with pytest.raises(ClipError, match=r"LeftLeg cannot follow .* too few channels"):
        written(with_one_channel("r7:LeftUpLeg"), changed(walk, humanoid, left_hip_x=0.4), humanoid)


def test_a_set_gives_the_skeleton_its_mapping(humanoid, walk):
    write_actor("actor.bvh", humanoid, walk, "nameless")
    with pytest.raises(
        ClipError, match=r"actor\.bvh: none of its joints is named like a left_foot"
    ):
        written("actor.bvh", walk, humanoid)
    joints = "joints: {left_foot: j8l, right_foot: j8r, left_hand: j5l, right_hand: j5r}"
    Path("map.yaml").write_text(joints)
    Path("rig.yaml").write_text("motions: [{file: actor.bvh, mapping: map.yaml}]")
    back = read_clip(written("rig.yaml", walk, humanoid), humanoid, mapping="map.yaml")
    assert (back.joint_pos - walk.joint_pos).abs().mean() < math.radians(2)


def test_record_writes_on_the_skeleton(cli, humanoid, source):
    cli("record", "humanoid_walk", "-o", "walk.bvh", "--seconds", 2, "--skeleton", source)
    assert bvh.load(Path("walk.bvh")).hierarchy == bvh.load(source).hierarchy
    recorded = read_clip(amp_isaac.record("humanoid_walk", "walk.npz", seconds=2), humanoid)
    assert error_m("walk.bvh", recorded, humanoid) < 0.01


def test_record_lines_a_tracker_up_with_its_take(cli, humanoid, source, monkeypatch):
    def perform(experiment, direction, seconds):
        start = find_start(experiment.clips, None, direction.start)
        rest = start.clip.cut(slice(round(start.seconds * 60), None))
        made = Recording(rest, torch.zeros(len(rest.root_pos), 0, 7), Scene(humanoid), start)
        return SimpleNamespace(recording=lambda name: made)

    monkeypatch.setattr("amp_isaac.run.playing.perform", perform)
    take = [f"motion={source}", "motion_frames=[20,100]", "--start", 50]
    cli("record", "humanoid_walk", *take, "-o", "out.bvh", "--skeleton", source)
    wanted = channels_of(source, "finger")[50:101]
    np.testing.assert_array_equal(channels_of(Path("out.bvh"), "finger"), wanted)


def test_record_refuses_what_it_cannot_write_and_keeps_the_source(refusal, humanoid, walk, source):
    def refused(output, skeleton):
        return refusal("record", "humanoid_walk", "-o", output, "--skeleton", skeleton)

    native.write(Path("clip.npz"), walk, humanoid)
    text = source.read_text()
    assert "add --force" in refused(source, source)
    assert source.read_text() == text
    assert ".bvh or .glb" in refused("out.npz", source)
    assert "no skeleton" in refused("out.bvh", "clip.npz")
    assert "no such file" in refused("out.bvh", "absent.bvh")
    assert "takes one file" in refused("out.bvh", ".")
    assert not Path("out.bvh").exists()


@needs_mocap
@pytest.mark.parametrize(
    ("name", "character"),
    [
        ("accad/Male1_B12_WalkTurnRight90.bvh", "humanoid"),
        ("bvh/cmu_05_20.bvh", "humanoid"),
        ("bvh/bandai_walk.bvh", "humanoid"),
        ("bvh/dog_walkrun.bvh", "quadruped"),
    ],
)
def test_a_real_take_comes_back(name, character):
    character = load_character(character)
    (take,) = load_clips(str(MOCAP / name), character, options=ClipOptions([0, 180]))
    path = written(MOCAP / name, take, character, Followed(take))
    assert bvh.load(path).hierarchy == bvh.load(MOCAP / name).hierarchy
    assert error_m(path, take, character) < 0.01

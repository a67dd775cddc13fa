"""Other skeletons onto the humanoid, repair, and the `motion` commands."""

import json
import logging
import math
from dataclasses import replace
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from helpers import read_clip, sway_clip
from motion_files import poses, write, write_actor
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.character import ik
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.audit.faults import find_faults
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import import_file, load_clips, mirrored
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.repair.steps import close_seam, put_on_ground, repaired
from amp_isaac.motion.clip import Clip
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.viewing import comparison, video


@pytest.fixture
def walk(humanoid):
    """Two seconds of the bundled walk, which do not loop."""
    c = read_clip("walk", humanoid).sample(torch.arange(60) / 30)
    return Clip("walk", 30.0, False, c.root_pos, c.root_quat, c.joint_pos)


def gap(character, a, b):
    """Between the bodies of two clips, once both are on the ground."""
    first, second = (poses(character, put_on_ground(c, character))[0] for c in (a, b))
    return (first - second).norm(dim=-1)


def test_ik_reaches_what_it_can_and_keeps_to_the_limits(humanoid, walk):
    pos, quat = poses(humanoid, walk)
    goals = [ik.position(ik.Point(b, torch.zeros(3)), pos[:, b], 5) for b in range(15)]
    bent = ik.off_the_limits(humanoid, torch.zeros(60, 28), 0.2)
    start = ik.Pose(walk.root_pos + 0.1, walk.root_quat, bent)
    solved = ik.Solver(humanoid, goals).solve(start, humanoid.standing, 0.01, 50)
    assert (poses(humanoid, solved)[0] - pos).norm(dim=-1).max() < 0.005

    head = humanoid.body_names.index("head")
    backward = rotations.multiply(rotations.from_yaw(torch.tensor(2.8)), quat[:, 0])
    goals = [*ik.orientation(0, quat[:, 0], 30), *ik.orientation(head, backward, 1)]
    solved = ik.Solver(humanoid, goals).solve(start, humanoid.standing, 0.01, 50)
    assert torch.equal(solved.joint_pos, solved.joint_pos.clamp(*humanoid.joint_range.T))
    assert_close(
        solved.joint_pos[:, humanoid.joint_names.index("neck_z")].min(),
        torch.tensor(80.0).deg2rad(),
    )


@pytest.mark.parametrize(
    "actor",
    [
        {},
        {"scheme": "unreal", "up": "z", "order": "XYZ"},
        {"scheme": "acclaim", "unit": 0.056, "order": "ZYX"},
        *({"seed": seed, "unit": 1, "up": "yz"[seed % 2], "order": "YXZ"} for seed in range(4)),
    ],
    ids=str,
)
def test_names_units_axes_and_rest_pose_are_worked_out(humanoid, walk, actor):
    clip = read_clip(write_actor("actor.bvh", humanoid, walk, **actor), humanoid)
    assert gap(humanoid, clip, walk).mean() < 0.015
    feet = humanoid.roles["foot"]
    turned = rotations.difference(poses(humanoid, clip)[1], poses(humanoid, walk)[1])
    assert turned[:, [0, *feet]].norm(dim=-1).mean(0).max() < math.radians(10)


def test_a_bone_that_is_split_in_two_is_one_bone(humanoid, walk):
    path = Path(write_actor("actor.bvh", humanoid, walk))
    whole, lines = read_clip(path, humanoid), path.read_text().split("\n")
    for name in ("LeftLeg", "LeftFoot", "RightLeg", "RightFoot"):
        at = lines.index(f"JOINT r7:{name}")
        half = "OFFSET " + " ".join(str(float(x) / 2) for x in lines[at + 2].split()[1:])
        lines[at + 2] = half
        lines[at:at] = ["JOINT part", "{", half, "CHANNELS 0"]
        lines.insert(lines.index("End Site", at) + 4, "}")
    path.write_text("\n".join(lines))
    assert gap(humanoid, read_clip(path, humanoid), whole).max() < 0.002


def test_a_walk_on_the_spot_travels_and_one_that_glides_is_refused(humanoid, walk):
    travel = (walk.root_pos - walk.root_pos[0]) * torch.tensor([1, 1, 0])
    on_the_spot, gliding = (replace(walk, root_pos=walk.root_pos + k * travel) for k in (-1, 2))
    fixed = repaired(on_the_spot, humanoid, ground=True, pin=True)
    assert_close(fixed.root_pos[-1], walk.root_pos[-1], atol=0.25, rtol=0)
    with pytest.raises(ClipError, match="slides at"):
        repaired(gliding, humanoid, ground=True, pin=True)


def test_a_mapping_names_what_cannot_be_worked_out(humanoid, walk, tmp_path):
    write_actor("actor.bvh", humanoid, walk, "nameless")
    with pytest.raises(ClipError, match="named like a left_foot"):
        read_clip("actor.bvh", humanoid)
    joints = "joints: {left_foot: J8L, right_foot: j8r, left_hand: j5l, right_hand: j5r}"
    (tmp_path / "map.yaml").write_text(joints)
    clip = read_clip("actor.bvh", humanoid, mapping="map.yaml")
    assert gap(humanoid, clip, walk).mean() < 0.015

    (tmp_path / "map.yaml").write_text(f"{joints}\nscale: 0.008\nfps: 60\nup: y\nrest_frame: 3")
    small = read_clip("actor.bvh", humanoid, mapping="map.yaml")
    travel = [float((c.root_pos[-1] - c.root_pos[0])[:2].norm()) for c in (small, walk)]
    assert (small.fps, travel[0] / travel[1]) == (60, pytest.approx(0.88, abs=0.02))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("upp: y", "line 1: unknown key 'upp'"),
        ("up: w", "`up` is w, and must be one of"),
        ("scale: big", "positive number"),
        ("joints: {left_paw: x}", "left_foot"),
        ("joints: {left_foot: Paw}", "names 'Paw'"),
        ("rest_frame: 60", "no frame 60"),
        ("up: [", "not valid YAML"),
    ],
)
def test_a_faulty_mapping_is_explained(humanoid, walk, tmp_path, text, message):
    (tmp_path / "map.yaml").write_text(text)
    with pytest.raises(ClipError, match=message):
        read_clip(write_actor("actor.bvh", humanoid, walk), humanoid, mapping="map.yaml")


def test_two_left_feet_are_an_ambiguity(humanoid, walk):
    path = Path(write_actor("actor.bvh", humanoid, walk))
    path.write_text(path.read_text().replace("r7:Head", "LeftFootProp"))
    with pytest.raises(ClipError, match="could be LeftFootProp or r7:LeftFoot"):
        read_clip(path, humanoid)


def test_an_actor_who_only_lies_down_has_no_clear_up_axis(humanoid, walk, tmp_path):
    lying = rotations.from_rotation_vector(torch.tensor([0, math.pi / 2, 0])).expand(60, 4)
    still = Clip("", 30.0, False, torch.zeros(60, 3), lying, torch.zeros(60, 28))
    with pytest.raises(ClipError, match="Set `up`"):
        read_clip(write_actor("actor.bvh", humanoid, still), humanoid)


def test_a_calibration_frame_is_dropped_and_reported(humanoid, walk, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("amp_isaac"), "propagate", True)
    caplog.set_level(logging.INFO, "amp_isaac")
    assert len(read_clip(write_actor("actor.bvh", humanoid, walk), humanoid).root_pos) == 60
    walk.joint_pos[0] = 0
    walk.joint_pos[0, [6, 10]] = torch.tensor([-1.5, 1.5])
    assert len(read_clip(write_actor("actor.bvh", humanoid, walk), humanoid).root_pos) == 59
    assert "dropped 1 calibration" in caplog.text


def test_a_seam_is_closed_near_the_ends_only(humanoid):
    clip = sway_clip(humanoid, seconds=1.7, loop=True)
    closed = close_seam(clip)
    assert (clip.joint_pos[0] - clip.joint_pos[-1]).abs().max() > 0.05
    assert_close(closed.joint_pos[0], closed.joint_pos[-1], atol=0.005, rtol=0)
    assert_close(closed.root_quat[0], closed.root_quat[-1], atol=1e-4, rtol=0)
    assert torch.equal(closed.joint_pos[10:-10], clip.joint_pos[10:-10])


@pytest.mark.parametrize("loop", [False, True])
def test_planted_feet_are_pinned_on_the_ground(humanoid, loop):
    walk = replace(read_clip("walk", humanoid), loop=loop)
    time = torch.arange(len(walk.root_pos)) / walk.fps
    wobble = 0.015 * torch.sin(2 * math.pi * time / walk.duration)
    faulty = replace(walk, root_pos=walk.root_pos + torch.stack([0.1 * time, 0 * time, wobble], -1))
    fixed = repaired(faulty, humanoid, ground=True, pin=True)
    before, after = (
        poses(humanoid, c)[0][:, humanoid.roles["foot"]].diff(dim=0).norm(dim=-1) * walk.fps
        for c in (faulty, fixed)
    )
    assert before[before < 0.2].mean() > 0.08
    assert after[before < 0.2].mean() < 0.02
    assert ball_bottoms(humanoid, *poses(humanoid, fixed))[..., 2].min() > -0.005
    assert (fixed.joint_pos - walk.joint_pos).abs().mean() < 0.04
    assert fixed.loop == loop


def test_a_mirrored_clip_is_the_reflection_of_each_body(humanoid, walk):
    swap = {"left": "right", "right": "left"}
    twins = ["_".join(swap.get(w, w) for w in name.split("_")) for name in humanoid.body_names]
    reflected = poses(humanoid, walk)[0][:, humanoid.bodies(twins)] * torch.tensor([1, -1, 1])
    assert_close(poses(humanoid, mirrored(walk, humanoid))[0], reflected)


def test_an_imported_clip_is_what_training_would_use(humanoid, walk, cli, refusal):
    skating = replace(walk, root_pos=walk.root_pos * torch.tensor([1.05, 1, 1]))
    write_actor("actor.bvh", humanoid, skating)
    said = cli("motion", "import", "actor.bvh", "-o", "actor.npz").err
    assert "with y up and a scale of 0.009" in said
    assert "moved feet" in said
    (direct,), (imported,) = (load_clips(name, humanoid) for name in ("actor.bvh", "actor.npz"))
    assert gap(humanoid, direct, imported).max() < 0.001
    assert "--force" in refusal("motion", "import", "actor.bvh", "-o", "actor.npz")

    cycle = len(read_clip("walk", humanoid).root_pos)
    options = ["--frames", 5, 4 + cycle, "--loop", "--mirror"]
    cli("motion", "import", "actor.bvh", "-o", "part.npz", *options)
    part = read_clip("part.npz", humanoid)
    assert (len(part.root_pos), part.loop) == (cycle, True)
    assert gap(humanoid, mirrored(part, humanoid), direct.cut(slice(5, 5 + cycle))).mean() < 0.02


def test_a_recording_goes_through_bvh_and_back(humanoid, cli):
    for name in ("take.npz", "take.bvh"):
        cli("record", "humanoid_walk", "-o", name, "--seconds", "2")
    first, second = (
        poses(humanoid, read_clip(name, humanoid))[0] for name in ("take.npz", "take.bvh")
    )
    assert (first - second).norm(dim=-1).max() < 0.001


def lift(clip):
    clip.root_pos[:, 2] += 0.1


def sink(clip):
    clip.root_pos[20:25, 2] -= 0.04


def skate(clip):
    clip.root_pos[:, 0] += torch.arange(60) * 0.005


def overbend(clip):
    clip.joint_pos[:, 5] += torch.linspace(0, 1.8, 60)


def glitch(clip):
    clip.joint_pos[30, 8] += 2


@pytest.mark.parametrize(
    ("spoil", "fault", "is_repaired"),
    [
        (None, "", True),
        (lift, "floating_m", True),
        (sink, "sinking_m", True),
        (skate, "skating_mps", True),
        (overbend, "joint_limit_excess_deg", True),
        (glitch, "jumps", False),
    ],
)
def test_check_names_each_fault(humanoid, walk, cli, tmp_path, spoil, fault, is_repaired):
    walk = repaired(walk, humanoid, ground=True, pin=True)
    if spoil:
        spoil(walk)
    path = write("gmr", tmp_path, humanoid, walk)
    found = json.loads(cli("motion", "check", path, "--json").out)
    assert found["faults"] == fault
    assert found["repaired_faults"] == ("" if is_repaired else fault)
    assert ("No fault is left" in cli("motion", "check", path).out) == is_repaired


@pytest.mark.parametrize(("spoil", "fault"), [(sink, "sinking_m"), (skate, "skating_mps")])
def test_check_shows_our_own_clip_as_training_takes_it(humanoid, walk, cli, tmp_path, spoil, fault):
    walk = repaired(walk, humanoid, ground=True, pin=True)
    spoil(walk)
    native.write(tmp_path / "take.npz", walk, humanoid)
    found = json.loads(cli("motion", "check", "take.npz", "--json").out)
    source = import_file(Path("take.npz"), humanoid).fitted.correspondence
    trained, _ = find_faults(*load_clips("take.npz", humanoid), humanoid, source=source)
    assert {key: found[f"repaired_{key}"] for key in trained} == trained
    assert found["faults"] == found["repaired_faults"] == fault
    assert "`motion import` pins them" in cli("motion", "check", "take.npz").out

    cli("motion", "import", "take.npz", "-o", "pinned.npz")
    assert "No fault is left" in cli("motion", "check", "pinned.npz").out


@pytest.mark.parametrize("name", ["quadruped", "trex"])
def test_the_commands_take_a_bundled_characters_own_clip(name, cli, monkeypatch):
    character = load_character(name)
    (trained,) = load_clips("walk", character)
    assert cli("motion", "check", "walk", "--character", name).out.startswith(f"{name}_walk on")
    cli("motion", "import", "walk", "--character", name, "-o", "own.npz")
    assert gap(character, read_clip("own.npz", character), trained).mean() < 0.01

    shown = []
    monkeypatch.setattr(comparison, "beside_source", lambda clip, *_: (None, shown.append(clip)))
    monkeypatch.setattr(video, "check_rendering", lambda: None)
    monkeypatch.setattr(video, "write_frames", lambda *_: None)
    cli("motion", "view", "walk", "--character", name, "-o", "own.mp4")
    assert torch.equal(shown[0].joint_pos, trained.joint_pos)


def test_check_knows_what_the_torque_limits_cannot_follow(humanoid, walk, cli, tmp_path):
    write("native", tmp_path, humanoid, replace(walk, fps=90.0))
    assert json.loads(cli("motion", "check", "take.npz", "--json").out)["over_torque_share"] > 0.3


def test_view_shows_the_source_beside_the_result(humanoid, walk, cli):
    write_actor("actor.bvh", humanoid, walk)
    cli("motion", "view", "actor.bvh", "-o", "both.mp4", "--seconds", "0.1")
    reader = imageio_ffmpeg.read_frames("both.mp4")
    next(reader)
    image = np.frombuffer(next(reader), np.uint8).reshape(480, 640, 3).astype(int)
    red = (image[..., 0] > 120) & (image[..., 1] < 60)
    blue = image[..., 2] - image[..., 0] > 60
    assert np.nonzero(red)[1].mean() < 280 < 360 < np.nonzero(blue)[1].mean()
    assert "http://127.0.0.1" in cli("motion", "view", "actor.bvh", "--seconds", "0.1").err


@pytest.mark.parametrize("kind", ["poselib", "bvh"])
def test_a_take_trains_and_comes_back_whole_from_the_checkpoint(kind, humanoid, tmp_path, cli):
    path = write(kind, tmp_path, humanoid, sway_clip(humanoid))
    options = ["motion_frames=[10,40]", "motion_mirror=True"]
    cli("train", "--headless", f"motion={path}", *options, "num_envs=2", "max_iterations=1")
    stored = load_checkpoint(tmp_path / "runs/take/nn/best.pth").clips
    loaded = load_clips(str(path), humanoid, options=ClipOptions([10, 40], mirror=True))
    assert [len(clip.root_pos) for clip in stored] == [31, 31]
    for a, b in zip(stored, loaded):
        assert a.matches(b)
        assert_close(a.root_pos, b.root_pos, atol=1e-5, rtol=0)
    cli("eval", "runs/take/nn/best.pth", "motion=walk")  # which is too short for those frames

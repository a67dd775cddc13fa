"""Clips that retargeting or repair could wreck: other rigs, hard poses, climbs and wrong travel."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import read_clip
from motion_files import poses, write, write_actor
from torch.testing import assert_close

from amp_isaac import files, rotations
from amp_isaac.character.model import load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.audit.faults import LIMITS, find_faults
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.skeletons import DOG
from amp_isaac.mocap.load import import_file, load_clips
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.repair.steps import calibration_frames, repaired
from amp_isaac.mocap.retarget.anatomy import find_anatomy
from amp_isaac.mocap.retarget.solve import retarget
from amp_isaac.mocap.take import Skeleton, Take, take_of
from amp_isaac.motion.clip import Clip

X, Y, Z = torch.eye(3)
NO_MAPPING = MappingFile()
ARMS, LEGS = ("Arm", "ForeArm", "Hand"), ("UpLeg", "Leg", "Foot")


@pytest.fixture(scope="module")
def walk(humanoid):
    """Three seconds of the bundled walk, which do not loop."""
    c = read_clip("walk", humanoid).sample(torch.arange(91) / 30)
    return Clip("walk", 30.0, False, c.root_pos, c.root_quat, c.joint_pos)


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("amp_isaac"), "propagate", True)
    caplog.set_level(logging.INFO, "amp_isaac")
    return caplog


def velocity(clip):
    return (clip.root_pos[-1] - clip.root_pos[0])[:2] / clip.duration


def turn(axis, degrees):
    return rotations.from_rotation_vector(
        torch.as_tensor(degrees).float().deg2rad()[..., None] * axis
    )


def standing(humanoid, frames, fps=30.0):
    root = torch.tensor([0, 0, 0.882]).repeat(frames, 1)
    return Clip("", fps, False, root, turn(Z, torch.zeros(frames)), torch.zeros(frames, 28))


def with_arm(humanoid, shoulder, elbow, size, fps=30.0, loop=False):
    """A take that stands, and turns its left shoulder and elbow. At a size of 1 it is copied."""
    own = take_of(standing(humanoid, len(shoulder), fps), humanoid)
    local, names = own.quat.clone(), own.skeleton.names
    local[:, names.index("left_upper_arm")] = shoulder
    local[:, names.index("left_lower_arm")] = turn(-Y, elbow)
    skeleton = replace(own.skeleton, offsets=size * own.skeleton.offsets)
    return Take.from_local(skeleton, fps, loop, local, {0: size * own.pos[:, 0]})


def errors_of(fitted, character):
    return fitted.correspondence.bone_errors(*poses(character, fitted.clip)).rad2deg()


def top_speed(clip):
    return clip.joint_pos.diff(dim=0).abs().max() * clip.fps


@pytest.mark.parametrize(("size", "fps"), [(1.0, 30.0), (1.2, 30.0), (1.2, 120.0)])
def test_an_arm_that_rises_at_the_side_and_falls_in_front_stays_near(humanoid, size, fps):
    time = torch.arange(round(3 * fps) + 1) / fps
    up, over, down = (turn(a, d) for a, d in ((X, 170.0), (-Y, 170.0), (-Y, 60.0)))
    shares = [(time - start).clamp(0, 1)[:, None] for start in range(3)]
    shoulder = turn(X, 0 * time)
    for key, share in zip((up, over, down), shares):
        shoulder = rotations.slerp(shoulder, key, share)
    fitted = retarget(with_arm(humanoid, shoulder, 70.0, size, fps), "", humanoid, NO_MAPPING)
    clip = repaired(fitted.clip, humanoid, ground=True, pin=True)
    assert errors_of(replace(fitted, clip=clip), humanoid).max() < 25
    assert top_speed(clip) < 8.1


@pytest.mark.parametrize("size", [1.0, 1.2])
def test_a_shoulder_past_its_limit_moves_neither_elbow_nor_waist_and_is_reported(humanoid, size):
    across = 70 * torch.sin(torch.linspace(0, math.pi, 61))  # through the chest
    bend = torch.linspace(100, 140, 61)
    fitted = retarget(with_arm(humanoid, turn(-X, across), bend, size), "", humanoid, NO_MAPPING)
    clip = repaired(fitted.clip, humanoid, ground=True, pin=True)
    elbow = clip.joint_pos[:, humanoid.joint_names.index("left_elbow")].rad2deg()
    assert_close(-elbow, bend, atol=0.5, rtol=0)
    assert clip.joint_pos[:, :3].abs().max() < 0.02
    assert top_speed(clip) < 8.1

    figures, places = find_faults(clip, humanoid, 100, fitted.correspondence)
    off = (errors_of(replace(fitted, clip=clip), humanoid) > 30).any(-1).nonzero()[:, 0] + 100
    assert 30 < figures["off_source_deg"] < 51
    assert places["off_source_deg"].startswith("left_")
    assert places["off_source_deg"].endswith(f"frames {off[0]}-{off[-1]}")


@pytest.mark.parametrize("loop", [False, True])
def test_a_full_arm_circle_has_no_jump(humanoid, loop):
    circle = turn(-Y, torch.linspace(0, 360, 121))
    take = with_arm(humanoid, circle, 5.0, 1.2, loop=loop)
    fitted = retarget(take, "", humanoid, NO_MAPPING)
    clip = repaired(fitted.clip, humanoid, ground=True, pin=True)
    assert top_speed(clip) < 8.5
    assert errors_of(replace(fitted, clip=clip), humanoid).max() < 30


def test_a_robots_own_angles_that_are_clamped_far_are_reported(humanoid, walk, tmp_path, said):
    angles = walk.joint_pos.clone()
    angles[40:50, humanoid.joint_names.index("left_elbow")] = math.radians(45)
    path = write("gmr", tmp_path, humanoid, replace(walk, joint_pos=angles))
    load_clips(str(path), humanoid, options=ClipOptions([20, 70]))
    assert "off its source's pose 45 deg (left_lower_arm, frames 40-49)" in said.text


def test_a_hip_that_passes_its_gimbal_lock_does_not_jump(humanoid):
    own, time = take_of(standing(humanoid, 61), humanoid), torch.linspace(0, 1, 61)
    local, names = own.quat.clone(), own.skeleton.names
    # The thigh is drawn up sideways, as in a low crawl, to beyond the horizontal.
    local[:, names.index("left_thigh")] = rotations.multiply(turn(-Y, 5.0), turn(X, 130 * time))
    local[:, names.index("left_shin")] = turn(Y, 100.0)
    skeleton = replace(own.skeleton, offsets=1.2 * own.skeleton.offsets)
    take = Take.from_local(skeleton, 30.0, False, local, {0: 1.2 * own.pos[:, 0]})
    assert top_speed(retarget(take, "", humanoid, NO_MAPPING).clip) < 8.1


def test_an_animal_that_rears_up_still_has_four_legs(humanoid):
    quadruped = load_character("quadruped")
    local = turn(Y, torch.zeros(10, len(DOG.names)))
    local[:, 0] = turn(-Y, 60.0)
    take = Take.from_local(DOG, 30.0, False, local, {0: 0.6 * Z})
    pitch = rotations.to_rotation_vector(retarget(take, "", quadruped, NO_MAPPING).clip.root_quat)
    assert_close(pitch[:, 1].rad2deg(), torch.full((10,), -60.0), atol=6, rtol=0)
    with pytest.raises(ClipError, match="moves on four legs"):
        retarget(take, "", humanoid, NO_MAPPING)


def swap_names(path, parts):
    text = Path(path).read_text()
    for part in parts:
        left, right = f":Left{part}\n", f":Right{part}\n"
        text = text.replace(left, "@").replace(right, left).replace("@", right)
    Path(path).write_text(text)
    return path


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("parts", "words"), [(ARMS + LEGS, "legs and arms"), (ARMS, "arms"), (LEGS, "legs"), ((), "")]
)
def test_swapped_sides_are_found_from_the_motion(humanoid, walk, said, parts, words, backward):
    clip = walk.cut(slice(30))
    if backward:
        arrays = (a.flip(0) for a in (clip.root_pos, clip.root_quat, clip.joint_pos))
        clip = Clip("", 30.0, False, *arrays)
    found = read_clip(swap_names(write_actor("actor.bvh", humanoid, clip), parts), humanoid)
    assert (found.joint_pos - clip.joint_pos).abs().mean() < 0.05
    assert rotations.difference(found.root_quat, clip.root_quat).norm(dim=-1).max() < 0.2
    assert (f"right {words} are named the wrong way" in said.text) == bool(parts)
    assert ("wrong way" in said.text) == bool(parts)


def test_a_mapping_has_the_last_word_on_the_sides(humanoid, walk, said):
    path = swap_names(write_actor("actor.bvh", humanoid, walk.cut(slice(10))), ARMS + LEGS)
    Path("map.yaml").write_text("joints: {left_foot: 'r7:LeftFoot'}")
    read_clip(path, humanoid, mapping="map.yaml")
    assert "its left limbs are r7:LeftUpLeg" in said.text


def legs_only(bones, swings):
    """A pelvis that moves straight ahead on two legs, whose joints swing about y."""
    names, parents, offsets = ["Hips"], [-1], [(0.0, 0, 0)]
    for side, y in (("L", 0.08), ("R", -0.08)):
        names += [f"{side}_{name}" for name in bones]
        parents += [0, *range(len(parents), len(parents) + len(bones) - 1)]
        offsets += [(0, y, 0), *((x, 0, z) for x, z in list(bones.values())[1:])]
    wave = torch.sin(torch.linspace(0, 2 * math.pi, 31))[:, None] * torch.tensor(swings)
    local = turn(Y, torch.cat([0 * wave[:, :1], wave, -wave], 1))
    root = torch.linspace(0, 0.8, 31)[:, None] * X + 0.72 * Z
    return Take.from_local(
        Skeleton(names, parents, torch.tensor(offsets)), 30, False, local, {0: root}
    )


BIRD = {
    "Thigh": (),
    "Calf": (0.14, -0.25),
    "Link": (-0.2, -0.24),
    "Foot": (0.06, -0.22),
    "Toe": (0.12, -0.02),
}
BACKWARD_KNEE = {"Thigh": (), "Calf": (-0.15, -0.35), "Foot": (0.15, -0.35), "Toe": (0.12, -0.02)}


@pytest.mark.parametrize("name", ["trex", "humanoid"])
@pytest.mark.parametrize(
    ("bones", "swings"), [(BIRD, [20, -10, 10, -20, 0]), (BACKWARD_KNEE, [20, -10, -10, 0])]
)
def test_a_leg_of_another_build_walks_straight(name, bones, swings, said):
    character, take = load_character(name), legs_only(bones, swings)
    fitted = retarget(take, "", character, NO_MAPPING)
    assert rotations.yaw(fitted.clip.root_quat).abs().max() < math.radians(5)
    assert "wrong way" not in said.text
    foot = character.body_names.index("left_foot")
    ours = poses(character, fitted.clip)[0][:, foot, 0]
    theirs = fitted.source[:, take.skeleton.names.index("L_Foot"), 0]
    assert_close(ours - ours.mean(), theirs - theirs.mean(), atol=0.05, rtol=0)
    if (name, bones) == ("trex", BIRD):
        assert errors_of(fitted, character).shape[1] == 6
        assert errors_of(fitted, character).max() < 5


# The trunk, then a leg and an arm from the trunk outward. `+` splits the bone before it in two.
RIGS = {
    "smpl": (
        "pelvis spine3 head",
        "*_hip *_knee *_ankle *_foot",
        "*_collar *_shoulder *_elbow *_wrist *_hand",
    ),
    "mixamo": (
        "Hips Spine2 Head",
        "*UpLeg *Leg *Foot *ToeBase",
        "*Shoulder *Arm *ForeArm *Hand *HandIndex1",
    ),
    "unreal": (
        "pelvis spine_03 head",
        "thigh_* calf_* foot_* ball_*",
        "clavicle_* upperarm_* lowerarm_* hand_* index_01_*",
    ),
    "rigify": (
        "DEF-spine DEF-spine.003 DEF-spine.006",
        "DEF-thigh.* +DEF-thigh.*.001 DEF-shin.* +DEF-shin.*.001 DEF-foot.* DEF-toe.*",
        "DEF-shoulder.* DEF-upper_arm.* +DEF-upper_arm.*.001 DEF-forearm.* +DEF-forearm.*.001 "
        "DEF-hand.* DEF-palm.01.*",
    ),
}
SIDES = {"smpl": ("left", "right"), "mixamo": ("Left", "Right"), "unreal": "lr", "rigify": "LR"}


def rigged(humanoid, clip, rig, hangs_from_root=False):
    """The clip on a rig that has a still root, collar bones, toes, fingers and control bones."""
    own = take_of(clip, humanoid)
    pos, quat = (dict(zip(own.skeleton.names, part.unbind(1))) for part in (own.pos, own.quat))
    joints = [("root", -1, 0 * pos["pelvis"], turn(Z, torch.zeros(len(own.pos))))]

    def chain(names, parent, places):
        for name in names.split():
            if name.startswith("+"):
                joints.append((name[1:], parent, (joints[-1][2] + places[0][0]) / 2, joints[-1][3]))
            else:
                joints.append((name, parent, *places.pop(0)))
            parent = len(joints) - 1

    trunk, leg, arm = RIGS[rig]
    chain(trunk, 0, [(pos[b], quat[b]) for b in ("pelvis", "torso", "head")])
    for side, word in zip(("left", "right"), SIDES[rig]):
        bodies = ("thigh", "shin", "foot", "upper_arm", "lower_arm", "hand")
        places = [(pos[f"{side}_{b}"], quat[f"{side}_{b}"]) for b in bodies]
        toe, finger = (
            (at + rotations.rotate(q, offset), q)
            for (at, q), offset in ((places[2], 0.13 * X - 0.05 * Z), (places[5], -0.08 * Z))
        )
        collar = ((places[3][0] + 2 * pos["head"]) / 3, quat["torso"])
        chain(leg.replace("*", word), 0 if hangs_from_root else 1, [*places[:3], toe])
        chain(arm.replace("*", word), 2, [collar, *places[3:], finger])
        if rig in ("unreal", "rigify"):
            chain({"unreal": f"ik_foot_{word}", "rigify": f"ORG-foot.{word}"}[rig], 0, [places[2]])
    names, parents, at, turned = zip(*joints)
    at, turned = torch.stack(at, 1), torch.stack(turned, 1)
    offsets = rotations.rotate(rotations.inverse(turned[0, parents]), at[0] - at[0, parents])
    return Take(Skeleton(names, parents, offsets), clip.fps, False, at, turned)


@pytest.mark.parametrize(("rig", "hangs"), [*((rig, False) for rig in RIGS), ("rigify", True)])
def test_the_usual_rigs_are_understood(humanoid, walk, rig, hangs):
    clip = walk.cut(slice(30))
    take = rigged(humanoid, clip, rig, hangs)
    anatomy, names = find_anatomy(take, NO_MAPPING), take.skeleton.names
    trunk, leg, arm = (
        [name.replace("*", SIDES[rig][0]) for name in part.split() if name[0] != "+"]
        for part in RIGS[rig]
    )
    foot, hand = anatomy.limbs["left_foot"], anatomy.limbs["left_hand"]
    assert [names[j] for j in (anatomy.pelvis, anatomy.head)] == trunk[::2]
    assert [names[j] for j in (foot.base, foot.middle, foot.end, foot.toe)] == leg
    assert [names[j] for j in (hand.base, hand.middle, hand.end)] == arm[1:4]
    fitted = retarget(take, "", humanoid, NO_MAPPING).clip
    assert (poses(humanoid, fitted)[0] - poses(humanoid, clip)[0]).norm(dim=-1).mean() < 0.03


def test_someone_who_crawls_flat_is_not_on_their_side(humanoid):
    clip = standing(humanoid, 30)
    clip = replace(
        clip, root_quat=turn(Y, 90.0).repeat(30, 1), root_pos=0.1 * Z + 0 * clip.root_pos
    )
    for joint, angle in (("left_shoulder_x", 1.2), ("right_shoulder_x", -1.2), ("left_hip_x", 0.5)):
        clip.joint_pos[:, humanoid.joint_names.index(joint)] = angle
    # Along x, with the right hand at the edge of the capture volume, which looks like a floor.
    heading = turn(Z, 90.0)
    clip = replace(
        clip,
        root_quat=rotations.multiply(heading, clip.root_quat),
        root_pos=clip.root_pos + 0.68 * X,
    )
    found = read_clip(write_actor("actor.bvh", humanoid, clip), humanoid)
    heights = poses(humanoid, found)[0][0, :, 2]
    assert heights.max() - heights.min() < 0.15


@pytest.mark.parametrize("scheme", [{}, {"seed": 1, "up": "z", "unit": 1}])
def test_the_correspondence_leads_back_to_the_file(humanoid, walk, scheme):
    fitted = import_file(Path(write_actor("actor.bvh", humanoid, walk, **scheme)), humanoid).fitted
    match, (pos, quat) = fitted.correspondence, poses(humanoid, fitted.clip)
    names = {humanoid.body_names[b]: match.take.skeleton.names[j] for b, j in match.joints.items()}
    assert len(names) == 13
    assert [names[b] for b in ("pelvis", "torso", "left_shin")] == [
        "r7:Hips",
        "r7:Spine",
        "r7:LeftLeg",
    ]
    assert_close(match.scale * match.take.pos[:, 0] + match.shift, pos[:, 0], atol=0.01, rtol=0)
    assert len(match.alignments) == 4  # the pelvis, the head and the feet
    for body, alignment in match.alignments.items():
        driven = rotations.multiply(match.take.quat[:, match.joints[body]], alignment)
        assert rotations.difference(driven, quat[:, body]).norm(dim=-1).mean() < math.radians(2)


@pytest.mark.parametrize("held", [1, 4, 45])
def test_a_t_pose_is_dropped_however_long_it_is_held(humanoid, walk, held):
    pose = standing(humanoid, held + 1)
    pose.joint_pos[:, [6, 10]] = torch.tensor([-1.5, 1.5])
    start, rest = (poses(humanoid, clip)[0] for clip in (pose, walk))
    start = start[1:]
    jitter = 0.002 * torch.randn(start.shape, generator=torch.Generator().manual_seed(0))
    assert calibration_frames(torch.cat([start + jitter, rest]), "") == held
    assert calibration_frames(torch.cat([rest[:1].repeat(held, 1, 1), rest]), "") == 0
    assert calibration_frames(start.repeat(9, 1, 1), "") == 0


@pytest.mark.parametrize(("factor", "pace"), [(0, 1), (0, 0.3), (0.6, 1), (1.4, 1), (1.8, 0.5)])
def test_the_root_travels_as_the_legs_walk(humanoid, walk, tmp_path, factor, pace):
    walk = replace(walk, fps=30.0 * pace)
    scaled = replace(walk, root_pos=walk.root_pos * torch.tensor([factor, factor, 1]))
    (clip,) = load_clips(str(write("gmr", tmp_path, humanoid, scaled)), humanoid)
    assert (velocity(clip) - velocity(walk)).norm() < 0.06 * velocity(walk).norm()
    assert find_faults(clip, humanoid)[0]["skating_mps"] < LIMITS["skating_mps"][1]


def test_a_walk_on_the_spot_that_turns_goes_round(humanoid, walk):
    heading = turn(Z, torch.linspace(0, 180, 91))
    spot = replace(
        walk, root_pos=walk.root_pos * Z, root_quat=rotations.multiply(heading, walk.root_quat)
    )
    across = repaired(spot, humanoid, ground=True, pin=True).root_pos[-1, :2]
    diameter = 2 * velocity(walk).norm() * walk.duration / math.pi
    assert float(across.norm()) == pytest.approx(float(diameter), rel=0.15)


def test_a_body_that_is_dragged_keeps_its_travel_and_is_reported(humanoid):
    clip = standing(humanoid, 90)
    clip.root_pos[:, 0] = (torch.arange(90) - 30).clamp(0, 20) * 0.02
    fixed = repaired(clip, humanoid, ground=True, pin=True)
    assert (velocity(fixed) - velocity(clip)).norm() < 0.01
    figures, places = find_faults(fixed, humanoid, first_frame=10)
    assert figures["sliding_s"] == pytest.approx(0.7, abs=0.1)
    assert places["sliding_s"] == "frames 40-60"


@pytest.mark.parametrize(("frames", "fps"), [(2, 1.0), (2, 10_000.0), (3, 2.0), (600, 1000.0)])
def test_the_shortest_slowest_and_fastest_clips_go_through(humanoid, frames, fps):
    shoulder = turn(-X, torch.linspace(0, 70, frames))
    fitted = retarget(with_arm(humanoid, shoulder, 70.0, 1.2, fps), "", humanoid, NO_MAPPING)
    clip = repaired(fitted.clip, humanoid, ground=True, pin=True)
    figures, _ = find_faults(clip, humanoid, 0, fitted.correspondence)
    assert len(clip.root_pos) == frames
    assert all(map(math.isfinite, figures.values()))


def climbing(walk, height, down=False):
    rise = height * ((torch.arange(91) - 20) / 30).clamp(0, 1)
    return replace(walk, root_pos=walk.root_pos + (height - rise if down else rise)[:, None] * Z)


@pytest.mark.parametrize(("height", "down"), [(0.6, False), (0.6, True), (0.17, False)])
def test_a_climb_keeps_its_lowest_level_on_the_ground_and_is_reported(humanoid, walk, height, down):
    source = climbing(walk, height, down)
    (clip,) = load_clips(write_actor("actor.bvh", humanoid, source), humanoid)
    assert_close(clip.root_pos[[0, -1], 2], source.root_pos[[0, -1], 2], atol=0.02, rtol=0)
    figures, places = find_faults(clip, humanoid)
    assert figures["climbing_m"] == pytest.approx(height, abs=0.03)
    assert figures["floating_m"] < 0.02
    assert "frames 0-" in places["climbing_m"] if down else places["climbing_m"].endswith("-90")


def test_a_climb_cannot_loop(humanoid, walk):
    with pytest.raises(ClipError, match=r"climbs by 0\.6"):
        repaired(replace(climbing(walk, 0.6), loop=True), humanoid, ground=True, pin=True)


def test_a_high_jump_is_no_climb(humanoid):
    clip = standing(humanoid, 240, fps=120.0)
    flight = (torch.arange(240) / 120 - 0.4).clamp(0, 1.2)
    clip.root_pos[:, 2] += 9.81 / 2 * flight * (1.2 - flight)
    assert find_faults(clip, humanoid)[0]["climbing_m"] == 0


@pytest.mark.parametrize(
    ("edits", "scale"),
    [
        ({'armature="0.03"': 'armature="0.02"'}, 1),
        ({"-0.422": "-0.28", '-0.41"': '-0.27"', "-0.365": "-0.23", "-0.345": "-0.21"}, 0.66),
        ({'axis="0 1 0" range="-5 160"': 'axis="0 -1 0" range="-160 5"'}, 1),
        ({'shin" pos="0 0 -0.422"': 'shin" pos="0.211 0 -0.365"'}, 1),
    ],
    ids=["alike", "short legs", "other axes", "other zero pose"],
)
def test_a_bundled_clip_fits_another_build_with_the_same_joints(humanoid, edits, scale):
    bundled = files.bundled(files.CHARACTERS, ".yaml")["humanoid"]
    model = bundled.with_suffix(".xml").read_text()
    for old, new in edits.items():
        assert old in model
        model = model.replace(old, new)
    Path("humanoid.xml").write_text(model)
    Path("other.yaml").write_text(bundled.read_text())
    other = load_character("other.yaml")
    (clip,), (own,) = load_clips("walk", other), load_clips("walk", humanoid)
    assert float(velocity(clip).norm() / velocity(own).norm()) == pytest.approx(scale, rel=0.03)
    assert find_faults(clip, other)[0]["skating_mps"] < LIMITS["skating_mps"][1]
    assert torch.equal(clip.joint_pos, own.joint_pos) == ('armature="0.03"' in edits)

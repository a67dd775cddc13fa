"""Third-party clips and robots, where they are at hand."""

import importlib.util
from pathlib import Path

import pytest
import torch
from helpers import CPU, MOCAP, needs_mocap, read_clip
from motion_files import poses
from scipy import ndimage

from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import load_character
from amp_isaac.env.reference import Reference
from amp_isaac.errors import ClipError
from amp_isaac.mocap import formats
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.load import load_clips

pytestmark = needs_mocap
OURS = "*_upper_arm *_lower_arm *_hand *_thigh *_shin *_foot"
# The source's limbs, its axes as ours, and its unit in metres: none of them worked out.
SOURCES = {
    "cmu": ("*Arm *ForeArm *Hand *UpLeg *Leg *Foot", ("Left", "Right"), [2, 0, 1], 0.0564),
    "bandai": ("UpperArm_* LowerArm_* Hand_* UpperLeg_* LowerLeg_* Foot_*", "LR", [2, 0, 1], 0.01),
}
HUMAN = ["bvh/cmu*", "bvh/bandai*", "deepmimic/humanoid3d_*", "poselib/*", "isaaclab/*"]


def limbs(pos, names, pattern, sides=("left", "right")):
    """[frames, side, arm or leg, 3 joints, 3]."""
    joints = [names.index(name.replace("*", side)) for side in sides for name in pattern.split()]
    return pos[:, joints].unflatten(1, (2, 2, 3))


def assert_follows(source, result, fps):
    bones = torch.cosine_similarity(source.diff(dim=3), result.diff(dim=3), dim=-1)
    assert bones.clamp(-1, 1).acos().rad2deg().mean() <= 10
    theirs, ours = source[:, :, 1, 2], result[:, :, 1, 2]
    is_low = theirs[1:, :, 2] < theirs[..., 2].quantile(0.05) + 0.03
    planted = is_low & (theirs.diff(dim=0).norm(dim=-1) * fps < 0.2)
    for foot in range(2):
        speed = ours[:, foot].diff(dim=0).norm(dim=-1) * fps
        for (run,) in ndimage.find_objects(ndimage.label(planted[:, foot].numpy())[0]):
            assert (run.stop - run.start) / fps < 0.1 or speed[run].mean() < 0.05


def assert_on_the_ground(character, clip):
    heights = ball_bottoms(character, *poses(character, clip))[..., 2]
    on_feet = torch.isin(character.ball_body, torch.tensor(character.roles["foot"]))
    assert -0.01 <= heights[:, on_feet].min() <= 0.01
    assert torch.equal(clip.joint_pos, clip.joint_pos.clamp(*character.joint_range.T))


@pytest.mark.parametrize(
    "path", [p for g in HUMAN for p in sorted(MOCAP.glob(g))], ids=lambda p: p.name
)
def test_a_human_clip_imports_with_no_options(humanoid, path):
    (clip,) = load_clips(str(path), humanoid)
    take = formats.read(path, humanoid, MappingFile()).motion
    pattern, sides, axes, unit = SOURCES.get(
        path.stem.split("_")[0], (OURS, ("left", "right"), [0, 1, 2], 1)
    )
    dropped = int(path.stem.startswith("cmu"))  # its T-pose
    source = limbs(unit * take.pos[dropped:, :, axes], take.skeleton.names, pattern, sides)
    assert_follows(source, limbs(poses(humanoid, clip)[0], humanoid.body_names, OURS), clip.fps)
    assert_on_the_ground(humanoid, clip)


@pytest.mark.parametrize(
    "copies",
    [
        ("deepmimic/humanoid3d_backflip.txt", "poselib/amp_humanoid_backflip.npy"),
        ("isaaclab/humanoid_walk.npz", "poselib/amp_humanoid_walk.npy"),
    ],
)
def test_two_copies_of_one_take_agree(humanoid, copies):
    clips = [
        load_clips(str(MOCAP / path), humanoid)[0]
        if "walk" in path
        else read_clip(MOCAP / path, humanoid)
        for path in copies
    ]
    a, b = (poses(humanoid, clip)[0] for clip in clips)
    assert (a - b).norm(dim=-1).max() < 0.01


def test_the_g1_takes_its_own_clip_and_a_human_one(cli):
    cli("character", "new", MOCAP.parent / "robots/g1.xml", "-o", "g1.yaml")
    g1, path = load_character("g1.yaml"), MOCAP / "g1/walk1_subject1.csv"
    links = "shoulder_roll elbow wrist_pitch hip_roll knee ankle_roll"
    pattern = " ".join(f"*_{name}_link" for name in links.split())
    raw, (clip,) = read_clip(path, g1), load_clips(str(path), g1)
    assert_follows(*(limbs(poses(g1, c)[0], g1.body_names, pattern) for c in (raw, clip)), 30)
    assert_on_the_ground(g1, clip)
    assert_on_the_ground(g1, *load_clips(str(MOCAP / "bvh/bandai_walk.bvh"), g1))


@pytest.mark.skipif(not importlib.util.find_spec("pybullet_data"), reason="no [mocap] extra")
def test_dog_and_a1_clips_import_onto_pybullets_a1(cli):
    data = Path(importlib.util.find_spec("pybullet_data").origin).parent
    cli("character", "new", data / "a1/a1.urdf", "-o", "a1.yaml")
    a1, paths = load_character("a1.yaml"), [*MOCAP.glob("a1/*"), *MOCAP.glob("*/dog*")]
    assert len(paths) == 7
    assert a1.body_mass.sum() == pytest.approx(12.5, abs=0.1)
    for path in paths:
        (clip,) = load_clips(str(path), a1)
        assert_on_the_ground(a1, clip)
        assert 0.2 < clip.root_pos[:, 2].median() < 0.38, path


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("deepmimic/dog3d_trot.txt", "four legs"),
        ("bvh/dog_walkrun.bvh", "four legs"),
        ("g1/walk1_subject1.csv", "29 joints, and humanoid has 28"),
        ("deepmimic/skeleton_humanoid3d.txt", "lacks frames"),
    ],
)
def test_what_cannot_go_on_the_humanoid_is_refused(humanoid, path, message):
    with pytest.raises(ClipError, match=message):
        load_clips(str(MOCAP / path), humanoid)


def test_the_go2_stands_on_its_feet_and_not_on_its_shins(cli):
    cli("character", "new", MOCAP.parent / "robots/unitree/go2.xml", "-o", "go2.yaml")
    go2 = load_character("go2.yaml")
    clips = load_clips(str(MOCAP / "a1/trot0.txt"), go2)
    assert go2.body_offset[go2.roles["foot"], 2].tolist() == pytest.approx([-0.213] * 4)
    assert Reference(clips, go2, 2, 30, CPU).ground_bodies == go2.roles["foot"]

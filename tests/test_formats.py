"""The readers, on files written here and on real ones; and sets and folders of them."""

import importlib.util
import json
import math
from collections import OrderedDict

import numpy as np
import pytest
import torch
from helpers import MOCAP, RunsCode, needs_mocap, sway_clip
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses
from amp_isaac.errors import ClipError
from amp_isaac.motion.formats import native, readers
from amp_isaac.motion.loading import load_clips, read_clip
from amp_isaac.run.checkpoint import load_checkpoint


def write_deepmimic(path, character, clip, **extra):
    def y_up(v):
        return torch.stack([v[..., 0], v[..., 2], -v[..., 1]], -1)

    columns = [torch.full((len(clip.root_pos), 1), 1 / clip.fps), y_up(clip.root_pos)]
    limbs = ["thigh", "shin", "foot", "upper_arm", "lower_arm"]
    local = local_quats(character, clip)
    for name in [
        "pelvis",
        "torso",
        "head",
        *(f"{s}_{b}" for s in ("right", "left") for b in limbs),
    ]:
        body = character.body_names.index(name)
        joints, quat = character.joints_of(body), local[:, body]
        is_hinge = len(joints) == 1
        columns.append(
            -clip.joint_pos[:, joints]
            if is_hinge
            else torch.cat([quat[:, :1], y_up(quat[:, 1:])], -1)
        )
    frames = torch.cat(columns, -1)
    frames[-1, 0] = 0
    path.write_text(json.dumps({"Loop": "none", "Frames": frames.tolist(), **extra}, indent=1))


def write_poselib(path, character, clip, is_local=True, bones=None):
    def wrapped(array):
        return {"arr": np.asarray(array), "context": {"dtype": "float32"}}

    world = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)[1]
    tree = OrderedDict(
        node_names=character.body_names,
        parent_indices=wrapped(character.body_parent),
        local_translation=wrapped((character.body_offset if bones is None else bones).numpy()),
    )
    quats = local_quats(character, clip) if is_local else world
    motion = OrderedDict(
        rotation=wrapped(quats[..., [1, 2, 3, 0]].numpy()),
        root_translation=wrapped(clip.root_pos.numpy()),
        skeleton_tree=tree,
        is_local=is_local,
        fps=np.float64(clip.fps),
    )
    np.save(path, motion)


def local_quats(character, clip):
    world = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)[1]
    local = rotations.multiply(rotations.inverse(world[:, character.body_parent]), world)
    local[:, 0] = world[:, 0]
    return local


WRITERS = {
    ".txt": write_deepmimic,
    ".npy": write_poselib,
    ".npz": lambda path, character, clip: native.write(path, clip, character),
}
each_format = pytest.mark.parametrize("suffix", readers())


def assert_same_motion(a, b):
    assert (a.fps, a.loop) == (pytest.approx(b.fps), b.loop)
    assert_close(a.root_pos, b.root_pos, atol=1e-5, rtol=0)
    assert_close(a.joint_pos, b.joint_pos, atol=1e-4, rtol=0)
    assert rotations.difference(a.root_quat, b.root_quat).abs().max() < 1e-4


def rewrite(path, **changes):
    with np.load(path) as archive:
        data = dict(archive)
    np.savez(path, **{**data, **{key: change(data[key]) for key, change in changes.items()}})


@each_format
def test_a_written_clip_reads_back(suffix, humanoid, tmp_path):
    clip, path = sway_clip(humanoid, 60.0), tmp_path / f"take{suffix}"
    low, high = humanoid.joint_range.T
    clip.joint_pos.copy_(low + (high - low) * (0.5 + 4 * (clip.joint_pos - clip.joint_pos.mean(0))))
    WRITERS[suffix](path, humanoid, clip)
    assert_same_motion(read_clip(path, humanoid), clip)


@each_format
def test_a_clip_trains_and_comes_back_whole_from_the_checkpoint(suffix, humanoid, tmp_path, cli):
    WRITERS[suffix](tmp_path / f"take{suffix}", humanoid, sway_clip(humanoid))
    cli("train", "--headless", f"motion=take{suffix}", "num_envs=2", "max_iterations=1")
    (stored,) = load_checkpoint(tmp_path / "runs/take/nn/best.pth").clips
    assert_same_motion(stored, *load_clips(f"take{suffix}", humanoid))


@each_format
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_an_empty_or_truncated_file_is_named_as_such(suffix, kept, humanoid, tmp_path):
    path = tmp_path / f"take{suffix}"
    WRITERS[suffix](path, humanoid, sway_clip(humanoid))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(
        ClipError, match=f"take{suffix}: the file is {'truncated' if kept else 'empty'}"
    ):
        read_clip(path, humanoid)


@each_format
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("field", ["root_pos", "root_quat", "joint_pos"])
def test_a_non_finite_value_is_located(suffix, value, field, humanoid, tmp_path):
    clip, path = sway_clip(humanoid), tmp_path / f"take{suffix}"
    getattr(clip, field)[7, 1] = value
    WRITERS[suffix](path, humanoid, clip)
    with pytest.raises(ClipError, match="non-finite value in frame 7"):
        read_clip(path, humanoid)


def test_a_pickle_that_would_run_code_is_refused(humanoid, tmp_path, clip_file):
    trace = tmp_path / "ran"
    np.save("evil.npy", {"rotation": RunsCode(trace)})
    rewrite(clip_file, root_pos=lambda _: np.array([RunsCode(trace)]))
    with pytest.raises(ClipError, match="would run code"):
        load_clips("evil.npy", humanoid)
    with pytest.raises(ClipError, match="pickle"):
        load_clips(str(clip_file), humanoid)
    assert not trace.exists()


def test_a_pickle_cannot_make_an_array_of_pointers(humanoid):
    class Forged:
        def __reduce__(self):
            return np.ndarray, ((1,), np.dtype("O"), b"\x08" * 8)

    np.save("forged.npy", {"rotation": Forged()})
    with pytest.raises(ClipError, match="damaged"):
        load_clips("forged.npy", humanoid)


def test_native_joints_are_bound_by_name(humanoid, clip_file):
    rewrite(clip_file, joint_names=lambda names: names[::-1], joint_pos=lambda q: q[:, ::-1])
    assert_same_motion(read_clip(clip_file, humanoid), sway_clip(humanoid))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": lambda _: 2}, "format version is 2"),
        ({"fps": lambda _: 0}, "frame rate is 0"),
        ({"fps": lambda _: 1 / 30}, "frames a second"),
        ({"loop": lambda _: "False"}, "not a boolean"),
        ({"joint_pos": lambda q: q[1:]}, r"joint_pos has the shape \(60, 28\), not \(61, 28\)"),
        ({"joint_pos": np.degrees}, "in radians"),
        ({"root_pos": lambda p: 100 * p}, "in metres"),
        ({"root_quat": lambda q: 0 * q}, "zero length"),
        ({"joint_names": lambda names: ["tail", *names[1:]]}, "tail, waist_y"),
    ],
)
def test_a_faulty_native_clip_is_explained(humanoid, clip_file, changes, message):
    rewrite(clip_file, **changes)
    with pytest.raises(ClipError, match=message):
        load_clips(str(clip_file), humanoid)


def test_poselib_in_world_rotations(humanoid, tmp_path):
    write_poselib(tmp_path / "take.npy", humanoid, sway_clip(humanoid), is_local=False)
    assert_same_motion(read_clip(tmp_path / "take.npy", humanoid), sway_clip(humanoid))


def test_poselib_on_another_zero_pose_is_refused(humanoid, tmp_path):
    bones = humanoid.body_offset.clone()
    bones[humanoid.body_names.index("left_lower_arm")] = torch.tensor([0, 0.275, 0])  # a T-pose
    write_poselib(tmp_path / "take.npy", humanoid, sway_clip(humanoid), bones=bones)
    with pytest.raises(ClipError, match="bone to left_lower_arm"):
        read_clip(tmp_path / "take.npy", humanoid)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_deepmimic_as_windows_saves_it(humanoid, tmp_path, encoding):
    path = tmp_path / "TAKE.TXT"
    write_deepmimic(path, humanoid, sway_clip(humanoid), Loop="wrap")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert_same_motion(read_clip(path, humanoid), sway_clip(humanoid, loop=True))


def test_deepmimic_frames_keep_their_own_durations(humanoid, tmp_path):
    path = tmp_path / "take.txt"
    write_deepmimic(path, humanoid, sway_clip(humanoid))
    data = json.loads(path.read_text())
    del data["Frames"][10:20]
    data["Frames"][9][0] = 11 / 30
    path.write_text(json.dumps(data))
    clip = read_clip(path, humanoid)
    assert clip.duration == pytest.approx(2)
    assert_close(clip.root_pos[:, 0], torch.linspace(0, 1, 51))


def test_folders_and_sets(humanoid, tmp_path):
    folder = tmp_path / "takes"
    native.write(folder / "a.npz", sway_clip(humanoid, seconds=1), humanoid)
    write_deepmimic(folder / "b.txt", humanoid, sway_clip(humanoid, seconds=3))
    (folder / "._b.txt").write_text("what macOS leaves behind")
    (folder / "set.yaml").write_text(
        "motions: [{file: a.npz, weight: 5}, {file: b.txt, weight: 2}]"
    )
    for motion, weights in [("takes", [1, 3]), ("takes/set.yaml", [5, 2])]:
        clips = load_clips(motion, humanoid)
        assert [clip.name for clip in clips] == ["a", "b"]
        assert [clip.weight for clip in clips] == pytest.approx(weights)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a set must read"),
        ("motions: []", "lists no motions"),
        ("motions: [{file: gone.npz}]", "gone.npz: no such file"),
        ("motions: [{file: sway.npz, wieght: 1}]", "unknown key 'wieght'"),
        ("motions: [{file: sway.npz, weight: -1}]", "weights must be"),
        ("motions: [{file: sway.npz, weight: 1}, {file: sway.npz}]", "every motion a weight"),
    ],
)
def test_a_faulty_set_is_explained(humanoid, clip_file, tmp_path, text, message):
    (tmp_path / "set.yaml").write_text(text)
    with pytest.raises(ClipError, match=message):
        load_clips("set.yaml", humanoid)


@pytest.mark.skipif(not importlib.util.find_spec("pybullet_data"), reason="no [mocap] extra")
def test_the_mocap_extra_names_deepmimics_clips(humanoid):
    (walk,) = load_clips("deepmimic/walk", humanoid)
    assert (walk.loop, walk.duration) == (True, pytest.approx(1.267, abs=0.01))
    with pytest.raises(ClipError, match="spinkick"):
        load_clips("deepmimic/wlak", humanoid)


def test_without_the_mocap_extra_the_error_says_what_to_install(humanoid, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ClipError, match=r"\[mocap\] extra"):
        load_clips("deepmimic/walk", humanoid)


@needs_mocap
def test_every_real_humanoid_clip_loads_without_a_jump(humanoid):
    paths = [*MOCAP.glob("deepmimic/humanoid3d_*"), *MOCAP.glob("poselib/*")]
    assert len(paths) >= 21
    for path in paths:
        (clip,) = load_clips(str(path), humanoid)
        assert clip.joint_pos.diff(dim=0).abs().max() * clip.fps <= 40.01, path


@needs_mocap
def test_the_two_real_copies_of_the_back_flip_agree(humanoid):
    paths = ["deepmimic/humanoid3d_backflip.txt", "poselib/amp_humanoid_backflip.npy"]
    clips = [read_clip(MOCAP / path, humanoid) for path in paths]
    a, b = (body_poses(humanoid, c.root_pos, c.root_quat, c.joint_pos)[0] for c in clips)
    assert (a - b).norm(dim=-1).max() < 0.01


@needs_mocap
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("deepmimic/dog3d_trot.txt", "has 84 values"),
        ("a1/trot0.txt", "has 61 values"),
        ("deepmimic/skeleton_humanoid3d.txt", "no `Frames`"),
        ("isaaclab/humanoid_walk.npz", "not an amp_isaac clip"),
        ("bvh/cmu_01_01.bvh", "unknown kind of clip"),
    ],
)
def test_real_files_of_other_kinds_are_refused(humanoid, path, message):
    with pytest.raises(ClipError, match=message):
        load_clips(str(MOCAP / path), humanoid)

"""The readers, on files written here and on real ones; and sets and folders of them."""

import importlib.util
import json
import math
import pickle
import re
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import RunsCode, read_clip, sway_clip
from motion_files import WRITERS, csv_rows, write, write_deepmimic, write_poselib
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import bvh, containers, native, readers
from amp_isaac.mocap.load import load_clips

each_format = pytest.mark.parametrize("kind", WRITERS)


def assert_same_motion(a, b):
    assert (a.fps, a.loop) == (pytest.approx(b.fps), b.loop)
    assert_close(a.root_pos, b.root_pos, atol=1e-5, rtol=0)
    assert_close(a.joint_pos, b.joint_pos, atol=1e-4, rtol=0)
    assert rotations.difference(a.root_quat, b.root_quat).abs().max() < 1e-4


def rewrite(path, **changes):
    with np.load(path) as archive:
        data = dict(archive)
    np.savez(path, **{**data, **{key: change(data[key]) for key, change in changes.items()}})


def test_the_options_import_alone_and_readers_need_no_repair():
    script = (
        "import sys, amp_isaac.mocap.options; from amp_isaac.mocap.formats import readers; "
        "readers(); assert 'amp_isaac.mocap.repair' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("protocol", [3, 5])
def test_mimickit_frames_may_be_an_array(humanoid, tmp_path, protocol):
    clip = sway_clip(humanoid)
    path = write("mimickit", tmp_path, humanoid, clip)
    content = containers.load(path)
    path.write_bytes(pickle.dumps({**content, "frames": np.array(content["frames"])}, protocol))
    assert_same_motion(read_clip(path, humanoid), clip)


def test_a_pickled_array_with_permuted_axes_reads_back(tmp_path):
    array = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)
    (tmp_path / "take.pkl").write_bytes(pickle.dumps({"array": array}, protocol=5))
    assert np.array_equal(containers.load(tmp_path / "take.pkl")["array"], array)


def test_every_reader_has_a_writer_here():
    names = {reader.__name__.split(".")[-1] for reader in readers()}
    assert names ^ set(WRITERS) == {
        "amp_for_hardware",  # which the tests of robots write
        "holosoma",  # which shares BeyondMimic's reader
    }


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "smpl"])  # another skeleton
@pytest.mark.parametrize("seed", range(5))
def test_any_clip_within_the_joint_ranges_reads_back(kind, seed, humanoid, tmp_path):
    torch.manual_seed(seed)
    clip = sway_clip(humanoid, seconds=0.1 + seed / 2)
    time = torch.arange(len(clip.root_pos))[:, None] / clip.fps
    low, high = humanoid.joint_range.T
    wave = torch.sin(3 * torch.rand(28) * time + 7 * torch.rand(28))
    clip.joint_pos.copy_(low + (high - low) * (0.5 + 0.4 * wave))
    clip.root_quat.copy_(rotations.multiply(rotations.from_yaw(7 * torch.rand(())), clip.root_quat))
    assert_same_motion(read_clip(write(kind, tmp_path, humanoid, clip), humanoid), clip)


@each_format
def test_a_file_damaged_at_random_is_refused_or_still_a_clip(kind, humanoid, tmp_path):
    path = write(kind, tmp_path, humanoid, sway_clip(humanoid, seconds=0.2))
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), []
    for _ in range(30):
        at, noise = random.integers(len(whole)), random.bytes(random.integers(3))
        path.write_bytes(whole[:at] + noise + whole[at + random.integers(1, 40) :])
        try:
            clip = read_clip(path, humanoid)
            assert clip.sample(torch.zeros(1)).pack().isfinite().all()
        except ClipError as error:
            refused.append(str(error))
    assert len(refused) > 10
    assert all(text.startswith(str(path)) and "\n" not in text for text in refused)


@each_format
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_an_empty_or_truncated_file_is_named_as_such(kind, kept, humanoid, tmp_path):
    path = write(kind, tmp_path, humanoid, sway_clip(humanoid))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(
        ClipError, match=f"{path.name}: the file is {'truncated' if kept else 'empty'}"
    ):
        read_clip(path, humanoid)


@each_format
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_non_finite_value_is_located(kind, value, humanoid, tmp_path):
    clip = sway_clip(humanoid)
    clip.root_pos[7, 1] = value
    with pytest.raises(ClipError, match="non-finite value in frame 7"):
        read_clip(write(kind, tmp_path, humanoid, clip), humanoid)


@pytest.mark.parametrize("heading", [0, 1.5, 3.1])
def test_a_root_quaternion_in_the_wrong_order_is_caught(heading, humanoid, tmp_path):
    clip = turned(read_clip("walk", humanoid), heading)
    wrong = replace(clip, root_quat=clip.root_quat[:, [1, 2, 3, 0]])
    path = write("native", tmp_path, humanoid, wrong)
    with pytest.raises(ClipError, match="look like xyzw"):
        read_clip(path, humanoid)
    (tmp_path / "map.yaml").write_text("quaternion: xyzw")
    assert_same_motion(read_clip(path, humanoid, mapping="map.yaml"), clip)


@pytest.mark.parametrize("kind", ["gmr", "asap", "isaac_lab"])
@pytest.mark.parametrize("heading", [0, 1.5, 3.1])
def test_formats_that_come_in_either_order_are_read_in_both(kind, heading, humanoid, tmp_path):
    clip = turned(read_clip("walk", humanoid), heading)
    if kind == "isaac_lab":
        path = write(kind, tmp_path, humanoid, clip)
        rewrite(path, body_rotations=lambda quats: np.roll(quats, -1, -1))
    else:
        path = write(kind, tmp_path, humanoid, replace(clip, root_quat=clip.root_quat.roll(1, -1)))
    assert_same_motion(read_clip(path, humanoid), clip)


@pytest.mark.parametrize("is_local", [True, False])
def test_all_quaternions_in_the_wrong_order_are_caught(humanoid, tmp_path, is_local):
    path = tmp_path / "take.npy"
    write_poselib(path, humanoid, read_clip("walk", humanoid), is_local)
    motion = np.load(path, allow_pickle=True).item()
    motion["rotation"]["arr"] = np.roll(motion["rotation"]["arr"], 1, -1)
    np.save(path, motion)
    with pytest.raises(ClipError, match="look like wxyz"):
        read_clip(path, humanoid)


def turned(clip, heading):
    turn = rotations.from_yaw(torch.tensor(float(heading)))
    pos, quat = rotations.rotate(turn, clip.root_pos), rotations.multiply(turn, clip.root_quat)
    return replace(clip, loop=False, root_pos=pos, root_quat=quat)


def y_up(rows):
    turn = Rotation.from_euler("x", -90, degrees=True)
    return np.c_[
        turn.apply(rows[:, :3]), (turn * Rotation.from_quat(rows[:, 3:7])).as_quat(), rows[:, 7:]
    ]


def table(rows, delimiter=","):
    return "\n".join(delimiter.join(f"{value:.7f}" for value in row) for row in rows)


ROOT_COLUMNS = ["x", "y", "z", "qx", "qy", "qz", "qw"]
TABLES = {
    "windows": lambda rows, names: "\ufeff" + table(rows).replace("\n", "\r\n") + "\r\n,,,\r\n\r\n",
    "tabs": lambda rows, names: table(rows, "\t"),
    "spaces": lambda rows, names: table(rows, "  "),
    "decimal commas": lambda rows, names: table(rows, ";").replace(".", ","),
    "title": lambda rows, names: "Take 3, second try\n\n" + table(rows),
    "header": lambda rows, names: ",".join(ROOT_COLUMNS + names) + "\n" + table(rows),
    "joints reversed, in capitals": lambda rows, names: (
        ",".join(ROOT_COLUMNS + names[::-1]).upper()
        + "\n"
        + table(np.hstack([rows[:, :7], rows[:, :6:-1]]))
    ),
    "pandas": lambda rows, names: (
        "," + ",".join(map(str, range(35))) + "\n" + table(np.c_[np.arange(len(rows)), rows])
    ),
    "times": lambda rows, names: (
        ",".join(["Time (s)", *ROOT_COLUMNS, *names])
        + "\n"
        + table(np.c_[np.arange(len(rows)) / 30, rows])
    ),
    "units in the header": lambda rows, names: (
        ",".join(
            ROOT_COLUMNS + [f"q_{name.title().replace('_', '')} (rad)" for name in names[::-1]]
        )
        + "\n"
        + table(np.hstack([rows[:, :7], rows[:, :6:-1]]))
    ),
    "every second frame's number": lambda rows, names: table(
        np.c_[150 + 2 * np.arange(len(rows)), rows]
    ),
    "milliseconds": lambda rows, names: (
        ",".join(["time_ms", *ROOT_COLUMNS, *names])
        + "\n"
        + table(np.c_[np.arange(len(rows)) / 0.03, rows])
    ),
    "wxyz": lambda rows, names: table(rows[:, [0, 1, 2, 6, 3, 4, 5, *range(7, 35)]]),
    "centimetres": lambda rows, names: table(rows * ([100] * 3 + [1] * 32)),
    "degrees": lambda rows, names: table(rows * ([1] * 7 + [180 / math.pi] * 28)),
}


@pytest.mark.parametrize("saved_as", TABLES)
def test_a_table_as_people_save_it(saved_as, humanoid, tmp_path):
    clip = turned(read_clip("walk", humanoid), 2.5)
    (tmp_path / "take.CSV").write_bytes(
        TABLES[saved_as](csv_rows(clip), humanoid.joint_names).encode()
    )
    (tmp_path / "map.yaml").write_text("{}" if saved_as in ("times", "milliseconds") else "fps: 30")
    assert_same_motion(read_clip("take.CSV", humanoid, mapping="map.yaml"), clip)


def test_a_table_of_euler_degrees_needs_its_frame_rate(humanoid, tmp_path):
    clip = sway_clip(humanoid, 120.0)
    rows = csv_rows(clip)
    euler = Rotation.from_quat(rows[:, 3:7]).as_euler("xyz", degrees=True)
    names = [f"root_{kind}{axis}" for kind in ("translate", "rotate") for axis in "XYZ"]
    header = ",".join(["Frame", *names, *(f"{joint}_dof" for joint in humanoid.joint_names)])
    rows = np.c_[np.arange(len(rows)), 100 * rows[:, :3], euler, np.degrees(rows[:, 7:])]
    (tmp_path / "take.csv").write_text(f"{header}\n{table(rows)}")
    with pytest.raises(ClipError, match="Set `fps`"):
        read_clip("take.csv", humanoid)
    (tmp_path / "map.yaml").write_text("fps: 120")
    assert_same_motion(read_clip("take.csv", humanoid, mapping="map.yaml"), clip)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: table(rows[:, :-2]), "it has 26 joints, and humanoid has 28"),
        (lambda rows: table(rows).replace("0.0166667", "n/a"), "line 2, column 1: 'n/a'"),
        (lambda rows: table(rows).replace("0.0166667", "#REF!"), "line 2, column 1: '#REF!'"),
        (lambda rows: table(rows[:, 4:]), "not a unit quaternion"),
        (lambda rows: table(rows * ([39.4] * 3 + [1] * 32)), "fits no unit"),
        (
            lambda rows: ",".join("abcdefghijklmnopqrstuvwxyzABCDEFGHI") + "\n" + table(rows),
            "joints differ",
        ),
        (lambda rows: table(y_up(rows)), "must have z up"),
    ],
)
def test_a_faulty_table_is_explained(humanoid, tmp_path, change, message):
    (tmp_path / "take.csv").write_text(change(csv_rows(sway_clip(humanoid))))
    (tmp_path / "map.yaml").write_text("fps: 30")
    with pytest.raises(ClipError, match=message):
        read_clip("take.csv", humanoid, mapping="map.yaml")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.upper(),
        lambda text: text.lower(),
        lambda text: re.sub(r"\s+\{", "{", text),
        lambda text: "Exported take 3\n" + text.replace(" 0.0333", " .0333"),
    ],
)
def test_bvh_as_people_save_it(humanoid, tmp_path, change):
    path = write("bvh", tmp_path, humanoid, sway_clip(humanoid))
    path.write_bytes(change(path.read_text()).encode())
    assert_same_motion(read_clip(path, humanoid), sway_clip(humanoid))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Frames: 61", "Frames: 59", "says 59, and 61 follow"),
        ("Time: 0.03333333", "Time: 0", "not a positive number"),
        ("Time: 0.03333333", "Time: 0,033", "decimal point"),
        ("Zposition", "Wposition", "pelvis has unknown channels"),
        ("}\nMOTION", "MOTION", "closing brace of pelvis"),
        ("JOINT torso", "JOINT a {" * 201 + "JOINT torso", "nested past the limit of 200"),
        ("JOINT torso", "JOINT a { }" * 1000 + "JOINT torso", "limit of 1000 joints"),
    ],
    ids=lambda text: text[:16],
)
def test_a_faulty_bvh_is_explained(humanoid, tmp_path, old, new, message):
    path = write("bvh", tmp_path, humanoid, sway_clip(humanoid))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ClipError, match=message):
        read_clip(path, humanoid)


@pytest.mark.parametrize("stated", [60, 62])
def test_a_bvh_header_may_miscount_by_one(humanoid, tmp_path, stated):
    path = write("bvh", tmp_path, humanoid, sway_clip(humanoid))
    path.write_text(path.read_text().replace("Frames: 61", f"Frames: {stated}"))
    assert_same_motion(read_clip(path, humanoid), sway_clip(humanoid))


def test_a_parsed_bvh_holds_all_of_its_file(humanoid, tmp_path):
    path = write("bvh", tmp_path, humanoid, sway_clip(humanoid))
    parsed, (hierarchy, motion) = bvh.load(path), path.read_text().split("MOTION")
    assert (parsed.hierarchy, parsed.frame_time) == (hierarchy, 0.03333333)
    assert parsed.channels[1] == ["yrotation", "xrotation", "zrotation"]
    assert np.allclose(parsed.rows, np.loadtxt(motion.splitlines()[3:]))
    assert np.array_equal(parsed.take().pos[:, 0], parsed.rows[:, :3])


def test_a_file_past_a_limit_is_refused_unread(humanoid, tmp_path, monkeypatch):
    with open("huge.bvh", "wb") as file:
        file.truncate(1025 << 20)
    with pytest.raises(ClipError, match="past the limit of 1024 MB"):
        read_clip("huge.bvh", humanoid)
    monkeypatch.setattr(containers, "MAX_FILE_MB", 1)
    with zipfile.ZipFile("packed.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("fps.npy", bytes(3 << 20))
    with pytest.raises(ClipError, match="holds 3 MB"):
        read_clip("packed.npz", humanoid)
    (tmp_path / "deep.txt").write_text("[" * 100_000)
    with pytest.raises(ClipError, match="nested too deeply"):
        read_clip("deep.txt", humanoid)


def test_a_pickle_that_would_run_code_is_refused(humanoid, tmp_path, clip_file):
    trace = tmp_path / "ran"
    np.save("evil.npy", {"rotation": RunsCode(trace)})
    rewrite(clip_file, root_pos=lambda _: np.array([RunsCode(trace)]))
    with pytest.raises(ClipError, match="would run code"):
        load_clips("evil.npy", humanoid)
    with pytest.raises(ClipError, match="pickle"):
        load_clips(str(clip_file), humanoid)
    (tmp_path / "evil.pkl").write_bytes(pickle.dumps({"frames": RunsCode(trace)}))
    with pytest.raises(ClipError, match="would run code"):
        load_clips("evil.pkl", humanoid)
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


def test_deepmimics_sets_name_files_from_the_top_of_its_tree(humanoid, tmp_path):
    for folder in ("motions", "datasets"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    write("deepmimic", tmp_path / "data/motions", humanoid, sway_clip(humanoid))
    entries = [{"Weight": weight, "File": "data/motions/take.txt"} for weight in (3, 0, 1)]
    (tmp_path / "data/datasets/set.txt").write_text(json.dumps({"Motions": entries}))
    assert [clip.weight for clip in load_clips("data/datasets/set.txt", humanoid)] == [3, 1]


def test_an_entry_of_a_set_has_its_own_options(humanoid, clip_file, tmp_path):
    (tmp_path / "set.yaml").write_text(
        "motions: [{file: sway.npz, frames: [0, 30], mirror: true}, {file: sway.npz, loop: true}]"
    )
    clips = load_clips("set.yaml", humanoid)
    assert [(c.duration, c.weight, c.loop) for c in clips] == [(1, 0.5, False)] * 2 + [(2, 2, True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a set must read"),
        ("motions: [{file: sway.npz, frames: 3}]", "must be .first, last."),
        ("motions: [{file: sway.npz, frames: [3, 61]}]", "no frame 61: its frames are 0 to 60"),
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

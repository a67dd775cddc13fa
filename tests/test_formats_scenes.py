"""SMPL, glTF, FBX and joblib files: their variants, their animations and the limits on size."""

import importlib.util
import pickle
import struct
import zlib

import joblib
import numpy as np
import pytest
import torch
from helpers import MOCAP, RunsCode, needs_mocap, read_clip, sway_clip
from motion_files import (
    WRITERS,
    add_accessor,
    asap_clip,
    gltf_scene,
    poses,
    save_gltf,
    write,
    write_asap,
    write_fbx,
    write_smpl,
)
from scipy.spatial.transform import Rotation
from test_formats import assert_same_motion, each_format, turned

from amp_isaac.errors import ClipError
from amp_isaac.mocap import formats
from amp_isaac.mocap.formats import containers, fbx, fbx_process, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.load import load_clips


def take_of(path, character, **stated):
    return formats.read(path, character, MappingFile(**stated)).motion


@pytest.mark.parametrize(("seed", "width", "up"), [(0, 72, "z"), (1, 156, "y"), (2, 165, "z")])
def test_smpl_limbs_point_as_the_sources_do(humanoid, tmp_path, seed, width, up):
    random, path = np.random.default_rng(seed), tmp_path / "take.npz"
    clip = turned(read_clip(["walk", "wave", "zombie"][seed], humanoid), random.uniform(0, 7))
    write_smpl(path, humanoid, clip, width, up)
    result = read_clip(path, humanoid)
    ours, theirs = (
        pos[:, [4, 5, 7, 8, 10, 11, 13, 14]] - pos[:, [3, 4, 6, 7, 9, 10, 12, 13]]
        for pos in (poses(humanoid, result)[0], poses(humanoid, clip)[0])
    )
    assert (result.fps, result.duration) == (clip.fps, clip.duration)
    # SMPL's own bones lean by up to 7 degrees in its zero pose.
    assert torch.cosine_similarity(ours, theirs, dim=-1).clamp(max=1).acos().rad2deg().max() < 12


def test_smpl_as_other_tools_save_it(humanoid, tmp_path):
    clip, path = sway_clip(humanoid), tmp_path / "take.npz"
    write_smpl(path, humanoid, clip)
    wanted, vectors = take_of(path, humanoid), containers.load(path)["poses"]
    for changes in (
        {"mocap_framerate": None, "mocap_frame_rate": 30.0},
        {"poses": vectors.reshape(61, 52, 3)},
        {"poses": None, "root_orient": vectors[:, :3], "pose_body": vectors[:, 3:66]},
        {"markers_meta": np.array({"made by": RunsCode(tmp_path / "ran")})},
    ):
        write_smpl(path, humanoid, clip, **changes)
        take = take_of(path, humanoid)
        assert (take.fps, torch.equal(take.pos, wanted.pos)) == (30, True)
    assert not (tmp_path / "ran").exists()
    write_smpl(path, humanoid, clip, mocap_framerate=None)
    with pytest.raises(ClipError, match=r"no mocap_framerate. Set `fps`"):
        take_of(path, humanoid)


def test_smpl_that_lies_along_y_keeps_z_up(humanoid, tmp_path):
    clip = sway_clip(humanoid, speed=0)
    clip.root_quat[:] = torch.tensor([1, 1, 0, 0]) / 2**0.5
    clip.root_pos[:, 2] = 0.25
    assert take_of(write("smpl", tmp_path, humanoid, clip), humanoid).is_z_up


@pytest.mark.parametrize("kind", ["gltf", "fbx", "asap"])
def test_one_of_many_animations_is_chosen_by_name(humanoid, tmp_path, kind):
    first, second = sway_clip(humanoid, seconds=1), sway_clip(humanoid, 60.0, 0.5, speed=0.2)
    path, names = tmp_path / f"take{WRITERS[kind][0]}", ["Armature|Take", "Armature|Slow Walk"]
    clips = dict(zip(names, (first, second)))
    if kind == "gltf":
        save_gltf(path, *gltf_scene(humanoid, clips))
    elif kind == "fbx":
        write_fbx(path, humanoid, first, [(names[1], second)])
    else:
        joblib.dump({name: asap_clip(humanoid, clip) for name, clip in clips.items()}, path)
    assert formats.animations(path) == names
    for name, clip in [(names[0], first), ("slow walk", second)]:
        (tmp_path / "map.yaml").write_text(f"animation: {name}")
        assert_same_motion(read_clip(path, humanoid, mapping="map.yaml"), clip)
    for name, cause in [(None, "2 animations"), ("Run", "no animation called 'Run'")]:
        with pytest.raises(ClipError, match=rf"{cause}.*--animation.*\|Take, Armature\|Slow Walk"):
            take_of(path, humanoid, animation=name)


@pytest.mark.parametrize("kind", ["bvh", "gmr"])
def test_a_single_motion_has_no_animations(humanoid, tmp_path, kind):
    path = write(kind, tmp_path, humanoid, sway_clip(humanoid))
    assert formats.animations(path) == []
    with pytest.raises(ClipError, match="one motion with no name"):
        take_of(path, humanoid, animation="Walk")


def test_animations_with_no_name_or_the_same_get_their_places():
    assert validation.distinct_names(["Walk", None, "Walk"]) == ["Walk", "animation 2", "Walk 3"]


@pytest.mark.parametrize("seed", range(4))
def test_gltf_reads_back_however_its_scene_is_built(humanoid, tmp_path, seed):
    clip, random = (
        sway_clip(humanoid, fps=[24.0, 30.0, 60.0, 120.0][seed]),
        np.random.default_rng(seed),
    )
    scene, buffer = gltf_scene(humanoid, {"Take": clip}, seed)
    # The armature is turned, as a matrix, and the root's keys and rest pose undo that.
    turn, armature, root = Rotation.random(random_state=seed), scene["nodes"][15], scene["nodes"][0]
    matrix = np.eye(4)
    matrix[:3, :3] = turn.as_matrix() * armature.pop("scale")
    armature["matrix"] = matrix.T.ravel().tolist()
    root["rotation"] = (turn.inv() * Rotation.from_quat(root["rotation"])).as_quat().tolist()
    for index, sampler in enumerate(scene["animations"][0]["samplers"]):
        start = scene["bufferViews"][sampler["output"]]["byteOffset"]
        shape = len(clip.root_pos), 4 if index else 3
        values = np.frombuffer(bytes(buffer), "<f4", np.prod(shape), start).reshape(shape).copy()
        if index < 2:
            values = (
                (turn.inv() * Rotation.from_quat(values)).as_quat()
                if index
                else turn.inv().apply(values)
            )
        sampler["interpolation"] = random.choice(["LINEAR", "STEP", "CUBICSPLINE"])
        values *= random.choice([-1, 1], (len(values), 1)) if index else 1
        if sampler["interpolation"] == "CUBICSPLINE":
            values = np.stack([0 * values, values, 0 * values], 1).reshape(-1, shape[1])
        sampler["output"] = add_accessor(scene, buffer, values)
    if seed % 2:
        del scene["skins"], scene["nodes"][16]
    (tmp_path / "my take.bin").write_bytes(buffer)
    path = save_gltf(tmp_path / "take.gltf", scene, buffer, "my%20take.bin" if seed < 2 else None)
    assert_same_motion(read_clip(path, humanoid), clip)


def two_keys(tmp_path, values, part="translation", seconds=1, nodes=2, dtype="<f4", **sampler):
    """A chain of nodes, of which the first has two keys."""
    scene, buffer = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": []}, bytearray()
    scene["nodes"] = [{"translation": [1, 0, 0], "children": [j + 1]} for j in range(nodes)]
    del scene["nodes"][-1]["children"]
    sampler["input"] = add_accessor(scene, buffer, [[0], [seconds]])
    sampler["output"] = add_accessor(scene, buffer, values, dtype)
    channel = {"sampler": 0, "target": {"node": 0, "path": part}}
    scene["animations"] = [{"samplers": [sampler], "channels": [channel]}]
    return tmp_path / "take.glb", scene, buffer


def test_gltf_keys_far_apart_are_interpolated(humanoid, tmp_path):
    def positions(*arguments, **options):
        take = take_of(save_gltf(*two_keys(tmp_path, *arguments, **options)), humanoid, up="y")
        assert (take.fps, len(take.pos)) == (30, 61)
        return take.pos.numpy()

    time, ends = np.linspace(0, 2, 61), [[0, 0, 0], [8, 0, 0]]
    assert np.allclose(positions(ends, seconds=2)[:, 0, 0], 4 * time)
    assert np.allclose(positions(ends, seconds=2, interpolation="STEP")[:, 0, 0], 8 * (time == 2))
    cubic = np.outer([99, 0, 1, 13, 10, 99], [1, 0, 0])  # t^3 + t, between tangents that are unused
    assert np.allclose(
        positions(cubic, seconds=2, interpolation="CUBICSPLINE")[:, 0, 0], time**3 + time
    )
    quarter_turn = [[0, 0, 0, 32767], [0, 0, 23170, 23170]]
    tip = positions(quarter_turn, "rotation", seconds=2, dtype="<i2")[:, 1]
    assert np.allclose(tip[:, 1], np.sin(time * np.pi / 4), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"seconds": 15_000}, None, "past the limit of 14400 s"),
        ({"nodes": 1001}, None, "limit of 1000 joints"),
        ({"nodes": 900, "seconds": 14_000}, None, "joints times frames"),
        ({}, lambda s: s["accessors"][1].update(count=10**9), "limit of 1024 MB"),
        ({}, lambda s: s["accessors"][1].update(count=3), "runs past its buffer"),
        ({}, lambda s: s["nodes"][1].update(children=[0]), "each other's parents"),
        ({}, lambda s: s.pop("animations"), "holds no animation"),
        ({"part": "weights"}, None, "moves no joint"),
        ({}, lambda s: s["asset"].update(version="1.0"), "only 2 is read"),
        (
            {},
            lambda s: s["bufferViews"][1].update(extensions={"EXT_meshopt_compression": {}}),
            "meshopt",
        ),
    ],
)
def test_a_faulty_gltf_is_explained(humanoid, tmp_path, options, change, message):
    path, scene, buffer = two_keys(tmp_path, [[0, 0, 0], [1, 0, 0]], **options)
    if change:
        change(scene)
    with pytest.raises(ClipError, match=message):
        take_of(save_gltf(path, scene, buffer), humanoid)


@pytest.mark.parametrize("uri", ["gone.bin", "../data.bin", "absolute"])
def test_a_gltf_reads_no_file_outside_its_folder(humanoid, tmp_path, uri):
    _, scene, buffer = two_keys(tmp_path, [[0, 0, 0], [1, 0, 0]])
    (tmp_path / "data.bin").write_bytes(buffer)
    (tmp_path / "takes").mkdir()
    uri = uri.replace("absolute", str(tmp_path / "data.bin"))
    with pytest.raises(ClipError, match="not in its folder"):
        take_of(save_gltf(tmp_path / "takes/take.gltf", scene, buffer, uri), humanoid)


def test_an_up_axis_that_the_rest_pose_belies_is_not_trusted(humanoid, tmp_path):
    path = tmp_path / "take.fbx"
    write_fbx(path, humanoid, sway_clip(humanoid))
    assert take_of(path, humanoid).is_z_up
    write_fbx(path, humanoid, sway_clip(humanoid), up_axis=2)
    assert not take_of(path, humanoid).is_z_up
    assert_same_motion(read_clip(path, humanoid), sway_clip(humanoid))


@pytest.mark.parametrize(
    ("script", "message"),
    [("import os; os._exit(139)", "library crashed"), ("while True: pass", "limit of 0.5 s")],
)
def test_the_fbx_library_cannot_take_the_process_down(
    humanoid, tmp_path, monkeypatch, script, message
):
    (tmp_path / "child.py").write_text(script)
    monkeypatch.setattr(fbx_process, "__file__", str(tmp_path / "child.py"))
    monkeypatch.setattr(fbx, "MAX_SECONDS_TO_OPEN", 0.5 if "while" in script else 60)
    with pytest.raises(ClipError, match=message):
        read_clip(write("fbx", tmp_path, humanoid, sway_clip(humanoid)), humanoid)


def test_a_binary_fbx_cannot_unpack_past_the_limit(humanoid, tmp_path, monkeypatch):
    pytest.importorskip("ufbx")

    def record(start, name, values, count, inner=lambda start: b""):
        head = 13 + len(name) + len(values)
        below = inner(start + head)
        below += bytes(13 * bool(below))
        sizes = struct.pack("<IIIB", start + head + len(below), count, len(values), len(name))
        return sizes + name + values + below

    packer, megabytes = zlib.compressobj(1), 280
    zeros = b"".join(packer.compress(bytes(1 << 20)) for _ in range(megabytes)) + packer.flush()
    keys = b"l" + struct.pack("<III", megabytes << 17, 1, len(zeros)) + zeros
    names = b"".join(b"S" + struct.pack("<I", len(s)) + s for s in (b"\0\1AnimCurve", b""))

    def curve(start):
        values = b"L" + struct.pack("<q", 1) + names
        return record(
            start, b"AnimationCurve", values, 3, lambda at: record(at, b"KeyTime", keys, 1)
        )

    header = b"Kaydara FBX Binary  \0\x1a\0" + struct.pack("<I", 7400)
    path = tmp_path / "take.fbx"
    path.write_bytes(header + record(len(header), b"Objects", b"", 0, curve) + bytes(13))
    monkeypatch.setattr(containers, "MAX_FILE_MB", 2)
    with pytest.raises(ClipError, match="unpacks to more than the limit of 2 MB"):
        take_of(path, humanoid)


def test_without_the_formats_extra_the_error_says_what_to_install(humanoid, tmp_path, monkeypatch):
    path = write("fbx", tmp_path, humanoid, sway_clip(humanoid))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ClipError, match=r"\[formats\] extra"):
        take_of(path, humanoid)


@pytest.mark.parametrize("compress", ["zlib", "gzip", "bz2", "xz", "lzma"])
def test_a_compressed_joblib_file_reads_back_within_the_limit(
    humanoid, tmp_path, monkeypatch, compress
):
    path, clip = tmp_path / "take.pkl", sway_clip(humanoid)
    write_asap(path, humanoid, clip, compress=(compress, 1))
    assert_same_motion(read_clip(path, humanoid), clip)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ClipError, match="truncated"):
        read_clip(path, humanoid)
    joblib.dump({"dof": np.zeros(1 << 20)}, path, compress=(compress, 1))
    monkeypatch.setattr(containers, "MAX_FILE_MB", 5)
    with pytest.raises(ClipError, match="unpacks to more than the limit of 5 MB"):
        read_clip(path, humanoid)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_joblib_of_any_protocol_reads_back_and_runs_no_code(humanoid, tmp_path, protocol):
    path, clip = tmp_path / "take.pkl", sway_clip(humanoid)
    labels = {"labels": np.array(["left", None], dtype=object)}
    joblib.dump({"take": {**labels, **asap_clip(humanoid, clip)}}, path, protocol=protocol)
    assert_same_motion(read_clip(path, humanoid), clip)
    joblib.dump({"take": np.array([RunsCode(tmp_path / "ran")])}, path, protocol=protocol)
    with pytest.raises(ClipError, match="would run code"):
        read_clip(path, humanoid)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_cannot_repeat_a_part_past_the_limit(humanoid, tmp_path):
    frames = [0.0]
    for _ in range(40):
        frames = [frames, frames]
    (tmp_path / "take.pkl").write_bytes(pickle.dumps({"frames": frames}))
    with pytest.raises(ClipError, match="unpacks to more than the limit"):
        read_clip("take.pkl", humanoid)


@each_format
def test_every_format_is_held_to_the_limits(humanoid, tmp_path, monkeypatch, kind):
    path = write(kind, tmp_path, humanoid, sway_clip(humanoid))
    monkeypatch.setattr("amp_isaac.motion.clip.MAX_SECONDS", 1)
    with pytest.raises(ClipError, match="lasts 2 s, past the limit"):
        read_clip(path, humanoid)
    with path.open("r+b") as file:
        file.truncate(1025 << 20)
    with pytest.raises(ClipError, match="past the limit of 1024 MB"):
        read_clip(path, humanoid)


@pytest.mark.parametrize("suffix", formats.suffixes())
def test_a_stand_in_for_the_file_is_named(humanoid, tmp_path, suffix):
    path = tmp_path / f"take{suffix}"
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    with pytest.raises(ClipError, match=r"Git LFS pointer.*git lfs pull"):
        read_clip(path, humanoid)
    path.write_text("\n\n<!DOCTYPE html>\n<html></html>")
    with pytest.raises(ClipError, match="web page"):
        read_clip(path, humanoid)


@pytest.mark.parametrize(
    ("name", "message"),
    [("01.AMC", "ASF/AMC.*to BVH"), ("a.c3d", "C3D.*markers.*export"), ("a.xyz", "kinds are .bvh")],
)
def test_a_well_known_format_is_named_with_its_conversion(humanoid, tmp_path, name, message):
    (tmp_path / name).write_text("data")
    with pytest.raises(ClipError, match=message):
        read_clip(name, humanoid)


@needs_mocap
def test_the_fbx_and_the_bvh_of_one_take_agree(humanoid):
    pytest.importorskip("ufbx")
    clips = (load_clips(str(MOCAP / f"{k}/cmu_01_01.{k}"), humanoid)[0] for k in ("fbx", "bvh"))
    a, b = (poses(humanoid, clip)[0] for clip in clips)
    assert (a - b).norm(dim=-1).max() < 0.02

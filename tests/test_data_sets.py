"""Folders and globs of motion files: side files, bad files, workers and the cache."""

import json
import logging
import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, RunsCode, read_clip, sway_clip
from motion_files import write

from amp_isaac import tensor_file
from amp_isaac.character.model import Character
from amp_isaac.cli.main import main
from amp_isaac.config.reading import read_recipe
from amp_isaac.errors import ClipError
from amp_isaac.mocap import cache, formats, workers
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.search import fixed_part

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 1)


@pytest.fixture
def save(humanoid):
    """Write a short clip under each name. The first lasts 0.2 s, the next 0.3 s, and so on."""

    def run(*names, lift=0.0):
        for tenths, name in enumerate(names, 2):
            clip = sway_clip(humanoid, seconds=tenths / 10, speed=0)
            clip.root_pos[:, 2] += lift
            native.write(Path(name), clip, humanoid)

    return run


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that have been read, and so did not come from the cache."""
    names, read = [], formats.read

    def spy(path, *arguments):
        names.append(path.name)
        return read(path, *arguments)

    monkeypatch.setattr(formats, "read", spy)
    return names


def names_of(motion, character):
    return [clip.name for clip in load_clips(motion, character)]


@pytest.mark.parametrize(
    ("motion", "names"),
    [
        ("takes", ["a", "one/b", "two [x]/b", "two [x]/deep/c"]),
        ("takes/*", ["a"]),
        ("takes/*/b.npz", ["one/b", "two [x]/b"]),
        ("takes/**/[ac].npz", ["a", "two [x]/deep/c"]),
        ("takes/tw*", ["two [x]/b", "two [x]/deep/c"]),
        ("takes/two [x]", ["b", "deep/c"]),
        ("takes/two [x]/set.yaml", ["deep/c", "b"]),
    ],
)
def test_folders_subfolders_and_globs(humanoid, save, motion, names):
    save("takes/a.npz", "takes/one/b.npz", "takes/two [x]/b.npz", "takes/two [x]/deep/c.npz")
    save("takes/.trash/d.npz", "takes/__MACOSX/b.npz")
    Path("takes/two [x]/set.yaml").write_text("motions: [{file: '*/*.npz'}, {file: b.npz}]")
    Path("takes/two [x]/deep/again").symlink_to(Path("takes/two [x]/deep").absolute())
    assert names_of(motion, humanoid) == names


def test_a_recipes_glob_starts_from_its_folder_and_names_the_run(humanoid, save):
    save("mine [1]/takes/a.npz")
    Path("mine [1]/recipe.yaml").write_text("motion: takes/*.npz")
    motion = read_recipe("mine [1]/recipe.yaml")["motion"]
    assert (names_of(motion, humanoid), fixed_part(motion).stem) == (["a"], "takes")


def test_side_files_are_passed_over_and_counted(humanoid, save, cli):
    save("takes/a.npz")
    texts = {
        "a.json": '{"content": 3, "style": 5}',
        "list.json": '[{"file": "a", "frames": [0, 10]}]',
        "notes.txt": "[2020] Subject 1 walks.",
        "README.txt": "{",
        "cuts.csv": "name,a,b,c,d,e,f,g,h\nwalk,1,2,3,4,5,6,7,8\n",
        "set.txt": '{"Motions": [{"File": "a.npz"}]}',
        "a.mp4": "video",
    }
    for name, text in texts.items():
        Path("takes", name).write_text(text)
    np.savez("takes/shape.npz", gender="male", betas=np.zeros(16))
    np.save("takes/mean.npy", np.zeros(263))
    Path("takes/labels.pkl").write_bytes(pickle.dumps({"a": "walk"}))
    assert names_of("takes", humanoid) == ["a"]
    assert "Passed over 10 side files: " in cli("motion", "check", "takes").out
    expanded = json.loads(cli("motion", "check", *Path("takes").iterdir(), "--json").out)
    assert (len(expanded["clips"]), len(expanded["side_files"])) == (1, 10)
    with pytest.raises(ClipError, match=r"a\.json: it is not a clip"):
        load_clips("takes/a.json", humanoid)
    with pytest.raises(ClipError, match=r"has no motion files\. For one, takes.a\.mp4: "):
        load_clips("takes/*.mp4", humanoid)


def test_every_bad_file_is_listed_at_once(humanoid, save, capsys):
    save("takes/good.npz")
    contents = {
        "cut.npz": Path("takes/good.npz").read_bytes()[:300],
        "cut.txt": b'{"Loop": "wrap", "Frames": [[0.1, ',
        "no_frames.txt": b'{"Loop": "wrap", "Frames": []}',
        "empty.csv": b"",
        "narrow.csv": b"0,0,1,0,0,0,1,0.5\n" * 3,
        "pointer.txt": LFS_POINTER,
        "sub/prose.bvh": b"no hierarchy",
        "unknown.pkl": pickle.dumps({"motion": np.zeros((30, 40))}),
    }
    Path("takes/sub").mkdir()
    for name, content in contents.items():
        Path("takes", name).write_bytes(content)
    Path("takes/gone.bvh").symlink_to("nowhere")
    bad = sorted(str(Path("takes", name)) for name in [*contents, "gone.bvh"])
    with pytest.raises(ClipError, match="9 of 10 motion files") as refusal:
        load_clips("takes", humanoid)
    assert [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:]] == bad

    assert main(["motion", "check", "takes", "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert [each["file"] for each in found["bad_files"]] == bad
    assert [clip["frames"] for clip in found["clips"]] == [7]
    assert main(["motion", "import", "takes", "-o", "out"]) == 1
    assert os.listdir("out") == ["good.npz"]
    assert "9 files cannot be used" in capsys.readouterr().err


def test_trainings_report_stays_short_and_check_lists_every_fault(humanoid, cli, caplog):
    for index in range(8):
        clip = sway_clip(humanoid, seconds=0.5)
        clip.root_pos[5 : 6 + index, 0] += 0.6
        clip.joint_pos[:, 5] += torch.linspace(0, 1.8, 16)
        native.write(Path(f"takes/{index}.npz"), clip, humanoid)
    with caplog.at_level(logging.INFO):
        load_clips("takes", humanoid, ground=False)
    assert len(caplog.text.splitlines()) < 12
    assert "jumps between frames, in 8 clips: 0.npz 2 (frame 5, 6)" in caplog.text
    assert caplog.text.count("clamped") == caplog.text.count("likewise 7 more files") == 1
    lines = cli("motion", "check", "takes", "--no-ground").out.splitlines()
    assert all(f"(frame 5, {6 + index})" in line for index, line in enumerate(lines[:8]))
    assert lines[8].startswith("8 clips, 4.0 s in all (8 from the cache), 8 with faults")


def test_a_folder_import_gives_each_file_a_place_of_its_own(humanoid, save, cli):
    save("takes/take.npz", "takes/sub/take.npz", "takes/take.v2.npz")
    write("gmr", Path("takes"), humanoid, sway_clip(humanoid, seconds=0.5, speed=0))
    cli("motion", "import", "takes", "-o", "takes/out")
    cli("motion", "import", "takes", "-o", "takes/out", "--force")
    written = {
        path.relative_to("takes/out").as_posix(): len(read_clip(path, humanoid).root_pos)
        for path in Path("takes/out").rglob("*.npz")
    }
    assert written == {"take.npz.npz": 7, "sub/take.npz": 10, "take.v2.npz": 13, "take.pkl.npz": 16}

    parts = [f"{{file: takes/take.pkl, frames: [0, {last}]}}" for last in (4, 8)]
    Path("set.yaml").write_text(f"motions: [{', '.join(parts)}]")
    cli("motion", "import", "set.yaml", "-o", "parts")
    assert [len(clip.root_pos) for clip in load_clips("parts", humanoid)] == [5, 9]


def test_a_folder_import_replaces_nothing_unasked_and_never_an_input(save, refusal):
    save("takes/a.npz", "takes/b.npz", "out/b.npz")
    before = {path: path.read_bytes() for path in Path().rglob("*.npz")}
    assert "b.npz exists, so nothing was written" in refusal(
        "motion", "import", "takes", "-o", "out"
    )
    assert "files to import" in refusal("motion", "import", "takes", "-o", "takes", "--force")
    assert "give a folder" in refusal("motion", "import", "takes", "-o", "one.npz")
    assert {path: path.read_bytes() for path in Path().rglob("*.npz")} == before


def test_a_cached_clip_is_the_same_and_repeats_its_notes(humanoid, save, reads, caplog):
    save("a.npz", lift=0.1)
    (first,) = load_clips("a.npz", humanoid)  # with nobody listening
    Path("moved").mkdir()
    Path("a.npz").rename("moved/a.npz")
    with caplog.at_level(logging.INFO):
        (second,) = load_clips("moved/a.npz", humanoid)
    assert reads == ["a.npz"]
    assert first.matches(second) and torch.equal(first.joint_pos, second.joint_pos)
    assert "cm to stand on the ground" in caplog.text


def test_whatever_changes_a_clip_misses_the_cache(humanoid, save, reads, monkeypatch):
    save("a.npz")
    Path("map.yaml").write_text("fps: 60")

    def is_read(character=humanoid, ground=True, **options):
        reads.clear()
        load_clips("a.npz", character, ground, ClipOptions(**options))
        return bool(reads)

    assert is_read() and not is_read() and not is_read(mirror=True)
    assert is_read(ground=False) and is_read(loop=True) and is_read(frames=[0, 5])
    assert is_read(mapping="map.yaml") and not is_read(mapping="map.yaml")
    Path("map.yaml").write_text("fps: 50")
    assert is_read(mapping="map.yaml")
    shorter = humanoid.source.mjcf.replace('"0 0 -0.422"', '"0 0 -0.42"')
    assert is_read(Character(replace(humanoid.source, mjcf=shorter)))
    times = os.stat("a.npz").st_atime_ns, os.stat("a.npz").st_mtime_ns
    save("a.npz", lift=0.1)
    os.utime("a.npz", ns=times)
    assert is_read()
    monkeypatch.setattr(cache, "CODE_VERSION", "another")
    assert is_read()


@pytest.mark.parametrize("suffix", [".gltf", ".glb"])
def test_a_gltf_files_key_follows_its_buffers(humanoid, suffix):
    text = json.dumps({"buffers": [{"uri": "my%20take.bin"}, {}]}).encode()
    header = b"glTF" + bytes(8) + len(text).to_bytes(4, "little") + b"JSON"
    entry = cache.Entry(Path(f"take{suffix}"), ClipOptions())
    entry.path.write_bytes(text if suffix == ".gltf" else header + text + b"\xff")
    clips, keys = cache.ClipCache(humanoid, cache.Treatment(), [entry]), set()
    for content in ("one", "two", "one"):
        Path("my take.bin").write_text(content)
        keys.add(clips.key(entry))
    assert len(keys) == 2 and None not in keys


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes().replace(b"root_pos", b"root_pot")),
        lambda path: tensor_file.write(path, {"clip": 3}),
        lambda path: tensor_file.write(path, [1]),
        lambda path: torch.save({"clip": RunsCode("ran")}, path),
    ],
)
def test_a_damaged_entry_is_replaced_and_runs_no_code(humanoid, save, reads, damage):
    save("a.npz")
    (first,) = load_clips("a.npz", humanoid)
    damage(*cache.folder().iterdir())
    for _ in range(2):
        assert first.matches(*load_clips("a.npz", humanoid))
    assert len(reads) == 2 and not Path("ran").exists()


def test_a_cache_that_cannot_be_written_does_no_harm(humanoid, save, monkeypatch):
    save("a.npz")
    monkeypatch.setenv(cache.FOLDER_VARIABLE, "a.npz")
    assert names_of("a.npz", humanoid) == ["a"]


def test_the_cache_drops_the_entry_used_longest_ago(humanoid, save, reads, monkeypatch):
    for name in "abc":
        save(f"{name}.npz")
    load_clips("[ab].npz", humanoid)
    entries = list(cache.folder().iterdir())
    for path in entries:
        os.utime(path, (1, 1))
    mine = cache.folder() / "mine.clip"
    mine.write_bytes(bytes(100_000))
    monkeypatch.setattr(cache, "MAX_MB", 2.5 * entries[0].stat().st_size / 2**20)
    for name in "acacb":
        load_clips(f"{name}.npz", humanoid)
    assert sorted(reads) == ["a.npz", "b.npz", "b.npz", "c.npz"]
    assert len(list(cache.folder().iterdir())) == 3 and mine.exists()


# Its own first file waits until a worker has cached another, so a worker is sure to take part.
UNGUARDED_SCRIPT = """
import logging, time, torch
from amp_isaac.character.model import load_character
from amp_isaac.mocap import cache, formats, workers
from amp_isaac.mocap.load import load_clips

def read(*arguments, read=formats.read):
    while not list(cache.folder().glob("[!.]*.clip")):
        time.sleep(0.05)
    return read(*arguments)

logging.basicConfig(level=logging.INFO)
formats.read, workers.loky.cpu_count = read, lambda: 2
torch.set_num_threads(2)
torch.ones(500, 500) @ torch.ones(500, 500)
print("started")
clips = load_clips("takes", load_character("humanoid"))
print(*(len(clip.root_pos) for clip in clips), torch.get_num_threads())
"""


def test_workers_are_safe_from_an_unguarded_script_that_has_used_torch(save):
    save("takes/a.npz", "takes/b.npz", "takes/c.npz", lift=0.1)
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    result = subprocess.run(
        [sys.executable, "script.py"],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.stdout == "started\n7 10 13 2\n", result.stderr
    assert result.stderr.count("to stand on the ground") == 3
    assert "Warning" not in result.stderr and "Traceback" not in result.stderr


def die_in_a_worker(parent):
    if os.getpid() != parent:
        Path("died").touch()
        os._exit(1)
    for _ in range(6000):
        if Path("died").exists():
            return "done"
        time.sleep(0.05)
    return "no worker came"


def test_a_worker_that_dies_costs_only_its_own_job(monkeypatch):
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 2)
    jobs, steps = [os.getpid()] * 4, []
    results = workers.map_in_parallel(
        die_in_a_worker, jobs, lambda _: "crashed", lambda: steps.append(1)
    )
    assert (sorted(results), len(steps)) == (["crashed", "done", "done", "done"], 4)

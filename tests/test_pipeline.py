"""`motion import`, `motion check` and training load alike, and say what is left after repair."""

import logging
from pathlib import Path

import pytest
from helpers import sway_clip
from motion_files import write

from amp_isaac.mocap import formats
from amp_isaac.mocap.load import load_clips
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint


@pytest.mark.parametrize("frames", [None, [20, 50]])
def test_all_three_name_a_fault_by_the_files_own_frame(humanoid, tmp_path, cli, caplog, frames):
    clip = sway_clip(humanoid)
    clip.joint_pos[0, [6, 10]] += 1.5  # a calibration pose
    clip.root_pos[40:, 0] += 0.6
    path = write("gmr", tmp_path, humanoid, clip)
    with caplog.at_level(logging.WARNING):
        (loaded,) = load_clips(str(path), humanoid, ground=False, options=ClipOptions(frames))
    assert len(loaded.root_pos) == (31 if frames else 60)
    assert "jumps between frames 1 (frame 40)" in caplog.text

    options = [path, "--no-ground", *(["--frames", *frames] if frames else [])]
    assert "frames 1 (frame 40)" in cli("motion", "import", *options, "-o", "a.npz").err
    assert "frame 40" in cli("motion", "check", *options).out


def test_a_clip_without_faults_loads_without_a_warning(humanoid, caplog):
    with caplog.at_level(logging.WARNING):
        load_clips("walk", humanoid)
    assert not caplog.records


def test_the_animations_name_reaches_the_reader(humanoid, clip_file, cli, monkeypatch):
    asked, read = [], formats.read

    def spy(path, character, mapping):
        asked.append(mapping.animation)
        return read(path, character, type(mapping)())

    monkeypatch.setattr(formats, "read", spy)
    Path("set.yaml").write_text("motions: [{file: sway.npz, animation: Jog}, {file: sway.npz}]")
    clips = load_clips("set.yaml", humanoid, options=ClipOptions(animation="Idle"))
    assert [clip.name for clip in clips] == ["sway Jog", "sway Idle"]
    cli("motion", "check", clip_file, "--animation", "Run")
    assert sorted(asked) == ["Idle", "Jog", "Run"]


def test_a_checkpoint_from_before_the_setting_has_no_animation():
    old = Path(__file__).parent / "data/format_1/imitate.pth"
    for path in (old, find_checkpoint("humanoid_walk")):
        assert load_checkpoint(path).settings["motion_animation"] is None

"""`amp-isaac export`, and the example that drives a robot with its file."""

import json
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
import torch
from helpers import ROOT

from amp_isaac.deploy import onnx_file


def test_the_exported_quadruped_walks_for_20_s_without_amp_isaac(cli):
    cli("export", "quadruped_velocity", "-o", "dog.onnx")
    assert [path.name for path in Path().iterdir()] == ["dog.onnx"]
    assert str(ROOT).encode() not in Path("dog.onnx").read_bytes()
    session = onnxruntime.InferenceSession("dog.onnx")
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert session.get_inputs()[0].shape == ["batch", len(about["input_names"])] == ["batch", 45]
    assert about["input_names"][6] == "left front hip x angle [rad]"
    assert about["input_names"][-1] == "command (yaw) [rad/s]"
    assert (about["control_hz"], about["torque_limit"]) == (30, [33.5] * 12)

    assert len(about["armature"]) == 12 and min(about["armature"]) > 0

    example = ROOT / "examples/drive_quadruped.py"
    assert not re.search(r"import.*(amp_isaac|torch)|from (amp_isaac|torch)", example.read_text())
    command = [sys.executable, example, "dog.onnx", ROOT / "assets/characters/quadruped.xml"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert float(re.fullmatch(r"It went (.*) m in 20 s.\n", printed)[1]) == pytest.approx(20, abs=4)


def test_an_export_with_styles_names_them(cli):
    cli("export", "humanoid_styles", "-o", "styles.onnx")
    about = onnxruntime.InferenceSession("styles.onnx").get_modelmeta().custom_metadata_map
    names = json.loads(about["input_names"])
    assert (names[0], names[78:]) == ("root height [m]", ["style normal", "style zombie"])


def test_an_export_that_differs_from_the_policy_is_not_written(refusal, monkeypatch):
    def skewed(actor, *arguments, write=onnx_file._write):
        write(torch.nn.Sequential(actor, torch.nn.Tanh()).eval(), *arguments)

    monkeypatch.setattr(onnx_file, "_write", skewed)
    assert "rad from the policy" in refusal("export", "humanoid_walk", "-o", "walk.onnx")
    assert not list(Path().iterdir())


def test_an_export_replaces_nothing_unasked(refusal):
    Path("mine.onnx").write_text("mine")
    assert "--force" in refusal("export", "humanoid_walk", "-o", "mine.onnx")
    assert ".onnx" in refusal("export", "humanoid_walk", "-o", "walk.pt")
    assert Path("mine.onnx").read_text() == "mine"

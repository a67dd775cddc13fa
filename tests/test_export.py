"""`amp-isaac export`, and the example that drives a robot with its file."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
import torch
from helpers import ROOT

from amp_isaac.deploy import graph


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
    assert about["joint_ranges"][0] == pytest.approx([-math.pi / 4, math.pi / 4])
    assert about["joint_stiffness"] == about["stiffness"] == [50] * 12
    assert about["default_joint_pos"] == about["standing_angles"]
    assert "action_scale" not in about  # This graph's output is the targets themselves.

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
    def skewed(actor, *arguments, write=graph.write_graph):
        write(torch.nn.Sequential(actor, torch.nn.Tanh()).eval(), *arguments)

    monkeypatch.setattr(graph, "write_graph", skewed)
    assert "rad from the policy" in refusal("export", "humanoid_walk", "-o", "walk.onnx")
    arguments = "export", "quadruped_velocity", "--for", "mjlab", "-o", "dog.onnx"
    assert "rad from the policy" in refusal(*arguments)
    assert not list(Path().iterdir())


def test_an_export_replaces_nothing_unasked(refusal):
    Path("mine.onnx").write_text("mine")
    assert "--force" in refusal("export", "humanoid_walk", "-o", "mine.onnx")
    assert ".onnx" in refusal("export", "humanoid_walk", "-o", "walk.pt")
    assert Path("mine.onnx").read_text() == "mine"

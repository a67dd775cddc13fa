"""`amp-isaac sim2sim`: its readers, its drives, its figures and the models that it takes."""

import json
import math
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import mujoco
import numpy as np
import onnx
import pytest
import yaml
from helpers import ROOT
from onnx import helper, numpy_helper

import amp_isaac
from amp_isaac.character.character_file import CharacterFile
from amp_isaac.deploy.controller import Reading, Session
from amp_isaac.deploy.sim2sim import figures, trials
from amp_isaac.deploy.sim2sim.driving import Record, drive
from amp_isaac.deploy.sim2sim.robot import Robot
from amp_isaac.deploy.sim2sim.running import read_export
from amp_isaac.deploy.sim2sim.trials import Trial

DOG = ROOT / "assets/characters/quadruped.xml"
UNITREE = ROOT.parent / "shared/robots/unitree"
POSE = [0.0, 0.8, -1.6] * 4
BRIEF = {"commands": [(0, 0, 0)], "delays": [0], "seconds": 3, "push": 0}
needs_vendor_files = pytest.mark.skipif(not UNITREE.is_dir(), reason="no third-party models")


def term(width, history=1, **more):
    return {"params": {}, "clip": None, "scale": [1.0] * width, "history_length": history, **more}


def write_folder(settings, weights, name="export"):
    """A folder like a vendor's, with no metadata, whose network is one matrix [inputs, joints]."""
    inputs, outputs = (
        [helper.make_tensor_value_info(label, onnx.TensorProto.FLOAT, [1, size])]
        for label, size in zip(("obs", "actions"), weights.shape)
    )
    matrix = numpy_helper.from_array(weights.astype(np.float32), "weights")
    node = helper.make_node("MatMul", ["obs", "weights"], ["actions"])
    graph = helper.make_graph([node], "linear", inputs, outputs, [matrix])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    for part in ("exported", "params"):
        Path(name, part).mkdir(parents=True, exist_ok=True)
    onnx.save(model, f"{name}/exported/policy.onnx")
    text = settings if isinstance(settings, str) else yaml.safe_dump(settings, sort_keys=False)
    Path(name, "params/deploy.yaml").write_text(text)
    return Path(name)


def dog_folder(weights=None, **changes):
    """By default its policy holds the default pose."""
    settings = {
        "joint_ids_map": list(range(12)),
        "step_dt": 0.02,
        "stiffness": [50] * 12,
        "damping": [2] * 12,
        "default_joint_pos": POSE,
        "actions": {"JointPositionAction": {"scale": [0.5] * 12, "offset": POSE, "clip": None}},
        "observations": {"velocity_commands": term(3)},
        **changes,
    }
    return write_folder(settings, np.zeros((3, 12)) if weights is None else weights)


def driven(robot):
    return [robot.model.joint(joint).name for joint in robot.model.actuator_trnid[:, 0]]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return amp_isaac.export("quadruped_velocity", tmp_path_factory.mktemp("plain") / "dog.onnx")


def test_the_default_trials_are_seven_commands_at_two_delays_and_six_pushes():
    planned = trials.plan(None, None, trials.SECONDS, trials.PUSH)
    assert len({(t.command, t.delay) for t in planned if not t.push}) == 14
    assert sorted(t.push for t in planned if t.push) == [-0.5] * 3 + [0.5] * 3
    assert {(t.delay, t.seconds) for t in planned} == {(0, 12), (0.02, 12)}


def test_the_shipped_quadruped_follows_its_commands(plain, cli):
    commands = "--command", 0, 0, 0, "--command", 0.7, 0, -0.5, "--delay", 0.01, "--seconds", 6
    found = json.loads(cli("sim2sim", plain, "--model", DOG, *commands, "--json").out)
    summary, (_, curving, pushed, _) = found["summary"], found["trials"]
    counts = [summary[key] for key in ("trials", "falls", "pushes", "falls_when_pushed")]
    assert counts == [2, 0, 2, 0]
    assert curving["velocity"] == pytest.approx([0.7, 0, -0.5], abs=0.15)
    assert summary["standing_joint_speed_radps"] < 0.02 < pushed["joint_speed_radps"]
    assert re.search("stays up +2 of 2", cli("sim2sim", plain, "--model", DOG, *commands).out)


def test_every_format_of_one_policy_drives_alike(plain):
    shutil.copy(DOG, ".")
    said = DOG.with_suffix(".yaml").read_text()
    Path("quadruped.yaml").write_text(f'{said}sdk_order: ["*_hind_*", "*"]\n')
    settings = {"character": "quadruped.yaml"}
    folder = amp_isaac.export("quadruped_velocity", "out", settings, controller="unitree")
    alone = shutil.copy(folder / "exported/policy.onnx", "alone.onnx")
    walk = {**BRIEF, "commands": [(0.5, 0, 0)]}
    first, *others = (
        amp_isaac.sim2sim(export, DOG, **walk)["trials"][0]["velocity"]
        for export in (plain, folder, folder / "params/deploy.yaml", alone)
    )
    assert others == [pytest.approx(first, abs=0.01)] * 3


def test_the_drives_are_explicit_pd_at_500_hz_with_a_delay():
    controller = read_export(dog_folder(np.ones((3, 12))))
    robot = Robot(DOG, controller)
    record = drive(robot, controller, Trial((0.2, 0, 0), delay=0.026, seconds=0.2))

    spec = mujoco.MjSpec.from_file(str(DOG))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:] = robot.start
    for step in range(100):
        targets = np.array(POSE) + 0.1 * (step >= 13)
        data.qfrc_applied[6:] = 50 * (targets - data.qpos[7:]) - 2 * data.qvel[6:]
        mujoco.mj_step(model, data)
    np.testing.assert_allclose(record.joint_pos[-1], data.qpos[7:], atol=1e-5)


def test_the_figures_of_a_known_motion():
    time = np.arange(301) * 0.02
    yaw, zero = 2 * time, 0 * time  # a circle at 1 m/s and 2 rad/s
    place = [np.sin(yaw) / 2, -np.cos(yaw) / 2, zero]
    root = np.stack([*place, np.cos(yaw / 2), zero, zero, np.sin(yaw / 2)], -1)
    targets = np.stack([0.1 * (np.arange(301) % 2), zero + 1.25], -1)
    speeds = np.where(time[:, None] < 1.9, 9, [[0.1, -0.3]])
    record = Record(Trial((0.7, 0.4, 1.5), 0, 6), 0.02, root, targets, speeds, targets, False)
    found = figures.measure(record, np.array([[-1, 1], [-1, 1]]))
    expected = {
        "speed_error_mps": 0.5,
        "turn_error_radps": 0.5,
        "joint_speed_radps": 0.2,
        "target_step_rad": 0.05,
        "out_of_range_share": 0.5,
        "out_of_range_rad": 0.25,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_a_fall_is_counted_and_has_no_figures(cli):
    limp = dog_folder(stiffness=[0] * 12, damping=[0.1] * 12)
    found = amp_isaac.sim2sim(limp, DOG, **BRIEF)
    assert found["trials"][0]["fell"] and found["trials"][0]["seconds"] < 1
    assert (found["summary"]["falls"], found["summary"]["speed_error_mps"]) == (1, None)
    assert "fell after" in cli("sim2sim", limp, "--model", DOG).out


@pytest.mark.parametrize("by_frame", [False, True])
def test_terms_are_clipped_scaled_and_ordered_as_the_controller_does(by_frame):
    observations = {
        "base_ang_vel": term(3, 2, clip=[-1, 1], scale=[2, 2, 2]),
        "gait_phase": term(2, 2, params={"period": 0.8}),
        "joint_pos_rel": term(1, 2, params={"asset_cfg": {"joint_ids": [1]}}),
        "use_gym_history": by_frame,
    }
    session = Session(read_export(dog_folder(np.zeros((12, 12)), observations=observations)))
    joints, zero = np.ones(12), np.zeros(3)
    first = Reading(zero, np.array([3, 0.1, 0]), joints, joints, joints, zero, 0.1)
    session.observe(first)
    seen = session.observe(first._replace(spin=zero, command=np.ones(3), seconds=0.2))
    old, new = [[2, 0.2, 0], [0, 0], [0.2]], [[0, 0, 0], [1, 0], [0.2]]
    parts = old + new if by_frame else [part for pair in zip(old, new) for part in pair]
    np.testing.assert_allclose(seen, np.concatenate(parts), atol=1e-6)


def test_a_scene_keeps_its_floor_and_its_actuators_give_the_order():
    joints = re.findall('<joint name="(.*?)"', DOG.read_text())
    motors = joints[3:] + joints[:3]
    listed = "".join(f'<motor joint="{name}" gear="2" ctrlrange="-9 9"/>' for name in motors)
    Path("scene.xml").write_text(
        f'<mujoco><include file="{DOG}"/><option integrator="implicitfast"/>'
        '<default><general ctrlrange="-1 1" gear="3" dyntype="filter"/></default>'
        '<worldbody><geom type="box" size="9 9 0.5"/></worldbody>'
        f"<actuator>{listed}</actuator></mujoco>"
    )
    folder = dog_folder(joint_ids_map=[9, 10, 11, *range(9)], stiffness=[50] * 9 + [60] * 3)
    robot = Robot(Path("scene.xml"), read_export(folder))
    assert driven(robot) == joints
    assert robot.model.actuator_gainprm[:, 0].tolist() == [60] * 3 + [50] * 9
    assert robot.model.actuator_forcerange.tolist() == [[-18, 18]] * 12
    assert not robot.model.actuator_ctrllimited.any() and not robot.model.na
    assert (robot.model.geom_bodyid == 0).sum() == 1
    assert robot.start[2] == pytest.approx(0.5 + robot.height, abs=2e-3)
    assert amp_isaac.sim2sim(folder, "scene.xml", **BRIEF)["summary"]["falls"] == 0


def test_a_model_may_lack_its_free_joint_armature_and_drawn_meshes(plain, caplog):
    drawn = '<geom type="mesh" mesh="skin" contype="0" conaffinity="0" density="0"/>'
    text = DOG.read_text().replace('<freejoint name="root"/>', drawn)
    text = text.replace("<asset>", '<asset><mesh file="skin.stl"/>').replace('armature="0.01"', "")
    Path("bare.xml").write_text(text)
    assert amp_isaac.sim2sim(plain, "bare.xml", **BRIEF)["summary"]["falls"] == 0
    assert "armature" not in caplog.text  # The export has it.
    assert amp_isaac.sim2sim(dog_folder(), "bare.xml", **BRIEF)["summary"]["falls"] == 0
    assert "armature of 12 joints" in caplog.text


@needs_vendor_files
def test_the_vendors_go2_files_are_matched_by_the_sdks_order():
    folder = write_folder((UNITREE / "go2_deploy.yaml").read_text(), np.zeros((45, 12)))
    robot = Robot(UNITREE / "go2.xml", read_export(folder))
    assert [name[:2] for name in driven(robot)[::3]] == ["FL", "FR", "RL", "RR"]
    assert robot.model.dof_armature[robot.speeds].tolist() == [0.01, 0.01, 0.02] * 4
    summary = amp_isaac.sim2sim(folder, UNITREE / "go2.xml", **BRIEF)["summary"]
    assert summary["falls"] == 0 and summary["standing_joint_speed_radps"] < 0.05


@needs_vendor_files
def test_the_vendors_g1_files_give_a_calm_simulation():
    folder = write_folder((UNITREE / "g1_deploy.yaml").read_text(), np.zeros((96, 29)))
    controller = read_export(folder)
    robot = Robot(UNITREE / "g1.xml", controller)
    assert robot.height == pytest.approx(0.78, abs=0.01)
    record = drive(robot, controller, Trial((0, 0, 0), 0, 0.3))
    assert not record.has_fallen and np.abs(record.joint_vel).max() < 2


def test_a_urdf_stands(caplog):
    if not list(metadata.distributions(name="example-robot-data")):
        pytest.skip("no [robots] extra")
    urdf = CharacterFile(ROOT / "assets/characters/unitree_go2.yaml").model_path
    assert amp_isaac.sim2sim(dog_folder(), urdf, **BRIEF)["summary"]["falls"] == 0
    assert "armature" not in caplog.text


def test_a_video_is_written_and_replaces_nothing_unasked(cli, refusal):
    brief = "--command", 0, 0, 0, "--delay", 0, "--seconds", 3, "--push", 0
    limp = dog_folder(stiffness=[0] * 12, damping=[0.1] * 12)
    arguments = "sim2sim", limp, "--model", DOG, *brief, "--video"
    cli(*arguments, "dog.mp4")
    assert Path("dog.mp4").stat().st_size > 2000
    assert "--force" in refusal(*arguments, "dog.mp4")
    assert "--video=dog.txt" in refusal(*arguments, "dog.txt")


def test_it_does_not_import_torch():
    code = f"amp_isaac.sim2sim('{dog_folder()}', r'{DOG}', **{BRIEF})"
    code = f"import amp_isaac, sys; {code}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"step_dt": 0}, "`step_dt` is 0"),
        ({"stiffness": [50] * 11}, "a list of 12 numbers"),
        ({"damping": None}, "has no `damping`"),
        ({"joint_ids_map": [0] * 12}, "another motor's number"),
        ({"observations": {"motion_command": term(58)}}, "cannot give the term 'motion_command'"),
        ({"observations": {"last_action": term(12)}}, "takes [1, 3], and its terms give [1, 12]"),
        ({"weights": np.zeros((3, 11))}, "11 actions for 12 joints"),
    ],
)
def test_a_bad_folder_is_refused_by_its_cause(changes, cause, refusal):
    assert cause in refusal("sim2sim", dog_folder(**changes), "--model", DOG)


def test_other_mistakes_are_refused(plain, refusal):
    def refused(export=plain, model=DOG, *options):
        return refusal("sim2sim", export, "--model", model, *options)

    folder, humanoid = dog_folder(), DOG.with_name("humanoid.xml")
    Path("junk.onnx").write_text("junk")
    Path("junk.xml").write_text("junk")
    assert "cannot load it" in refused("junk.onnx")
    assert "not from amp_isaac" in refused(shutil.copy(folder / "exported/policy.onnx", "."))
    assert "no params/deploy.yaml" in refused(".")
    assert "`amp-isaac export`" in refused("quadruped_velocity")
    assert "no such file" in refused(plain, "absent.xml")
    assert "junk.xml" in refused(plain, "junk.xml")
    assert "no hinge 'left_front_hip_x'" in refused(plain, humanoid)
    assert "the model has 28" in refused(folder, humanoid)
    assert "--delay" in refused(plain, DOG, "--delay", "20")
    assert "--seconds" in refused(plain, DOG, "--seconds", "1")
    assert "--command" in refused(plain, DOG, "--command", math.nan, 0, 0)
    with pytest.raises(amp_isaac.UserError, match="three numbers"):
        amp_isaac.sim2sim(plain, DOG, commands=(1, 0, 0))
    assert "task=heading" in refused(amp_isaac.export("humanoid_heading", "heading.onnx"))

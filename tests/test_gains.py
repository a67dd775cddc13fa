"""The gains and armature that `character new` writes, checked in plain MuJoCo."""

import importlib.util
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
import yaml
from helpers import MOCAP, make_engine, needs_mocap

from amp_isaac import files, make_env
from amp_isaac.character.model import Character, compile_model, load_character
from amp_isaac.errors import CharacterError
from amp_isaac.state import Coordinates

JOINTS = ("hip_roll", "hip_pitch", "knee", "ankle")
AT_REST = 0.05  # rad/s


def biped(joint="", actuator=""):
    """Return a robot of 22 kg with light feet. `{}` in `actuator` stands for a side."""
    legs = "".join(
        f"""<body name="{side}_thigh" pos="0 {y} -0.1">
          <joint name="{side}_hip_roll" axis="1 0 0"/><joint name="{side}_hip_pitch"/>
          <geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.04" mass="3"/>
          <body name="{side}_shin" pos="0 0 -0.25"><joint name="{side}_knee"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.03" mass="2"/>
            <body name="{side}_foot" pos="0 0 -0.25"><joint name="{side}_ankle"/>
              <geom type="box" pos="0.01 0 -0.02" size="0.11 0.04 0.015" mass="0.8"/>
        </body></body></body>"""
        for side, y in (("left", 0.1), ("right", -0.1))
    )
    actuators = "".join(actuator.replace("{}", side) for side in ("left", "right"))
    return f"""<mujoco>
      <default><joint axis="0 1 0" range="-80 80" actuatorfrcrange="-90 90" {joint}/></default>
      <worldbody><body name="trunk">
        <freejoint/><geom type="box" size="0.08 0.12 0.1" mass="10"/>{legs}
      </body></worldbody>
      <actuator>{actuators}</actuator></mujoco>"""


def servos(settings):
    return "".join(f'<position joint="{{}}_{joint}" {settings}/>' for joint in JOINTS)


@pytest.fixture
def new(cli):
    """Make robot.yaml from a model's text, and return what the command said."""

    def new(text, *options):
        Path("robot.xml").write_text(text)
        return cli("character", "new", "robot.xml", "-o", "robot.yaml", *options).err

    return new


def drive(joint, path="robot.yaml"):
    drives = yaml.safe_load(Path(path).read_text())["drives"]
    return next(values for pattern, values in drives.items() if fnmatchcase(joint, pattern))


def explicit_loop(path="robot.yaml", on_ground=False, gain=1.0, seconds=4):
    """Hold the standing pose with explicit torques at 500 Hz, from only the two written files.

    Returns the fastest joint speed in the last half second, and the root's height over its first.
    """
    fields = yaml.safe_load(Path(path).read_text())
    spec = mujoco.MjSpec.from_file(str(Path(path).parent / fields["model"]))
    spec.option.timestep, spec.option.integrator = 0.002, mujoco.mjtIntegrator.mjINT_EULER
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    data = mujoco.MjData(model)
    names = [model.joint(j).name for j in range(1, model.njnt)]
    kp, kd, limit = (
        np.array([drive(name, path)[key] for name in names])
        for key in ("stiffness", "damping", "torque_limit")
    )
    target = np.array([fields["standing"].get(n, model.joint(n).qpos0[0]) for n in names])
    data.qpos[2], data.qpos[7:] = 3, target
    mujoco.mj_forward(model, data)
    if on_ground:
        solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)[1:]
        data.qpos[2] -= min(mujoco.mj_geomDistance(model, data, 0, g, 9, None) for g in solid)
    else:
        model.opt.gravity[:] = 0
        data.qvel[6:] = np.random.default_rng(1).uniform(-1, 1, len(names))
    start, speeds = data.qpos[2], []
    for _ in range(500 * seconds):
        torque = gain * (kp * (target - data.qpos[7:]) - kd * data.qvel[6:])
        data.qfrc_applied[6:] = torque.clip(-limit, limit)
        mujoco.mj_step(model, data)
        speeds.append(np.abs(data.qvel[6:]).max())
    if data.warning.number.any():  # MuJoCo has reset a simulation that blew up
        return np.inf, 0.0
    return max(speeds[-250:]), data.qpos[2] / start


@pytest.mark.parametrize("joint", ["", 'armature="0.01"'])
@pytest.mark.parametrize("gain", [1, 1.9])
def test_guessed_gains_come_to_rest_in_the_air_with_a_margin(new, joint, gain):
    said = new(biped(joint))
    assert explicit_loop(gain=gain)[0] < AT_REST
    assert "Gains guessed: all joints" in said
    assert "500 Hz" not in said
    assert ("has no armature" in said) == (not joint)


@pytest.mark.parametrize("joint", ["", 'armature="0.01"'])
def test_guessed_gains_stand_in_an_explicit_loop(new, joint):
    new(biped(joint))
    speed, height = explicit_loop(on_ground=True)
    assert speed < 0.5
    assert height > 0.97


def test_a_ball_joint_that_can_reach_gimbal_lock_keeps_useful_gains(new):
    ball = '<joint name="{}_hip" type="ball" range="0 170"/>'
    text = biped()
    for side in ("left", "right"):
        hinges = f'<joint name="{side}_hip_roll" axis="1 0 0"/><joint name="{side}_hip_pitch"/>'
        text = text.replace(hinges, ball.format(side))
    new(text.replace('actuatorfrcrange="-90 90"', ""))
    assert drive("left_hip_y")["stiffness"] > 100
    assert explicit_loop()[0] < AT_REST


def test_guessed_gains_are_not_far_below_what_the_loop_can_run(new):
    new(biped())
    assert explicit_loop(gain=3)[0] > 1


@needs_mocap
@pytest.mark.parametrize("model", ["g1.xml", "unitree/g1.xml", "unitree/go2.xml", "a1/a1.urdf"])
def test_real_robots_come_to_rest_in_an_explicit_loop(cli, model):
    folder = MOCAP.parent / "robots"
    if model.startswith("a1"):
        package = importlib.util.find_spec("pybullet_data") or pytest.skip("no [mocap] extra")
        folder = Path(package.origin).parent
    said = cli("character", "new", folder / model, "-o", "robot.yaml").err
    assert explicit_loop()[0] < AT_REST
    assert "500 Hz" not in said


@pytest.mark.parametrize(
    ("joint", "actuator", "stiffness", "damping"),
    [
        ("", servos('kp="123.4" kv="1.25"'), 123.4, 1.25),
        ("", servos('kp="10" kv="0.25" gear="-2"'), 40, 1),
        ('damping="0.5"', servos('kp="60"'), 60, 0.5),
        ('damping="0.5" stiffness="3"', servos('kp="60" kv="1" damping="0.25"'), 60, 1.75),
        ("", servos('kp="60"') + '<velocity joint="{}_ankle" kv="0.75"/>', 60, 0.75),
        ('stiffness="80" damping="2"', '<motor joint="{}_ankle" gear="50"/>', 80, 2),
    ],
    ids=["kv", "gear", "joint damping", "all damping", "velocity actuator", "springs"],
)
def test_a_models_own_gains_are_read_and_count_once(new, joint, actuator, stiffness, damping):
    assert "Gains read from the model's" in new(biped(joint, actuator))
    assert (drive("left_ankle")["stiffness"], drive("left_ankle")["damping"]) == (
        stiffness,
        damping,
    )
    converted = mujoco.MjModel.from_xml_path("robot.model.xml")
    assert not (converted.nu or converted.dof_damping.any() or converted.jnt_stiffness.any())


def test_a_damping_ratio_gives_the_damping_that_mujoco_would_use(new):
    new(biped(actuator=servos('kp="50" dampratio="0.5"')))
    kv = -mujoco.MjModel.from_xml_path("robot.xml").actuator_biasprm[2, 2]
    assert drive("left_knee")["damping"] == pytest.approx(kv, rel=1e-5)


@pytest.mark.parametrize("joint", ['stiffness="5" damping="1"', 'damping="1"', 'stiffness="80"'])
def test_passive_springs_and_damping_are_not_taken_for_gains(new, joint):
    assert "Gains guessed: all joints" in new(biped(joint))
    assert drive("left_knee")["stiffness"] > 100


def test_it_says_which_gains_it_read_and_guesses_the_rest(new):
    text = biped(actuator='<position joint="{}_ankle" kp="70"/>')
    said = new(text.replace("<actuator>", '<actuator><position joint="left_knee" kp="9" kv="1"/>'))
    assert "Gains read from the model's position actuators: left_knee." in said
    assert "and damping guessed: left_ankle, right_ankle." in said
    assert "guessed: left_hip_roll, left_hip_pitch, right_hip_roll, right_hip_pitch, right_" in said
    assert (drive("left_knee")["stiffness"], drive("right_ankle")["stiffness"]) == (9, 70)
    assert drive("right_knee")["stiffness"] > 100
    assert explicit_loop()[0] < AT_REST


def test_a_models_gains_that_the_loop_cannot_run_are_kept_with_a_warning(new):
    said = new(biped(actuator='<position joint="{}_ankle" kp="500" kv="20"/>'))
    assert "500 Hz cannot run the gains of left_ankle, right_ankle." in said
    assert (drive("left_ankle")["stiffness"], drive("left_ankle")["damping"]) == (500, 20)
    assert explicit_loop()[0] > 1


def test_the_armature_of_joints_and_actuators_is_written(new):
    new(biped('armature="0.01"', '<motor joint="{}_knee" gear="10" armature="0.0002"/>'))
    assert drive("left_ankle")["armature"] == 0.01
    assert drive("left_knee")["armature"] == pytest.approx(0.03)
    assert load_character("robot.yaml").source.mjcf == Path("robot.model.xml").read_text()


def test_force_keeps_an_edited_armature_and_judges_the_gains_with_it(new):
    text = biped(actuator='<position joint="{}_ankle" kp="100" kv="8"/>')
    assert "500 Hz" in new(text)
    path, converted = Path("robot.yaml"), Path("robot.model.xml").read_text()
    path.write_text(path.read_text().replace("armature: 0}", "armature: 0.025}"))
    assert "500 Hz" not in new(text, "--force")
    assert drive("left_ankle")["armature"] == 0.025
    assert Path("robot.model.xml").read_text() == converted

    path.write_text(path.read_text().replace("damping: 8,", "damping: 80,"))
    said = new(text, "--force")
    assert "Gains kept from the character file: left_ankle, right_ankle." in said
    assert "500 Hz cannot run the gains of left_ankle, right_ankle." in said


def with_knee_armature(value):
    path = shutil.copytree(files.CHARACTERS, Path("mine")) / "humanoid.yaml"
    knee = f"stiffness: 500, damping: 50, torque_limit: 150, armature: {value}"
    path.write_text(path.read_text().replace("drives:\n", f"drives:\n  left_knee: {{{knee}}}\n"))
    return load_character(str(path))


def armatures(character):
    return dict(zip(character.joint_names, compile_model(character.source).dof_armature[6:]))


@pytest.mark.parametrize("value", ["0", "0.123456789", "1e-3"])
def test_an_armature_replaces_the_models_for_its_joints_only(humanoid, value):
    character = with_knee_armature(value)
    for same in (character, character.damped(2), character.to("cpu")):
        assert armatures(same) == {**armatures(humanoid), "left_knee": float(value)}
    assert Character(character.source).source == character.source


def test_a_file_without_an_armature_keeps_its_model_to_the_letter(humanoid):
    assert humanoid.source.mjcf == (files.CHARACTERS / "humanoid.xml").read_text()


@pytest.mark.parametrize("value", ["-0.01", ".nan", ".inf", "true", "heavy", "[1]", "null"])
def test_an_impossible_armature_is_explained(value):
    with pytest.raises(CharacterError, match=r"armature of drive 'left_knee' is .* must be a"):
        with_knee_armature(value)


@pytest.mark.parametrize("name", ["mujoco", pytest.param("isaac_gym", marks=pytest.mark.isaac_gym)])
def test_an_armature_slows_its_joint_on_an_engine(name):
    character = with_knee_armature(20)
    engine = make_engine(character, name, num_envs=1)
    start = Coordinates.unpack(torch.zeros(1, 13 + 2 * 28))
    start.root_pos[0, 2], start.root_quat[0, 0] = 3, 1
    engine.set_state(torch.tensor([True]), start)
    left, right = (character.joint_names.index(f"{side}_knee") for side in ("left", "right"))
    targets = torch.zeros(1, 28)
    targets[0, [left, right]] = 2
    engine.step(targets)
    # At its torque limit, the knee gains 150 N m / 20 kg m² for a thirtieth of a second.
    speed = engine.state.coordinates.joint_vel[0]
    assert speed[left].item() == pytest.approx(0.25, rel=0.1)
    assert speed[right] > 4


def test_a_checkpoint_keeps_the_armature(cli, few_episodes):
    character = with_knee_armature(0.5)
    settings = "character=mine/humanoid.yaml", "num_envs=2", "max_iterations=1"
    cli("train", "--headless", *settings)
    shutil.rmtree("mine")
    env = make_env({"checkpoint": "runs/walk/nn/best.pth", "num_envs": 1})
    assert armatures(env.character) == armatures(character)

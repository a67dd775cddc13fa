"""`character new`, and clips on the characters that it makes."""

import json
import math
import struct
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT, make_engine, read_clip
from motion_files import poses, write
from scipy.spatial import ConvexHull
from torch.testing import assert_close

from amp_isaac.character.kinematics import ball_bottoms, pose_at_origin, standing_height
from amp_isaac.character.limbs import limbs_of
from amp_isaac.character.model import compile_model, load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.load import load_clips, mirrored
from amp_isaac.state import Coordinates

HUMANOID = (ROOT / "assets/characters/humanoid.xml").read_text()
LEGS = {"lf": (1, 1), "rf": (1, -1), "lh": (-1, 1), "rh": (-1, -1)}


def link(name, mass, shape, at="0 0 0"):
    inertia = f'ixx="{mass / 300}" iyy="{mass / 300}" izz="{mass / 300}" ixy="0" ixz="0" iyz="0"'
    return f"""<link name="{name}">
      <inertial><origin xyz="{at}"/><mass value="{mass}"/><inertia {inertia}/></inertial>
      <visual><geometry><mesh filename="package://pup/meshes/gone.dae"/></geometry></visual>
      <collision><origin xyz="{at}"/><geometry>{shape}</geometry></collision></link>"""


def joint(parent, child, at, axis=None, low=-1.0, high=1.0):
    moves = f'<axis xyz="{axis}"/><limit lower="{low}" upper="{high}" effort="33" velocity="9"/>'
    return f"""<joint name="{child}_joint" type="{"revolute" if axis else "fixed"}">
      <parent link="{parent}"/><child link="{child}"/><origin xyz="{at}"/>{moves if axis else ""}
      </joint>"""


@pytest.fixture
def urdf(tmp_path):
    """An A1's skeleton in a ROS package, with its legs in another order and a mesh for a trunk."""
    parts = [link("trunk", 6, '<mesh filename="package://pup/meshes/trunk.stl"/>')]
    for leg, (x, y) in LEGS.items():
        bone = '<cylinder radius="0.012" length="0.16"/>'
        parts += [
            link(f"{leg}_hip", 0.6, '<sphere radius="0.04"/>'),
            link(f"{leg}_thigh", 0.8, bone, "0 0 -0.1"),
            link(f"{leg}_calf", 0.2, bone, "0 0 -0.09"),
            link(f"{leg}_toe", 0.05, '<sphere radius="0.02"/>'),
            joint("trunk", f"{leg}_hip", f"{0.183 * x} {0.047 * y} 0", "1 0 0"),
            joint(f"{leg}_hip", f"{leg}_thigh", f"0 {0.085 * y} 0", "0 1 0", -1, 4),
            joint(f"{leg}_thigh", f"{leg}_calf", "0 0 -0.2", "0 1 0", -2.7, -0.9),
            joint(f"{leg}_calf", f"{leg}_toe", "0 0 -0.2"),
        ]
    for folder in ("meshes", "urdf"):
        (tmp_path / "pup" / folder).mkdir(parents=True)
    points = np.random.default_rng(0).normal(size=(300, 3))
    points = points / np.linalg.norm(points, axis=1, keepdims=True) * [0.15, 0.08, 0.05] + [
        0.02,
        0,
        0.03,
    ]
    faces = [
        face if np.linalg.det(face - points.mean(0)) > 0 else face[::-1]
        for face in points[ConvexHull(points).simplices]
    ]
    facets = b"".join(struct.pack("<12fH", 0, 0, 0, *face.ravel(), 0) for face in faces)
    (tmp_path / "pup/meshes/trunk.stl").write_bytes(
        bytes(80) + struct.pack("<I", len(faces)) + facets
    )
    path = tmp_path / "pup/urdf/pup.urdf"
    path.write_text(f'<robot name="pup">{"".join(parts)}</robot>')
    return path


@pytest.fixture
def pup(urdf, cli):
    cli("character", "new", urdf, "-o", "pup.yaml")
    return load_character("pup.yaml")


def new_from_mjcf(cli, text, *options):
    Path("robot.xml").write_text(text)
    cli("character", "new", "robot.xml", "-o", "robot.yaml", *options)
    return load_character("robot.yaml")


def write_trot(path, legs=("rf", "lf", "rh", "lh")):
    """In place, as AMP_for_hardware saves it. Returns the angles by leg."""
    phase, frames = np.linspace(0, 2 * np.pi, 31), np.zeros((31, 61))
    frames[:, 2], frames[:, 6], angles = 0.3, 1, {}
    for index, leg in enumerate(legs):
        fold = 0.8 + 0.25 * np.maximum(0, np.sin(phase) * math.prod(LEGS[leg]))
        angles[leg] = frames[:, 7 + 3 * index :][:, :3] = np.c_[0 * fold, fold, -2 * fold]
        frames[:, 19 + 3 * index :][:, :2] = np.multiply(LEGS[leg], [0.183, 0.132])
    data = {
        "LoopMode": "Wrap",
        "FrameDuration": 0.02,
        "MotionWeight": 0.5,
        "Frames": frames.tolist(),
    }
    Path(path).write_text(json.dumps(data))
    return angles


def test_a_urdf_keeps_its_toes_masses_limits_and_shapes(pup, urdf):
    assert [pup.body_names[body] for body in pup.roles["foot"]] == [f"{leg}_toe" for leg in LEGS]
    assert pup.body_mass.sum() == pytest.approx(6 + 4 * 1.65)
    assert set(pup.torque_limit.tolist()) == {33}
    assert ["lh_calf_joint", "rh_calf_joint"] in pup.source.mirror
    trunk = pup.ball_centre[pup.ball_body == 0]
    assert_close(trunk.amax(0), torch.tensor([0.17, 0.08, 0.08]), atol=0.004, rtol=0)
    assert "pup/meshes" not in pup.source.mjcf
    assert len(Path("pup.yaml").read_text().splitlines()) < 50


def test_it_stands_in_its_standing_pose_with_its_gains(pup):
    engine, height = make_engine(pup, num_envs=1), standing_height(pup)
    start = Coordinates.unpack(torch.zeros(1, 37))
    start.root_pos[0, 2], start.root_quat[0, 0], start.joint_pos[0] = height, 1, pup.standing
    engine.set_state(torch.tensor([True]), start)
    for _ in range(60):
        engine.step(pup.standing[None])
    assert 0.25 < height < 0.35
    assert engine.state.coordinates.root_pos[0, 2] > 0.85 * height
    assert (engine.state.ground_force[0] > 0).nonzero()[:, 0].tolist() == pup.roles["foot"]


@pytest.mark.parametrize("legs", [("rf", "lf", "rh", "lh"), ("lf", "rf", "lh", "rh")])
def test_an_a1_clip_finds_the_legs_in_any_order(pup, legs):
    angles = write_trot("trot.txt", legs)
    clip = read_clip("trot.txt", pup)
    assert (clip.loop, clip.fps) == (True, 50)
    assert_close(
        clip.joint_pos.numpy(),
        np.hstack([angles[leg] for leg in LEGS]),
        atol=0.02,
        rtol=0,
        check_dtype=False,
    )
    assert_close(mirrored(clip, pup).joint_pos[:, 1], clip.joint_pos[:, 4])
    assert [clip.weight for clip in load_clips("trot.txt", pup)] == [0.5]


def test_it_trains_and_its_checkpoint_needs_no_other_file(pup, cli):
    write_trot("trot.txt")
    cli(
        "train",
        "--headless",
        "character=pup.yaml",
        "motion=trot.txt",
        "num_envs=2",
        "max_iterations=1",
    )
    for name in ("pup.yaml", "pup.model.xml", "trot.txt", "pup/meshes/trunk.stl"):
        Path(name).unlink()
    cli("record", "runs/trot/nn/best.pth", "-o", "take.bvh", "--seconds", "0.2")
    assert "JOINT lf_toe" in Path("take.bvh").read_text()


def test_two_legs_and_four_do_not_swap_clips(pup, humanoid):
    write_trot("trot.txt")
    with pytest.raises(ClipError, match="moves on four legs, and humanoid on two"):
        read_clip("trot.txt", humanoid)
    with pytest.raises(ClipError, match="moves on two legs, and pup on four"):
        read_clip("walk", pup)


def test_the_humanoids_own_model_gives_its_own_roles_and_twins(cli, humanoid):
    made = new_from_mjcf(cli, HUMANOID)
    assert (made.roles, made.source.mirror) == (humanoid.roles, humanoid.source.mirror)
    assert_close(made.body_mass, humanoid.body_mass)
    assert_close(made.joint_range, humanoid.joint_range, atol=1e-4, rtol=0)
    limbs = limbs_of(made)
    assert [made.joint_names[limbs[k].fold] for k in ("left_foot", "right_hand")] == [
        "left_knee",
        "right_elbow",
    ]
    assert limbs["left_foot"].bones == pytest.approx((0.422, 0.41))


def other_biped():
    """Other names, ankles of two hinges, a ball for a neck, motors, a floor and a loose prop."""
    lines = [
        line
        for line in HUMANOID.splitlines()
        if not any(x in line for x in ("ankle_z", "neck_x", "neck_z"))
    ]
    text = "\n".join(lines).replace('axis="0 1 0" range="-50 55"', 'type="ball" range="0 50"')
    text = text.replace("right_", "R").replace("left_", "L").replace('"0 0 -0.422"', '"0 0 -0.36"')
    scenery = '<geom type="plane" size="1 1 1"/><body><freejoint/><geom size="1 1"/></body>'
    motor = '<actuator><motor joint="Lknee" gear="70" ctrlrange="-2 2"/></actuator>'
    return text.replace("</worldbody>", f"{scenery}</worldbody>{motor}")


def test_the_bundled_walk_goes_onto_another_biped_and_through_bvh(cli, humanoid, tmp_path):
    robot = new_from_mjcf(cli, other_biped())
    assert (len(robot.body_names), len(robot.joint_names)) == (15, 26)
    assert robot.torque_limit[robot.joint_names.index("Lknee")] == 140
    (clip,), (walk,) = (load_clips("walk", character) for character in (robot, humanoid))
    ours, theirs = (
        pos[:, [4, 5, 10, 11]] - pos[:, [3, 4, 9, 10]]
        for pos in (poses(robot, clip)[0], poses(humanoid, walk)[0])
    )
    assert torch.cosine_similarity(ours, theirs, dim=-1).mean() > math.cos(math.radians(6))
    assert ball_bottoms(robot, *poses(robot, clip))[..., 2].amin(-1).abs().median() < 0.005
    again = read_clip(write("bvh", tmp_path, robot, clip), robot)
    assert (poses(robot, again)[0] - poses(robot, clip)[0]).norm(dim=-1).max() < 0.005

    write("robot_csv", tmp_path, robot, clip)
    (tmp_path / "map.yaml").write_text("character: robot.yaml")
    back = read_clip("take.csv", humanoid, mapping="map.yaml")
    assert (back.joint_pos - walk.joint_pos).abs().mean() < 0.08


def test_a_model_that_faces_backward_is_noticed(refusal):
    Path("robot.xml").write_text(HUMANOID.replace('pos="0 0 0.882"', 'euler="0 0 180"'))
    assert "--forward=-x" in refusal("character", "new", "robot.xml", "-o", "robot.yaml")


def test_a_model_with_other_axes_is_stood_up(cli, refusal, humanoid):
    lying = HUMANOID.replace('pos="0 0 0.882"', 'pos="0 0 0.882" euler="-90 0 0"')
    Path("robot.xml").write_text(lying)
    assert "--up" in refusal("character", "new", "robot.xml", "-o", "robot.yaml")
    made = new_from_mjcf(cli, lying, "--up", "y")
    assert_close(
        *(pose_at_origin(c, c.standing)[0][-15:] for c in (made, humanoid)), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type="revolute"', 'type="prismatic"', "lf_hip_joint slides"),
        ("trunk.stl", "lost.stl", "collision mesh package://pup/meshes/lost.stl is missing"),
        ("</robot>", "", "pup.urdf: "),
    ],
)
def test_an_unusable_model_is_explained_and_nothing_is_written(urdf, refusal, old, new, message):
    urdf.write_text(urdf.read_text().replace(old, new))
    assert message in refusal("character", "new", urdf, "-o", "pup.yaml")
    assert not list(Path().glob("pup.*"))


def test_an_edited_character_file_is_not_replaced(pup, urdf, refusal):
    assert "--force" in refusal("character", "new", urdf, "-o", "pup.yaml")


EDITS = {
    "drives": {
        "lf_*": {"stiffness": 40.1234567, "damping": 1e-05, "torque_limit": 20},
        "[lr][fh]_*": {"stiffness": 25, "damping": 0.5, "torque_limit": 23.7},
    },
    "roles": {"foot": [f"{leg}_calf" for leg in LEGS], "head": ["trunk"]},
    "standing": {f"{leg}_calf_joint": -1.23456 for leg in LEGS},
    "mirror": [["lf_hip_joint", "rf_hip_joint"]],
    "control_hz": 50,
}


def edit_pup():
    text = "# Mine.\n" + yaml.safe_dump({"model": "pup.model.xml", **EDITS}, sort_keys=False)
    Path("pup.yaml").write_text(text)
    return text


def test_force_changes_nothing_if_nothing_changed(pup, urdf, cli):
    before = {path: path.read_bytes() for path in Path().glob("pup.*")}
    assert "Kept" not in cli("character", "new", urdf, "-o", "pup.yaml", "--force").err
    assert {path: path.read_bytes() for path in Path().glob("pup.*")} == before


def test_force_takes_the_new_model_and_keeps_every_edit(pup, urdf, cli):
    text = edit_pup()
    urdf.write_text(urdf.read_text().replace('<mass value="6"/>', '<mass value="9"/>'))
    said = cli("character", "new", urdf, "-o", "pup.yaml", "--force").err
    assert "Kept from pup.yaml: roles, drives, standing, mirror, control_hz" in said
    assert Path("pup.yaml").read_text() == text
    assert load_character("pup.yaml").body_mass[0] == 9


def test_force_fills_in_new_joints_and_names_what_is_gone(pup, urdf, cli):
    text = edit_pup()
    renamed = urdf.read_text().replace("lh_calf", "left_shin").replace("rh_calf", "right_shin")
    urdf.write_text(renamed)
    said = cli("character", "new", urdf, "-o", "pup.yaml", "--force").err
    made = load_character("pup.yaml")
    assert list(made.source.drives.items())[:2] == list(EDITS["drives"].items())
    assert made.torque_limit[made.joint_names.index("left_shin_joint")] == 33
    assert made.source.roles == {"head": ["trunk"], "foot": pup.source.roles["foot"]}
    assert made.source.standing["lf_calf_joint"] == -1.23456
    assert made.source.standing["left_shin_joint"] == pup.source.standing["lh_calf_joint"]
    assert "lf_thigh_joint" not in made.source.standing
    assert made.source.mirror == [*EDITS["mirror"], ["left_shin_joint", "right_shin_joint"]]
    assert made.source.control_hz == 50
    assert "role foot, standing lh_calf_joint" in said
    assert Path("pup.yaml.1").read_text() == text


def test_force_keeps_the_edits_of_a_file_whose_model_is_gone(pup, urdf, cli):
    text = edit_pup()
    Path("pup.model.xml").unlink()
    cli("character", "new", urdf, "-o", "pup.yaml", "--force")
    assert Path("pup.yaml").read_text() == text


@pytest.mark.parametrize("name", ["pup.yaml", "pup.model.xml"])
def test_force_backs_up_what_it_cannot_carry_over(pup, urdf, cli, name):
    original = Path(name).read_text()
    for number in (1, 2):
        Path(name).write_text(f"{original}<!-- edit {number} -->")
        assert f"{name}.{number}" in cli("character", "new", urdf, "-o", "pup.yaml", "--force").err
    assert Path(name).read_text() == original
    for number in (1, 2):
        assert Path(f"{name}.{number}").read_text() == f"{original}<!-- edit {number} -->"


def test_force_writes_no_entry_that_loading_would_refuse(pup, urdf, cli):
    text = edit_pup().replace(
        "roles:", "  lf_hip_joint: {stiffness: 1, damping: 1, torque_limit: 1}\nroles:"
    )
    Path("pup.yaml").write_text(text.replace("lf_calf_joint: -1.23456", "lf_calf_joint: -70"))
    said = cli("character", "new", urdf, "-o", "pup.yaml", "--force").err
    assert "drive lf_hip_joint, standing lf_calf_joint" in said
    made = load_character("pup.yaml").source
    assert made.standing["lf_calf_joint"] == pup.source.standing["lf_calf_joint"]


@pytest.mark.parametrize(
    "scenery",
    [
        '<worldbody><geom type="plane" size="5 5 .1" material="grid"/></worldbody>',
        '<asset><material name="" rgba="1 1 1 1"/></asset>',
        '<default><site material="glow"/></default><worldbody><site/></worldbody>',
        """<asset><hfield name="hill" file="gone.png" size="1 1 1 1"/><mesh file="gone.stl"/>
        </asset><worldbody><geom type="hfield" hfield="hill"/><geom type="mesh" mesh="gone"/>
        </worldbody>""",
    ],
)
def test_broken_scenery_does_not_matter(cli, humanoid, scenery):
    text = HUMANOID.replace("<freejoint", '<site material="defined_elsewhere"/><freejoint')
    made = new_from_mjcf(cli, text.replace("</mujoco>", f"{scenery}</mujoco>"))
    assert_close(made.body_mass, humanoid.body_mass)


@pytest.mark.parametrize("name", ["meshes/trunk.stl", "urdf/pup.urdf"])
def test_a_git_lfs_pointer_is_named(urdf, refusal, name):
    Path("pup", name).write_text("version https://git-lfs.github.com/spec/v1\nsize 12345\n")
    message = refusal("character", "new", urdf, "-o", "pup.yaml")
    assert f"{name}: it is a Git LFS pointer" in message


def test_a_constraint_is_named_by_its_joints(urdf, refusal):
    hip = '<child link="rf_hip"/>'
    urdf.write_text(urdf.read_text().replace(hip, f'{hip}<mimic joint="lf_hip_joint"/>'))
    message = refusal("character", "new", urdf, "-o", "pup.yaml")
    assert "rf_hip_joint has a <mimic> of lf_hip_joint" in message
    tie = '<equality><joint joint1="left_knee" joint2="right_knee"/></equality></mujoco>'
    Path("robot.xml").write_text(HUMANOID.replace("</mujoco>", tie))
    assert "left_knee and right_knee" in refusal("character", "new", "robot.xml", "-o", "a.yaml")


def dog_without_feet(shapes):
    """A quadruped whose legs end in their calves, which have these shapes."""
    legs = "".join(
        f"""<body name="{leg}_thigh" pos="{0.2 * x} {0.12 * y} 0">
          <joint name="{leg}_roll" axis="1 0 0" range="-45 45"/>
          <joint name="{leg}_pitch" axis="0 1 0" range="-60 200"/>
          <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.02"/>
          <body name="{leg}_calf" pos="0 0 -0.2">
            <joint name="{leg}_knee" axis="0 1 0" range="-155 -50"/>{shapes}</body></body>"""
        for leg, (x, y) in LEGS.items()
    )
    return f"""<mujoco><worldbody><body name="trunk"><freejoint/>
      <geom type="box" size="0.2 0.08 0.05"/>{legs}</body></worldbody>
      <contact><exclude body1="lf_calf" body2="lh_calf"/></contact></mujoco>"""


@pytest.mark.parametrize(
    "shapes",
    [
        '<geom type="cylinder" pos="0 0 -.08" size=".01 .08"/><geom pos="0 0 -.2" size=".02"/>',
        '<geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.02"/>',
    ],
)
def test_a_leg_that_ends_in_its_calf_gets_a_foot(cli, shapes):
    text = dog_without_feet(shapes)
    dog = new_from_mjcf(cli, text)
    feet = dog.roles["foot"]
    assert dog.source.roles["foot"] == [f"{leg}_calf_foot" for leg in LEGS]
    assert_close(dog.body_offset[feet], torch.tensor([[0, 0, -0.2]] * 4))
    on_feet = torch.isin(dog.ball_body, torch.tensor(feet))
    assert_close(dog.ball_centre[on_feet], torch.zeros(4, 3))
    assert_close(dog.ball_radius[on_feet], torch.full((4,), 0.02))
    assert dog.body_mass.sum() == pytest.approx(
        mujoco.MjModel.from_xml_string(text).body_mass.sum(), abs=1e-3
    )
    assert compile_model(dog.source).nexclude == 4
    heights = ball_bottoms(dog, *pose_at_origin(dog, dog.standing))[:, 2]
    assert heights[~on_feet].min() > heights[on_feet].max() + 0.015

    # A character file from when the calves were the feet.
    Path("robot.yaml").write_text(Path("robot.yaml").read_text().replace("_calf_foot", "_calf"))
    assert new_from_mjcf(cli, text, "--force").roles["foot"] == feet

import math
import shutil

import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from amp_isaac import files, rotations
from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.character.model import load_character
from amp_isaac.errors import CharacterError


def test_rotations_agree_with_scipy():
    u, v, points = torch.randn(3, 50, 3, dtype=torch.float64)
    u[0] = 0
    a, b = rotations.from_rotation_vector(u), rotations.from_rotation_vector(v)
    ra, rb = Rotation.from_rotvec(u.numpy()), Rotation.from_rotvec(v.numpy())
    assert_close(
        rotations.rotate(rotations.multiply(a, b), points).numpy(), (ra * rb).apply(points.numpy())
    )
    assert_close(rotations.to_rotation_vector(-a).numpy(), ra.as_rotvec())
    assert_close(rotations.difference(a, b).numpy(), (rb * ra.inv()).as_rotvec())
    halfway = rotations.slerp(a, -b, torch.tensor([0.5]))
    assert_close(rotations.difference(a, halfway), rotations.difference(halfway, b))


def test_the_heading_survives_a_quarter_turn_of_pitch():
    pitch = rotations.from_rotation_vector(torch.tensor([0, math.pi / 2 + 0.2, 0]))
    quat = rotations.multiply(rotations.from_yaw(torch.tensor(2.5)), pitch)
    assert rotations.yaw(quat).item() == pytest.approx(2.5)


def test_the_humanoid_has_the_papers_figures(humanoid):
    assert (len(humanoid.body_names), len(humanoid.joint_names)) == (15, 28)
    assert 45 <= humanoid.body_mass.sum() <= 49
    poses = body_poses(humanoid, torch.zeros(3), torch.tensor([1.0, 0, 0, 0]), torch.zeros(28))
    bottoms = ball_bottoms(humanoid, *poses)[:, 2]
    assert (bottoms + 2 * humanoid.ball_radius).max() - bottoms.min() == pytest.approx(
        1.62, abs=0.01
    )
    for body, order, stiffness, limit in [
        ("torso", "yxz", 1000, 200),
        ("head", "yxz", 100, 50),
        ("left_upper_arm", "xzy", 400, 100),
        ("right_lower_arm", "y", 300, 60),
        ("right_thigh", "yxz", 500, 200),
        ("left_shin", "y", 500, 150),
        ("left_foot", "yxz", 400, 90),
    ]:
        joints = humanoid.joints_of(humanoid.body_names.index(body))
        assert "".join("xyz"[i] for i in humanoid.joint_axis[joints].argmax(-1)) == order
        assert set(humanoid.stiffness[joints].tolist()) == {stiffness}
        assert set(humanoid.damping[joints].tolist()) == {stiffness / 10}
        assert set(humanoid.torque_limit[joints].tolist()) == {limit}


def test_the_humanoids_sides_mirror_each_other(humanoid):
    for joint, name in enumerate(humanoid.joint_names):
        if name.startswith("left"):
            right = humanoid.joint_range[humanoid.joint_names.index(name.replace("left", "right"))]
            is_pitch = humanoid.joint_axis[joint, 1] == 1
            assert_close(humanoid.joint_range[joint], right if is_pitch else -right.flip(0))


PAIR = """<worldbody><geom name="a" size="1 1"/><geom name="b" size="1 1"/></worldbody>
<contact><pair geom1="a" geom2="b"/></contact>"""


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("humanoid.yaml", "left_hand", "left_paw", "no body 'left_paw'"),
        ("humanoid.yaml", '"*_knee"', '"*_kne"', r"line 17: the pattern '\*_kne' matches no"),
        ("humanoid.yaml", "stiffness: 100,", "stifness: 100,", "line 13: unknown key 'stifness'"),
        ("humanoid.yaml", "roles:", "role:", "line 5: unknown key 'role'"),
        ("humanoid.yaml", "model: humanoid.xml", "model: gone.xml", "gone.xml"),
        ("humanoid.xml", '<freejoint name="root"/>', "", "one free body"),
        ("humanoid.xml", 'name="left_knee" ', "", "needs a name"),
        ("humanoid.xml", "</mujoco>", PAIR + "</mujoco>", "contact pairs"),
        ("humanoid.xml", "</worldbody>", "", "self-contained MJCF"),
    ],
)
def test_a_faulty_character_file_is_explained(tmp_path, file, old, new, message):
    folder = shutil.copytree(files.CHARACTERS, tmp_path / "mine")
    assert load_character(str(folder / "humanoid.yaml")).name == "humanoid"
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(CharacterError, match=message):
        load_character(str(folder / "humanoid.yaml"))


def with_control_hz(folder, value):
    path = shutil.copytree(files.CHARACTERS, folder / "mine") / "humanoid.yaml"
    path.write_text(f"{path.read_text()}control_hz: {value}\n")
    return str(path)


@pytest.mark.parametrize("rate", [5, 50, 1000])
def test_a_character_file_may_give_a_control_rate(tmp_path, humanoid, rate):
    assert humanoid.source.control_hz is None
    assert load_character(with_control_hz(tmp_path, rate)).damped(2).source.control_hz == rate


@pytest.mark.parametrize("value", ["4", "1001", "0", "62.5", "true", "fast", "[50]", ".nan"])
def test_an_impossible_control_rate_is_explained(tmp_path, value):
    with pytest.raises(CharacterError, match=r"control_hz is .* whole number from 5 to 1000"):
        load_character(with_control_hz(tmp_path, value))

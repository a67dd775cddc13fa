"""The keys `shapes`, `sdk_order` and `visuals`, motor curves, and models in the package."""

from pathlib import Path

import pytest
import torch
import yaml
from test_robots import pup, urdf  # noqa: F401
from torch.testing import assert_close

from amp_isaac.character.character_file import CharacterFile
from amp_isaac.character.model import load_character
from amp_isaac.errors import CharacterError

DRIVE = {"stiffness": 25, "damping": 0.5, "torque_limit": 20}
SHAPES = {
    "trunk": [{"radius": 0.05, "from": [-0.1, 0, 0], "to": [0.1, 0, 0]}],
    "l?_toe": [{"radius": 0.02, "from": [0, 0, 1e-05]}],
}
pytestmark = pytest.mark.usefixtures("urdf")


def character_with(**keys):
    base = {"model": "pup/urdf/pup.urdf", "roles": {"foot": ["rf_toe"]}, "drives": {"*": DRIVE}}
    Path("mine.yaml").write_text(yaml.safe_dump({**base, "shapes": SHAPES, **keys}))
    return load_character("mine.yaml")


def test_shapes_replace_the_models_and_idle_fixed_links_are_merged():
    Path("pup/meshes/trunk.stl").unlink()
    made = character_with()
    assert [name for name in made.body_names if "toe" in name] == ["lf_toe", "rf_toe", "lh_toe"]
    assert made.body_mass.sum() == pytest.approx(6 + 4 * 1.65)
    owners = [made.body_names[body] for body in made.ball_body]
    assert owners == ["trunk", "trunk", "lf_toe", "lh_toe"]
    assert_close(made.ball_radius, torch.tensor([0.05, 0.05, 0.02, 0.02]))
    assert made.ball_centre[:2, 0].abs().tolist() == pytest.approx([0.1, 0.1])
    assert Path(made.source.visuals).samefile("pup/urdf/pup.urdf")


def test_shapes_leave_the_masses_that_the_models_own_shapes_gave():
    Path("bar.xml").write_text(
        """<mujoco><worldbody><body name="trunk"><freejoint/><geom size="0.1" mass="7"/>
        <body name="leg"><joint name="hip"/><geom size="0.1" pos="0 0 -0.3" mass="2"/>
        </body></body></worldbody></mujoco>"""
    )
    made = character_with(model="bar.xml", roles={}, shapes={"*": SHAPES["trunk"]})
    assert made.body_mass.tolist() == pytest.approx([7, 2])
    assert made.body_com[1].tolist() == pytest.approx([0, 0, -0.3])


def test_a_motor_has_a_curve_only_if_its_drive_says_so():
    curves = {
        "*_calf_*": {"speed_limit": 20, "full_torque_speed": 12},
        "*_hip_*": {"speed_limit": 9},
    }
    made = character_with(
        drives={"*_thigh_*": DRIVE, **{k: {**DRIVE, **v} for k, v in curves.items()}}
    )
    assert made.speed_limit[:3].tolist() == [9, float("inf"), 20]
    assert made.full_torque_speed[:3].tolist() == [0, 0, 12]


def shape(**keys):
    return {"shapes": {"trunk": [{"radius": 0.1, "from": [0, 0, 0], **keys}]}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shapes": {"tail": SHAPES["trunk"]}}, "'tail' matches no body"),
        ({"shapes": {"trunk": [{"radius": 0.1}]}}, "needs `from`"),
        ({"shapes": {"trunk": [{"from": [0, 0, 0]}]}}, "needs `radius`"),
        ({"shapes": {"trunk": {"radius": 0.1}}}, "a list"),
        (shape(radius=0), "a positive number of metres"),
        (shape(to=[0, 0]), "[x, y, z] in metres"),
        (shape(to=[0, 0, "up"]), "[x, y, z] in metres"),
        (shape(to=[0, 0, float("nan")]), "[x, y, z] in metres"),
        (shape(size=1), "unknown key 'size'"),
        ({"sdk_order": ["l*"]}, "no pattern of `sdk_order` matches joint 'rf_hip_joint'"),
        ({"sdk_order": ["*", "l*"]}, "'l*' places no joint"),
        ({"sdk_order": "all"}, "a list"),
        ({"drives": {"*": {**DRIVE, "speed_limit": 0}}}, "a positive number"),
        ({"drives": {"*": {**DRIVE, "full_torque_speed": 5}}}, "a speed_limit above"),
        ({"drives": {"*": {**DRIVE, "full_torque_speed": 5, "speed_limit": 5}}}, "limit above"),
        ({"visuals": "pup/meshes/trunk.stl"}, "ends in .xml or .urdf"),
    ],
)
def test_a_bad_entry_is_refused_by_its_line(keys, message):
    with pytest.raises(CharacterError, match=r"mine\.yaml: line \d+: ") as caught:
        character_with(**keys)
    assert message in str(caught.value)


def test_a_packaged_model_asks_for_the_extra(monkeypatch):
    monkeypatch.setattr("amp_isaac.character.packages._DISTRIBUTION", "not-installed")
    with pytest.raises(CharacterError, match=r"line \d+: .*\[robots\] extra.*pip install"):
        character_with(model="package://example-robot-data/pup/pup.urdf")


@pytest.mark.usefixtures("pup")
def test_character_new_notes_the_original_model_and_no_speed_limit(monkeypatch, tmp_path):
    assert yaml.safe_load(Path("pup.yaml").read_text())["visuals"] == "pup/urdf/pup.urdf"
    monkeypatch.chdir("pup")
    made = load_character("../pup.yaml")
    assert made.source.visuals == str(tmp_path.resolve() / "pup/urdf/pup.urdf")
    assert made.speed_limit.isinf().all()


def rewritten(cli, old, new, **keys):
    """Add keys to pup.yaml, rename a part of its model, and convert that again."""
    model, edited = Path("pup/urdf/pup.urdf"), yaml.safe_load(Path("pup.yaml").read_text())
    Path("pup.yaml").write_text(yaml.safe_dump({**edited, **keys}, sort_keys=False))
    before = CharacterFile(Path("pup.yaml"))
    model.write_text(model.read_text().replace(old, new))
    said = cli("character", "new", model, "-o", "pup.yaml", "--force").err
    assert "pup.yaml.1" in said
    load_character("pup.yaml")
    return before, CharacterFile(Path("pup.yaml")), said


@pytest.mark.usefixtures("pup")
def test_force_keeps_the_new_keys_when_it_rewrites_the_file(cli):
    Path("fine.urdf").touch()
    drives = {"*": {**DRIVE, "full_torque_speed": 7.5, "speed_limit": 15}}
    keys = {"drives": drives, "shapes": SHAPES, "sdk_order": ["r*", "l*"], "visuals": "fine.urdf"}
    before, after, _ = rewritten(cli, "h_calf", "h_shin", **keys)
    assert after.shapes == before.shapes
    for key in ("drives", "sdk_order", "visuals"):
        assert getattr(after.source, key) == getattr(before.source, key)


@pytest.mark.usefixtures("pup")
def test_force_names_the_new_keys_that_no_longer_apply(cli):
    keys = {"shapes": SHAPES, "sdk_order": ["r*", "l*"], "visuals": "moved.urdf"}
    model = Path("pup/urdf/pup.urdf")
    model.write_text(model.read_text().replace("lh_", "x_"))
    before, after, said = rewritten(cli, "_toe", "_paw", **keys)
    assert model.samefile(after.source.visuals)
    assert (after.shapes, after.source.sdk_order) == (before.shapes[:1], [])
    assert "sdk_order r*, sdk_order l*, shape of l?_toe" in said

"""A robot's own meshes in viewers and videos, on models that the tests write."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
import trimesh
from test_robots import HUMANOID, new_from_mjcf, pup, urdf  # noqa: F401

from amp_isaac.character.importer.visuals import DRAWN_GROUPS
from amp_isaac.character.model import Character, load_character
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.viewing import meshes
from amp_isaac.viewing.stage import GHOST_RGBA, Frame, Stage
from amp_isaac.viewing.video import render
from amp_isaac.world.scene import Scene

BrowserViewer = pytest.importorskip("amp_isaac.viewing.browser").BrowserViewer  # not on Python 3.8
BOX = trimesh.creation.box([0.2, 0.1, 0.05])
LAMP = """<material name="red"><color rgba="1 0 0 1"/></material>
  <link name="lamp"><visual><origin xyz="0.1 0 0" rpy="0 0 1.5707963"/><material name="red"/>
    <geometry><mesh filename="package://pup/meshes/lamp.stl" scale="2 -1 1"/></geometry></visual>
    <visual><geometry><sphere radius="0.03"/></geometry></visual></link>
  <joint name="lamp_joint" type="fixed"><parent link="trunk"/><child link="lamp"/>
    <origin xyz="0 0 0.2"/></joint></robot>"""


@pytest.fixture(autouse=True)
def nothing_is_known(monkeypatch):
    monkeypatch.setattr(meshes, "_KNOWN", {})


@pytest.fixture
def dressed(pup, urdf):  # noqa: F811
    """The pup with its meshes, and with a lamp on a fixed link that the character lacks."""
    BOX.export("pup/meshes/lamp.stl")
    Path("pup/meshes/gone.dae").write_bytes(trimesh.exchange.dae.export_collada(BOX))
    urdf.write_text(urdf.read_text().replace("</robot>", LAMP))
    return pup


def standing(character, ghost=False):
    stage, pose = Stage(Scene(character), 0.5, ghost=ghost), at_rest(character, 1, 0.5)
    pose = pose.map(lambda x: x[0])
    frame = Frame(pose, torch.zeros(0, 3), ghost=pose)
    stage.pose(frame)
    return stage, frame


def drawn_bounds(stage, rgba):
    """The corners of the box round the one mesh of this colour, in the world."""
    model, data = stage.model, stage.data
    (geom,) = np.flatnonzero((model.geom_rgba == rgba).all(-1) & (model.geom_dataid >= 0))
    mesh = model.mesh(model.geom_dataid[geom])
    vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    placed = vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
    assert trimesh.Trimesh(placed, faces).volume > 0, "it is inside out"
    return np.array([placed.min(0), placed.max(0)])


def test_a_urdfs_visuals_are_drawn_in_their_places_and_colours(dressed, caplog):
    stage, frame = standing(dressed)
    wanted = [[0.05, -0.2, 0.675], [0.15, 0.2, 0.725]]
    np.testing.assert_allclose(drawn_bounds(stage, [1, 0, 0, 1]), wanted, atol=1e-4)
    is_drawn = (stage.model.geom_group < DRAWN_GROUPS) & (stage.model.geom_bodyid > 0)
    assert is_drawn.sum() == len(dressed.body_names) + 2
    assert not stage.model.geom_contype[is_drawn].any()
    (image,) = render(stage, [frame])
    assert (image[..., 0].astype(int) - image[..., 1] > 60).mean() > 0.005
    assert "collision shapes" not in caplog.text
    assert "visual" not in Scene(dressed).mujoco_spec().to_xml()


def test_an_mjcfs_meshes_are_drawn_as_mujoco_draws_them(cli):
    Path("parts").mkdir()
    BOX.export("parts/hat.obj")
    asset = """<compiler meshdir="parts"/><asset><material name="blue" rgba="0 0 1 1"/>
      <mesh file="hat.obj" scale="1 2 3" refpos="0.1 0 0.02" refquat="0.9 0.1 0.3 0.2"/></asset>"""
    hat = """<geom type="mesh" mesh="hat" material="blue" pos="0 0.1 0.3" euler="10 20 30"
      contype="0" conaffinity="0" density="0"/>"""
    root = '<freejoint name="root"/>'
    text = HUMANOID.replace("<worldbody>", f"{asset}<worldbody>").replace(root, root + hat)
    stage, _ = standing(new_from_mjcf(cli, text))
    ours = drawn_bounds(stage, [0, 0, 1, 1])
    stage.model = mujoco.MjModel.from_xml_path("robot.xml")
    stage.model.geom_rgba[stage.model.geom_dataid >= 0] = [0, 0, 1, 1]
    stage.data = mujoco.MjData(stage.model)
    stage.data.qpos[:3] = [0, 0, 0.5]
    mujoco.mj_kinematics(stage.model, stage.data)
    np.testing.assert_allclose(ours, drawn_bounds(stage, [0, 0, 1, 1]), atol=1e-4)


def test_a_model_without_meshes_is_drawn_as_it_is_in_silence(cli, caplog):
    assert meshes.visuals_of(new_from_mjcf(cli, HUMANOID)) == []
    assert "collision shapes" not in caplog.text


def test_the_ghost_shares_the_meshes_and_the_browser_shows_both(dressed):
    stage, frame = standing(dressed, ghost=True)
    model = stage.model
    is_ghost = np.isin(model.geom_bodyid, stage.ghost_bodies) & (model.geom_group < DRAWN_GROUPS)
    assert is_ghost.sum() == len(dressed.body_names) + 2
    assert np.allclose(model.geom_rgba[is_ghost], GHOST_RGBA)
    assert set(model.geom_dataid[is_ghost]) <= set(model.geom_dataid[~is_ghost])
    with closing(BrowserViewer(stage, {})) as viewer:
        assert viewer.show(frame)
        assert len(viewer._ghost) == 13  # The toes' meshes go with the calves.


@pytest.mark.parametrize("corners", [3, 4])
def test_a_flat_mesh_is_no_obstacle(dressed, corners):
    square = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])[:corners]
    trimesh.Trimesh(square, [[0, 1, 2], [1, 3, 2]][: corners - 2]).export("pup/meshes/lamp.stl")
    assert standing(dressed)[0].model.nmesh >= len(dressed.body_names)


def test_simplifying_keeps_the_outline():
    ball = trimesh.creation.icosphere(5, 0.1)
    simple = meshes.simplified(ball, 0.01)
    assert len(simple.faces) < len(ball.faces) / 4
    assert simple.volume == pytest.approx(ball.volume, rel=0.02)


def said_without_meshes(character, caplog):
    caplog.clear()
    for _ in range(2):
        stage, _ = standing(character)
        assert (stage.model.geom_group < DRAWN_GROUPS).all()
    (said,) = caplog.messages
    assert "drawn with its collision shapes" in said
    return said


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("meshes/lamp.stl", None, "lamp.stl is missing"),
        ("meshes/lamp.stl", "solid nothing", "lamp.stl"),
        ("meshes/gone.dae", "<broken", "gone.dae"),
        ("urdf/pup.urdf", None, "no such file"),
        ("urdf/pup.urdf", "private words", "pup.urdf"),
    ],
)
def test_without_its_files_the_collision_shapes_are_drawn(dressed, caplog, file, content, message):
    path = Path("pup", file)
    path.unlink() if content is None else path.write_text(content)
    said = said_without_meshes(load_character("pup.yaml"), caplog)
    assert message in said
    assert "private words" not in said


@pytest.mark.parametrize("name", ["notes.txt", "pipe.urdf", "pup", "a\0.urdf", "names_notes.urdf"])
def test_a_checkpoint_can_have_only_models_and_meshes_read(dressed, caplog, monkeypatch, name):
    Path("notes.txt").write_text("private words")
    os.mkfifo("pipe.urdf")
    text = Path("pup/urdf/pup.urdf").read_text()
    Path("names_notes.urdf").write_text(text.replace("pup/meshes/gone.dae", "notes.txt"))
    monkeypatch.setattr(Path, "read_bytes", lambda path: pytest.fail(f"{path} was read"))
    said_without_meshes(Character(replace(dressed.source, visuals=name)), caplog)


def test_another_robots_model_is_not_drawn(dressed, humanoid, caplog):
    other = Character(replace(humanoid.source, visuals=dressed.source.visuals))
    assert "draws nothing on the bodies of humanoid" in said_without_meshes(other, caplog)

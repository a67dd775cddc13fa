"""The bundled Unitree robots: their models, their looks, and policies shipped without them."""

import runpy
import shutil
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from helpers import ENGINES, ROOT, SMALL, make_engine, needs_robots
from scipy.spatial.transform import Rotation

from amp_isaac import files, tensor_file
from amp_isaac.character.kinematics import ball_bottoms, pose_at_origin, standing_height
from amp_isaac.character.model import load_character
from amp_isaac.config.schema import Randomisation
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.errors import CheckpointError
from amp_isaac.mocap.formats import native
from amp_isaac.motion.clip import Clip
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.viewing.meshes import visuals_of

# The joints, the mass in kg, the root's standing height in metres, and the feet.
ROBOTS = {"unitree_g1": (29, 33.3, 0.78, 2), "unitree_go2": (12, 16.1, 0.33, 4)}
each_robot = pytest.mark.parametrize("name", ROBOTS)


@needs_robots
@each_robot
def test_a_robot_is_the_vendors_and_stands_level_on_its_feet(name):
    robot, (joints, mass, height, feet) = load_character(name), ROBOTS[name]
    assert (len(robot.joint_names), robot.source.control_hz) == (joints, 50)
    assert robot.body_mass.sum() == pytest.approx(mass, abs=0.1)
    assert standing_height(robot) == pytest.approx(height, abs=0.01)
    assert (robot.full_torque_speed < robot.speed_limit).all()
    assert robot.speed_limit.isfinite().all()
    bottoms = ball_bottoms(robot, *pose_at_origin(robot, robot.standing))[:, 2]
    is_foot = torch.isin(robot.ball_body, torch.tensor(robot.roles["foot"]))
    assert len(robot.roles["foot"]) == feet
    assert torch.equal(bottoms < bottoms.min() + 0.001, is_foot)
    assert "mesh" not in robot.source.mjcf


@needs_robots
@each_robot
@pytest.mark.parametrize("engine", ENGINES)
def test_a_robot_stands_for_a_moment_on_every_engine(name, engine):
    robot = load_character(name)
    varied = Randomisation(link_mass=[0.9, 1.1], centre_of_mass=0.04, joint_gains=[0.9, 1.1])
    with closing(make_engine(robot, engine, 2, randomisation=varied)) as simulator:
        device, start = simulator.settings.device, at_rest(robot, 2, standing_height(robot))
        start.joint_pos[:] = robot.standing
        start = start.map(lambda x: x.to(device))
        simulator.set_state(torch.ones(2, dtype=torch.bool, device=device), start)
        for _ in range(8):
            simulator.step(start.joint_pos)
        touching = simulator.state.ground_force.cpu() > 0
        assert touching.any(0).nonzero()[:, 0].tolist() == sorted(robot.roles["foot"])
        assert simulator.state.coordinates.root_pos[:, 2].min() > 0.8 * standing_height(robot)


@needs_robots
@each_robot
def test_the_meshes_have_colours_and_stand_where_the_collision_shapes_do(name):
    robot, points = load_character(name), []
    pos, quat = (x.numpy() for x in pose_at_origin(robot, robot.standing))
    visuals = visuals_of(robot)
    for visual in visuals:
        body = robot.body_names.index(visual.body)
        own, bodys = (Rotation.from_quat(q[[1, 2, 3, 0]]) for q in (visual.quat, quat[body]))
        points.append(
            bodys.apply(own.apply(np.array(visual.mesh.vertices)) + visual.pos) + pos[body]
        )
    assert np.vstack(points)[:, 2].min() == pytest.approx(-standing_height(robot), abs=0.003)
    assert np.ptp([visual.rgba[0] for visual in visuals]) > 0.4
    assert sum(len(visual.mesh.faces) for visual in visuals) < 80_000


@needs_robots
@each_robot
def test_a_run_has_its_report_video_and_glb(cli, few_episodes, name):
    robot = load_character(name)
    still = at_rest(robot, 31, standing_height(robot))
    clip = Clip("still", 30.0, True, still.root_pos, still.root_quat, robot.standing.repeat(31, 1))
    native.write(Path("still.npz"), clip, robot)
    cli(*SMALL, f"character={name}", "motion=still.npz", "max_iterations=1", "experiment=run")
    cli("report", "runs/run", "-o", "report.html")
    assert '"shapes"' in Path("report.html").read_text()
    for output in ("take.glb", "take.mp4"):
        said = cli("record", "runs/run/nn/best.pth", "-o", output, "--seconds", "0.06").err
        assert "collision shapes" not in said
    assert trimesh.load_scene("take.glb").extents.max() > 0.5


def ship(monkeypatch, checkpoint, recipe):
    """Run the script on a recipe's text, and return the policy that it ships."""
    shutil.copytree(files.CONFIGS, "cfg")
    Path("cfg/recipe/mine.yaml").write_text(recipe)
    with monkeypatch.context() as patch:
        patch.setattr(files, "CONFIGS", Path("cfg"))
        patch.setattr(files, "POLICIES", Path())
        patch.setattr("amp_isaac.mocap.sets.needs_extra", lambda _: False)  # as if it were ours
        patch.setattr(sys, "argv", ["ship_policy.py", checkpoint, "mine"])
        runpy.run_path(str(ROOT / "scripts/ship_policy.py"), run_name="__main__")
    return Path("mine.pth")


@needs_robots
def test_a_shipped_robot_takes_its_model_from_the_extra(cli, few_episodes, monkeypatch, tmp_path):
    Path("set.yaml").write_text("mirror: true\nmotions: [{file: walk.npz}]")
    Path("walk.npz").write_bytes((files.MOTIONS / "walk.npz").read_bytes())
    cli(*SMALL, "character=unitree_g1", "motion=set.yaml", "max_iterations=1", "experiment=run")
    path = ship(monkeypatch, "runs/run/nn/last.pth", "character: unitree_g1\nmotion: set.yaml")
    for private in ("<mujoco", str(tmp_path), sys.prefix):
        assert private.encode() not in path.read_bytes()
    assert tensor_file.read(path)["clips"][1] is None

    shipped, trained = load_checkpoint(path), load_checkpoint(Path("runs/run/nn/last.pth"))
    assert vars(shipped.character) == vars(trained.character)
    assert len(shipped.clips) == 2
    assert all(map(Clip.matches, shipped.clips, trained.clips))

    monkeypatch.setattr("amp_isaac.character.packages._DISTRIBUTION", "not-installed")
    with pytest.raises(
        CheckpointError, match=r"mine\.pth: this robot's model comes with the \[rob"
    ):
        load_checkpoint(path)
    cli("record", "runs/run/nn/last.pth", "-o", "take.mp4", "--seconds", "0.02")


def test_a_shipped_policy_keeps_no_local_path_of_its_meshes(tmp_path):
    walk = load_checkpoint(find_checkpoint("humanoid_walk"))
    mine = replace(walk, character=replace(walk.character, visuals=str(tmp_path / "mine.urdf")))
    for shipped, wanted in ((False, mine.character.visuals), (True, "")):
        mine.save(Path("mine.pth"), shipped)
        assert load_checkpoint(Path("mine.pth")).character.visuals == wanted


@pytest.mark.parametrize(
    "changes", [{"mjcf": "", "name": "mine.yaml"}, {"mjcf": "", "name": "trex"}, {"visuals": 7}]
)
def test_only_a_vendors_robot_may_lack_its_model(changes):
    walk = load_checkpoint(find_checkpoint("humanoid_walk"))
    replace(walk, character=replace(walk.character, **changes)).save(Path("odd.pth"))
    with pytest.raises(CheckpointError, match="damaged"):
        load_checkpoint(Path("odd.pth"))

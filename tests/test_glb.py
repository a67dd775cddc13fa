"""The .glb files that `record` and `motion import` write, and what other programs make of them."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from helpers import read_clip, sway_clip
from motion_files import poses, write_actor
from pygltflib import GLTF2
from torch.testing import assert_close

import amp_isaac
from amp_isaac.character.model import Character
from amp_isaac.mocap.formats import bvh
from amp_isaac.mocap.formats.writers import write_clip
from amp_isaac.mocap.load import load_clips
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.user_skeleton import Followed, UserSkeleton
from amp_isaac.world.props import Ball
from amp_isaac.world.scene import Scene
from amp_isaac.world.terrain import Block, Terrain

Y_UP = [1, 2, 0]
BLENDER = os.environ.get("BLENDER", "blender -b --factory-startup --python-exit-code 1 -P")
VALIDATE = """
require("gltf-validator")
  .validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
  .then(report => console.log(JSON.stringify(report.issues)));
"""
OPEN_IN_BLENDER = """
import json, sys, bpy
path = sys.argv[-1]
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.context.scene.render.fps = 30
if path.endswith(".bvh"):
    bpy.ops.import_anim.bvh(filepath=path, global_scale=0.01)
else:
    bpy.ops.import_scene.gltf(filepath=path, import_shading="SMOOTH")
rig = next(each for each in bpy.data.objects if each.type == "ARMATURE")
bpy.context.scene.frame_set(20 + path.endswith(".bvh"))  # It counts those from 1.
heads = {bone.name: list(rig.matrix_world @ bone.head) for bone in rig.pose.bones}
with open(path + ".json", "w") as file:
    json.dump(heads, file)
"""


def keys_of(path, name, part):
    """The times and the values by which a node is animated."""
    file = GLTF2.load(path)
    (animation,), node = file.animations, [node.name for node in file.nodes].index(name)
    (channel,) = [c for c in animation.channels if (c.target.node, c.target.path) == (node, part)]
    sampler = animation.samplers[channel.sampler]
    for accessor in (file.accessors[index] for index in (sampler.input, sampler.output)):
        view = file.bufferViews[accessor.bufferView]
        data = file.binary_blob()[view.byteOffset :][: view.byteLength]
        yield np.frombuffer(data, "<f4").reshape(accessor.count, -1)


def bounds_of(path, name):
    """The lowest and the highest corner of the meshes of a node, as another library reads it."""
    scene = trimesh.load_scene(path)
    nodes = [node for node in scene.graph.nodes_geometry if node.startswith(name)]
    meshes = [scene.geometry[scene.graph[node][1]] for node in nodes]
    return trimesh.util.concatenate(meshes).bounds


@pytest.fixture
def course(humanoid):
    terrain = Terrain([Block(0, 2, 0), Block(2, 3, 0.25)], 4)
    return Scene(humanoid, props=(Ball(0.2, 0.5, 1, 0),), terrain=terrain)


@pytest.fixture
def ball():
    """Poses [61, 1, 7] that go along x."""
    return (torch.linspace(0, 1, 61)[:, None] * torch.eye(7)[0] + torch.eye(7)[3])[:, None]


def test_motion_import_writes_a_file_that_reads_back(cli, humanoid):
    cli("motion", "import", "walk", "-o", "walk.glb")
    cli("motion", "import", "walk", "-o", "walk.npz")
    theirs, ours = (read_clip(name, humanoid) for name in ("walk.glb", "walk.npz"))
    assert theirs.fps == pytest.approx(ours.fps, abs=1e-3)
    assert_close(poses(humanoid, theirs)[0], poses(humanoid, ours)[0], atol=1e-4, rtol=0)


def test_it_holds_the_shapes_props_and_terrain_in_metres_with_y_up(humanoid, course, ball):
    clip, path = sway_clip(humanoid), Path("out.glb")
    write_clip(path, clip, course, ball)
    times, root = keys_of(path, "pelvis", "translation")
    np.testing.assert_allclose(times[:, 0], np.arange(61) / 30, atol=1e-6)
    np.testing.assert_allclose(root, clip.root_pos[:, Y_UP], atol=1e-6)
    np.testing.assert_allclose(list(keys_of(path, "prop_0", "translation"))[1][-1], [0, 0, 1])
    np.testing.assert_allclose(bounds_of(path, "body")[:, 1], [-0.882, 0.738], atol=0.003)
    np.testing.assert_allclose(bounds_of(path, "prop_0"), [[-0.2] * 3, [0.2] * 3], atol=0.003)
    np.testing.assert_allclose(bounds_of(path, "terrain"), [[-2, -1, 0], [2, 0.25, 3]], atol=1e-6)
    colours = [own.pbrMetallicRoughness.baseColorFactor for own in GLTF2.load(path).materials]
    left_blue = np.array([0.25, 0.52, 0.8, 1]) ** 2.2
    assert np.abs(colours - left_blue).max(1).min() < 1e-3


def test_it_holds_meshes_cylinders_and_ellipsoids(humanoid):
    wedge = '<asset><mesh name="wedge" vertex="0 0 0  2 0 0  0 .1 0  0 0 .1"/></asset><worldbody>'
    shapes = """<freejoint name="root"/><geom type="mesh" mesh="wedge" mass="0"/>
        <geom type="cylinder" size=".05 1.5" mass="0"/>
        <geom type="ellipsoid" size=".1 .9 .1" mass="0"/>"""
    mjcf = humanoid.source.mjcf.replace("<worldbody>", wedge)
    odd = Character(replace(humanoid.source, mjcf=mjcf.replace('<freejoint name="root"/>', shapes)))
    write_clip(Path("odd.glb"), sway_clip(odd), Scene(odd))
    np.testing.assert_allclose(bounds_of("odd.glb", "body")[1], [0.9, 1.5, 2], atol=0.003)


def test_on_a_skeleton_it_keeps_the_takes_time_and_size(humanoid, course, ball):
    source = write_actor("actor.bvh", humanoid, sway_clip(humanoid, seconds=3, speed=0))
    (take,) = load_clips(source, humanoid, options=ClipOptions([30, 90]))
    skeleton, path = UserSkeleton(source, humanoid, ClipOptions()), Path("out.glb")
    skeleton.write(path, take, course, ball, Followed(take))
    times, hips = keys_of(path, "r7:Hips", "translation")
    assert times[[0, -1], 0] == pytest.approx([1, 3], abs=1e-4)
    np.testing.assert_allclose(hips, bvh.load(Path(source)).rows[30:, :3] / 100, atol=0.04)
    ball_times, places = keys_of(path, "prop_0", "translation")
    np.testing.assert_array_equal(ball_times, times)
    assert places[-1, 2] == pytest.approx(1.1, abs=0.01)  # The actor is a tenth taller.


def test_record_writes_the_ball():
    path = amp_isaac.record("humanoid_dribble", "dribble.glb", seconds=0.2)
    (times, _), (own_times, _) = (keys_of(path, name, "rotation") for name in ("prop_0", "pelvis"))
    np.testing.assert_array_equal(times, own_times)


@pytest.fixture
def outputs(humanoid, course, ball):
    """A clip, after it has been written on the character and on an actor, as .bvh and as .glb."""
    clip = sway_clip(humanoid)
    skeleton = UserSkeleton(write_actor("actor.bvh", humanoid, clip), humanoid, ClipOptions())
    for suffix in (".bvh", ".glb"):
        write_clip(Path(f"own{suffix}"), clip, course, ball)
        skeleton.write(Path(f"theirs{suffix}"), clip, course, ball)
    return clip


@pytest.mark.verify
@pytest.mark.parametrize("name", ["own.glb", "theirs.glb"])
def test_khronos_validator_finds_no_fault(outputs, name):
    lookup = ["node", "-e", 'require("gltf-validator")']
    if not shutil.which("node") or subprocess.run(lookup, capture_output=True).returncode:
        pytest.skip("needs `npm install gltf-validator`, with its node_modules in NODE_PATH")
    issues = json.loads(subprocess.check_output(["node", "-e", VALIDATE, name]))
    assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues["messages"]


@pytest.mark.verify
@pytest.mark.parametrize("name", ["own.glb", "theirs.glb", "own.bvh", "theirs.bvh"])
def test_blender_puts_the_hand_where_it_belongs(humanoid, outputs, name):
    """BLENDER may hold another command that runs a script, such as a Python that has `bpy`."""
    command = shlex.split(BLENDER)
    if not shutil.which(command[0]):
        pytest.skip("needs Blender")
    script = Path("script.py").resolve()
    script.write_text(OPEN_IN_BLENDER)
    run = subprocess.run(
        [*command, script, "--", script.with_name(name)], capture_output=True, text=True
    )
    if "invalid mode: 'rU'" in run.stderr + run.stdout:
        pytest.skip("this Blender's importer opens no BVH file at all, as in Debian 12")
    assert run.returncode == 0, run.stderr + run.stdout
    heads = json.loads(Path(f"{name}.json").read_text())
    hand, hips, size = (
        ("left_hand", "pelvis", 1) if "own" in name else ("r7:LeftHand", "r7:Hips", 1.1)
    )
    bodies = poses(humanoid, outputs)[0][20]
    forward, left, up = size * (bodies[humanoid.body_names.index("left_hand")] - bodies[0])
    np.testing.assert_allclose(
        np.subtract(heads[hand], heads[hips]), [left, -forward, up], atol=0.01
    )
    np.testing.assert_allclose(
        heads[hips][:2], size * bodies[0, [1, 0]] * torch.tensor([1, -1]), atol=0.01
    )

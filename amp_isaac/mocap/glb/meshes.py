"""The shapes of a scene, and sticks for the bones of a skeleton, as coloured triangle meshes."""

from __future__ import annotations

from typing import NamedTuple

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from amp_isaac.character.model import Character, compile_model
from amp_isaac.mocap.take import Skeleton
from amp_isaac.world.props import COLOUR, Ball
from amp_isaac.world.terrain import Terrain

_BONE_COLOUR = (0.85, 0.15, 0.2, 1.0)
_GROUND_COLOUR = (0.72, 0.66, 0.55, 1.0)
_BALL_DETAIL = 2  # subdivisions of an icosahedron
_BONE_RADIUS = 0.1  # of its length
_CREASE = np.radians(40)  # Faces that meet at less than this are shaded as one surface.


class Shape(NamedTuple):
    """A coloured mesh."""

    mesh: trimesh.Trimesh
    colour: tuple[float, ...]  # sRGB, and opacity
    joint: int = 0  # that it moves with, if it is part of a skin


def character_shapes(character: Character) -> list[Shape]:
    """List the shapes that the viewers draw, in the zero pose with the root at the origin."""
    model = compile_model(character.source)
    data = mujoco.MjData(model)
    data.qpos[:7] = [0, 0, 0, 1, 0, 0, 0]
    mujoco.mj_kinematics(model, data)
    is_own = model.geom_bodyid > 0
    is_drawn = is_own & (mujoco.MjvOption().geomgroup[model.geom_group.clip(0, 5)] > 0)
    # A robot's hidden collision shapes stand in for meshes that its import dropped.
    stands_in = is_own & ~np.isin(model.geom_bodyid, model.geom_bodyid[is_drawn])
    shapes = []
    for geom in np.flatnonzero(is_drawn | stands_in).tolist():
        mesh, material = _mesh_of(model, geom), model.geom_matid[geom]
        mesh.vertices = mesh.vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
        rgba = model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom]
        shapes.append(Shape(_shaded(mesh), tuple(rgba.tolist()), int(model.geom_bodyid[geom]) - 1))
    return shapes


def ball_shape(ball: Ball) -> Shape:
    return Shape(trimesh.creation.icosphere(_BALL_DETAIL, ball.radius), (*COLOUR, 1.0))


def terrain_shapes(terrain: Terrain) -> list[Shape]:
    boxes = [[centre - half, centre + half] for centre, half in terrain.boxes().numpy()]
    return [Shape(_shaded(trimesh.creation.box(bounds=box)), _GROUND_COLOUR) for box in boxes]


def bone_shapes(skeleton: Skeleton, first: int) -> list[Shape]:
    """Make a stick for each bone below the joint `first`, in the rest pose about the root."""
    rest, shapes = skeleton.rest().numpy(), []
    for joint in skeleton.below(first)[1:]:
        parent, bone = skeleton.parents[joint], skeleton.offsets[joint].numpy()
        length = float(np.linalg.norm(bone))
        if length > 0:
            mesh = trimesh.creation.cone(_BONE_RADIUS * length, length, sections=4)
            turn = Rotation.from_matrix(trimesh.geometry.align_vectors([0, 0, 1], bone)[:3, :3])
            mesh.vertices = turn.apply(np.array(mesh.vertices)) + rest[parent]
            shapes.append(Shape(_shaded(mesh), _BONE_COLOUR, parent))
    return shapes


def _mesh_of(model: mujoco.MjModel, geom: int) -> trimesh.Trimesh:
    kind, size, kinds = int(model.geom_type[geom]), model.geom_size[geom], mujoco.mjtGeom
    if kind == int(kinds.mjGEOM_MESH):
        mesh = model.mesh(model.geom_dataid[geom])
        vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        return trimesh.Trimesh(vertices, model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]])
    if kind == int(kinds.mjGEOM_CAPSULE):
        return trimesh.creation.capsule(2 * size[1], size[0], count=[12, 12])
    if kind == int(kinds.mjGEOM_CYLINDER):
        return trimesh.creation.cylinder(size[0], 2 * size[1], sections=24)
    if kind in (int(kinds.mjGEOM_SPHERE), int(kinds.mjGEOM_ELLIPSOID)):
        ball = trimesh.creation.icosphere(_BALL_DETAIL)
        return trimesh.Trimesh(ball.vertices * np.where(size > 0, size, size[0]), ball.faces)
    return trimesh.creation.box(2 * size)


def _shaded(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """Give each face its own corners if the mesh has creases, so that its normals keep them."""
    if mesh.face_adjacency_angles.max(initial=0) > _CREASE:
        mesh.unmerge_vertices()
    return mesh

"""The shapes of a scene, and sticks for the bones of a skeleton, as coloured triangle meshes."""

from __future__ import annotations

from typing import NamedTuple

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from amp_isaac.mocap.take import Skeleton
from amp_isaac.world.scene import Scene

_BONE_COLOUR = (0.85, 0.15, 0.2, 1.0)
_BONE_RADIUS = 0.1  # of its length
_CREASE = np.radians(40)  # Faces that meet at less than this are shaded as one surface.


class Shape(NamedTuple):
    """A mesh that moves with one owner."""

    owner: int  # a joint, or -1 for the world. Props are numbered on from the character's bodies.
    mesh: trimesh.Trimesh
    colour: tuple[float, ...]  # sRGB, and opacity


def scene_shapes(scene: Scene) -> list[Shape]:
    """List the shapes that the viewers draw, but for the endless floor.

    The character's are in its zero pose with its root at the origin, and a prop's about its centre.
    """
    model = scene.mujoco_spec().compile()
    data = mujoco.MjData(model)
    for start in model.jnt_qposadr[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]:
        data.qpos[start : start + 7] = [0, 0, 0, 1, 0, 0, 0]
    mujoco.mj_kinematics(model, data)
    shapes, is_shown = [], mujoco.MjvOption().geomgroup
    drawn = [geom for geom in range(1, model.ngeom) if is_shown[model.geom_group[geom]]]
    for geom in range(1, model.ngeom):
        body, material = model.geom_bodyid[geom], model.geom_matid[geom]
        # A robot's hidden collision shapes stand in for meshes that its import dropped.
        if geom in drawn or body not in model.geom_bodyid[drawn]:
            mesh = _mesh_of(model, geom)
            mesh.vertices = mesh.vertices @ data.geom_xmat[geom].reshape(3, 3).T
            mesh.vertices += data.geom_xpos[geom]
            rgba = model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom]
            shapes.append(Shape(int(body) - 1, _shaded(mesh), tuple(rgba.tolist())))
    return shapes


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
            shapes.append(Shape(parent, _shaded(mesh), _BONE_COLOUR))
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
        ball = trimesh.creation.icosphere(2)
        return trimesh.Trimesh(ball.vertices * np.where(size > 0, size, size[0]), ball.faces)
    return trimesh.creation.box(2 * size)


def _shaded(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """Give each face its own corners if the mesh has creases, so that its normals keep them."""
    if mesh.face_adjacency_angles.max(initial=0) > _CREASE:
        mesh.unmerge_vertices()
    return mesh

"""Draws a robot with the meshes of its original model, in place of its collision shapes."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import mujoco
import numpy as np
import trimesh

from amp_isaac.character.importer.visuals import DRAWN_GROUPS, Visual, read_visuals
from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.errors import UserError

_log = logging.getLogger(__name__)
_DETAIL = 1 / 120  # of the root's standing height: smaller details are merged away
_LEAST_VERTICES = 4  # MuJoCo takes no mesh with fewer.
_KNOWN: dict[tuple[str, str], list[Visual]] = {}  # by the original model and the character's


def visuals_of(character: Character) -> list[Visual]:
    """Return the robot's own shapes, simplified. If there are none to be had, say so once."""
    key = character.source.visuals, character.source.mjcf
    if key not in _KNOWN:
        try:
            read = read_visuals(character) if character.source.visuals else []
        except UserError as error:
            _log.warning("%s is drawn with its collision shapes. %s", character.name, error)
            read = []
        cell = _DETAIL * standing_height(character)
        simple = [v if v.mesh is None else replace(v, mesh=simplified(v.mesh, cell)) for v in read]
        _KNOWN[key] = [
            v for v in simple if v.mesh is None or len(v.mesh.vertices) >= _LEAST_VERTICES
        ]
    return _KNOWN[key]


def simplified(mesh: trimesh.Trimesh, cell: float) -> trimesh.Trimesh:
    """Merge the vertices in each cube of a grid, as a vendor's meshes are too fine to draw fast."""
    cubes = np.floor((mesh.vertices - mesh.vertices.min(0)) / cell)
    _, cube = np.unique(cubes @ (cubes.max() + 1) ** np.arange(3), return_inverse=True)
    sums = np.stack([np.bincount(cube, column) for column in mesh.vertices.T], -1)
    faces = cube[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, -1)).all(-1)]
    used, corners = np.unique(faces, return_inverse=True)
    vertices = (sums / np.bincount(cube)[:, None])[used]
    return trimesh.Trimesh(vertices, corners.reshape(-1, 3), process=False)


def dress(
    spec: mujoco.MjSpec,
    character: Character,
    prefix: str = "",
    rgba: Sequence[float] | None = None,
) -> None:
    """Add the robot's own shapes to a figure, and hide the collision shapes that they cover.

    Args:
        prefix: What the names of the figure's bodies begin with.
        rgba: A colour for all of it, in place of the robot's own.
    """
    visuals = visuals_of(character)
    covered = {character.body_names.index(visual.body) for visual in visuals}
    for body, name in enumerate(character.body_names):
        if body not in character.joint_body and character.body_parent[body] in covered:
            covered.add(body)
        for geom in spec.body(prefix + name).geoms if body in covered else []:
            geom.group = DRAWN_GROUPS
    for index, visual in enumerate(visuals):
        geom = spec.body(prefix + visual.body).add_geom(
            type=int(visual.kind), size=visual.size, pos=visual.pos, quat=visual.quat
        )
        geom.contype = geom.conaffinity = geom.group = geom.mass = 0
        geom.material, geom.rgba = "", rgba or visual.rgba
        if visual.mesh is None:
            continue
        geom.type, geom.meshname = mujoco.mjtGeom.mjGEOM_MESH, f"amp_isaac_visual_{index}"
        if spec.mesh(geom.meshname) is None:  # Figures share their meshes.
            spec.add_mesh(
                name=geom.meshname,
                uservert=visual.mesh.vertices.ravel(),
                userface=visual.mesh.faces.ravel(),
                inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,  # It may have no volume.
                scale=[1, 1, 1],
            )

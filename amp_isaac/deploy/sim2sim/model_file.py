"""Opens a user's model file, with no more changes than it takes to stand a robot on a floor."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.importer.conversion import convert
from amp_isaac.errors import CharacterError, UserError, one_line
from amp_isaac.files import refuse_lfs_pointer

_EVERY_GROUP = 0x7FFFFFFF  # as a mask of contacts
_FLOOR = "amp_isaac_floor"


def open_model(path: Path, is_drawn: bool) -> mujoco.MjSpec:
    """Open an MJCF scene, a bare MJCF robot or a URDF, and give it a floor if it has none.

    Args:
        is_drawn: Keep the meshes and textures that are only drawn, if their files are there.
    """
    if not path.is_file():
        raise CharacterError(f"{path}: no such file")
    if path.suffix not in (".xml", ".urdf"):
        raise CharacterError(f"{path}: the model must be an MJCF (.xml) or a .urdf file")
    spec = _open_urdf(path) if path.suffix == ".urdf" else _open_mjcf(path, is_drawn)
    if not _has_ground(spec):
        _add_floor(spec)
    return spec


def _open_urdf(path: Path) -> mujoco.MjSpec:
    mjcf, stated, _ = convert(path, Rotation.identity())
    spec = mujoco.MjSpec.from_string(mjcf)
    for joint in spec.joints:
        if joint.name in stated:  # The conversion takes it out, as a character has drives instead.
            joint.damping[0] = stated[joint.name].damping
    return spec


def _open_mjcf(path: Path, is_drawn: bool) -> mujoco.MjSpec:
    try:
        refuse_lfs_pointer(path)
        if is_drawn:
            with suppress(ValueError):
                spec = mujoco.MjSpec.from_file(str(path))
                spec.compile()
                return spec
        spec = mujoco.MjSpec.from_file(str(path))
        _drop_what_is_only_drawn(spec)
        spec.compile()
    except (ValueError, UserError) as error:
        raise CharacterError(f"{path}: {one_line(error)}") from error
    return spec


def _drop_what_is_only_drawn(spec: mujoco.MjSpec) -> None:
    """Drop the textures and the meshes that have no part in the physics, and show what is left."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for geom in spec.geoms:
        if geom.contype or geom.conaffinity or geom.name in paired:
            geom.group = 0
        elif geom.meshname and (geom.parent.explicitinertial or 0 in (geom.density, geom.mass)):
            spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    unused = [mesh for mesh in spec.meshes if (mesh.name or Path(mesh.file).stem) not in used]
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for element in [*unused, *spec.textures, *spec.skins]:
        spec.delete(element)


def _has_ground(spec: mujoco.MjSpec) -> bool:
    """Whether a shape that collides belongs to the world, or to a tree with no joints."""
    model = spec.compile()
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    moving = np.isin(model.body_rootid[model.geom_bodyid], model.body_rootid[model.jnt_bodyid])
    return bool((collides & ~moving).any())


def _add_floor(spec: mujoco.MjSpec) -> None:
    texture = spec.add_texture(
        name=_FLOOR,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.8, 0.83, 0.87],
        rgb2=[0.68, 0.72, 0.78],
        width=64,
        height=64,
    )
    material = spec.add_material(name=_FLOOR, texuniform=True)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = texture.name
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        material=_FLOOR,
        contype=_EVERY_GROUP,
        conaffinity=_EVERY_GROUP,
        group=0,
    )
    if not spec.lights:
        spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, castshadow=False)

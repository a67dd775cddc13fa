"""Converts an MJCF or URDF robot to one self-contained MJCF with a free base and only hinges."""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path
from typing import Callable
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from amp_isaac.character.importer.stated import StatedDrive, stated_drives
from amp_isaac.errors import CharacterError, UserError, one_line
from amp_isaac.files import refuse_lfs_pointer

MAX_MODEL_MB = 64
MAX_BODIES = 500
MODEL_SUFFIXES = (".xml", ".urdf")
_HULL_VERTICES = 48
_JOINT = mujoco.mjtJoint
_GREY = [0.5, 0.5, 0.5, 1.0]
_SPHERE = mujoco.mjtGeom.mjGEOM_SPHERE


def convert(
    path: Path, upright: Rotation, reshape: Callable[[mujoco.MjSpec], None] | None = None
) -> tuple[str, dict[str, StatedDrive], list[dict[str, float]]]:
    """Convert the model at `path`, which the rotation `upright` gives z up and x forward.

    Returns the MJCF text, what the model says about the drives by joint name, and the joint
    angles of each keyframe that is named for standing.

    Args:
        reshape: Gives the model other collision shapes. Its meshes are then read only if they
            give a body its mass.
    """
    if sys.version_info < (3, 11):
        raise CharacterError(f"{path}: converting it, as `shapes` does, needs Python 3.11 or later")
    require_model_file(path)
    try:
        refuse_lfs_pointer(path)
        spec = mujoco.MjSpec.from_file(str(path))
        if len(spec.bodies) > MAX_BODIES:
            raise CharacterError(f"it has {len(spec.bodies)} bodies. The limit is {MAX_BODIES}")
        name_parts(spec)
        _drop_scenery(spec)
        mend_materials(spec)
        _mend_inertias(spec)
        if reshape:
            if path.suffix == ".xml" and any(
                b.geoms and not b.explicitinertial for b in spec.bodies[1:]
            ):
                _find_meshes(spec, path)
                _fix_inertias(spec, spec.compile())
            reshape(spec)
        _find_meshes(spec, path)
        for joint in spec.joints:  # a URDF may float its trunk on a dummy link
            if joint.type == _JOINT.mjJNT_FREE and joint.parent.parent.name != "world":
                spec.delete(joint)
        model = spec.compile()
        stated, poses = stated_drives(model), _keyframes(model)
        _keep_robot(spec, model)
        _refuse_constraints(spec, is_urdf=path.suffix == ".urdf")
        _split_ball_joints(spec, stated)
        _strip_drives(spec, stated)
        spec.compile()
        return _with_free_base(spec.to_xml(), upright), stated, poses
    except (ValueError, UserError) as error:
        raise CharacterError(f"{path}: {one_line(error)}") from error


def require_model_file(path: Path) -> None:
    """Refuse anything but a regular file with a model's name and a model's size."""
    if not path.is_file():
        raise CharacterError(f"{path}: no such file")
    if path.suffix not in MODEL_SUFFIXES:
        raise CharacterError(f"{path}: MuJoCo reads a model only by the name .xml or .urdf")
    if path.stat().st_size > MAX_MODEL_MB << 20:
        raise CharacterError(f"{path}: it is larger than the limit of {MAX_MODEL_MB} MB")


def name_parts(spec: mujoco.MjSpec) -> None:
    """Name each unnamed body, joint and shape by its number."""
    for kind, parts in (("body", spec.bodies), ("joint", spec.joints), ("geom", spec.geoms)):
        for index, part in enumerate(parts):
            part.name = part.name or f"{kind}_{index}"


def _drop_scenery(spec: mujoco.MjSpec) -> None:
    """Drop textures and meshes that are only drawn, whose files are large and often absent."""
    spec.compiler.fusestatic = False  # a URDF's toes are fixed links
    for geom in spec.worldbody.geoms:  # The floor is ours, so the model's needs no files.
        geom.type, geom.size, geom.meshname, geom.hfieldname = _SPHERE, [1, 0, 0], "", ""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for geom in spec.geoms:
        if geom.name in paired and not (geom.contype or geom.conaffinity):
            geom.contype = geom.conaffinity = 1
        has_mass = not geom.parent.explicitinertial and geom.density != 0 and geom.mass != 0
        if geom.meshname and not (geom.contype or geom.conaffinity or has_mass):
            spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    unused = [mesh for mesh in spec.meshes if (mesh.name or Path(mesh.file).stem) not in used]
    for element in [*spec.pairs, *spec.textures, *spec.skins, *spec.sensors, *unused]:
        spec.delete(element)
    for field in spec.hfields:
        spec.delete(field)


def mend_materials(spec: mujoco.MjSpec) -> None:
    """Keep only the colour of each material, drop unnamed ones, and make undefined ones grey.

    A model is often one part of a scene whose other files define them.
    """
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
        if not material.name:
            spec.delete(material)
    used = {part.material for part in [*spec.geoms, *spec.sites, *spec.tendons, *spec.meshes]}
    for name in sorted(used - {"", *(material.name for material in spec.materials)}):
        spec.add_material(name=name, rgba=_GREY)


def find_mesh(file: str, meshdir: str, model: Path) -> Path | None:
    """Locate a model's mesh file. A URDF names it from a ROS package, which is a folder above."""
    name, above = Path(file.split("://")[-1]), model.absolute().parents
    places = [above[0] / meshdir / name]
    places += [up / Path(*name.parts[i:]) for up in above for i in (0, 1)]
    return next((place for place in places if place.is_file()), None)


def _find_meshes(spec: mujoco.MjSpec, path: Path) -> None:
    for mesh in spec.meshes:
        if not mesh.file:
            continue
        found = find_mesh(mesh.file, spec.meshdir, path)
        if found is None:
            raise CharacterError(f"its collision mesh {mesh.file} is missing")
        try:
            refuse_lfs_pointer(found)
        except UserError as error:
            raise CharacterError(f"{mesh.file}: {error}") from error
        mesh.file, mesh.maxhullvert = str(found), _HULL_VERTICES
        if path.suffix.lower() == ".urdf":  # MuJoCo reads neither COLLADA nor STL as text
            mesh.file, mesh.uservert = "", _hull_of(found).ravel()


def _hull_of(path: Path) -> np.ndarray:
    import trimesh

    try:
        scene = trimesh.load_scene(path)
        scene = scene.convert_units("meters") if scene.units else scene
        return np.asarray(scene.convex_hull.vertices)
    except Exception as error:  # each mesh format fails in its own ways
        raise CharacterError(f"cannot read {path.name}: {one_line(error)}") from error


def _mend_inertias(spec: mujoco.MjSpec) -> None:
    """Replace the impossible inertias that URDFs give to placeholder links."""
    spec.compiler.balanceinertia = True
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-6, 1e-10
    for body in spec.bodies[1:]:
        xx, yy, zz, xy, xz, yz = body.fullinertia
        moments = np.linalg.eigvalsh(np.nan_to_num([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]))
        if not np.isnan(xx) and moments.min() < 1e-12:
            body.fullinertia = [max(moments.mean(), 1e-9)] * 3 + [0] * 3


def _keyframes(model: mujoco.MjModel) -> list[dict[str, float]]:
    """Return the joint angles of the keyframes whose names start with `home` or `stand`."""
    keys = [k for k in map(model.key, range(model.nkey)) if k.name.startswith(("home", "stand"))]
    hinges = [model.joint(j) for j in np.flatnonzero(model.jnt_type == int(_JOINT.mjJNT_HINGE))]
    return [{joint.name: float(key.qpos[joint.qposadr[0]]) for joint in hinges} for key in keys]


def _keep_robot(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Keep only the tree with the most joints, with its meshes as hulls."""
    if not model.njnt:
        raise CharacterError("it has no joints")
    root = model.body(Counter(model.body_rootid[model.jnt_bodyid]).most_common(1)[0][0]).name
    world = spec.worldbody
    for element in [*spec.keys, *spec.actuators, *spec.lights, *spec.cameras, *world.geoms]:
        spec.delete(element)
    for element in [*spec.body(root).joints, *(b for b in world.bodies if b.name != root)]:
        spec.delete(element)
    _fix_inertias(spec, model)  # A hull has another volume than its mesh.
    for geom in spec.geoms:
        if not (geom.contype or geom.conaffinity) and geom.meshname:
            spec.delete(geom)
        elif geom.contype or geom.conaffinity:  # they are all that is left to draw
            geom.group, geom.rgba[3] = 0, 1
    for mesh in spec.meshes:
        _inline_hull(spec, mesh, model)
    spec.meshdir = spec.texturedir = ""


def _fix_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Give each body the inertia that it was compiled with, whatever shapes it gets later."""
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for body in spec.bodies[1:]:
        built = model.body(body.name)
        body.explicitinertial, body.fullinertia = True, [np.nan] * 6
        body.mass, body.inertia = built.mass[0], built.inertia
        body.ipos, body.iquat = built.ipos, built.iquat


def _refuse_constraints(spec: mujoco.MjSpec, is_urdf: bool) -> None:
    """Refuse a robot that is not an open chain of hinges, and name the part to change."""
    if spec.equalities:
        first, *others = spec.equalities
        more = f" (and {len(others)} more)" if others else ""
        if is_urdf:
            raise CharacterError(
                f"{first.name1} has a <mimic> of {first.name2}{more}, and every joint needs a "
                "drive of its own. Remove the <mimic>, or make the joint fixed"
            )
        parts = " and ".join(filter(None, [first.name1, first.name2]))
        raise CharacterError(
            f"it has an <equality> constraint on {parts}{more}, and only open chains of hinges "
            "work. Remove the constraint"
        )
    for joint in spec.joints:
        if joint.type == _JOINT.mjJNT_SLIDE:
            raise CharacterError(f"{joint.name} slides. Make it a hinge or a fixed joint")


def _split_ball_joints(spec: mujoco.MjSpec, stated: dict[str, StatedDrive]) -> None:
    """Replace each ball joint by three hinges, which are added to `stated`."""
    for joint in spec.joints:
        if joint.type != _JOINT.mjJNT_BALL:
            continue
        ball = stated.pop(joint.name)
        for axis in "yxz":
            hinge = joint.parent.add_joint(
                name=f"{joint.name}_{axis}",
                type=_JOINT.mjJNT_HINGE,
                axis=np.eye(3)["xyz".index(axis)],
                pos=joint.pos,
                range=[-joint.range[1], joint.range[1]],
            )
            # A ball's actuators each have an axis of their own, so only its passive parts carry on.
            stated[hinge.name] = StatedDrive(
                spring_stiffness=ball.spring_stiffness,
                damping=float(joint.damping[0]),
                armature=joint.armature,
            )
        spec.delete(joint)


def _strip_drives(spec: mujoco.MjSpec, stated: dict[str, StatedDrive]) -> None:
    """Remove the joints' springs and damping, and give them their deleted actuators' armature.

    The PD drives replace springs and damping. Left in, they would count twice in a PD loop.
    """
    for joint in spec.joints:
        joint.stiffness[:] = joint.damping[:] = joint.springdamper[:] = 0
        joint.armature = stated[joint.name].armature


def _inline_hull(spec: mujoco.MjSpec, mesh: mujoco.MjsMesh, model: mujoco.MjModel) -> None:
    """Replace a mesh by the vertices of a small convex hull, so that it needs no file."""
    index = model.mesh(mesh.name).id
    first = model.mesh_vertadr[index]
    vertices = model.mesh_vert[first : first + model.mesh_vertnum[index]].astype(float)
    # The farthest vertex in each of many directions: a hull of few vertices with the same extent.
    sides = np.concatenate([np.eye(3), -np.eye(3), _spiral(_HULL_VERTICES)])
    hull = vertices[ConvexHull(vertices).vertices]
    turn = Rotation.from_quat(model.mesh_quat[index][[1, 2, 3, 0]])
    if len(hull) > _HULL_VERTICES:
        hull = hull[np.unique((hull / np.ptp(hull, axis=0) @ sides.T).argmax(0))]
    name = mesh.name
    spec.delete(mesh)
    spec.add_mesh(name=name, uservert=(turn.apply(hull) + model.mesh_pos[index]).ravel())


def _spiral(count: int) -> np.ndarray:
    """Return unit vectors [count, 3] that cover the sphere evenly."""
    z, angle = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], -1)


def _with_free_base(mjcf: str, upright: Rotation) -> str:
    """Give the root a free joint. If its frame does not have z up, a new root holds it."""
    document = ElementTree.fromstring(mjcf)
    world, root = document.find("worldbody"), document.find("worldbody/body")
    assert world is not None and root is not None
    w, *xyz = map(float, root.get("quat", "1 0 0 0").split())
    turn = upright * Rotation.from_quat([*xyz, w])
    root.set("pos", "0 0 0")
    if turn.magnitude() > 1e-6:
        root.set("quat", " ".join(map(str, turn.as_quat()[[3, 0, 1, 2]])))
        world.remove(root)
        ElementTree.SubElement(world, "body", name="amp_isaac_base").append(root)
    world.findall("body")[0].insert(0, ElementTree.Element("freejoint"))
    return ElementTree.tostring(document, encoding="unicode") + "\n"

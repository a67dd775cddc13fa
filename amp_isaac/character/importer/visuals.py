"""Reads how a robot looks from its original model, for drawing only.

The model's name may come from a stranger's checkpoint. So only regular files with the names of
models and meshes are opened, and a mesh is never asked for the textures or materials that it names.
"""

from __future__ import annotations

import functools
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from amp_isaac.character.importer import conversion
from amp_isaac.character.model import Character
from amp_isaac.character.packages import locate
from amp_isaac.errors import CharacterError, one_line

DRAWN_GROUPS = 3  # MuJoCo draws the shapes of the groups below this.
_MESH_SUFFIXES = (".stl", ".obj", ".dae", ".ply", ".glb")
_XYZW, _WXYZ = [1, 2, 3, 0], [3, 0, 1, 2]
_NO_TURN = (1.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Visual:
    """One shape of one colour, placed in the frame of one of the character's bodies.

    Attributes:
        kind: MuJoCo's type of shape, which with `size` describes it if it has no `mesh`.
    """

    body: str
    pos: np.ndarray
    quat: np.ndarray
    rgba: np.ndarray
    kind: int
    size: np.ndarray
    mesh: trimesh.Trimesh | None = None


class _MeshFile(NamedTuple):
    """A mesh as a model names it. Its vertices are moved, turned back and then scaled."""

    name: str
    scale: np.ndarray
    origin: np.ndarray = np.zeros(3)
    quat: np.ndarray = np.array(_NO_TURN)


def read_visuals(character: Character) -> list[Visual]:
    """Return all that the original model draws on the character, or nothing if it has no meshes.

    Raises:
        CharacterError: The model or one of its meshes is missing or cannot be read.
    """
    name = character.source.visuals
    if name.replace("\\", "/").startswith("//"):
        raise CharacterError(f"{name}: a model on another computer is not opened")
    try:
        path = locate(name, Path())
        conversion.require_model_file(path)
    except (OSError, ValueError) as error:
        raise CharacterError(f"cannot look for the model: {one_line(error)}") from error
    try:
        spec, meshes = _open_urdf(path) if path.suffix == ".urdf" else _open_mjcf(path)
        return _visuals(character, path, spec, meshes) if meshes else []
    except Exception as error:  # A damaged model can fail in any way.
        raise CharacterError(f"{path}: {one_line(error)}") from error


def _open_urdf(path: Path) -> tuple[mujoco.MjSpec, dict[str, _MeshFile]]:
    """Return the model with a sphere for each mesh, and the mesh files by their shapes' names."""
    robot, meshes = ElementTree.parse(path).getroot(), {}
    own = robot.find("mujoco/compiler")
    meshdir = "" if own is None else own.get("meshdir", "")
    for parent in [robot, *robot.findall("link")]:
        for child in [c for c in parent if c.tag in ("mujoco", "collision", "inertial")]:
            parent.remove(child)
    for index, visual in enumerate(robot.iterfind("link/visual")):
        visual.set("name", f"visual_{index}")
        mesh = visual.find("geometry/mesh")
        if mesh is not None:
            scale = np.array(mesh.get("scale", "1").split(), float)
            meshes[visual.attrib["name"]] = _MeshFile(mesh.attrib["filename"], scale)
            mesh.tag, mesh.attrib = "sphere", {"radius": "1"}
    options = {"discardvisual": "false", "meshdir": meshdir}
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", options)
    return mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode")), meshes


def _open_mjcf(path: Path) -> tuple[mujoco.MjSpec, dict[str, _MeshFile]]:
    """Return the model, and the mesh files that it draws by their shapes' names."""
    spec = mujoco.MjSpec.from_file(str(path))
    conversion.name_parts(spec)
    named = {
        mesh.name or Path(mesh.file).stem: _MeshFile(
            mesh.file, *map(np.array, (mesh.scale, mesh.refpos, mesh.refquat))
        )
        for mesh in spec.meshes
        if mesh.file
    }
    drawn = [geom for geom in spec.geoms if geom.group < DRAWN_GROUPS]
    return spec, {geom.name: named[geom.meshname] for geom in drawn if geom.meshname in named}


def _compile_still(spec: mujoco.MjSpec, meshes: dict[str, _MeshFile]) -> mujoco.MjModel:
    """Compile only a model's bodies and shapes, which needs neither masses nor other files."""
    spec.compiler.fusestatic = spec.compiler.discardvisual = False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.compiler.balanceinertia = True
    conversion.mend_materials(spec)
    for geom in spec.geoms:
        if geom.meshname or geom.hfieldname:
            geom.group = geom.group if geom.name in meshes else DRAWN_GROUPS
            geom.type, geom.size = mujoco.mjtGeom.mjGEOM_SPHERE, [1, 0, 0]
            geom.meshname = geom.hfieldname = ""
    dependent = ("keys", "sensors", "actuators", "equalities", "tendons", "pairs", "joints")
    for kind in (*dependent, "skins", "flexes", "meshes", "hfields", "textures"):
        for element in getattr(spec, kind):
            spec.delete(element)
    return spec.compile()


def _visuals(
    character: Character, path: Path, spec: mujoco.MjSpec, meshes: dict[str, _MeshFile]
) -> list[Visual]:
    model = _compile_still(spec, meshes)
    data, read = mujoco.MjData(model), functools.lru_cache(None)(_read_mesh)
    mujoco.mj_kinematics(model, data)
    carriers, visuals = _carriers(character, model), []
    for geom in map(model.geom, range(model.ngeom)):
        body, material = carriers[geom.bodyid[0]], geom.matid[0]
        rgba = model.mat_rgba[material] if material >= 0 else geom.rgba
        if not (body and geom.group[0] < DRAWN_GROUPS and rgba[3]):
            continue
        back = Rotation.from_quat(data.xquat[body][_XYZW]).inv()
        turn = back * Rotation.from_matrix(data.geom_xmat[geom.id].reshape(3, 3))
        place = back.apply(data.geom_xpos[geom.id] - data.xpos[body]), turn.as_quat()[_WXYZ]
        whole = Visual(model.body(body).name, *place, rgba.copy(), geom.type[0], geom.size.copy())
        if geom.name not in meshes:
            visuals.append(whole)
            continue
        file = meshes[geom.name]
        found = conversion.find_mesh(file.name, spec.meshdir, path)
        if found is None:
            raise CharacterError(f"its mesh {file.name} is missing")
        for mesh, colour in read(found):
            rgba = whole.rgba if colour is None else colour
            visuals.append(replace(whole, mesh=_as_named(mesh, file), rgba=rgba))
    if not visuals:
        raise CharacterError(f"it draws nothing on the bodies of {character.name}")
    return visuals


def _carriers(character: Character, model: mujoco.MjModel) -> list[int]:
    """Return for each body of the original model the one that carries its shapes, or else 0.

    That is the nearest one above with a joint in the character, which may lack the fixed links.
    """
    moving = {character.body_names[body] for body in character.joint_body}
    carriers = [0]
    for body in map(model.body, range(1, model.nbody)):
        above = carriers[body.parentid[0]]
        is_first = not above and body.name in character.body_names
        carriers.append(body.id if is_first or body.name in moving else above)
    return carriers


def _read_mesh(path: Path) -> list[tuple[trimesh.Trimesh, np.ndarray | None]]:
    """Return the parts of a mesh file in metres, each with its colour if the file gives one."""
    kind = path.suffix.lower()
    if kind not in _MESH_SUFFIXES or path.stat().st_size > conversion.MAX_MODEL_MB << 20:
        raise CharacterError(
            f"{path.name} is no {', '.join(_MESH_SUFFIXES)} file "
            f"of at most {conversion.MAX_MODEL_MB} MB"
        )
    try:
        scene = trimesh.load_scene(io.BytesIO(path.read_bytes()), kind[1:], process=False)
    except Exception as error:  # Each mesh format fails in its own ways.
        raise CharacterError(f"cannot read {path.name}: {one_line(error)}") from error
    scene = scene.convert_units("meters") if scene.units not in (None, "meters") else scene
    parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    if not parts:
        raise CharacterError(f"{path.name} has no triangles")
    return [(part, _colour(part) if kind in (".dae", ".glb") else None) for part in parts]


def _colour(mesh: trimesh.Trimesh) -> np.ndarray | None:
    colour = getattr(getattr(mesh.visual, "material", None), "baseColorFactor", None)
    return None if colour is None else np.append(colour[:3] / 255, 1)


def _as_named(mesh: trimesh.Trimesh, file: _MeshFile) -> trimesh.Trimesh:
    """Return a copy of a file's mesh, placed and scaled as the model says."""
    turn = Rotation.from_quat(file.quat[_XYZW]).inv()
    vertices = turn.apply(np.array(mesh.vertices) - file.origin) * file.scale
    is_mirrored = np.prod(file.scale * np.ones(3)) < 0
    return trimesh.Trimesh(vertices, mesh.faces[:, :: -1 if is_mirrored else 1], process=False)

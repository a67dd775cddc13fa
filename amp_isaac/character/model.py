"""Characters: an MJCF model with body roles and PD drives, loaded from a file into arrays."""

from __future__ import annotations

import itertools
import os
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from amp_isaac import files
from amp_isaac.character.character_file import (
    DRIVE_KEYS,
    OPTIONAL_DRIVE_KEYS,
    CharacterFile,
    CharacterSource,
)
from amp_isaac.character.links import links_of
from amp_isaac.errors import CharacterError, one_line

_BOX_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RIMS = np.array([[np.cos(a), np.sin(a), z] for a in np.arange(8) * np.pi / 4 for z in (-1, 1)])


def _tensor(values: ArrayLike) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class Character:
    """A character's bodies, joints, PD drives and collision shapes, as tensors on one device.

    It is a tree of bodies under one free root. Body 0 is the root, and every joint is a hinge. The
    attributes `body_*`, `joint_*` and `ball_*` have one row for each body, joint and collision
    ball. `key_bodies` are the end effectors: the hands, then the feet.

    The model in `source` has the drives' armature written into it, so whatever builds on that
    model has the armature too.
    """

    def __init__(self, source: CharacterSource, device: torch.device | str = "cpu") -> None:
        self.name = source.name
        model = compile_model(source)
        self.joint_names = [model.joint(i).name for i in range(1, model.njnt)]
        drives = {joint: _drive_of(source, joint) for joint in self.joint_names}
        self.source = _with_armature(source, model, drives)

        def array(values: ArrayLike) -> Tensor:
            return _tensor(values).to(device)

        self.body_names = [model.body(i).name for i in range(1, model.nbody)]
        self.body_parent: list[int] = (model.body_parentid[1:] - 1).tolist()
        self.body_offset = array(model.body_pos[1:])  # [bodies, 3], in the parent's frame
        self.body_rotation = array(model.body_quat[1:])  # [bodies, 4], in the parent's frame
        self.body_mass = array(model.body_mass[1:])
        self.body_com = array(model.body_ipos[1:])  # [bodies, 3], in the body's frame

        self.joint_body: list[int] = (model.jnt_bodyid[1:] - 1).tolist()
        self.joint_axis = array(model.jnt_axis[1:])
        self.joint_anchor = array(model.jnt_pos[1:])  # [joints, 3], in the body's frame
        self.joint_rest = array(model.qpos0[7:])  # the angle at which the model is drawn
        limited = model.jnt_limited[1:, None].astype(bool)
        self.joint_range = array(np.where(limited, model.jnt_range[1:], [-np.inf, np.inf]))

        self._check_joints([*source.standing, *itertools.chain(*source.mirror)])
        stance = [source.standing.get(*pair) for pair in zip(self.joint_names, model.qpos0[7:])]
        self.standing = array(stance).clamp(*self.joint_range.T)

        self.links = links_of(model, device)

        gains = [[drive[key] for drive in drives.values()] for key in DRIVE_KEYS]
        self.stiffness, self.damping, self.torque_limit = array(gains)
        # A motor has all its torque up to the first of these speeds, and none at the second.
        self.full_torque_speed = array([d.get("full_torque_speed", 0) for d in drives.values()])
        self.speed_limit = array([d.get("speed_limit", np.inf) for d in drives.values()])

        # Collision shapes as balls: the geom and the body of each, [balls, 3] centres, and radii.
        self.ball_shape, bodies, centres, radii = zip(*_collision_balls(model))
        self.ball_body = torch.tensor(bodies, device=device)
        self.ball_centre, self.ball_radius = array(centres), array(radii)

        self.roles = {role: self.bodies(names) for role, names in source.roles.items()}
        self.key_bodies = self.roles.get("hand", []) + self.roles.get("foot", [])

    def to(self, device: torch.device | str) -> Character:
        """Return the same character with its tensors on `device`."""
        return Character(self.source, device)

    def damped(self, factor: float) -> Character:
        """Return the same character with the damping of every drive multiplied by `factor`."""
        drives = {k: {**v, "damping": factor * v["damping"]} for k, v in self.source.drives.items()}
        return Character(replace(self.source, drives=drives))

    def target_bounds(self) -> Tensor:
        """Return the lowest and the highest PD target of each joint: [joints, 2].

        They lie beyond the joint's range by `torque_limit / stiffness`. That is just what a drive
        needs to give its full torque at any angle, as long as the joint is still.
        """
        reach = self.torque_limit / self.stiffness
        return self.joint_range + torch.stack([-reach, reach], -1)

    def bodies(self, names: list[str]) -> list[int]:
        """Return the indices of the bodies with these names."""
        for name in names:
            if name not in self.body_names:
                raise CharacterError(
                    f"{self.name} has no body {name!r}. It has: {', '.join(self.body_names)}"
                )
        return [self.body_names.index(name) for name in names]

    def joints_of(self, body: int) -> list[int]:
        """List the hinges between a body and its parent, outermost first."""
        return [joint for joint, owner in enumerate(self.joint_body) if owner == body]

    def path_to(self, body: int) -> list[int]:
        """List the bodies from the root to this one, both included."""
        return [*self.path_to(self.body_parent[body]), body] if body > 0 else [0]

    def _check_joints(self, names: list[str]) -> None:
        for name in names:
            if name not in self.joint_names:
                known = ", ".join(self.joint_names)[:300]
                raise CharacterError(f"{self.name} has no joint {name!r}. It has: {known}")


def _drive_of(source: CharacterSource, joint: str) -> dict[str, float]:
    """Return the first drive whose pattern matches the joint, and refuse one with bad values."""
    for pattern, drive in source.drives.items():
        if not fnmatchcase(joint, pattern):
            continue
        if set(drive) - set(OPTIONAL_DRIVE_KEYS) != set(DRIVE_KEYS) or not all(
            0 < drive[key] < np.inf for key in DRIVE_KEYS
        ):
            raise CharacterError(
                f"{source.name}: drive {pattern!r} needs a positive {', '.join(DRIVE_KEYS)}, "
                f"and its only other keys may be {', '.join(OPTIONAL_DRIVE_KEYS)}"
            )
        if not 0 <= drive.get("armature", 0) < np.inf:
            raise CharacterError(
                f"{source.name}: the armature of drive {pattern!r} is {drive['armature']}, "
                "and must be a finite number of kg m^2, 0 or more"
            )
        return drive
    raise CharacterError(f"{source.name}: no pattern under `drives` matches joint {joint!r}")


def _with_armature(
    source: CharacterSource, model: mujoco.MjModel, drives: dict[str, dict[str, float]]
) -> CharacterSource:
    """Write the armature of the drives, which are by joint name, into the source's MJCF.

    A source whose compiled `model` already has those values is returned as it is.
    """
    changes = {
        joint: float(drive["armature"])
        for joint, drive in drives.items()
        if "armature" in drive and drive["armature"] != model.joint(joint).armature[0]
    }
    if not changes:
        return source
    try:
        document = ElementTree.fromstring(source.mjcf)
    except ElementTree.ParseError as error:  # MuJoCo's own parser is more lenient
        raise CharacterError(
            f"{source.name}: to take an armature, the model must be well-formed XML: {error}"
        ) from error
    elements = {joint.get("name"): joint for joint in document.iterfind("worldbody//joint")}
    for joint, armature in changes.items():
        if joint not in elements:
            raise CharacterError(
                f"{source.name}: the model generates joint {joint!r}, so set its armature there"
            )
        elements[joint].set("armature", repr(armature))
    return replace(source, mjcf=ElementTree.tostring(document, encoding="unicode") + "\n")


def load_character(name_or_path: str) -> Character:
    """Load a bundled character by name, or a character file."""
    known = files.bundled(files.CHARACTERS, ".yaml")
    path = known.get(name_or_path, Path(os.path.expanduser(name_or_path)))
    if not path.is_file() or path.suffix.lower() not in (".yaml", ".yml"):
        raise CharacterError(
            f"character {name_or_path!r} is neither a .yaml file nor one of: {', '.join(known)}. "
            "`amp-isaac character new` makes one from an MJCF or URDF"
        )
    file = CharacterFile(path)
    source = replace(file.source, mjcf=file.read_model())
    file.check_against(compile_model(source))
    return Character(source)


def compile_model(source: CharacterSource) -> mujoco.MjModel:
    """Compile a character's MJCF, and refuse a model that cannot be a character."""
    try:
        model = mujoco.MjModel.from_xml_string(source.mjcf)
    except ValueError as error:
        raise CharacterError(
            f"{source.name}: the model must be one self-contained MJCF file: {one_line(error)}"
        ) from error
    free, hinge = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_HINGE)
    kinds = model.jnt_type.tolist()
    if kinds[:1] != [free] or set(kinds[1:]) != {hinge} or (model.body_rootid[1:] != 1).any():
        raise CharacterError(f"{source.name}: the model must be one free body with hinges below")
    parts = [*map(model.body, range(1, model.nbody)), *map(model.joint, range(1, model.njnt))]
    if not all(part.name for part in parts):
        raise CharacterError(f"{source.name}: every body and hinge of the model needs a name")
    if model.npair or (model.paths or b"").strip(b"\0") or "<include" in source.mjcf:
        raise CharacterError(f"{source.name}: the model may have no other files or contact pairs")
    if not (model.geom_contype | model.geom_conaffinity)[model.geom_bodyid > 0].any():
        raise CharacterError(f"{source.name}: no shape of the model collides, so it cannot stand")
    return model


def _collision_balls(model: mujoco.MjModel) -> list[tuple[int, int, np.ndarray, float]]:
    """Describe each collision shape by balls whose convex hull it is.

    Returns the geom, body, centre and radius of each. Cylinders and ellipsoids are approximated.
    """
    balls = []
    for geom in range(model.ngeom):
        body = int(model.geom_bodyid[geom]) - 1
        if body < 0 or not (model.geom_contype[geom] or model.geom_conaffinity[geom]):
            continue
        kind, size = int(model.geom_type[geom]), model.geom_size[geom]
        if kind == int(mujoco.mjtGeom.mjGEOM_SPHERE):
            points, radius = np.zeros((1, 3)), size[0]
        elif kind == int(mujoco.mjtGeom.mjGEOM_CAPSULE):
            points, radius = np.array([[0, 0, -size[1]], [0, 0, size[1]]]), size[0]
        elif kind == int(mujoco.mjtGeom.mjGEOM_CYLINDER):
            points, radius = _RIMS * size[[0, 0, 1]], 0.0
        elif kind == int(mujoco.mjtGeom.mjGEOM_ELLIPSOID):
            points, radius = (
                np.concatenate([np.eye(3), -np.eye(3)]) * (size - size.min()),
                size.min(),
            )
        elif kind == int(mujoco.mjtGeom.mjGEOM_MESH):
            mesh = model.mesh(model.geom_dataid[geom])
            points, radius = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]], 0.0
        else:
            centre, half = model.geom_aabb[geom].reshape(2, 3)
            points, radius = centre + _BOX_CORNERS * half, 0.0
        matrix = np.zeros(9)
        mujoco.mju_quat2Mat(matrix, model.geom_quat[geom])
        points = points @ matrix.reshape(3, 3).T + model.geom_pos[geom]
        balls += [(geom, body, point, float(radius)) for point in points]
    return balls

"""Rewrites a character as plain MJCF that leaves Isaac Gym's importer nothing to interpret.

Each link has at most one hinge, because Isaac Gym would load three on one body as a spherical
joint, whose coordinates mean another pose. Light helper links carry the other hinges. Inertias are
explicit, and there are no defaults or classes.
"""

from __future__ import annotations

import itertools
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from amp_isaac.character.model import Character
from amp_isaac.errors import EngineError

HELPER_MASS = 0.01  # kg. PhysX gives a link without mass a default of its own.
_HELPER_INERTIA = 1e-5
_FILTER_BITS = 31
_SIZES = {"sphere": 1, "capsule": 1, "box": 3}  # the shapes that both simulators have


def write_mjcf(character: Character, model: mujoco.MjModel) -> str:
    """Return the MJCF text that Isaac Gym loads.

    The link that stands for a body keeps its name. Joint limits and drives are set after loading.
    """
    links = character.links
    root = Element("mujoco", model="character")
    world = SubElement(root, "worldbody")
    elements: list[Element] = []
    for link, (body, parent) in enumerate(zip(links.body, links.parent)):
        joint, is_own = int(links.joint[link]), link == links.of_body[body]
        element = SubElement(
            elements[parent] if link else world,
            "body",
            name=character.body_names[body] if is_own else f"{character.joint_names[joint]}__link",
            pos=_text(links.offset[link]),
            quat=_text(links.rotation[link]),
        )
        elements.append(element)
        if not link:
            SubElement(element, "freejoint", name="amp_isaac_root")
        elif links.axis[link].any():
            name, axis = character.joint_names[joint], _text(links.axis[link])
            hinge = SubElement(element, "joint", name=name, type="hinge", pos="0 0 0", axis=axis)
            limits = character.joint_range[joint] - character.joint_rest[joint]
            if limits.isfinite().all():
                hinge.attrib.update(limited="true", range=_text(limits.rad2deg()))
        if is_own:
            _add_body(element, model, body + 1, links.body_origin[body].numpy())
        else:
            inertia = _text([_HELPER_INERTIA] * 3)
            SubElement(element, "inertial", pos="0 0 0", mass=str(HELPER_MASS), diaginertia=inertia)
    return tostring(root, encoding="unicode")


def collision_filters(model: mujoco.MjModel) -> list[int]:
    """Return a bit mask for each body that makes PhysX skip the same pairs of bodies as MuJoCo.

    Two bodies do not collide if their masks share a bit. By itself PhysX skips only neighbouring
    links, and helper links come between a thigh and its pelvis, for example.
    """
    solid = [body for body in range(1, model.nbody) if _geoms(model, body)]
    pairs = {pair for pair in itertools.combinations(solid, 2) if not _collide(model, *pair)}
    # PhysX does this by itself, so these pairs need no bit of their own.
    neighbours = {(model.body_parentid[b], b) for b in solid if model.body_jntnum[b] <= 1}
    filters, uncovered, bit = [0] * model.nbody, pairs - neighbours, 0
    while uncovered:
        if bit == _FILTER_BITS:
            raise EngineError("the model excludes too many pairs of bodies for Isaac Gym's filters")
        group = list(min(uncovered))
        for body in solid:
            if all((min(body, other), max(body, other)) in pairs for other in group):
                group.append(body)
        for body in group:
            filters[body] |= 1 << bit
        uncovered -= set(itertools.combinations(sorted(group), 2))
        bit += 1
    return filters[1:]


def frictions(model: mujoco.MjModel) -> list[list[float]]:
    """Return the sliding friction on the ground of each body's shapes, in the MJCF's order."""
    # In MuJoCo a shape with `condim` 1 is frictionless if its priority is above the ground's.
    outranks_ground = model.geom_priority > min(0, model.geom_priority.min())
    sliding = np.where(outranks_ground & (model.geom_condim == 1), 0, model.geom_friction[:, 0])
    return [sliding[_geoms(model, body)].tolist() for body in range(1, model.nbody)]


def inertia_tensor(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Return the inertia [3, 3] of a body, by MuJoCo's index, along the body's own axes."""
    axes = np.zeros(9)
    mujoco.mju_quat2Mat(axes, model.body_iquat[body])
    return (axes.reshape(3, 3) * _moments(model, body)) @ axes.reshape(3, 3).T


def has_turned_inertia(model: mujoco.MjModel) -> list[bool]:
    """Tell for each of the character's bodies whether the MJCF leaves its inertia wrong.

    It gives only the principal moments, since Isaac Gym's importer may ignore their axes.
    """
    tensors = {body: inertia_tensor(model, body) for body in range(1, model.nbody)}
    return [
        not np.allclose(tensor, np.diag(_moments(model, body)), 0, 1e-3 * tensor.max())
        for body, tensor in tensors.items()
    ]


def colour(model: mujoco.MjModel, body: int) -> list[float]:
    """Return the RGB colour of a body's first shape. `body` is in the character's order."""
    geoms = _geoms(model, body + 1)
    return model.geom_rgba[geoms[0], :3].tolist() if geoms else [0.5, 0.5, 0.5]


def _moments(model: mujoco.MjModel, body: int) -> np.ndarray:
    return np.maximum(model.body_inertia[body], _HELPER_INERTIA)


def _text(values: ArrayLike) -> str:
    return " ".join(f"{value:.9f}" for value in np.asarray(values).ravel())


def _geoms(model: mujoco.MjModel, body: int) -> list[int]:
    """List the collision shapes of a body, by MuJoCo's indices."""
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    return np.flatnonzero(solid & (model.geom_bodyid == body)).tolist()


def _collide(model: mujoco.MjModel, a: int, b: int) -> bool:
    """Tell whether MuJoCo checks two bodies for contact with each other."""
    weld_a, weld_b = model.body_weldid[[a, b]]
    above_a, above_b = model.body_weldid[model.body_parentid[[weld_a, weld_b]]]
    if weld_a in (weld_b, above_b) or weld_b == above_a or (a << 16) + b in model.exclude_signature:
        return False
    kind, affinity = model.geom_contype, model.geom_conaffinity
    shapes = itertools.product(_geoms(model, a), _geoms(model, b))
    return any(kind[i] & affinity[j] or kind[j] & affinity[i] for i, j in shapes)


def _add_body(element: Element, model: mujoco.MjModel, body: int, origin: np.ndarray) -> None:
    """Add a body's inertia and shapes to its link. `origin` is the body's, in the link's frame."""
    SubElement(
        element,
        "inertial",
        pos=_text(origin + model.body_ipos[body]),
        mass=_text(model.body_mass[body] or HELPER_MASS),
        diaginertia=_text(_moments(model, body)),
    )
    for geom in _geoms(model, body):
        kind = mujoco.mjtGeom(model.geom_type[geom]).name[len("mjGEOM_") :].lower()
        if kind not in _SIZES:
            raise EngineError(
                f"{model.body(body).name} has a {kind}. On Isaac Gym, collision shapes must be "
                f"one of: {', '.join(_SIZES)}"
            )
        pos, quat, size = (
            origin + model.geom_pos[geom],
            model.geom_quat[geom],
            model.geom_size[geom],
        )
        shape = SubElement(element, "geom", type=kind, size=_text(size[: _SIZES[kind]]))
        if kind == "capsule":
            half = np.zeros(3)
            mujoco.mju_rotVecQuat(half, np.array([0, 0, size[1]]), quat)
            shape.set("fromto", _text([pos - half, pos + half]))
        else:
            shape.attrib.update(pos=_text(pos), quat=_text(quat))

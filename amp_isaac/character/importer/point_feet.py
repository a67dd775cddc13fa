"""Gives a leg that ends in its shin a foot of its own, so that the shin may not touch the ground.

Many models of robots with point feet, such as the Go2's, have the foot as one more shape of the
calf. Contact is judged by body, so such a robot could walk on its knees.
"""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np

from amp_isaac.character.limbs import limbs_of
from amp_isaac.character.model import Character, CharacterSource, compile_model
from amp_isaac.errors import CharacterError

_FOOT_STARTS = 0.7  # of a lower leg's length: the shapes that lie wholly beyond it are its foot


def foot_name(shin: str) -> str:
    return f"{shin}_foot"


def with_point_feet(character: Character) -> CharacterSource:
    """Move the shapes at the end of each shin in the role `foot` into a fixed, massless body.

    A shin that is one capsule gives up its round end. One that is a single shape of any other kind
    cannot be divided, and stays the foot.
    """
    source, model = character.source, compile_model(character.source)
    document, feet = ElementTree.fromstring(source.mjcf), {}
    for shin in _shins(character):
        name = character.body_names[shin]
        if foot_name(name) not in character.body_names and _split(document, model, character, shin):
            feet[name] = foot_name(name)
    if not feet:
        return source
    _copy_exclusions(document, feet)
    roles = {**source.roles, "foot": [feet.get(name, name) for name in source.roles["foot"]]}
    return replace(source, mjcf=ElementTree.tostring(document, encoding="unicode"), roles=roles)


def _shins(character: Character) -> list[int]:
    """List the feet that are really lower legs: the knee is their own joint."""
    try:
        limbs = limbs_of(character).values()
    except CharacterError:  # Its legs are not two or four, or have no knees.
        return []
    tips = [limb.tip for limb in limbs if limb.tip == limb.middle.body and not limb.has_ankle]
    return [tip for tip in tips if tip in character.roles["foot"]]


def _split(document: Element, model: mujoco.MjModel, character: Character, shin: int) -> bool:
    """Add the foot to the shin's element, and return whether that was possible."""
    name = character.body_names[shin]
    element = next(body for body in document.iter("body") if body.get("name") == name)
    own = (character.ball_body == shin).numpy()
    shapes, centres = np.array(character.ball_shape)[own], character.ball_centre.numpy()[own]
    knee = character.joint_anchor[character.joints_of(shin)[-1]].numpy()
    reach = np.linalg.norm(centres - knee, axis=-1)
    geoms = {model.geom(geom.get("name")).id: geom for geom in element.findall("geom")}
    near = set(shapes[reach < _FOOT_STARTS * reach.max()])
    far = [shape for shape in dict.fromkeys(shapes) if shape not in near]
    longest = shapes[reach.argmax()]
    if longest not in geoms or not set(far) <= set(geoms):  # They are nested in a <frame>.
        return False
    if longest in far:
        place, parts = centres[np.isin(shapes, far)].mean(0), [geoms[shape] for shape in far]
        for part in parts:
            element.remove(part)
    elif model.geom_type[longest] == mujoco.mjtGeom.mjGEOM_CAPSULE:
        place, start = (
            centres[reach.argmax()],
            centres[shapes == longest].sum(0) - centres[reach.argmax()],
        )
        parts = [_cut_off_end(geoms[longest], start, place, model.geom_size[longest, 0])]
    else:
        return False
    foot = SubElement(element, "body", name=foot_name(name), pos=_text(place))
    SubElement(foot, "inertial", pos="0 0 0", mass="0", diaginertia="0 0 0")
    SubElement(foot, "frame", pos=_text(-place)).extend(parts)  # They stay where they were.
    return True


def _cut_off_end(capsule: Element, start: np.ndarray, end: np.ndarray, radius: float) -> Element:
    """Shorten a capsule by a diameter, and return a sphere in place of its round end."""
    sphere, length = deepcopy(capsule), float(np.linalg.norm(end - start))
    cut = min(2 * radius, length / 2)
    name = foot_name(capsule.get("name", ""))
    sphere.attrib.update(name=name, type="sphere", pos=_text(end), size=_text([radius]))
    middle = (start + end) / 2 - (end - start) * cut / (2 * length)
    capsule.attrib.update(pos=_text(middle), size=_text([radius, (length - cut) / 2]))
    return sphere


def _copy_exclusions(document: Element, feet: dict[str, str]) -> None:
    """Keep each foot from colliding with the bodies that its shin does not collide with."""
    for contact in document.findall("contact"):
        for side in ("body1", "body2"):
            for pair in contact.findall("exclude"):
                if pair.get(side) in feet:
                    bodies = {key: pair.attrib[key] for key in ("body1", "body2")}
                    SubElement(contact, "exclude", {**bodies, side: feet[bodies[side]]})


def _text(values: Iterable[float]) -> str:
    return " ".join(f"{value + 0:.7g}" for value in values)

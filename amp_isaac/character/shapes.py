"""Simple collision shapes, which a character file may put in place of its model's own."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import mujoco

from amp_isaac.yaml_file import Value


@dataclass(frozen=True)
class Shape:
    """A capsule between two points of a body's frame, or a sphere if they are the same point.

    Attributes:
        bodies: A name pattern. Each body that matches it gets the shape.
        written: The entry of the file, for errors.
    """

    bodies: str
    radius: float
    start: list[float]
    end: list[float]
    written: Value = field(compare=False)


def read_shapes(shapes: Value) -> list[Shape]:
    """Read the key `shapes` of a character file."""
    return [
        _shape(pattern, shape)
        for pattern, listed in shapes.mapping().items()
        for shape in listed.items()
    ]


def replace_shapes(spec: mujoco.MjSpec, shapes: list[Shape], kept: Collection[str]) -> None:
    """Make `shapes` the model's only ones, and merge the fixed links that have no part to play.

    Args:
        kept: Bodies that are not merged into their parents, beside those that get a shape.
    """
    for element in [*spec.geoms, *spec.meshes]:
        spec.delete(element)
    bodies, needed = spec.bodies[1:], set(kept)
    for shape in shapes:
        owners = [body for body in bodies if fnmatchcase(body.name, shape.bodies)]
        if not owners:
            raise shape.written.error(f"the pattern {shape.bodies!r} matches no body")
        place = {"type": mujoco.mjtGeom.mjGEOM_SPHERE, "pos": shape.start}
        if shape.start != shape.end:
            place = {"type": mujoco.mjtGeom.mjGEOM_CAPSULE, "fromto": shape.start + shape.end}
        for body in owners:
            geom = body.add_geom(size=[shape.radius, 0, 0], contype=1, conaffinity=1, **place)
            if not body.explicitinertial:  # The shape would give it a mass.
                geom.density = 0
            needed.add(body.name)
    # MuJoCo merges no body that a sensor refers to.
    for name in [bodies[0].name, *(body.name for body in bodies[1:] if body.name in needed)]:
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_BODY, objname=name
        )
    spec.compiler.fusestatic = True
    spec.compile()
    spec.compiler.fusestatic = False
    for sensor in spec.sensors:
        spec.delete(sensor)


def _shape(pattern: str, shape: Value) -> Shape:
    stated = shape.mapping(("radius", "from", "to"))
    for key in ("radius", "from"):
        if key not in stated:
            raise shape.error(f"a shape of {pattern!r} needs `{key}`")
    radius = stated["radius"].number()
    if not 0 < radius < math.inf:
        raise stated["radius"].wrong("a positive number of metres")
    return Shape(
        pattern, radius, _point(stated["from"]), _point(stated.get("to", stated["from"])), shape
    )


def _point(point: Value) -> list[float]:
    rule = "[x, y, z] in metres"
    numbers = [replace(x, label=point.label).number(rule) for x in point.items()]
    if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
        raise point.wrong(rule)
    return numbers

"""Reads character files, and refuses by its line any entry that would not have its effect.

A character in a checkpoint does not pass through here, so it opens as it was trained.
"""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import mujoco
from scipy.spatial.transform import Rotation

from amp_isaac import files
from amp_isaac.character.importer.conversion import MODEL_SUFFIXES, convert
from amp_isaac.character.packages import PREFIX, lasting_name, locate
from amp_isaac.character.shapes import read_shapes, replace_shapes
from amp_isaac.config.schema import MAX_CONTROL_HZ, MIN_CONTROL_HZ
from amp_isaac.errors import CharacterError, one_line
from amp_isaac.yaml_file import Value, read_yaml

ROLES = ("foot", "hand", "head")
DRIVE_KEYS = ("stiffness", "damping", "torque_limit")
OPTIONAL_DRIVE_KEYS = ("armature", "full_torque_speed", "speed_limit")
_REQUIRED_KEYS = ("model", "roles", "drives")
_OPTIONAL_KEYS = ("standing", "mirror", "control_hz", "shapes", "sdk_order", "visuals")
_ROUNDING = 0.01  # radians by which a standing angle may pass its joint's range


@dataclass(frozen=True)
class CharacterSource:
    """What a character is built from, as plain data that a checkpoint can hold.

    Attributes:
        name: The character's name, which is that of its file.
        mjcf: The text of a self-contained MJCF model.
        roles: Body names by role: `foot`, `hand` and `head`.
        drives: The `stiffness`, `damping` and `torque_limit` of the PD drives, by joint name
            pattern. The first pattern that matches a joint counts. A drive may also have an
            `armature`, which replaces the model's, and a `speed_limit`. Its motor's torque then
            falls from all at `full_torque_speed`, or at rest, to none at that speed.
        standing: The angles of the standing pose, by joint name. Others are as the model is drawn.
        mirror: Pairs of a left and a right joint.
        control_hz: The default control rate of runs with this character, if it has one.
        sdk_order: Joint name patterns, in the order in which the robot's SDK numbers its motors.
            The joints that match one pattern keep the model's order.
        visuals: The original model, whose meshes are drawn: an absolute path or a name in the
            [robots] package. The physics never reads it, so it is no part of a comparison.
    """

    name: str
    mjcf: str
    roles: dict[str, list[str]]
    drives: dict[str, dict[str, float]]
    standing: dict[str, float] = field(default_factory=dict)
    mirror: list[list[str]] = field(default_factory=list)
    control_hz: int | None = None
    sdk_order: list[str] = field(default_factory=list)
    visuals: str = field(default="", compare=False, repr=False)


class CharacterFile:
    """A character file, parsed without opening its model.

    Attributes:
        source: What it says. Its `mjcf` is still empty.
        shapes: The collision shapes that replace the model's, if any do.
    """

    def __init__(self, path: Path) -> None:
        top = read_yaml(path, CharacterError)
        fields = top.mapping(_REQUIRED_KEYS + _OPTIONAL_KEYS)
        for key in _REQUIRED_KEYS:
            if key not in fields:
                raise CharacterError(f"{path}: it is no character file, as it has no `{key}`")
        absent = replace(top, content=None)
        self._fields = fields = {**dict.fromkeys(_OPTIONAL_KEYS, absent), **fields}
        self._roles = {
            role: [names] if names.text else names.items()
            for role, names in fields["roles"].mapping(ROLES, "role").items()
        }
        self._drives, self._standing = fields["drives"].mapping(), fields["standing"].mapping()
        self._mirror = [_pair(pair) for pair in fields["mirror"].items()]
        self.shapes = read_shapes(fields["shapes"])
        self._model, self._folder = fields["model"].name(), path.parent
        visuals = _visuals(fields["visuals"]) or (self._model if self.shapes else "")
        self.source = CharacterSource(
            name=path.stem,
            mjcf="",
            roles={role: [body.name() for body in bodies] for role, bodies in self._roles.items()},
            drives={pattern: _drive(pattern, drive) for pattern, drive in self._drives.items()},
            standing={joint: angle.number() for joint, angle in self._standing.items()},
            mirror=[[joint.name() for joint in pair] for pair in self._mirror],
            control_hz=_control_hz(fields["control_hz"]),
            sdk_order=[pattern.name() for pattern in fields["sdk_order"].items()],
            visuals=visuals and lasting_name(visuals, path.parent),
        )

    @property
    def is_packaged(self) -> bool:
        """Whether its model is a vendor's, from the [robots] extra."""
        return self._model.startswith(PREFIX)

    @property
    def model_path(self) -> Path:
        """Where its model is."""
        with self._fields["model"].blamed():
            return locate(self._model, self._folder)

    def read_model(self) -> str:
        """Return the model as MJCF text. With `shapes`, it is converted from the vendor's file."""
        path = self.model_path
        if self.shapes:
            kept = [body for bodies in self.source.roles.values() for body in bodies]
            reshape = partial(replace_shapes, shapes=self.shapes, kept=kept)
            return convert(path, Rotation.identity(), reshape)[0]
        try:
            with self._fields["model"].blamed():
                files.refuse_lfs_pointer(path)
            return path.read_text(encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise self._fields["model"].error(
                f"cannot read the model: {one_line(error)}"
            ) from error

    def check_against(self, model: mujoco.MjModel) -> None:
        """Refuse names that the model lacks, idle patterns, and angles that it cannot take."""
        bodies = [model.body(i).name for i in range(1, model.nbody)]
        joints = [model.joint(i).name for i in range(1, model.njnt)]
        for listed in self._roles.values():
            for body in listed:
                _require_part(body, body.name(), "body", bodies)
        for pair in self._mirror:
            for joint in pair:
                _require_part(joint, joint.name(), "joint", joints)
        for name, angle in self._standing.items():
            _require_part(angle, name, "joint", joints)
            hinge = model.joint(name)
            low, high = hinge.range if hinge.limited[0] else (-math.inf, math.inf)
            if not can_stand_at(angle.number(), low, high):
                low, high = max(low, -math.tau), min(high, math.tau)
                raise angle.wrong(
                    f"in radians, and within the joint's range: {low:.3g} to {high:.3g}"
                )
        self._check_drives(joints)
        self._check_sdk_order(joints)

    def _check_sdk_order(self, joints: list[str]) -> None:
        order, deciding = self._fields["sdk_order"], first_matches(self.source.sdk_order, joints)
        for pattern in order.items():
            if pattern.name() not in deciding.values():
                raise pattern.error(f"the pattern {pattern.name()!r} places no joint")
        for joint in joints if self.source.sdk_order else []:
            if joint not in deciding:
                raise order.error(f"no pattern of `sdk_order` matches joint {joint!r}")

    def _check_drives(self, joints: list[str]) -> None:
        deciding = first_matches(self._drives, joints)
        for pattern, drive in self._drives.items():
            if pattern in deciding.values():
                continue
            hidden = [joint for joint in joints if fnmatchcase(joint, pattern)]
            if not hidden:
                raise drive.error(f"the pattern {pattern!r} matches no joint. {_listed(joints)}")
            earlier = deciding[hidden[0]]
            raise drive.error(
                f"the pattern {pattern!r} is hidden by {earlier!r} on line "
                f"{self._drives[earlier].line}. The first match counts, so move it up"
            )
        for joint in joints:
            if joint not in deciding:
                raise self._fields["drives"].error(f"no pattern matches joint {joint!r}")


def first_matches(patterns: Iterable[str], joints: Iterable[str]) -> dict[str, str]:
    """Return the first pattern that matches each joint. A joint that none matches is left out."""
    last_first = [*patterns][::-1]
    return {joint: p for joint in joints for p in last_first if fnmatchcase(joint, p)}


def can_stand_at(angle: float, low: float, high: float) -> bool:
    """Whether an angle is in a joint's range. One past a whole turn must be in degrees."""
    return max(low, -math.tau) - _ROUNDING <= angle <= min(high, math.tau) + _ROUNDING


def _drive(pattern: str, drive: Value) -> dict[str, float]:
    stated, numbers = drive.mapping([*DRIVE_KEYS, *OPTIONAL_DRIVE_KEYS]), {}
    for key in DRIVE_KEYS:
        if key not in stated:
            raise drive.error(f"drive {pattern!r} needs a {key}")
    for key, value in stated.items():
        value = replace(value, label=f"the {key} of drive {pattern!r}")
        numbers[key] = number = value.number()
        if key == "armature" and not 0 <= number < math.inf:
            raise value.wrong("a finite number of kg m^2, 0 or more")
        if key != "armature" and not 0 < number < math.inf:
            raise value.wrong("a positive number")
    if numbers.get("full_torque_speed", -1) >= numbers.get("speed_limit", 0):
        raise drive.error(f"drive {pattern!r} needs a speed_limit above its full_torque_speed")
    return numbers


def _pair(pair: Value) -> list[Value]:
    if not isinstance(pair.content, list) or len(pair.content) != 2:
        raise replace(pair, label="an item of `mirror`").wrong("[left joint, right joint]")
    return pair.items()


def _visuals(model: Value) -> str:
    if model.content is None:
        return ""
    if not model.name().endswith(MODEL_SUFFIXES):
        raise model.wrong(f"a model whose name ends in {' or '.join(MODEL_SUFFIXES)}")
    return model.name()


def _control_hz(rate: Value) -> int | None:
    if rate.content is None:
        return None
    rule = f"a whole number from {MIN_CONTROL_HZ} to {MAX_CONTROL_HZ}"
    return replace(rate, label="control_hz").whole_number(MIN_CONTROL_HZ, MAX_CONTROL_HZ, rule)


def _require_part(place: Value, name: str, kind: str, names: Sequence[str]) -> None:
    if name not in names:
        raise place.error(f"the model has no {kind} {name!r}. {_listed(names)}")


def _listed(names: Sequence[str]) -> str:
    return f"It has: {textwrap.shorten(', '.join(names), 300, placeholder=' ...')}"

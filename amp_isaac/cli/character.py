"""The command `character new`, which makes a character from an MJCF or URDF model."""

from __future__ import annotations

import logging
import os
import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.importer import conversion, drives, edits, stability, survey, writing
from amp_isaac.character.importer.stated import StatedDrive
from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.character.packages import lasting_name
from amp_isaac.character.shapes import Shape
from amp_isaac.errors import CharacterError, require
from amp_isaac.files import new_output
from amp_isaac.progress import progress

_log = logging.getLogger(__name__)


def new(options: Namespace) -> None:
    """Convert the model, work out its character file, and write both.

    With `--force`, the settings of an existing character file are kept where they still apply.
    """
    if sys.version_info < (3, 11):
        raise CharacterError("`character new` needs Python 3.11 or later. Its files load on 3.8")
    model = Path(os.path.expanduser(options.model))
    path = new_output(options.output, (".yaml", ".yml"), options.force)
    converted = writing.model_path(path)
    require(
        converted.resolve() != model.resolve(), "--output", path, "a name that spares the model"
    )
    new_output(converted, [converted.suffix], options.force)
    forward, up = _axis(options.forward or "x"), _axis(options.up)
    require(forward @ up == 0, "--forward", options.forward, "at a right angle to --up")
    upright = Rotation.from_matrix(np.stack([forward, np.cross(up, forward), up]))
    with progress(f"Converting {model.name}"):
        mjcf, stated, stances = conversion.convert(model, upright)
        source = survey.survey(path.stem, mjcf, stated, stances[0] if stances else None)
    original = lasting_name(model.name, model.parent)
    source = replace(source, drives=writing.drives_by_pattern(source), visuals=original)
    character = surveyed = Character(source)
    if options.forward is None and survey.faces_backward(character):
        raise CharacterError(
            f"{model}: it seems to face -x. Give --forward=-x, or else --forward=x"
        )
    shapes: list[Shape] = []
    if path.exists():
        source, shapes = edits.keep_edits(path, character)
        if source.standing != character.source.standing:
            # The pairs of bodies that must not collide depend on the standing pose.
            source = replace(
                source, mjcf=survey.survey(path.stem, mjcf, stated, source.standing).mjcf
            )
        character = Character(source)
    for replaced, backup in writing.write_character(path, source, shapes):
        _log.warning("The previous %s, with any edits of yours, is now %s.", replaced, backup)

    mass, joints = float(character.body_mass.sum()), character.joint_names
    _log.info(
        "%d joints, %.1f kg, with its root %.2f m high.",
        len(joints),
        mass,
        standing_height(character),
    )
    for role, bodies in source.roles.items():
        _log.info("%s: %s", role, ", ".join(bodies))
    _report_gains(character, surveyed, stated)
    guessed = [joint for joint in joints if not stated[joint].torque_limit]
    if guessed:
        _log.warning(
            "The model gives %d joints no torque limit, so theirs are guesses.", len(guessed)
        )
    _log.info(
        "Wrote %s and %s. To train: amp-isaac train character=%s motion=...",
        path,
        converted,
        shlex.quote(str(path)),
    )


def _report_gains(
    character: Character, surveyed: Character, stated: dict[str, StatedDrive]
) -> None:
    """Say where each joint's gains came from, and warn of any that a robot could not run."""
    own, joints = drives.own_gains(surveyed, stated), character.joint_names
    is_kept = (character.stiffness != surveyed.stiffness) | (character.damping != surveyed.damping)
    origins: dict[str, list[str]] = {}
    for joint, kept in zip(joints, is_kept.tolist()):
        if kept:
            origin = "Gains kept from the character file"
        elif joint not in own:
            origin = "Gains guessed"
        else:
            place = "position actuators" if stated[joint].servo_stiffness else "joint springs"
            origin = (
                f"Gains read from the model's {place}"
                if stated[joint].damping
                else f"Stiffness read from the model's {place}, and damping guessed"
            )
        origins.setdefault(origin, []).append(joint)
    for origin, names in origins.items():
        _log.info("%s: %s.", origin, "all joints" if names == joints else ", ".join(names))
    unstable = stability.unstable_joints(character)
    if unstable:
        _log.warning(
            "An explicit PD loop at %d Hz cannot run the gains of %s. They are left as they are, "
            "and training is stable with them. For such a loop, lower their damping, or give "
            "their drives the motors' armature.",
            stability.LOOP_HZ,
            ", ".join(unstable),
        )
    if not any(stated[joint].armature for joint in joints):
        _log.info(
            "The model has no armature. For geared motors, give it under `drives`: "
            "light joints can then take more damping."
        )


def _axis(name: str) -> np.ndarray:
    """Return the unit vector of an axis name such as `y` or `-z`."""
    return np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)

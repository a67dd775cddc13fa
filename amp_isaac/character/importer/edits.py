"""Carries the settings of an existing character file over to a new version of its model.

A file does not show which of its values the user edited, so every value is kept that still applies.
"""

from __future__ import annotations

import logging
from fnmatch import filter as matching
from pathlib import Path
from xml.etree import ElementTree

from amp_isaac.character.character_file import (
    CharacterFile,
    CharacterSource,
    can_stand_at,
    first_matches,
)
from amp_isaac.character.importer.point_feet import foot_name
from amp_isaac.character.model import Character
from amp_isaac.character.packages import PREFIX, lasting_name
from amp_isaac.character.shapes import Shape
from amp_isaac.errors import CharacterError

_log = logging.getLogger(__name__)


def keep_edits(path: Path, surveyed: Character) -> tuple[CharacterSource, list[Shape]]:
    """Merge the character file at `path` with what was just worked out from the model.

    The file wins wherever the joints and bodies that it names still exist. The survey fills in
    the rest: parts that are new to the model, and roles whose bodies are gone. Returns the merged
    settings, and the file's `shapes` that still have a body.
    """
    fresh = surveyed.source
    try:
        file = CharacterFile(path)
        old, old_model = file.source, file.model_path
    except CharacterError as error:
        _log.warning("%s. None of its settings could be carried over.", error)
        return fresh, []
    joints, bodies = set(surveyed.joint_names), set(surveyed.body_names)
    new_joints = _new_names(joints, old_model, "joint")
    new_bodies = _new_names(bodies, old_model, "body")

    # The first matching pattern counts, so the survey's go last.
    drives = {**old.drives, **{k: v for k, v in fresh.drives.items() if k not in old.drives}}
    deciding = set(first_matches(drives, joints).values())
    drives = {pattern: drive for pattern, drive in drives.items() if pattern in deciding}

    roles = {role: names for role, names in old.roles.items() if set(names) <= bodies}
    if set(map(foot_name, roles.get("foot", []))) & set(fresh.roles["foot"]):
        del roles["foot"]  # They are shins, whose feet are now bodies of their own.
    for role, names in fresh.roles.items():
        if role in old.roles or set(names) <= new_bodies:
            roles.setdefault(role, names)

    ranges = dict(zip(surveyed.joint_names, surveyed.joint_range.tolist()))
    fitting = {j: a for j, a in old.standing.items() if j in joints and can_stand_at(a, *ranges[j])}
    standing = {j: a for j, a in fresh.standing.items() if j in new_joints or j in old.standing}
    standing.update(fitting)

    mirror = [pair for pair in old.mirror if set(pair) <= joints]
    unpaired = joints.difference(*mirror)
    mirror += [pair for pair in fresh.mirror if set(pair) <= unpaired and set(pair) & new_joints]

    # A new joint's place among the SDK's motors cannot be guessed.
    placing = first_matches(old.sdk_order, joints)
    order = [p for p in old.sdk_order if p in placing.values() and set(placing) == joints]

    is_own_model = old.visuals == lasting_name(old_model.name, old_model.parent)
    is_there = old.visuals.startswith(PREFIX) or Path(old.visuals).is_file()
    visuals = old.visuals if is_there and not is_own_model else fresh.visuals

    merged = CharacterSource(
        fresh.name, fresh.mjcf, roles, drives, standing, mirror, old.control_hz, order, visuals
    )
    shapes = [shape for shape in file.shapes if matching(bodies, shape.bodies)]
    _report(path, file, fresh, merged, shapes)
    return merged, shapes


def _new_names(names: set[str], old_model: Path, tag: str) -> set[str]:
    """Return the names that the old model lacks, or none if it cannot be read."""
    try:
        elements = ElementTree.parse(old_model).iter(tag)
    except (OSError, ElementTree.ParseError):
        return set()
    return names - {element.get("name", "") for element in elements}


def _report(
    path: Path,
    file: CharacterFile,
    fresh: CharacterSource,
    merged: CharacterSource,
    shapes: list[Shape],
) -> None:
    """Say what was kept in place of the survey's values, and what no longer applies."""
    old = file.source
    kept = [key for key, value in vars(merged).items() if value != getattr(fresh, key)]
    kept += ["shapes"] if shapes else []
    if kept:
        _log.info(
            "Kept from %s: %s. To work them out from the model again, remove that file first.",
            path,
            ", ".join(kept),
        )
    dropped = [
        *(f"drive {pattern}" for pattern in old.drives if pattern not in merged.drives),
        *(f"role {role}" for role, names in old.roles.items() if merged.roles.get(role) != names),
        *(
            f"standing {joint}"
            for joint, angle in old.standing.items()
            if merged.standing.get(joint) != angle
        ),
        *(f"mirror {'/'.join(pair)}" for pair in old.mirror if pair not in merged.mirror),
        *(f"sdk_order {pattern}" for pattern in old.sdk_order if pattern not in merged.sdk_order),
        *(f"shape of {shape.bodies}" for shape in file.shapes if shape not in shapes),
    ]
    if dropped:
        _log.warning("Not kept, since they no longer apply to the model: %s.", ", ".join(dropped))

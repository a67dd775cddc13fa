"""Writes a character as a short file with comments, and its model beside it."""

from __future__ import annotations

import glob
import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from amp_isaac import files
from amp_isaac.character.model import CharacterSource


def model_path(path: Path) -> Path:
    return path.with_suffix(".model.xml")


def write_character(path: Path, source: CharacterSource) -> None:
    lines = [
        "# The robot as one MJCF file with a free base, relative to this one.",
        f"model: {_text(model_path(path).name)}",
        "",
        "# Bodies by role. Feet may touch the ground. The discriminator sees hands and feet.",
        "roles:",
        *(f"  {role}: {_text(bodies)}" for role, bodies in source.roles.items()),
        "",
        "# PD drives, by joint name pattern: N m/rad, N m s/rad and N m. The first match counts.",
        "# The gains follow from the inertias. For a real robot, put in those of its controller.",
        "drives:",
        *_drive_lines(source),
        "",
        "# Joint angles, in radians, with the feet flat on the ground. Others are as in the model.",
        "standing:" if source.standing else "standing: {}",
        *(f"  {_text(joint)}: {angle}" for joint, angle in source.standing.items()),
        "",
        "# Joints that swap in a mirrored clip.",
        "mirror:",
        *(f"  - {_text(pair)}" for pair in source.mirror),
    ]
    for target, text in ((model_path(path), source.mjcf), (path, "\n".join(lines) + "\n")):
        with files.atomic_write(target) as scratch:
            scratch.write_text(text, "utf-8")


def _text(value: object) -> str:
    """JSON is YAML, and keeps any name a plain string."""
    return json.dumps(value, ensure_ascii=False)


def _shared_start(first: str, second: str) -> str:
    return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second)))


def _drive_lines(source: CharacterSource) -> Iterator[str]:
    """One line serves a left and a right joint if a pattern matches just those two."""
    patterns = {joint: glob.escape(joint) for joint in source.drives}
    for left, right in source.mirror:
        head = _shared_start(left, right)
        tail = _shared_start(left[::-1], right[::-1])[::-1]
        if tail.startswith("t"):  # the end of both "left" and "right"
            tail = tail[1:]
        pattern = f"{glob.escape(head)}*{glob.escape(tail)}"
        matches = {joint for joint in source.drives if fnmatchcase(joint, pattern)}
        if matches == {left, right} and source.drives[left] == source.drives[right]:
            patterns[left] = patterns[right] = pattern
    for pattern, joint in {pattern: joint for joint, pattern in patterns.items()}.items():
        values = ", ".join(f"{key}: {value:g}" for key, value in source.drives[joint].items())
        yield f"  {_text(pattern)}: {{{values}}}"

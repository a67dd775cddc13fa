"""Writes a character as a short file with comments, and its model beside it."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import count, groupby, takewhile
from pathlib import Path

from amp_isaac import files
from amp_isaac.character.character_file import CharacterFile, CharacterSource
from amp_isaac.character.packages import PREFIX
from amp_isaac.character.shapes import Shape
from amp_isaac.errors import CharacterError


def model_path(path: Path) -> Path:
    """Return where the converted model goes, beside the character file at `path`."""
    return path.with_suffix(".model.xml")


def write_character(
    path: Path, source: CharacterSource, shapes: Sequence[Shape] = ()
) -> list[tuple[Path, Path]]:
    """Write the character file and its model, and return each replaced file with its backup.

    A file that already says the same is not touched, so a character file keeps its comments.
    """
    texts = {model_path(path): source.mjcf}
    if not _already_says(path, source, shapes):
        texts[path] = _file_text(path, source, shapes)
    contents = {target: text.encode("utf-8") for target, text in texts.items()}
    changed = [t for t in contents if not t.exists() or t.read_bytes() != contents[t]]
    backups = _back_up([target for target in changed if target.exists()])
    for target in changed:
        with files.atomic_write(target) as scratch:
            scratch.write_bytes(contents[target])
    return backups


def _already_says(path: Path, source: CharacterSource, shapes: Sequence[Shape]) -> bool:
    """Whether the file has these settings. It is not rewritten just to gain `visuals`."""
    try:
        file = CharacterFile(path)
        model = file.model_path
    except CharacterError:
        return False
    return (
        model == model_path(path)
        and replace(file.source, mjcf=source.mjcf) == source
        and file.source.visuals in ("", source.visuals)
        and file.shapes == list(shapes)
    )


def _back_up(paths: list[Path]) -> list[tuple[Path, Path]]:
    """Copy each file to `NAME.1`, or the next number that is free for all of them."""
    for number in count(1):
        backups = [(path, path.with_name(f"{path.name}.{number}")) for path in paths]
        if not any(backup.exists() for _, backup in backups):
            break
    for path, backup in backups:
        with files.atomic_write(backup) as scratch:
            scratch.write_bytes(path.read_bytes())
    return backups


def _file_text(path: Path, source: CharacterSource, shapes: Sequence[Shape]) -> str:
    lines = [
        "# The robot as one MJCF file with a free base, relative to this one.",
        f"model: {_text(model_path(path).name)}",
        *_visuals_lines(path, source.visuals),
        "",
        "# Bodies by role. Feet may touch the ground. The discriminator sees hands and feet.",
        "roles:" if source.roles else "roles: {}",
        *(
            f"  {role if role.isalpha() else _text(role)}: {_text(bodies)}"
            for role, bodies in source.roles.items()
        ),
        "",
        "# PD drives, by joint name pattern: N m/rad, N m s/rad, N m and kg m^2. The first match",
        "# counts. Gains are the model's or guesses. For a real robot, put in its controller's.",
        "drives:",
        *(_drive_line(pattern, drive) for pattern, drive in source.drives.items()),
        "",
        "# Joint angles, in radians, with the feet flat on the ground. Others are as in the model.",
        "standing:" if source.standing else "standing: {}",
        *(f"  {_text(joint)}: {angle}" for joint, angle in source.standing.items()),
        "",
        "# Joints that swap in a mirrored clip.",
        "mirror:",
        *(f"  - {_text(pair)}" for pair in source.mirror),
        "",
        "# Control steps in a second, for runs that do not set their own rate.",
        f"control_hz: {source.control_hz}" if source.control_hz else "# control_hz: 50",
    ]
    if source.sdk_order:
        lines += ["", "# The order in which the robot's SDK numbers its motors."]
        lines += [f"sdk_order: {_text(source.sdk_order)}"]
    return "\n".join([*lines, *_shapes_lines(shapes)]) + "\n"


def _visuals_lines(path: Path, visuals: str) -> list[str]:
    if not visuals:
        return []
    if not visuals.startswith(PREFIX):
        with suppress(ValueError):  # It is on another drive.
            visuals = Path(os.path.relpath(visuals, path.parent.resolve())).as_posix()
    return ["# The original model, whose meshes are only drawn.", f"visuals: {_text(visuals)}"]


def _shapes_lines(shapes: Sequence[Shape]) -> list[str]:
    lines = ["", "# Spheres and capsules that collide in place of the model's shapes.", "shapes:"]
    for pattern, group in groupby(shapes, lambda shape: shape.bodies):
        lines.append(f"  {_text(pattern)}:")
        for shape in group:
            end = "" if shape.end == shape.start else f", to: {shape.end}"
            lines.append(f"    - {{radius: {shape.radius}, from: {shape.start}{end}}}")
    return lines if shapes else []


def _text(value: object) -> str:
    """Format a value as JSON, which is valid YAML and keeps any name a plain string."""
    return json.dumps(value, ensure_ascii=False)


def _shared_start(first: str, second: str) -> str:
    return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second)))


def _drive_line(pattern: str, drive: dict[str, float]) -> str:
    """Format a drive with every digit of its values, since they may be the user's."""
    values = (f"{key}: {int(value) if value % 1 == 0 else value}" for key, value in drive.items())
    return f"  {_text(pattern)}: {{{', '.join(values)}}}"


def drives_by_pattern(source: CharacterSource) -> dict[str, dict[str, float]]:
    """Turn drives by joint name into drives by name pattern.

    A left and a right joint with equal drives share a pattern, if one matches just those two.
    """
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
    return {pattern: source.drives[joint] for joint, pattern in patterns.items()}

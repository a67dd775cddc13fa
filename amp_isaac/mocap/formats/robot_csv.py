"""A robot's poses as a table: root position, root rotation, then joints, as in Unitree's LAFAN1."""

from __future__ import annotations

import csv
import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import joint_clips, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.root_order import likeliest_order
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES, KEYS = "a robot's table", (".csv",), ("text",)
_log = logging.getLogger(__name__)
_DEFAULT_FPS = 30.0
_MAX_TITLE_LINES = 20


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Clip:
    """Read a table as a clip, working out its frame rate, units and kind of root rotation."""
    header, table = _parse(content["text"])
    fps = mapping.fps
    while _is_counter(header, table):
        fps = fps or _frame_rate(table[:, 0], is_time=bool(header) and header[0][:1] in ("t", "s"))
        header, table = header[1:], table[:, 1:]
    is_euler = not _is_unit_quaternion(table[:, 3:7])
    pos, turn, dofs = np.split(table, [3, 6 if is_euler else 7], 1)
    if is_euler:
        turn = turn[:, _euler_columns(header)]
    dofs = _joints(dofs, header[-dofs.shape[1] :], character, mapping)
    in_degrees = np.quantile(np.abs(dofs), 0.99) > 1.5 * np.pi
    if in_degrees:
        _log.info("Its angles are read as degrees.")
        dofs = np.radians(dofs)
    pos = pos if mapping.scale else pos * _metres_per_unit(pos, character)

    order = _named_order(header)
    if is_euler:
        if fps is None:
            raise ClipError("it has Euler angles and no frame rate. Set `fps` in a mapping file")
        degrees = in_degrees or np.abs(turn).max() > 2 * np.pi
        turn, order = Rotation.from_euler("xyz", turn, degrees=degrees).as_quat(), "xyzw"
        mapping = replace(mapping, quaternion=order)
    elif not (order or mapping.quaternion):
        points = joint_clips.points_of(character, pos * (mapping.scale or 1), dofs)
        order = likeliest_order(turn, "xyzw", points, fps or _DEFAULT_FPS)
        if order != "xyzw":
            _log.info("Its quaternions are read as %s.", order)
    order = order or "xyzw"
    return joint_clips.clip_of(
        character, mapping, fps or _DEFAULT_FPS, False, pos, turn, order, dofs
    )


def _is_unit_quaternion(quats: np.ndarray) -> bool:
    return bool(np.median(np.abs(np.linalg.norm(quats, axis=1) - 1)) < 0.02)


def _is_counter(header: list[str], table: np.ndarray) -> bool:
    """Whether the first column holds frame numbers or times."""
    if header:
        return bool(
            re.fullmatch(r"(frame|index|time|t|sec|unnamed)?([^a-z].*|stamp|s|onds)?", header[0])
        )
    rises = bool((np.diff(table[:, 0]) > 0).all())
    return rises and _is_unit_quaternion(table[:, 4:8]) and not _is_unit_quaternion(table[:, 3:7])


def _euler_columns(header: list[str]) -> list[int]:
    """Find which of the three rotation columns are the angles about x, y and z."""
    patterns = [
        rf"{word}|(rot|euler).*{axis}\b" for word, axis in zip(("roll", "pitch", "yaw"), "xyz")
    ]
    columns = [i for p in patterns for i, name in enumerate(header[3:6]) if re.search(p, name)]
    if sorted(columns) != [0, 1, 2]:
        raise ClipError(
            "its columns 4 to 7 are not a unit quaternion. A row must hold the root's position, "
            "its rotation and then the joints"
        )
    return columns


def _parse(text: str) -> tuple[list[str], np.ndarray]:
    """Return the header's names in lower case, or none, and the numbers [frames, columns]."""
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;"')]
    lines = [
        (n, line) for i, (n, line) in enumerate(lines) if i < _MAX_TITLE_LINES or line[0] != "#"
    ]
    sample = lines[min(len(lines) // 2, _MAX_TITLE_LINES)][1] if lines else ""
    delimiter = next((d for d in ";\t|," if d in sample), " ")
    reader = csv.reader(
        (line.strip(" ") for _, line in lines), delimiter=delimiter, skipinitialspace=True
    )
    header: list[str] = []
    rows: list[np.ndarray] = []
    for (number, _), cells in zip(lines, reader):
        while cells and not cells[-1].strip():
            cells.pop()
        if not rows and len(cells) > 7 and cells[1:8] in (list("0123456"), list("1234567")):
            continue  # pandas numbers the columns
        try:
            row = np.array([cell.replace(",", ".") for cell in cells], dtype=float)
        except ValueError:
            if not rows and len(cells) > 2 and sum(map(_is_number, cells)) < len(cells) / 2:
                header = [cell.strip().lstrip("# ").lower() for cell in cells]
            elif rows or sum(map(_is_number, cells)) > 6:
                column, cell = next((i, c) for i, c in enumerate(cells, 1) if not _is_number(c))
                raise ClipError(
                    f"line {number}, column {column}: {cell[:40]!r} is not a number"
                ) from None
            continue
        if rows and len(row) != len(rows[0]):
            raise ClipError(
                f"the file is truncated or damaged: line {number} has {len(row)} values, and the "
                f"lines before it have {len(rows[0])}"
            )
        if len(row) > 6:
            rows.append(row)
    if len(rows) < 2:
        raise ClipError(
            "the file is truncated or not a clip: it lacks two rows of 7 numbers or more"
        )
    if len(header) > 6 and len(header) != len(rows[0]):
        raise ClipError(f"its header has {len(header)} names, and a row has {len(rows[0])} values")
    return header if len(header) > 6 else [], validation.table_of(rows)


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _frame_rate(times: np.ndarray, is_time: bool) -> float | None:
    """Return the frame rate that a first column gives, or None if it holds frame numbers.

    Times that step by more than 1 are milliseconds.
    """
    step = (times[-1] - times[0]) / (len(times) - 1)
    if not step > 0 or np.abs(np.diff(times) - step).max() > step / 2:
        raise ClipError("its first column does not rise evenly. Set `fps` in a mapping file")
    if step < 1:
        return float(1 / step)
    return float(1000 / step) if is_time and step > 1 else None


def _joints(
    dofs: np.ndarray, names: list[str], character: Character, mapping: MappingFile
) -> np.ndarray:
    """Bind the joint columns by the header, unless there is none or it only numbers them."""
    is_numbered = len({re.sub(r"\d", "", name) for name in names}) <= 1
    if mapping.columns or is_numbered:
        return joint_clips.in_order(dofs, character, mapping)
    return joint_clips.by_name(dofs, names, character)


def _named_order(header: list[str]) -> str | None:
    order = "".join(name[-1:] for name in header[3:7])
    return order if order in ("wxyz", "xyzw") else None


def _metres_per_unit(pos: np.ndarray, character: Character) -> float:
    """Guess the metres in one unit of the positions, from the root's height."""
    ratio = np.quantile(pos[:, 2], 0.9) / standing_height(character)
    for unit, name in ((0.01, "centimetres"), (0.001, "millimetres")):
        if 0.6 < ratio * unit < 2:
            _log.info("Its positions are read as %s.", name)
            return unit
    if ratio > 5:
        raise ClipError(
            "its root's height fits no unit. Is z up? Else set `scale` in a mapping file"
        )
    return 1.0

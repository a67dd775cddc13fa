"""A robot's poses as a table: root position, root rotation, then joints, as in Unitree's LAFAN1."""

from __future__ import annotations

import csv
import logging
import re
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.motion import checks, joint_clips
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.options import Mapping
from amp_isaac.motion.root_order import likeliest_order

NAME, SUFFIXES, KEYS = "a robot's table", (".csv",), ("text",)
_log = logging.getLogger(__name__)
_FPS = 30.0
_MAX_TITLE_LINES = 20


def read(content: dict[str, Any], character: Character, mapping: Mapping) -> Clip:
    header, table = _parse(content["text"])
    fps = mapping.fps
    while header and re.fullmatch(r"(frame|index|time|t|#|unnamed)?([^a-z].*|stamp|s)?", header[0]):
        if header[0].startswith("t") and fps is None:
            fps = _rate(table[:, 0])
        header, table = header[1:], table[:, 1:]
    if not header and np.all(np.diff(table[:, 0]) == 1) and table[0, 0] in (0, 1):
        table = table[:, 1:]  # the rows' numbers
    is_quaternion = np.median(np.abs(np.linalg.norm(table[:, 3:7], axis=1) - 1)) < 0.02
    if not is_quaternion and not (
        header and all(re.search("rot|euler|roll|pitch|yaw", n) for n in header[3:6])
    ):
        raise ClipError(
            "its columns 4 to 7 are not a unit quaternion. A row must hold the root's position, "
            "its rotation and then the joints"
        )
    pos, turn, dofs = np.split(table, [3, 7 if is_quaternion else 6], 1)
    dofs = _joints(dofs, header[-dofs.shape[1] :], character, mapping)
    in_degrees = np.quantile(np.abs(dofs), 0.99) > 1.5 * np.pi
    if in_degrees:
        _log.info("Its angles are read as degrees.")
        dofs = np.radians(dofs)
    pos = pos * (mapping.scale or _unit(pos, character))
    if is_quaternion:
        fps, order = fps or _FPS, _named_order(header)
        if not (order or mapping.quaternion):
            order = likeliest_order(turn, "xyzw", joint_clips.points_of(character, pos, dofs), fps)
            if order != "xyzw":
                _log.info("Its quaternions are read as %s.", order)
        return joint_clips.clip_of(character, mapping, fps, False, pos, turn, order or "xyzw", dofs)
    if fps is None:
        raise ClipError(
            "a table with Euler angles does not give its frame rate. Set `fps` in a mapping file"
        )
    quat = Rotation.from_euler("xyz", turn, degrees=in_degrees).as_quat()[:, [3, 0, 1, 2]]
    return Clip.from_arrays("", fps, False, pos, quat, dofs)


def _parse(text: str) -> tuple[list[str], np.ndarray]:
    """The header's names in lower case, if there is one, and the numbers."""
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
    return header if len(header) == len(rows[0]) else [], checks.table_of(rows)


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _rate(times: np.ndarray) -> float:
    step = (times[-1] - times[0]) / (len(times) - 1)
    if not 0 < step <= 1 or np.abs(np.diff(times) - step).max() > step / 2:
        raise ClipError("its time column is not evenly spaced seconds. Set `fps` in a mapping file")
    return float(1 / step)


def _joints(
    dofs: np.ndarray, names: list[str], character: Character, mapping: Mapping
) -> np.ndarray:
    """By the header if it names the character's joints, and else in the model's order."""
    own = set(map(joint_clips.plain, character.joint_names))
    if mapping.columns is None and own & set(map(joint_clips.plain, names)):
        return joint_clips.by_name(dofs, names, character)
    return joint_clips.in_order(dofs, character, mapping)


def _named_order(header: list[str]) -> str | None:
    order = "".join(name[-1:] for name in header[3:7])
    return order if order in ("wxyz", "xyzw") else None


def _unit(pos: np.ndarray, character: Character) -> float:
    ratio = np.median(pos[:, 2]) / standing_height(character)
    if ratio < 10:
        return 1.0
    unit, name = (0.01, "centimetres") if ratio < 170 else (0.001, "millimetres")
    _log.info("Its positions are read as %s.", name)
    return unit

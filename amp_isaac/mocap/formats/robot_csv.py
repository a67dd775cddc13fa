"""A robot's poses as a table: root position, root rotation, then joints, as in Unitree's LAFAN1."""

from __future__ import annotations

import logging
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import clocks, frame_rate, joint_clips, joint_order, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.formats.root_order import chosen_order
from amp_isaac.mocap.formats.tables import Table
from amp_isaac.motion.clip import Clip, check_timing

NAME, SUFFIXES, KEYS = "a robot's table", (".csv",), ("file",)
_log = logging.getLogger(__name__)
_LAFAN1_FPS = 30.0
_LAFAN1_WIDTHS = (26, 34, 36)  # of Unitree's H1, H1-2 and G1
_SAMPLE_ROWS = 1000  # from which the layout is worked out, before the rest is parsed
_LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}


class _Poses(NamedTuple):
    """A table's columns in metres and radians, with the joints in the character's order."""

    pos: np.ndarray
    quat: np.ndarray
    order: str | None  # of the quaternions, if the file shows it
    dofs: np.ndarray
    joint_order: str  # in which the file has them, if it does not name them
    is_euler: bool
    is_si: bool  # whether the file has metres and radians


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Clip:
    """Read a table as a clip, working out its frame rate, units and orders."""
    table = Table(content["file"])
    (count, last), rows = table.last_row(), table.rows(_SAMPLE_ROWS)
    if count < 2:
        raise ClipError("the file is truncated or not a clip: it has one row, and a clip needs 2")
    validation.frames_of("it", np.where(np.isfinite(rows), 0, rows), table.width)  # times are large
    counters = clocks.counter_columns(table.names, rows, len(character.joint_names))
    kept = [column for column in range(table.width) if column not in counters]
    clock = None if mapping.fps else clocks.find_clock(counters, table.names, table.units, rows)
    fps = mapping.fps
    if clock:
        seconds = float(clock.seconds(last, rows[0]))
        if not seconds > 0:
            raise ClipError(f"its time does not rise. {clocks.SET_FPS} to ignore the times")
        fps = (count - 1) / seconds
    is_numbered = all((np.diff(rows[:, column]) == 1).all() for column in counters)
    may_be_lafan1 = not table.names and is_numbered and len(kept) in _LAFAN1_WIDTHS
    if fps or may_be_lafan1:  # any other is refused below, and its first rows will do for that
        check_timing(count, fps or _LAFAN1_FPS)
        rows = table.rows() if count > len(rows) else rows

    poses = _poses(table, kept, rows, character, mapping, fps or _LAFAN1_FPS)
    if clock:
        poses = _evenly_spaced(poses, clock.seconds(rows, rows[0]))
    points = joint_clips.points_of(character, poses.pos * (mapping.scale or 1), poses.dofs)
    order = poses.order or chosen_order(poses.quat, "xyzw", mapping, points, fps or _LAFAN1_FPS)
    if poses.is_euler or not poses.order:  # a header's order is still checked
        mapping = replace(mapping, quaternion=order)
    clip = joint_clips.clip_of(
        character, mapping, fps or _LAFAN1_FPS, False, poses.pos, poses.quat, order, poses.dofs
    )
    if not fps and not (may_be_lafan1 and poses.is_si and order == "xyzw"):
        is_usual = poses.joint_order == joint_order.MODEL_ORDER
        also = "" if is_usual else f". Its joint order will be read as {poses.joint_order}"
        raise ClipError(
            "it does not state its frame rate, and is not laid out as Unitree's LAFAN1 tables are. "
            f"{clocks.SET_FPS}, or add a time column{also}"
        )
    if not fps:
        _check_guess(clip, character, "it is laid out as Unitree's LAFAN1 tables are")
    elif clock and clock.guess:
        _check_guess(clip, character, f"its times look like {clock.guess}")
    return clip


def _check_guess(clip: Clip, character: Character, reason: str) -> None:
    """Say why a clip has its frame rate, or refuse it if its motion speaks against that."""
    objection = frame_rate.objection(clip, character)
    if objection:
        raise ClipError(
            f"{reason}, but at {clip.fps:.4g} frames a second {objection}. {clocks.SET_FPS}"
        )
    _log.info("It is read at %.4g frames a second, since %s.", clip.fps, reason)


def _poses(
    table: Table,
    kept: list[int],
    rows: np.ndarray,
    character: Character,
    mapping: MappingFile,
    fps: float,
) -> _Poses:
    """Convert the `kept` columns of a table's `rows` to poses."""
    values = validation.frames_of("it", rows[:, kept], len(kept))
    names, units = [table.names[c] for c in kept if table.names], [table.units[c] for c in kept]
    is_euler = _has_euler_angles(names, values)
    first = 6 if is_euler else 7
    pos, turn, dofs = np.split(values, [3, first], 1)
    if not dofs.size:
        raise ClipError("it has no columns of joints after the root's position and rotation")
    in_degrees = _in_degrees(units[first:], bool(np.quantile(np.abs(dofs), 0.99) > 1.5 * np.pi))
    if in_degrees.any():
        _log.info("Its angles are read as degrees.")
        dofs = np.where(in_degrees, np.radians(dofs), dofs)
    unit = 1.0 if mapping.scale else _LENGTHS.get(units[2]) or _metres_per_unit(pos, character)
    pos, order = pos * unit, _named_order(names)
    if is_euler:
        degrees = _in_degrees(units[3:6], bool(in_degrees.any() or np.abs(turn).max() > 2 * np.pi))
        angles = np.where(degrees, np.radians(turn), turn)[:, _euler_columns(names)]
        turn, order = Rotation.from_euler("xyz", angles).as_quat(), "xyzw"

    listing = joint_order.MODEL_ORDER
    if not mapping.columns and len({re.sub(r"\d", "", name) for name in names[first:]}) > 1:
        dofs = joint_clips.by_name(dofs, [table.labels[c] for c in kept[first:]], character)
    else:  # there is no header, or it only numbers the joints
        stated = replace(mapping, quaternion=mapping.quaternion or order)
        dofs, listing = joint_clips.ordered(dofs, character, stated, pos, turn, fps)
    return _Poses(pos, turn, order, dofs, listing, is_euler, unit == 1 and not in_degrees.any())


def _evenly_spaced(poses: _Poses, times: np.ndarray) -> _Poses:
    """Resample rows whose `times` jitter or skip, keeping their number."""
    if clocks.is_even(times):
        return poses
    _log.info("Its rows are unevenly spaced in time, and were resampled.")
    flips = np.cumprod(np.where((poses.quat[1:] * poses.quat[:-1]).sum(-1) < 0, -1, 1))
    quat, even = poses.quat * np.r_[1, flips][:, None], np.linspace(0, times[-1], len(times))
    pos, quat, dofs = (
        np.stack([np.interp(even, times, column) for column in values.T], -1)
        for values in (poses.pos, quat, poses.dofs)
    )
    return poses._replace(pos=pos, quat=quat, dofs=dofs)


def _in_degrees(units: list[str], otherwise: bool) -> np.ndarray:
    """Whether each column is in degrees: by its unit, or as `otherwise` if it has none."""
    return np.array([u.startswith(("deg", "°")) or (otherwise and u[:3] != "rad") for u in units])


def _has_euler_angles(names: list[str], values: np.ndarray) -> bool:
    """Whether the root's rotation is three angles that the header names, and not a quaternion."""
    if not _named_order(names) and sorted(_euler_columns(names)) == [0, 1, 2]:
        return not (names[6:] and re.search(r"(^|[^a-z]|q|quat|rot)w$", names[6]))
    if not clocks.is_unit_quaternion(values[:, 3:7]):
        raise ClipError(
            "its columns 4 to 7 are not a unit quaternion. A row must hold the root's position, "
            "its rotation and then the joints"
        )
    return False


def _euler_columns(names: list[str]) -> list[int]:
    """Find which of the three rotation columns are named as angles about x, y and z."""
    patterns = [
        rf"{word}|(rot|euler).*{axis}\b" for word, axis in zip(("roll", "pitch", "yaw"), "xyz")
    ]
    return [i for p in patterns for i, name in enumerate(names[3:6]) if re.search(p, name)]


def _named_order(names: list[str]) -> str | None:
    order = "".join(name[-1:] for name in names[3:7])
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

"""Finds the columns of a table that count time or frames, and the seconds that they stand for."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from amp_isaac.errors import ClipError

SET_FPS = "Set `fps` in a mapping file"
_TIME = re.compile(r"(.*[^a-z])?(t|(sim)?times?(stamp)?|stamp|sec(ond)?s?|elapsed)([^a-z].*)?")
_COUNT = re.compile(r"(.*[^a-z])?(frames?|index|idx|(time)?step|tick|seq|id|unnamed)([^a-z].*)?|")
_NANOSECONDS = re.compile(r"(.*[^a-z])?(nanosec|nsecs?)")  # the second half of ROS's time stamps
_COMPONENT = re.compile(r"[^a-z]q?[xyzw]$|joint")  # as in `t_x` or `base_frame_qw`
_MAX_COUNTERS = 2  # in a table with no header
_UNIT_LENGTH, _ROUNDING = 0.02, 1e-5  # errors of a quaternion's length
_UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_UNIT_NAMES = dict(zip(("s.*", "ms.*|milli.*", "[uµμ]s|micro.*", "ns|nano.*"), _UNITS))
_MIN_WHOLE_STEP = 5  # Whole numbers with no name that rise by less may number every few frames.
_MAX_GAP = 0.25  # seconds without a row that may be bridged


@dataclass(frozen=True)
class Clock:
    """How a table's rows give their times."""

    weights: dict[int, float]  # the seconds in one unit of each column that is part of the time
    guess: str | None  # the unit, if the file does not state it and it is not seconds

    def seconds(self, rows: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Return the time of `rows` since the row `first`."""
        return np.sum([(rows[..., c] - first[c]) * unit for c, unit in self.weights.items()], 0)


def counter_columns(names: list[str], rows: np.ndarray, joints: int) -> list[int]:
    """List the columns that hold times or frame numbers, and no part of the pose.

    With no header they come first, and the place of the root's quaternion shows how many there are.
    Where two places fit as well, the number of `joints` decides.
    """
    if names:
        patterns = (_TIME, _COUNT, _NANOSECONDS)
        named = (c for c, name in enumerate(names) if any(p.fullmatch(name) for p in patterns))
        return [column for column in named if not _COMPONENT.search(names[column])]
    errors = [_length_error(rows[:, count + 3 : count + 7]) for count in range(_MAX_COUNTERS + 1)]
    fitting = [count for count, error in enumerate(errors) if error <= min(errors) + _ROUNDING]
    count = min(fitting, key=lambda count: abs(rows.shape[1] - count - 7 - joints))
    return list(range(count if errors[count] < _UNIT_LENGTH else 0))


def is_unit_quaternion(quats: np.ndarray) -> bool:
    return _length_error(quats) < _UNIT_LENGTH


def find_clock(
    columns: list[int], names: list[str], units: list[str], rows: np.ndarray
) -> Clock | None:
    """Find the time among the counter `columns`, or None if they only number the frames."""
    nanoseconds = [c for c in columns if names and _NANOSECONDS.fullmatch(names[c])]
    for column in (c for c in columns if c not in nanoseconds):
        if names and (_COUNT.fullmatch(names[column]) or not _TIME.fullmatch(names[column])):
            continue
        if nanoseconds:
            return Clock({column: 1.0, nanoseconds[0]: _UNITS["nanoseconds"]}, None)
        stated = [unit for p, unit in _UNIT_NAMES.items() if re.fullmatch(p, units[column])]
        if stated:
            return Clock({column: _UNITS[stated[0]]}, None)
        values = rows[:, column]
        step = (values[-1] - values[0]) / (len(values) - 1)
        if (values == values.round()).all() and 0 < step < (2 if names else _MIN_WHOLE_STEP):
            continue
        # Only one unit gives a rate of 1 to 1,000 frames a second.
        unit = next((name for name, size in _UNITS.items() if step * size < 1), "nanoseconds")
        return Clock({column: _UNITS[unit]}, None if unit == "seconds" else unit)
    return None


def is_even(times: np.ndarray) -> bool:
    """Whether rows at these `times`, which start at 0, are evenly spaced, up to rounding.

    Raises:
        ClipError: If the times go back, stand still or leave a gap that is too long to bridge.
    """
    steps, step = np.diff(times), times[-1] / (len(times) - 1)
    if not (steps >= 0).all() or not step > 0:
        row = int(np.argmin(steps >= 0)) + 1
        raise ClipError(f"its time does not rise at frame {row}. {SET_FPS} to ignore the times")
    drift = np.abs(times - step * np.arange(len(times))).max()
    if (steps == 0).any():  # a clock that is coarser than the frames
        is_rounded = drift <= steps[steps > 0].min()
    else:
        is_rounded = max(drift, np.abs(steps - step).max()) <= step / 2
    if not is_rounded and steps.max() > max(_MAX_GAP, 2 * np.median(steps)):
        raise ClipError(
            f"its time jumps by {steps.max():.3g} s at frame {steps.argmax() + 1}. Cut the table "
            f"there. {SET_FPS} to ignore the times"
        )
    return bool(is_rounded)


def _length_error(quats: np.ndarray) -> float:
    return float(np.median(np.abs(np.linalg.norm(quats, axis=1) - 1)))

"""A path on the ground, which a task follows by pure pursuit."""

from __future__ import annotations

import math

import numpy as np

from amp_isaac import rotations
from amp_isaac.config.recording import MAX_RECORD_SECONDS, RECORD_SECONDS
from amp_isaac.env.direction.rows import Source, read_rows
from amp_isaac.env.direction.script import CommandForm, Cue, Script
from amp_isaac.env.placing import Place
from amp_isaac.errors import UserError
from amp_isaac.state import State
from amp_isaac.tasks import Task

_SPEED = "speed"
# A command can follow a path if it has one of these sets of parts.
_STEERABLE = ({"x", "y"}, {"direction"}, {"forward", "turn"})
_KNOWN = {_SPEED, "left"}.union(*_STEERABLE)
_DEFAULT_SPEED = 1.0  # m/s
# How far along the path it aims. A task that is given a direction turns at its own pace, and
# overshoots a corner that it learns of late. One that is given a target slows down near it.
_DIRECTION_AHEAD_SECONDS, _TURN_AHEAD_SECONDS = 1.3, 0.7
_TARGET_AHEAD, _LEAST_AHEAD = 1.2, 0.5  # metres
_TURN_GAIN = 2.5  # rad/s for each radian between the heading and the aim
_PATIENCE = 3  # It gives up after so many times the seconds that the path should take.
_FARTHEST = 10_000  # metres. Beyond, a position in float32 is coarser than a millimetre.
_SEARCHED = np.linspace(0, 1, 101)  # shares of the stretch ahead


class Waypoints(Script):
    """Straight lines between points. A point's speed and style hold from there on.

    Each step, the command aims at a point a little further along the path than the nearest one.
    """

    def __init__(self, source: Source, task: Task) -> None:
        self._task, self._form = task, CommandForm(task)
        names = set(self._form.names)
        if not any(parts <= names for parts in _STEERABLE) or set(self._form.required) - _KNOWN:
            takes = ", ".join(self._form.names) or "no command"
            raise UserError(
                f"the policy's task cannot follow a path: it takes {takes}. A path needs a task "
                "that takes a direction, or forward and turn, or only a target's x and y"
            )
        self.rows = read_rows(source, "path", ["x", "y", _SPEED])
        for row in self.rows:
            row.require("x", "y")
            if math.hypot(row.numbers["x"], row.numbers["y"]) > _FARTHEST:
                raise row.error(f"it is past the limit of {_FARTHEST} m from the origin")
        points = np.array([[row.numbers["x"], row.numbers["y"]] for row in self.rows])
        lengths = np.hypot(*np.diff(points, axis=0).T)
        if not lengths.any():
            raise self.rows[-1].error("a path needs two different points or more")
        self._speeds, self._styles = self._speeds_and_styles()
        due = np.cumsum(lengths / self._speeds[:-1])
        if due[-1] > MAX_RECORD_SECONDS:
            raise self.rows[1 + int(np.argmax(due > MAX_RECORD_SECONDS))].error(
                f"the way to it is past the limit of {MAX_RECORD_SECONDS} s. Is it in metres?"
            )
        self._points, self._distances = points, np.concatenate([[0], lengths.cumsum()])
        last = np.flatnonzero(lengths)[-1]
        self._onward = (points[last + 1] - points[last]) / lengths[last]
        x, y = self._at(np.array(_LEAST_AHEAD)) - points[0]
        self.place = Place(float(points[0, 0]), float(points[0, 1]), math.atan2(y, x))
        self.seconds = min(RECORD_SECONDS + _PATIENCE * float(due[-1]), MAX_RECORD_SECONDS)
        self.reset()

    def reset(self) -> None:
        self._covered, self.has_arrived = 0.0, False
        self._gaps: list[float] = []

    def cue(self, seconds: float, state: State) -> Cue:
        point = int(np.searchsorted(self._distances, self._covered, side="right")) - 1
        speed, here = self._speeds[point], self._task.steered_point(state)[0].cpu().numpy()
        ahead = self._ahead(speed)
        # Only the stretch ahead is searched, so a path may cross itself or end where it began.
        stretch = self._covered + ahead * _SEARCHED
        gaps = np.linalg.norm(self._at(stretch) - here, axis=-1)
        self._covered = float(stretch[gaps.argmin()])
        self._gaps.append(float(gaps.min()))
        self.has_arrived = bool(self._covered >= self._distances[-1])

        aim = self._at(np.array(self._covered + ahead))
        direction = math.atan2(*(aim - here)[::-1])
        heading = float(rotations.yaw(state.coordinates.root_quat[0]))
        off = math.remainder(direction - heading, math.tau)
        parts = {
            "x": aim[0],
            "y": aim[1],
            _SPEED: speed,
            "direction": math.degrees(direction),
            "forward": speed * max(math.cos(off), 0),
            "left": speed * math.sin(off),
            "turn": _TURN_GAIN * off,
        }
        form = self._form
        command = {
            name: form.clamped(name, float(parts[name])) for name in form.names if name in parts
        }
        return Cue(command, self._styles[point])

    def outcome(self) -> str:
        length, gaps = self._distances[-1], 100 * np.array(self._gaps)
        return (
            f"It covered {min(self._covered, length):.1f} of the path's {length:.1f} m, "
            f"{gaps.mean():.0f} cm from it on average and {gaps.max():.0f} at most."
        )

    def _ahead(self, speed: float) -> float:
        """Return how many metres further along the path to aim."""
        if "x" in self._form.names:
            return _TARGET_AHEAD
        seconds = _TURN_AHEAD_SECONDS if "turn" in self._form.names else _DIRECTION_AHEAD_SECONDS
        return max(seconds * speed, _LEAST_AHEAD)

    def _at(self, distances: np.ndarray) -> np.ndarray:
        """Return the points [..., 2] so far along the path, which goes straight on past its end."""
        within = [np.interp(distances, self._distances, axis) for axis in self._points.T]
        past = np.maximum(distances - self._distances[-1], 0)
        return np.stack(within, -1) + past[..., None] * self._onward

    def _speeds_and_styles(self) -> tuple[list[float], list[str | None]]:
        part = next((name for name in (_SPEED, "forward") if name in self._form.names), "")
        speeds = [self._form.clamped(part, _DEFAULT_SPEED)]
        styles: list[str | None] = [None]
        for row in self.rows:
            if _SPEED in row.numbers:
                if not part:
                    raise row.error("it gives a speed, and the policy's task chooses its own")
                self._form.check(row, _SPEED, part)
            speeds.append(row.numbers.get(_SPEED, speeds[-1]))
            styles.append(row.style or styles[-1])
            if speeds[-1] <= 0:
                raise row.error(f"its speed is {speeds[-1]:g}, and a path needs a positive one")
        return speeds[1:], styles[1:]

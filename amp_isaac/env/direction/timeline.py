"""A timeline of commands and styles."""

from __future__ import annotations

import bisect

from amp_isaac.config.recording import MAX_RECORD_SECONDS, RECORD_SECONDS
from amp_isaac.env.direction.rows import Row, Source, read_rows
from amp_isaac.env.direction.script import CommandForm, Cue, Script
from amp_isaac.env.placing import Place
from amp_isaac.errors import UserError
from amp_isaac.state import State
from amp_isaac.tasks import Task

_TIME = "time"
_LAST_ROW_SECONDS = 3.0  # the least for which the last row is recorded
_ROUNDING = 1e-3  # seconds. A time typed as 0.667 is due in the step at 2/3 s.


class Timeline(Script):
    """Each row holds from its time until the next. An empty cell keeps the value above it."""

    def __init__(self, source: Source, task: Task) -> None:
        self._form = form = CommandForm(task)
        try:
            self.rows = read_rows(source, "commands", [_TIME, *form.names])
        except UserError as error:
            if form.names:
                raise
            raise UserError(f"{error}. The policy's task takes no command") from None
        self._times: list[float] = []
        self._cues: list[Cue] = []
        has_commands = any(set(row.numbers) - {_TIME} for row in self.rows)
        if has_commands:
            self.rows[0].require(*form.required)
        cue = Cue(form.defaults if has_commands else {}, None)
        for row in self.rows:
            self._times.append(self._time_of(row))
            cue = Cue({**cue.command, **self._command_of(row)}, row.style or cue.style)
            self._cues.append(cue)
        if not (has_commands or cue.style):
            raise self.rows[0].error("no row has a command or a style")
        self.place = Place() if has_commands else None
        self.seconds = max(RECORD_SECONDS, self._times[-1] + _LAST_ROW_SECONDS)

    def cue(self, seconds: float, state: State) -> Cue:
        return self._cues[bisect.bisect_right(self._times, seconds + _ROUNDING) - 1]

    def _time_of(self, row: Row) -> float:
        row.require(_TIME)
        time = row.numbers[_TIME]
        if not self._times and time != 0:
            raise row.error(f"the first row's time must be 0, not {time:g}")
        if self._times and time <= self._times[-1]:
            raise row.error(f"times must rise, and {time:g} comes after {self._times[-1]:g}")
        if time > MAX_RECORD_SECONDS:
            raise row.error(f"its time is {time:g}, past the limit of {MAX_RECORD_SECONDS} s")
        return time

    def _command_of(self, row: Row) -> dict[str, float]:
        command = {name: value for name, value in row.numbers.items() if name != _TIME}
        for name in command:
            self._form.check(row, name, name)
        return command

"""Leads a playing policy's episodes as a user has asked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from amp_isaac.env.direction.rows import Source
from amp_isaac.env.direction.script import Cue, Script
from amp_isaac.env.direction.start import Start, find_start
from amp_isaac.env.direction.timeline import Timeline
from amp_isaac.env.direction.waypoints import Waypoints
from amp_isaac.env.environment import Environment, Transition
from amp_isaac.errors import UserError, require
from amp_isaac.tasks import Task
from amp_isaac.tasks.track import Track


@dataclass(frozen=True)
class Direction:
    """What a user asks of an episode. `amp_isaac.record` describes each field."""

    clip: str | None = None
    start: int | None = None
    style: str | None = None
    commands: Source | None = None
    path: Source | None = None

    def __post_init__(self) -> None:
        if self.commands is not None and self.path is not None:
            raise UserError(
                "give --commands or --path, not both. A path can hold speeds and styles"
            )


def is_tracking(task: Task) -> bool:
    """Whether a task keeps to its clip's time and path."""
    return isinstance(task, Track) and not task.phase


class Director:
    """Starts and steps an environment's episodes as a `Direction` says.

    With an empty direction, any policy but a tracker keeps its random starts, goals and styles.

    Attributes:
        start: Where each episode starts, or None for a random state of the clips.
        script: The timeline or the path, if there is one.
    """

    def __init__(self, env: Environment, direction: Direction | None = None) -> None:
        self._env, direction = env, direction or Direction()
        self.start: Start | None = None
        self.script = _read_script(direction, env.task)
        self._given = Cue({}, None)
        self._style: str | None = None
        if is_tracking(env.task) or any(x is not None for x in vars(direction).values()):
            self._fix_start(direction)
        if is_tracking(env.task) or self.script:
            env.remove_time_limit()

    @property
    def has_arrived(self) -> bool:
        """Whether the episode has come to the end of its path."""
        return bool(self.script and self.script.has_arrived)

    def reset(self) -> None:
        """Start an episode."""
        self._env.reset()
        self._given = Cue({}, None)
        if self.script:
            self.script.reset()
        self._give_cue()

    def step(self, policy: Callable[[Tensor], Tensor]) -> Transition:
        """Advance one control period, and reset nothing."""
        transition = self._env.advance(policy(self._env.observation))
        if not transition.failed[0]:
            self._give_cue()
        return transition

    def stand_down(self) -> None:
        """Leave the command and the style to a user's keys from now on."""
        self.script = self._style = None

    def _fix_start(self, direction: Direction) -> None:
        env, script, style = self._env, self.script, direction.style
        names, library = env.styles.names, env.reference.library
        choices = f"one of the policy's styles: {', '.join(names)}"
        require(style is None or style in names, "--style", style, choices)
        for row in script.rows if script else []:
            if row.style is not None and row.style not in names:
                raise row.error(f"its style is {row.style!r}, and must be {choices}")
        style = (script and script.rows[0].style) or style
        self.start = start = find_start(library.clips, direction.clip, direction.start, style)
        self._style = style or start.clip.style
        place = script.place if script else None
        env.start_from(library.row_at(start.index, start.seconds), place)

    def _give_cue(self) -> None:
        env, cue = self._env, Cue({}, None)
        if self.script:
            cue = self.script.cue(float(env.elapsed()[0]), env.engine.state)
        cue = Cue(cue.command, cue.style or self._style or None)
        if cue.command and cue.command != self._given.command:
            env.task.hand_over()
            env.task.set_command(**cue.command)
        if cue.style:
            env.styles.hold(cue.style)
        if cue != self._given:
            env.observe()
        self._given = cue


def _read_script(direction: Direction, task: Task) -> Script | None:
    if direction.commands is not None:
        return Timeline(direction.commands, task)
    return None if direction.path is None else Waypoints(direction.path, task)

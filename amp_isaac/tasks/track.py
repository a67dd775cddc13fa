"""Motion tracking: perform the clips frame by frame, along their own paths."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from amp_isaac import rotations
from amp_isaac.errors import ConfigError, require
from amp_isaac.motion.features import features
from amp_isaac.motion.preview import Preview
from amp_isaac.state import Coordinates, State
from amp_isaac.tasks.base import Task, TaskContext

ROW = "track_row"  # what it records with each transition: the library's row that is due
_FARTHEST = 0.5  # metres. The policy sees no longer way to the clip's root.
_WIDEST_TURN = 1.0  # radians


class Track(Task):
    """The policy sees the clip's next frames, and corrects the PD targets that they call for.

    An episode fails when it strays far from its clip, and is over where that clip ends.

    Args:
        phase: Show the policy only the phase of one clip, as in DeepMimic (Peng et al. 2018). It
            then cannot see its place or its heading, so those do not count.

    Attributes:
        row: [envs], the library's row that is due now.
        place: [envs, 2], where the clip's root is now.
    """

    saved = ("row", "place", "_turn")
    default_weights = (1.0, 0.0)
    goal_names: tuple[str, ...] = ("phase (cosine)", "phase (sine)")

    def __init__(self, context: TaskContext, phase: bool = False) -> None:
        super().__init__(context)
        require(isinstance(phase, bool), "task.phase", phase, "True or False")
        library, character = context.library, context.character
        if phase and len(library.clips) > 1:
            raise ConfigError(f"task.phase follows one clip, and motion has {len(library.clips)}")
        if not phase and any(clip.joints for clip in library.clips):
            raise ConfigError("task=track follows the whole body, so no motion may have `joints`")
        self.phase = phase
        self._preview = Preview(character, library, context.clip_features)
        if not phase:
            self.goal_names = tuple(self._preview.names)
            if type(self).observe is Track.observe:  # A subclass's goal may have other columns.
                self.first_target = self._preview.first_target
        self._key_bodies = torch.tensor(character.key_bodies, device=context.device).long()
        self._clips = Coordinates.unpack(library.states)
        self._moves, self._turns = library.step_moves()
        self.row, self.place = context.zeros().long(), context.zeros(2)
        self._turn = context.zeros()  # of the clip, by the cycles of a loop so far

    def saved_attributes(self) -> Sequence[str]:
        names = super().saved_attributes()
        return [name for name in names if not (self.phase and name in ("place", "_turn"))]

    def choose_starts(self, rows: Tensor) -> Tensor:
        """In evaluation, up to half of the episodes each start at the first frame of a clip."""
        if self.context.training or self.phase:
            return rows
        firsts = self.context.library.first_frames[: (len(rows) + 1) // 2]
        return torch.cat([firsts, rows[len(firsts) :]])

    def arrange(self, mask: Tensor, start: Coordinates) -> None:
        start.root_pos[:, :2] = self._clips.root_pos[self.context.start_row, :2]

    def reset(self, mask: Tensor, state: State) -> None:
        self.row = torch.where(mask, self.context.start_row, self.row)
        self.place = torch.where(mask[:, None], state.coordinates.root_pos[:, :2], self.place)
        self._turn = self._turn.masked_fill(mask, 0)

    def reward(self, state: State) -> Tensor:
        row, place, turn = self._one_step_on()
        if self.phase:
            return self._preview.cursor.compare(row, self._features(state)).reward
        drift = self._drift(state, row, place, turn)
        return self._preview.score(row, self._features(state), drift).reward

    def advance(self, state: State) -> None:
        self.row, self.place, self._turn = self._one_step_on()
        if self.context.training:  # The clip waits, so that what the policy sees is all there is.
            self.place = state.coordinates.root_pos[:, :2] + self._way(state, self.place)

    def failed(self, state: State) -> Tensor | None:
        if self.phase:
            return None
        return self._preview.cursor.compare(self.row, self._features(state)).has_strayed()

    def finished(self, state: State) -> Tensor | None:
        return None if self.phase else self._preview.cursor.next_row(self.row) == self.row

    def observe(self, state: State) -> Tensor:
        if self.phase:  # a point on a circle, or on half of one if the clip does not loop
            library = self.context.library
            share = (library.times[self.row] / library.clips[0].duration).float()
            angle = share * (math.tau if library.clips[0].loop else math.pi)
            return torch.stack([angle.cos(), angle.sin()], -1)
        drift = self._drift(state, self.row, self.place, self._turn)
        return self._preview.goal(self.row, self._features(state), drift)

    def recorded(self) -> dict[str, Tensor]:
        return {ROW: self.row}

    def _one_step_on(self) -> tuple[Tensor, Tensor, Tensor]:
        move, (cos, sin) = self._moves[self.row], (self._turn.cos(), self._turn.sin())
        x, y = move.unbind(-1)
        place = self.place + torch.stack([cos * x - sin * y, sin * x + cos * y], -1)
        return self._preview.cursor.next_row(self.row), place, self._turn + self._turns[self.row]

    def _features(self, state: State) -> Tensor:
        return features(state.coordinates, state.body_pos.index_select(1, self._key_bodies))

    def _way(self, state: State, place: Tensor) -> Tensor:
        way = place - state.coordinates.root_pos[:, :2]
        return way * (_FARTHEST / way.norm(dim=-1, keepdim=True)).clamp(max=1)

    def _drift(self, state: State, row: Tensor, place: Tensor, turn: Tensor) -> Tensor:
        root = state.coordinates
        way = (pad(self._way(state, place), (0, 1))[:, None] @ rotations.to_matrix(root.root_quat))[
            :, 0
        ]
        between = rotations.multiply(self._clips.root_quat[row], rotations.inverse(root.root_quat))
        heading = (rotations.yaw(between) + turn + math.pi) % math.tau - math.pi
        return torch.cat([way, heading.clamp(-_WIDEST_TURN, _WIDEST_TURN)[:, None]], -1)


TASK = Track

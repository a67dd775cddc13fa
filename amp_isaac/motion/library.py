"""Weighted clips as one table of states, from which windows are drawn without a loop."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from amp_isaac.errors import ClipError
from amp_isaac.motion.clip import Clip

ROWS_PER_STEP = 4  # a window can end at this many points within a control period


class MotionLibrary:
    """The reference motion as a table, with one row for each state.

    A window is `window` consecutive states of one clip, a control period apart. No window reaches
    outside its clip.

    Attributes:
        spacing: The seconds between two rows.
        first_frames: [clips], the row of each clip's first frame.
    """

    def __init__(
        self, clips: Sequence[Clip], window: int, control_hz: int, device: torch.device
    ) -> None:
        self.clips = list(clips)
        history = (window - 1) * ROWS_PER_STEP
        self.spacing = spacing = 1 / control_hz / ROWS_PER_STEP
        times, chances = [], []
        for clip in clips:
            rows = clip.duration / spacing
            # A loop takes its history from the cycle before.
            first, stop = (-history, round(rows)) if clip.loop else (0, int(rows + 1e-3) + 1)
            ends = stop - first - history
            if ends < 1:
                raise ClipError(
                    f"{clip.name}: it lasts {clip.duration:.3f} s, too short for a window of "
                    f"{window} states ({(window - 1) / control_hz:.3f} s)"
                )
            times.append(torch.arange(first, stop, dtype=torch.float64) * spacing)
            chances += [torch.zeros(history), torch.full((ends,), clip.weight / ends)]

        states = [clip.sample(t).pack() for clip, t in zip(clips, times)]
        self.states = torch.cat(states).to(device)  # [rows, ...]: packed coordinates
        self.times = torch.cat(times).to(device)  # [rows]: seconds into the row's clip
        self.clip_of_row = torch.repeat_interleave(torch.tensor([*map(len, times)])).to(device)
        self._chances = torch.cat(chances).double().to(device)
        self._whole_body = self.distribution([i for i, clip in enumerate(clips) if not clip.joints])
        self._offsets = torch.arange(-history, 1, ROWS_PER_STEP, device=device)
        self.first_frames = (self.times == 0).nonzero()[:, 0]
        self._first_row = torch.searchsorted(self.clip_of_row, self.clip_of_row)

    def later(self, rows: int) -> Tensor:
        """Return, for each row, the row that is `rows` later in its clip.

        A loop wraps round, and any other clip stops at its last row.
        """
        counts = self.clip_of_row.bincount()
        stops = counts.cumsum(0)
        ahead, stop = torch.arange(len(self.times)).to(stops) + rows, stops[self.clip_of_row]
        cycle = (counts + self._offsets[0])[self.clip_of_row]
        loops = stops.new_tensor([clip.loop for clip in self.clips]).bool()[self.clip_of_row]
        wrapped = stop - cycle + (ahead - stop) % cycle.clamp(min=1)
        return torch.where(ahead < stop, ahead, torch.where(loops, wrapped, stop - 1))

    def paths(self, rows: Tensor, steps: int, pace: int = ROWS_PER_STEP) -> Tensor:
        """Return the rows [steps + 1, count] that go on from `rows`, `pace` rows at a time."""
        later, path = self.later(pace), [rows]
        for _ in range(steps):
            path.append(later[path[-1]])
        return torch.stack(path)

    def step_moves(self) -> tuple[Tensor, Tensor]:
        """Return how a clip goes on in the control step after each row.

        That is its root's move along the ground [rows, 2], and the turn [rows] by which a loop's
        next cycle differs from this one, if the step leads into that.
        """
        times, moves, turns = self.times.cpu().split(self.clip_of_row.bincount().tolist()), [], []
        for clip, own in zip(self.clips, times):
            ends = clip.sample(torch.stack([own, own + ROWS_PER_STEP * self.spacing])).root_pos
            moves.append((ends[1] - ends[0])[:, :2])
            turns.append(clip.turn().float().expand(len(own)))
        wraps = self.times[self.later(ROWS_PER_STEP)] < self.times
        return torch.cat(moves).to(self.states), torch.cat(turns).to(self.states) * wraps

    def row_at(self, clip: int, seconds: float) -> int:
        """Return the row that is nearest to a moment of a clip."""
        last = int((self.clip_of_row <= clip).sum()) - 1
        return min(int(self.first_frames[clip]) + round(seconds / self.spacing), last)

    def starts(self) -> Tensor:
        """Return the rows in which an episode may start."""
        return self._whole_body.diff(prepend=self._whole_body.new_zeros(1)).nonzero()[:, 0]

    def windows_ending(self, rows: Tensor) -> Tensor:
        """Return the windows [count, window] that end in `rows`. A first frame is its own past."""
        return torch.maximum(rows[:, None] + self._offsets, self._first_row[rows, None])

    def distribution(self, clips: list[int]) -> Tensor:
        """Return the cumulative chance [rows] that a window of these clips ends in each row."""
        chosen = torch.isin(self.clip_of_row, self.clip_of_row.new_tensor(clips))
        total = (self._chances * chosen).cumsum(0)
        return total / total[-1]

    def sample_windows(
        self,
        count: int,
        generator: torch.Generator | None = None,
        distribution: Tensor | None = None,
    ) -> Tensor:
        """Draw windows as row numbers [count, window], oldest first.

        By default they come from the clips that move the whole body.
        """
        cumulative = self._whole_body if distribution is None else distribution
        draws = torch.rand(
            count, generator=generator, dtype=torch.float64, device=self.times.device
        )
        return torch.searchsorted(cumulative, draws, right=True)[:, None] + self._offsets

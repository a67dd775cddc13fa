"""Weighted clips as one table of states, from which windows are drawn without a loop."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from amp_isaac.errors import ClipError
from amp_isaac.motion.clip import Clip
from amp_isaac.world.scene import CONTROL_PERIOD

ROWS_PER_STEP = 4  # a window can end at this many points within a control period


class MotionLibrary:
    """A window is `window` states of one clip, a control period apart, none outside the clip."""

    def __init__(self, clips: Sequence[Clip], window: int, device: torch.device) -> None:
        self.clips = list(clips)
        history = (window - 1) * ROWS_PER_STEP
        spacing = CONTROL_PERIOD / ROWS_PER_STEP
        times, chances = [], []
        for clip in clips:
            rows = clip.duration / spacing
            # A loop takes its history from the cycle before.
            first, stop = (-history, round(rows)) if clip.loop else (0, int(rows + 1e-3) + 1)
            ends = stop - first - history
            if ends < 1:
                raise ClipError(
                    f"{clip.name}: it lasts {clip.duration:.3f} s, too short for a window of "
                    f"{window} states ({(window - 1) * CONTROL_PERIOD:.3f} s)"
                )
            times.append(torch.arange(first, stop, dtype=torch.float64) * spacing)
            chances += [torch.zeros(history), torch.full((ends,), clip.weight / ends)]

        states = [clip.sample(t).pack() for clip, t in zip(clips, times)]
        self.states = torch.cat(states).to(device)  # [rows, ...]: packed coordinates
        self.times = torch.cat(times).to(device)  # [rows]: seconds into the row's clip
        self.clip_of_row = torch.repeat_interleave(torch.tensor([*map(len, times)])).to(device)
        total = torch.cat(chances).double().cumsum(0)
        self._cumulative = (total / total[-1]).to(device)
        self._offsets = torch.arange(-history, 1, ROWS_PER_STEP, device=device)

    def sample_windows(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Row numbers [count, window], oldest first."""
        draws = torch.rand(
            count, generator=generator, dtype=torch.float64, device=self.times.device
        )
        return torch.searchsorted(self._cumulative, draws, right=True)[:, None] + self._offsets

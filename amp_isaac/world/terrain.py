"""Terrain: a row of level blocks along x, over a pit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

FLOOR = -1.0  # the height of the pit's bottom
_GRID = 0.01  # metres. Blocks begin and end on it, so that tables of heights are exact.


class Block(NamedTuple):
    """A box that rises from the pit to the height `top`, from x = `start` to `end`, in metres."""

    start: float
    end: float
    top: float  # 0 or more


class Terrain:
    """A row of blocks, with tables to look up the ground's height.

    Args:
        blocks: The blocks, in order from x = 0.
        width: Their width in metres, centred on y = 0.
        device: Where the tables are kept.
    """

    def __init__(
        self, blocks: Sequence[Block], width: float, device: torch.device | str = "cpu"
    ) -> None:
        cells = [(round(start / _GRID), round(end / _GRID), top) for start, end, top in blocks]
        self.blocks = [Block(start * _GRID, end * _GRID, top) for start, end, top in cells]
        self.width = width
        heights = torch.full((cells[-1][1] + 1,), FLOOR)
        levels = torch.zeros_like(heights)
        for (start, end, top), following in zip(cells, [*cells[1:], (len(heights),)]):
            heights[start:end], levels[start : following[0]] = top, top
        self._heights, self._levels = heights.to(device), levels.to(device)
        self._areas = ((heights.double().cumsum(0) - heights) * _GRID).float().to(device)

    def to(self, device: torch.device | str) -> Terrain:
        return Terrain(self.blocks, self.width, device)

    def boxes(self) -> Tensor:
        """Return the centre and the half sizes of each block: [blocks, 2, 3]."""
        side = self.width / 2
        corners = [[[start, -side, FLOOR], [end, side, top]] for start, end, top in self.blocks]
        low, high = torch.tensor(corners, dtype=torch.float64).unbind(1)
        return torch.stack([high + low, high - low], 1) / 2

    def level(self, points: Tensor) -> Tensor:
        """Return the ground's height under `points` [..., 3], with gaps bridged.

        A gap has the height of the block before it.
        """
        return self._levels.take(self._cells(points[..., 0]))

    def mean_heights(self, edges: Tensor) -> Tensor:
        """Return the ground's mean height along y = 0 in each of n intervals: [..., n].

        `edges` [..., n + 1] are the x coordinates that bound the intervals.
        """
        cells = self._cells(edges)
        areas = self._areas.take(cells) + self._heights.take(cells) * (edges - cells * _GRID)
        return areas.diff() / edges.diff()

    def _cells(self, x: Tensor) -> Tensor:
        """Return the index into the tables for each x coordinate."""
        return (x / _GRID).long().clamp(0, len(self._heights) - 1)

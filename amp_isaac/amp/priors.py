"""Several priors at once: one for each style, and for each body part with clips of its own."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from amp_isaac import ranks
from amp_isaac.amp.prior import Prior
from amp_isaac.amp.replay import draw_where


@dataclass(frozen=True)
class ScopedPrior:
    """A prior, with the style that it judges and the features that it sees."""

    name: str
    prior: Prior
    style: int
    columns: Tensor | None  # None: all the features

    def select(self, features: Tensor) -> Tensor:
        return select_columns(features, self.columns)


class Priors:
    """All the priors of a run. Windows are [steps, envs, window, features].

    Args:
        style_count: The styles that can be asked for. Some may have no prior.
    """

    def __init__(self, members: Sequence[ScopedPrior], style_count: int) -> None:
        self._members = list(members)
        self._style_count = style_count

    def __iter__(self) -> Iterator[ScopedPrior]:
        return iter(self._members)

    def __getitem__(self, index: int) -> Prior:
        return self._members[index].prior

    def reward(self, windows: Tensor, styles: Tensor, sloped: bool = False) -> Tensor:
        """Return the style reward [steps, envs]: the mean over the priors of each window's style.

        A style that has no prior earns nothing.
        """
        total, judges = windows.new_zeros(styles.shape), windows.new_zeros(styles.shape)
        for member in self:
            own = styles == member.style
            total += own * member.prior.reward(member.select(windows), sloped)
            judges += own
        return total / judges.clamp(min=1)

    def present(self, styles: Tensor, usable: Tensor) -> list[bool]:
        """Return, for each prior, whether every rank has a `usable` window of its style."""
        if self._style_count == 1:  # Only with more does the host have to wait for the device.
            return [True] * len(self._members)
        is_absent = torch.stack([~((styles == m.style) & usable).any() for m in self]).float()
        ranks.average_([is_absent])
        return [not share for share in is_absent.tolist()]

    def update(
        self,
        windows: Tensor,
        styles: Tensor,
        usable: Tensor,
        progress: float | Tensor,
        present: list[bool],
    ) -> dict[str, Tensor]:
        """Train each `present` prior on the `usable` windows of its style, and return figures."""
        figures = {}
        for member in itertools.compress(self, present):
            is_own = (styles == member.style) & usable
            rows = draw_where(is_own, member.prior.windows_needed)
            fresh = member.select(windows.flatten(0, 1).index_select(0, rows))
            label = f"{member.name}/" if len(self._members) > 1 else ""
            figures.update({label + k: v for k, v in member.prior.update(fresh, progress).items()})
        return figures


def select_columns(features: Tensor, columns: Tensor | None) -> Tensor:
    return features if columns is None else features.index_select(-1, columns)

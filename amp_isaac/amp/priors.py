"""Several priors at once: one for each style, and for each body part with clips of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from amp_isaac import ranks
from amp_isaac.amp.prior import Prior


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

    def update(
        self, windows: Tensor, styles: Tensor, usable: Tensor, progress: float
    ) -> dict[str, Tensor]:
        """Train each prior on the `usable` windows of its style, and return figures to log.

        A prior is left as it is if, on any rank, the rollout has no window of its style.
        """
        counts = [((styles == member.style) & usable).flatten().cumsum(0) for member in self]
        absent = [0.0] * len(counts)
        if self._style_count > 1:  # Only then does the host have to wait for the device.
            is_absent = torch.stack([count[-1] == 0 for count in counts]).float()
            ranks.average_([is_absent])
            absent = is_absent.tolist()
        figures = {}
        for member, count, skipped in zip(self, counts, absent):
            if skipped:
                continue
            picks = torch.rand(member.prior.windows_needed, device=count.device) * count[-1]
            rows = torch.searchsorted(count, picks, right=True).clamp(max=len(count) - 1)
            fresh = member.select(windows.flatten(0, 1).index_select(0, rows))
            label = f"{member.name}/" if len(self._members) > 1 else ""
            figures.update({label + k: v for k, v in member.prior.update(fresh, progress).items()})
        return figures


def select_columns(features: Tensor, columns: Tensor | None) -> Tensor:
    return features if columns is None else features.index_select(-1, columns)

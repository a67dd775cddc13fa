"""A run's priors, one for each group of clips: each sees its own features, in its own style."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from amp_isaac.amp.prior import Prior, PriorConfig
from amp_isaac.env.features import ROOT_VELOCITY, columns_of
from amp_isaac.env.guide import CANDIDATES, guide_targets, nearest
from amp_isaac.env.reference import Reference
from amp_isaac.motion.styles import Group


@dataclass(frozen=True)
class Member:
    group: Group
    index: int
    prior: Prior
    columns: Tensor | None  # its features, if not all
    joints: Tensor  # [joints]: 1 for its own

    @property
    def suffix(self) -> str:
        """Of its keys in a checkpoint."""
        return f"_{self.index}" if self.index else ""


class Priors:
    """Windows are [steps, envs, window, features], and styles [steps, envs]."""

    def __init__(self, config: PriorConfig, reference: Reference, dtype: torch.dtype) -> None:
        self._reference = reference
        self._members = [self._member(i, config, dtype) for i in range(len(reference.groups))]

    def __iter__(self) -> Iterator[Member]:
        return iter(self._members)

    def __getitem__(self, index: int) -> Prior:
        return self._members[index].prior

    def reward(self, windows: Tensor, styles: Tensor) -> Tensor:
        """The mean over the priors of each window's style. A style that has none earns nothing."""
        total, judges = torch.zeros_like(styles), torch.zeros_like(styles)
        for member in self:
            own = styles == member.group.style
            total += own * member.prior.reward(_seen(windows, member.columns))
            judges += own
        return total / judges.clamp(min=1)

    def update(
        self, windows: Tensor, styles: Tensor, broken: Tensor, progress: float
    ) -> dict[str, Tensor]:
        """Train each on windows of its style, but none that a broken world made up; and figures."""
        figures = {}
        for member in self:
            count = ((styles == member.group.style) * (1 - broken)).flatten().cumsum(0)
            picks = torch.rand(member.prior.windows_needed, device=count.device) * count[-1]
            rows = torch.searchsorted(count, picks, right=True).clamp(max=len(count) - 1)
            fresh = _seen(windows.flatten(0, 1).index_select(0, rows), member.columns)
            label = f"{member.group.name}/" if len(self._members) > 1 else ""
            figures.update({label + k: v for k, v in member.prior.update(fresh, progress).items()})
        return figures

    def guide(self, windows: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
        """PD targets [steps * envs, joints] for the states acted on, and 1 where there is one."""
        states, styles = windows[:, :, -2].flatten(0, 1), styles.reshape(-1, 1)
        targets = states.new_zeros(len(states), len(self._members[0].joints))
        guided = torch.zeros_like(targets)
        for member in self:
            candidates = self._reference.sample_windows(CANDIDATES, member.index)
            seen = (_seen(x, member.columns) for x in (states, candidates[:, -2]))
            rows = nearest(*map(member.prior.normalizer, seen))
            own = (styles == member.group.style) * member.joints
            following = guide_targets(self._reference.character, candidates[:, -1])
            targets.addcmul_(own, following.index_select(0, rows))
            guided += own
        return targets, guided

    def guide_along(self, rows: Tensor) -> Tensor:
        """PD targets that lead to these rows of the library."""
        return guide_targets(self._reference.character, self._reference.features_at(rows))

    def _member(self, index: int, config: PriorConfig, dtype: torch.dtype) -> Member:
        reference, group = self._reference, self._reference.groups[index]
        weights = torch.ones_like(reference.features[0])
        weights[ROOT_VELOCITY] = config.root_velocity_weight
        own = columns_of(reference.character, group.joints, group.has_root)
        columns = torch.tensor(own, device=weights.device) if len(own) < len(weights) else None
        joints = torch.zeros_like(reference.character.stiffness)
        joints[group.joints] = 1

        def sample(count: int) -> Tensor:
            return _seen(reference.sample_windows(count, index), columns)

        prior = Prior(config, sample, _seen(weights, columns), dtype)
        return Member(group, index, prior, columns, joints)


def _seen(features: Tensor, columns: Tensor | None) -> Tensor:
    return features if columns is None else features.index_select(-1, columns)

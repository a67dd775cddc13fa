"""The base of the parts of an environment that a resume restores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from torch import Tensor


class Saved:
    """A part that lists, in `saved`, the tensor attributes that change as it runs.

    Each is stored under its name without a leading underscore. The names are therefore part of the
    checkpoint format: renaming one needs a step in `amp_isaac.run.migration`.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def saved_attributes(self) -> Sequence[str]:
        return self.saved

    def state_dict(self) -> dict[str, Tensor]:
        return {name.lstrip("_"): getattr(self, name) for name in self.saved_attributes()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name in self.saved_attributes():
            setattr(self, name, state[name.lstrip("_")].to(getattr(self, name).device, copy=True))

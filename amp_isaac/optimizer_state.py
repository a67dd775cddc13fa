"""Saves and restores what an optimiser has accumulated, without its settings.

The settings are the run's to give, and their keys differ between versions of torch.
"""

from __future__ import annotations

from typing import Any

from torch.optim import Optimizer


def moments(optimizer: Optimizer) -> dict[int, Any]:
    """Return the state of each parameter, by its position among the optimiser's."""
    state: dict[int, Any] = optimizer.state_dict()["state"]
    return state


def load_moments(optimizer: Optimizer, state: dict[int, Any]) -> None:
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})

"""Works on tensors that are held in nested dicts."""

from __future__ import annotations

from typing import Any, Callable

from torch import Tensor


def map_tensors(function: Callable[..., Tensor], first: Any, *others: Any) -> Any:
    """Apply `function` to each tensor of `first`, with those at the same place in `others`.

    A value that is neither a dict nor a tensor is kept as it is in `first`.
    """
    if isinstance(first, dict):
        return {k: map_tensors(function, v, *(o[k] for o in others)) for k, v in first.items()}
    return function(first, *others) if isinstance(first, Tensor) else first

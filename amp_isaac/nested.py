"""Works on tensors that are held in nested dicts, lists, tuples and dataclasses."""

from __future__ import annotations

from dataclasses import is_dataclass
from typing import Any, Callable

from torch import Tensor


def map_leaves(kind: type, function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to each `kind` in `first`, with the values at the same place in `others`.

    Any other value that is no container is kept as it is in `first`.
    """
    if isinstance(first, kind):
        return function(first, *others)
    if isinstance(first, dict):
        return {
            key: map_leaves(kind, function, value, *(other[key] for other in others))
            for key, value in first.items()
        }
    if type(first) in (list, tuple):
        return type(first)(map_leaves(kind, function, *items) for items in zip(first, *others))
    if is_dataclass(first) and not isinstance(first, type):
        return type(first)(**map_leaves(kind, function, vars(first), *map(vars, others)))
    return first


def map_tensors(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    return map_leaves(Tensor, function, first, *others)


def leaves(kind: type, nested: Any) -> list[Any]:
    """List each `kind` in `nested`, in order."""
    found: list[Any] = []
    map_leaves(kind, found.append, nested)
    return found

"""The plugin's checkpoints: in rl-games' layout, but written atomically and read without code.

rl-games itself writes in place, and loads a checkpoint as an unrestricted pickle.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from amp_isaac import tensor_file
from amp_isaac.errors import CheckpointError, ConfigError, one_line

_COMPILED_PREFIX = "_orig_mod."  # torch.compile puts it before the name of each weight
_ARRAY_KEY = "numpy_bytes"  # marks a dict that stands for a NumPy array


def save(path: str, state: dict[str, Any]) -> None:
    tensor_file.write(Path(path), _packed(state))


@contextmanager
def restoring(path: str) -> Iterator[dict[str, Any]]:
    """Yield a checkpoint's content, and report in one line if the block finds that it is unfit."""
    if not Path(path).is_file():
        raise CheckpointError(f"{path}: there is no such file")
    state = tensor_file.read(Path(path))
    if not isinstance(state, dict) or "model" not in state:
        raise CheckpointError(f"{path}: not a checkpoint that rl-games' Runner wrote")
    try:
        yield _unpacked(state)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise CheckpointError(
            f"{path}: it does not fit this YAML file and environment ({one_line(error)})"
        ) from error


def _packed(value: Any) -> Any:
    """Return the value as tensors and plain data. An environment's state may hold NumPy arrays."""
    if isinstance(value, dict):
        return {_uncompiled(_packed(key)): _packed(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_packed(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        content = torch.from_numpy(value.flatten().view(np.uint8))
        return {_ARRAY_KEY: content, "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, torch.Tensor):
        return value.detach()
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise ConfigError(
        f"algo amp: a checkpoint cannot hold a {type(value).__name__}. `get_env_state` must "
        "return tensors, arrays and plain data"
    )


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict) and _ARRAY_KEY in value:
        content = np.asarray(value[_ARRAY_KEY]).tobytes()
        return np.frombuffer(content, value["dtype"]).reshape(value["shape"]).copy()
    if isinstance(value, dict):
        return {_uncompiled(key): _unpacked(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(_unpacked(item) for item in value)
    return value


def _uncompiled(key: Any) -> Any:
    return key.replace(_COMPILED_PREFIX, "") if isinstance(key, str) else key

"""Simulators, one module each, with the engine class as `ENGINE`. They are imported on demand."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import re

import torch

from amp_isaac.engines.base import Engine
from amp_isaac.errors import EngineError, require


def engine_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != "base"]


def engine_class(name: str) -> type[Engine]:
    require(name in engine_names(), "engine", name, f"auto, {', '.join(engine_names())}")
    engine: type[Engine] = importlib.import_module(f"{__name__}.{name}").ENGINE
    return engine


def choose_engine(sim_device: str) -> tuple[str, str]:
    """What `engine=auto` means on this machine, and why."""
    if sim_device == "cpu":
        return "mujoco", "sim_device is cpu"
    if not torch.cuda.is_available():
        return "mujoco", "torch finds no CUDA GPU"
    if importlib.util.find_spec("mujoco_warp") is None:
        return "mujoco", "there is a GPU, but the [gpu] extra is not installed"
    return "mujoco_warp", "there is a CUDA GPU"


def checked_device(key: str, name: str) -> torch.device:
    """The device of the setting `key`, if this machine has it."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", name)
    require(match is not None, key, name, "auto, cpu, cuda or cuda:<number>")
    if name == "cpu":
        return torch.device(name)
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        cause = f"finds {count or 'no'} CUDA GPU" if torch.version.cuda else "is a CPU-only build"
        raise EngineError(f"{key}={name}: no such GPU, as torch {cause}. Use {key}=cpu")
    return torch.device("cuda", index)

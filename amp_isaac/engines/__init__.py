"""The physics engines, and the choice of an engine and a device.

Each engine is one module that names its class `ENGINE`. It is imported only when it is asked for.
"""

from __future__ import annotations

import importlib
import logging
import pkgutil
import re
import sys

import torch

from amp_isaac.engines.base import Engine
from amp_isaac.engines.cuda import torch_problem, warp_problem
from amp_isaac.errors import EngineError, require
from amp_isaac.isaac_import import import_isaac_gym, is_installed

_SHARED = ("base", "contract", "cuda", "subset")  # the modules here that are not engines


def engine_names() -> list[str]:
    """List the values that the `engine` setting accepts, other than `auto`."""
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name not in _SHARED]


def engine_class(name: str) -> type[Engine]:
    """Import the engine called `name`, and return its class."""
    require(name in engine_names(), "engine", name, f"auto, {', '.join(engine_names())}")
    if name.startswith("mujoco") and sys.version_info < (3, 11):
        raise EngineError(f"engine={name} needs Python 3.11 or later. On 3.8, use engine=isaac_gym")
    engine: type[Engine] = importlib.import_module(f"{__name__}.{name}").ENGINE
    return engine


def choose_engine(sim_device: str, trains: bool = True) -> tuple[str, str]:
    """Return the name of the engine that `engine=auto` takes on this machine, and the reason.

    Args:
        trains: False if a policy is only played, in too few worlds to repay Warp's start-up.
    """
    problem = import_isaac_gym()
    if problem is None:
        return "isaac_gym", "it is installed"
    if sys.version_info < (3, 11):
        raise EngineError(problem)
    if is_installed():
        logging.getLogger(__name__).info(problem)
    if sim_device == "cpu":
        return "mujoco", "sim_device is cpu"
    if not trains and sim_device == "auto":
        return "mujoco", "it starts soonest"
    gpu = torch.device("cuda") if sim_device == "auto" else checked_device("sim_device", sim_device)
    problem = torch_problem() or warp_problem(gpu)
    if problem:
        return "mujoco", problem
    return "mujoco_warp", "there is a CUDA GPU"


def checked_device(key: str, name: str) -> torch.device:
    """Return the device `name`, or refuse the setting `key` if this machine cannot use it."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", name)
    require(match is not None, key, name, "auto, cpu, cuda or cuda:<number>")
    if name == "cpu":
        return torch.device(name)
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    problem = torch_problem() or (index >= count and f"torch finds {count}")
    if problem:
        raise EngineError(f"{key}={name}: no such GPU, as {problem}. Or use {key}=cpu")
    device = torch.device("cuda", index)
    major, minor = torch.cuda.get_device_capability(device)
    if not build_supports(torch.cuda.get_arch_list(), major, minor):
        raise EngineError(
            f"{key}={name}: torch {torch.__version__} has no kernels for this card "
            f"(sm_{major}{minor}). Install a build that has. There is none for the newest cards "
            "on Python 3.8, so use engine=mujoco_warp on Python 3.11 or later"
        )
    return device


def build_supports(architectures: list[str], major: int, minor: int) -> bool:
    """Tell whether a torch build has kernels for a GPU of compute capability `major`.`minor`.

    A binary (`sm_`) also serves later cards of its generation, and PTX (`compute_`) any later card.
    """
    for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(architectures)):
        built = divmod(int(number), 10)
        if built <= (major, minor) and (kind == "compute" or built[0] == major):
            return True
    return False

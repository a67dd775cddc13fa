"""The layer of settings that depends on this machine: its engine, its devices and its cores."""

from __future__ import annotations

import logging
import math
import os

import torch

from amp_isaac import ranks
from amp_isaac.config.layers import TUNED_FOR, Layer
from amp_isaac.config.reading import read_preset
from amp_isaac.config.schema import DEFAULT_CONTROL_HZ
from amp_isaac.engines import checked_device, choose_engine, engine_class
from amp_isaac.engines.cuda import torch_problem, warp_problem
from amp_isaac.errors import EngineError

_log = logging.getLogger(__name__)
_MAX_DEFAULT_THREADS = 16


def choose_devices(chosen: Layer, trains: bool) -> Layer:
    """Return the engine and the two devices in full: as they were chosen, or as suits this machine.

    With `multi_gpu`, each process takes the GPU of its local rank.
    """
    name, sim_device = chosen.get("engine.name"), str(chosen.get("sim_device", "auto"))
    if name is None:
        name, reason = choose_engine(sim_device, trains)
        _log.info("Engine: %s, because %s.", name, reason)
    engine = engine_class(name)
    if sim_device == "auto":
        sim_device = "cuda" if "cuda" in engine.devices and torch.cuda.is_available() else "cpu"
        if sim_device != engine.devices[0]:
            _log.info("%s runs on the CPU, which is slow, because %s.", name, torch_problem())

    def device(key: str, wanted: str) -> torch.device:
        if chosen.get("multi_gpu") and wanted.startswith("cuda"):
            wanted = f"cuda:{ranks.launched('LOCAL_RANK', 0)}"
        return checked_device(key, wanted)

    sim = device("sim_device", sim_device)
    if sim.type not in engine.devices:
        raise EngineError(f"sim_device={sim}: {name} runs only on {' or '.join(engine.devices)}")
    if name == "mujoco_warp" and sim.type == "cuda" and (problem := warp_problem(sim)):
        raise EngineError(f"engine={name}: {problem}. Or use engine=mujoco")
    learner = device("rl_device", str(chosen.get("rl_device", sim)))
    return {"engine.name": name, "sim_device": str(sim), "rl_device": str(learner)}


def machine_defaults(devices: Layer, chosen: Layer) -> Layer:
    """Return the defaults for the engine and the devices that `choose_devices` gave."""
    engine, on_gpu = engine_class(devices["engine.name"]), devices["sim_device"] != "cpu"
    # A GPU is full with the default number of environments. Ranks on CPUs share that number.
    sharing = 1 if on_gpu else world_size(chosen)
    preset = "gpu" if on_gpu else "default" if devices["rl_device"] == "cpu" else "gpu_learner"
    return {
        **read_preset("train", "default" if chosen.get("train") == "default" else preset),
        TUNED_FOR: DEFAULT_CONTROL_HZ,
        "engine.physics_hz": engine.default_physics_hz,
        "num_envs": math.ceil(engine.default_num_envs / sharing),
        "num_threads": _default_threads(),
    }


def world_size(chosen: Layer) -> int:
    """Return the number of processes that train together."""
    return ranks.launched("WORLD_SIZE", 1) if chosen.get("multi_gpu") else 1


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked) and "LOCAL_WORLD_SIZE" not in os.environ:  # torchrun sets 1
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = (cores or 1) // ranks.launched("LOCAL_WORLD_SIZE", 1)
    return min(max(share, 1), _MAX_DEFAULT_THREADS)

"""Every setting, with its type and its valid values. The defaults are in cfg/config.yaml."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Dict, List, Optional

import torch

from amp_isaac import ranks
from amp_isaac.engines import checked_device, choose_engine, engine_class
from amp_isaac.engines.base import EngineSettings
from amp_isaac.errors import EngineError, require, require_positive
from amp_isaac.rlgames.config import TrainConfig
from amp_isaac.tasks import task_class
from amp_isaac.world.randomisation import Randomisation
from amp_isaac.world.scene import CONTROL_HZ

_log = logging.getLogger(__name__)
_DEFAULT_ITERATIONS = 300
_DEFAULT_SAMPLES = 2_400_000
_MAX_DEFAULT_THREADS = 16


@dataclass
class EngineConfig:
    name: str
    physics_hz: Optional[int]

    def __post_init__(self) -> None:
        hz, rule = self.physics_hz, f"a multiple of {CONTROL_HZ}, the control rate"
        require(hz is None or (hz > 0 and hz % CONTROL_HZ == 0), "engine.physics_hz", hz, rule)


@dataclass
class Config:
    character: str
    motion: str
    motion_frames: Optional[List[int]]
    motion_loop: Optional[bool]
    motion_mirror: bool
    motion_mapping: Optional[str]
    empty_styles: List[str]
    ground_clips: bool
    ground_bodies: Optional[List[str]]
    acrobatic: Optional[bool]
    damping_factor: float
    actor_inputs: str
    task_weight: Optional[float]
    style_weight: Optional[float]
    max_samples: Optional[int]
    max_iterations: Optional[int]
    num_envs: Optional[int]
    seed: int
    sim_device: str
    rl_device: str
    num_threads: Optional[int]
    headless: bool
    test: bool
    checkpoint: Optional[str]
    experiment: Optional[str]
    capture_video: bool
    initial_weights: Optional[str]
    multi_gpu: bool
    wandb_activate: bool
    wandb_project: str
    wandb_entity: Optional[str]
    wandb_group: Optional[str]
    wandb_name: Optional[str]
    wandb_tags: List[str]
    task: Dict[str, Any]
    engine: EngineConfig
    randomisation: Randomisation
    train: TrainConfig

    def __post_init__(self) -> None:
        require_positive(self, "", "max_samples", "max_iterations", "num_envs", "num_threads")
        require_positive(self, "", "damping_factor")
        inputs = self.actor_inputs
        require(inputs in ("full", "onboard"), "actor_inputs", inputs, "full or onboard")
        alone = not (self.initial_weights and self.checkpoint)
        require(alone, "initial_weights", self.initial_weights, "given without checkpoint=")
        require(0 <= self.seed < 2**63, "seed", self.seed, "zero or more")
        for key, weight in (("task_weight", self.task_weight), ("style_weight", self.style_weight)):
            require(weight is None or 0 <= weight < math.inf, key, weight, "zero or more")

    def engine_settings(self, num_envs: int, graphics: bool = False) -> EngineSettings:
        """Only for settings that have been through `resolve`."""
        assert self.engine.physics_hz and self.num_threads
        device = torch.device(self.sim_device)
        return EngineSettings(num_envs, device, self.engine.physics_hz, self.num_threads, graphics)


def dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings by the names that users type."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{name}": item for name, item in dotted(value).items()})
        else:
            flat[key] = value
    return flat


def simulates_on_gpu(config: Config) -> bool:
    if config.sim_device == "cpu" or not torch.cuda.is_available():
        return False
    name = config.engine.name
    name = choose_engine(config.sim_device)[0] if name == "auto" else name
    return "cuda" in engine_class(name).devices


def resolve(config: Config) -> Config:
    """Replace each `auto`, and each null that stands for a default, for this machine."""
    name = config.engine.name
    if name == "auto":
        name, reason = choose_engine(config.sim_device)
        _log.info("Engine: %s, because %s.", name, reason)
    engine = engine_class(name)
    sim_device = config.sim_device
    if sim_device == "auto":
        sim_device = "cuda" if "cuda" in engine.devices and torch.cuda.is_available() else "cpu"
        if sim_device != engine.devices[0]:
            _log.info("There is no CUDA GPU, so %s runs on the CPU, which is slow.", name)
    sim = _device(config, "sim_device", sim_device)
    if sim.type not in engine.devices:
        raise EngineError(f"sim_device={sim}: {name} runs only on {' or '.join(engine.devices)}")
    rl = sim if config.rl_device == "auto" else _device(config, "rl_device", config.rl_device)

    # A GPU is full with the default number of environments. Ranks on CPUs share it.
    world = ranks.launched("WORLD_SIZE", 1) if config.multi_gpu else 1
    num_envs = config.num_envs or math.ceil(
        engine.default_num_envs / (world if sim.type == "cpu" else 1)
    )
    max_samples = config.max_samples
    if max_samples is None and config.max_iterations is None:
        iteration = world * num_envs * config.train.horizon
        max_samples = max(_DEFAULT_SAMPLES, _DEFAULT_ITERATIONS * iteration)
    task = task_class(config.task["name"])
    has_goal = task.has_goal
    task_weight, style_weight = task.default_weights if has_goal else (0.0, 1.0)
    task_weight = task_weight if config.task_weight is None else config.task_weight
    style_weight = style_weight if config.style_weight is None else config.style_weight
    rewarded = style_weight > 0 or (has_goal and task_weight > 0)
    require(rewarded, "style_weight", style_weight, "positive, or this task gives no reward at all")
    return replace(
        config,
        engine=EngineConfig(name, config.engine.physics_hz or engine.default_physics_hz),
        sim_device=str(sim),
        rl_device=str(rl),
        num_envs=num_envs,
        headless=config.headless or (config.multi_gpu and ranks.launched("RANK", 0) > 0),
        num_threads=config.num_threads or _default_threads(),
        max_samples=max_samples,
        task_weight=task_weight,
        style_weight=style_weight,
    )


def _device(config: Config, key: str, name: str) -> torch.device:
    if config.multi_gpu and name.startswith("cuda"):
        name = f"cuda:{ranks.launched('LOCAL_RANK', 0)}"
    return checked_device(key, name)


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked) and "LOCAL_WORLD_SIZE" not in os.environ:  # torchrun sets 1
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = (cores or 1) // ranks.launched("LOCAL_WORLD_SIZE", 1)
    return min(max(share, 1), _MAX_DEFAULT_THREADS)

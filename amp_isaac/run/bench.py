"""How many control steps a second the simulator, the environment and training each manage."""

from __future__ import annotations

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import torch

from amp_isaac.run.building import torch_threads
from amp_isaac.run.experiment import Experiment
from amp_isaac.run.trainer import Trainer, make_trainer

_ROUNDS = 3
_ROUND_SECONDS = 6.0
_WARM_UP_STEPS = 64  # by then episodes have fallen and restarted, and are out of step


def bench(experiment: Experiment) -> dict[str, float]:
    """Return medians over rounds that each time everything, at the start of a run."""
    with make_trainer(experiment) as trainer:
        trainer.parts.set_progress(0)
        for _ in range(-(-_WARM_UP_STEPS // experiment.config.train.horizon)):
            trainer.learner.iterate(0)
        rounds = [_round(trainer) for _ in range(_ROUNDS)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures = {
        "num_envs": trainer.env.num_envs,
        **{name: median(timed[name] for timed in rounds) for name in rounds[0]},
        "peak_memory_mb": peak / 2 ** (20 if sys.platform == "darwin" else 10),
    }
    if trainer.env.device.type == "cuda":
        free, total = torch.cuda.mem_get_info(trainer.env.device)
        figures["gpu_memory_mb"] = (total - free) / 2**20
    return figures


def _round(trainer: Trainer) -> dict[str, float]:
    env, parts, settings = trainer.env, trainer.parts, trainer.config.train
    watch = _Stopwatch([env.device, parts.device])
    noise, horizon = settings.action_noise[0], settings.horizon
    policy = trainer.learner.policy()

    def simulate() -> None:
        """Time one step of training's, and the simulator alone from the state that it leads to."""
        with watch("policy"):
            mean = policy(env.observation.to(parts.device))
            actions = mean + noise * torch.randn_like(mean)
        with watch("env"):
            env.step(actions)
        snapshot = env.engine.snapshot()
        with watch("physics"):
            env.engine.bare_step()
        env.engine.restore(snapshot)

    # They take turns, so that a machine whose speed drifts slows all of them alike.
    end, threads = time.perf_counter() + _ROUND_SECONDS, torch.get_num_threads()
    while not watch.laps or time.perf_counter() < end:
        with watch("train"):
            trainer.learner.iterate(0)
        with torch_threads(1):  # As in training: idle ones would spin on the simulator's cores.
            for _ in range(horizon):
                simulate()
    parts.collector.collect(noise)
    rollout = parts.collector.take()
    with torch_threads(max(1, threads // 2) if settings.overlap else threads):
        with watch("ppo"):
            trainer.learner.update_policy(rollout, 0)
        with watch("discriminator"):
            parts.update_priors(rollout.steps)
    step = {name: watch.mean(name) for name in ("physics", "env", "policy")}
    step.update({name: watch.mean(name) / horizon for name in ("ppo", "discriminator", "train")})
    rates = {f"{name}_sps": env.num_envs / step[name] for name in ("physics", "env", "train")}
    del step["train"]
    step["env"] -= step["physics"]
    return {
        **rates,
        "train_over_physics": rates["train_sps"] / rates["physics_sps"],
        **{f"{name}_share": seconds / sum(step.values()) for name, seconds in step.items()},
    }


class _Stopwatch:
    def __init__(self, devices: list[torch.device]) -> None:
        self._gpus = {device for device in devices if device.type == "cuda"}
        self.laps: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start = self._now()
        yield
        self.laps[name].append(self._now() - start)

    def mean(self, name: str) -> float:
        return sum(self.laps[name]) / len(self.laps[name])

    def _now(self) -> float:
        for gpu in self._gpus:
            torch.cuda.synchronize(gpu)
        return time.perf_counter()

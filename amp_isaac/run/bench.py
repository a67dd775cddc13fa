"""How many control steps a second the simulator, the environment and training each manage."""

from __future__ import annotations

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from statistics import median

import torch

from amp_isaac.rlgames.player import mean_policy
from amp_isaac.run.setup import Setup
from amp_isaac.run.training import Trainer

_ROUNDS = 3
_ROUND_SECONDS = 6.0
_WARM_UP_STEPS = 64  # by then episodes have fallen and restarted, and are out of step


def bench(setup: Setup) -> dict[str, float]:
    """Medians over rounds that each time everything, at the start of a run. It writes no files."""
    trainer = Trainer(setup, None)
    with closing(trainer.env.engine), closing(trainer.eval_env.engine):
        for _ in range(-(-_WARM_UP_STEPS // setup.config.train.horizon)):
            trainer.agent.iterate(0)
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
    agent, env, watch = trainer.agent, trainer.env, _Stopwatch()
    noise, horizon = agent.settings.action_noise[0], agent.settings.horizon
    policy = mean_policy(agent.model)

    def train() -> None:
        with watch("train"):
            agent.iterate(0)

    def simulate() -> None:
        """One step of training's, and the simulator alone from the state that it leads to."""
        with watch("policy"):
            mean = policy(agent.collector.observation)
            actions = mean + noise * torch.randn_like(mean)
        with watch("env"):
            agent.collector.observation, *_ = agent.vec_env.step(actions)
        snapshot = env.engine.snapshot()
        with watch("physics"):
            env.engine.bare_step()
        env.engine.restore(snapshot)

    def learn() -> None:
        with watch("ppo"):
            agent.train_epoch()
        with watch("discriminator"):
            buffer = agent.experience_buffer.tensor_dict
            agent.priors.update(buffer["window"], buffer["style"], buffer["broken"], 0)

    # They take turns, so that a machine whose speed drifts slows all of them alike.
    end, threads = time.perf_counter() + _ROUND_SECONDS, torch.get_num_threads()
    while not watch.laps or time.perf_counter() < end:
        train()
        torch.set_num_threads(1)  # as in training: idle ones would spin on the simulator's cores
        for _ in range(horizon):
            simulate()
        torch.set_num_threads(threads)
    torch.set_num_threads(max(1, threads // 2) if agent.settings.overlap else threads)
    learn()
    torch.set_num_threads(threads)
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
    def __init__(self) -> None:
        self.laps: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start = self._now()
        yield
        self.laps[name].append(self._now() - start)

    def mean(self, name: str) -> float:
        return sum(self.laps[name]) / len(self.laps[name])

    @staticmethod
    def _now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

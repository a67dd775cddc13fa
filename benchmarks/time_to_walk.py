"""Seconds of training until DeepMimic's walk is learned: ours beside skrl's AMP.

    pip install skrl pybullet && python benchmarks/time_to_walk.py

All three use one environment, clip and evaluation, and evaluating is off the clock. A peer is
stopped at a multiple of our time on that seed, and its time is then a lower bound.
"""

from __future__ import annotations

import argparse
import math
import time
from contextlib import closing
from statistics import median

from skrl_peer import Peer

from amp_isaac.cli.compose import compose
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import EPISODES, headline
from amp_isaac.rlgames.player import mean_policy
from amp_isaac.run.setup import Setup
from amp_isaac.run.training import Trainer

BUDGET = 1_500_000
EVALUATE_EVERY = 100_000  # samples


class Ours:
    def __init__(self, setup: Setup) -> None:
        self._trainer = Trainer(setup, None)
        self.env, self.policy = self._trainer.env, mean_policy(self._trainer.agent.model)

    @property
    def samples(self) -> int:
        return self._trainer.agent.frame

    def iterate(self) -> None:
        self._trainer.iterate()


def race(setup: Setup, learner: Ours | Peer, name: str, cap: float) -> tuple[float, bool]:
    """Its seconds, and whether it walks by then."""
    env, seconds, due = setup.environment(EPISODES), 0.0, EVALUATE_EVERY
    with closing(env.engine), closing(learner.env.engine):
        while True:
            start = time.perf_counter()
            learner.iterate()
            seconds += time.perf_counter() - start
            over = seconds >= cap or (isinstance(learner, Ours) and learner.samples >= BUDGET)
            if learner.samples < due and not over:
                continue
            due += EVALUATE_EVERY
            metrics = setup.measure(run_episodes(env, learner.policy), env)
            walks = metrics["survival"] >= 0.95 and metrics["pose_error_m"] <= 0.040
            if walks or over:
                reached = f"{seconds:.0f} s, {learner.samples:,} samples, {headline(metrics)}"
                print(f"seed {setup.config.seed}, {name}: {reached}", flush=True)
                return seconds, walks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--published-cap", type=float, default=5.2, help="times our time")
    parser.add_argument("--tuned-cap", type=float, default=2.0, help="times our time")
    options = parser.parse_args()
    peers = {
        "skrl, published settings": (False, options.published_cap),
        "skrl, our settings": (True, options.tuned_cap),
    }
    results: dict[str, list[tuple[float, float, bool]]] = {name: [] for name in ("ours", *peers)}
    for seed in options.seeds:
        settings = ["motion=deepmimic/walk", f"max_samples={BUDGET}", f"seed={seed}"]
        setup = Setup(compose([*settings, "engine=mujoco", "headless=True"]))
        own, walks = race(setup, Ours(setup), "ours", math.inf)
        results["ours"].append((own, 1.0, walks))
        for name, (tuned, cap) in peers.items():
            seconds, walks = race(setup, Peer(setup, tuned), name, cap * own)
            results[name].append((seconds, seconds / own, walks))
    for name, runs in results.items():
        seconds, ratios, walked = zip(*runs)
        bound = "" if all(walked) else "more than "
        print(f"{name}: {bound}{median(seconds):.0f} s, {bound}{median(ratios):.1f} times ours")


if __name__ == "__main__":
    main()

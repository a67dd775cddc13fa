"""Seconds of training until DeepMimic's walk is learned: ours beside skrl's AMP.

    pip install skrl pybullet && python benchmarks/time_to_walk.py

All three use one environment, clip and evaluation, and evaluating is off the clock. A peer is
stopped at a multiple of our time on that seed, and its time is then a lower bound.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from contextlib import closing
from statistics import median

from skrl_peer import Peer

import amp_isaac
from amp_isaac.config.reading import read_request
from amp_isaac.evaluation.episodes import Policy, run_episodes
from amp_isaac.evaluation.metrics import EPISODES, Metrics, headline, measure
from amp_isaac.run.building import make_environment
from amp_isaac.run.experiment import Experiment, training_experiment

SETTINGS = {"motion": "deepmimic/walk", "max_samples": 1_500_000, "engine": "mujoco"}
EVALUATE_EVERY = 100_000  # samples


class Race:
    """One learner's clock, and the evaluations that stop it."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._due = EVALUATE_EVERY
        self.seconds = 0.0
        self.walks = False
        self.summary = ""

    def lap(self, seconds: float, samples: int, policy: Policy, is_last: bool) -> bool:
        """Count an iteration, and return whether the race is over."""
        self.seconds += seconds
        if samples >= self._due or is_last:
            self._due += EVALUATE_EVERY
            metrics = self._evaluate(policy)
            self.walks = metrics["survival"] >= 0.95 and metrics["pose_error_m"] <= 0.040
            self.summary = f"{self.seconds:.0f} s, {samples:,} samples, {headline(metrics)}"
        return self.walks or is_last

    def _evaluate(self, policy: Policy) -> Metrics:
        experiment = self._experiment
        with closing(make_environment(experiment, EPISODES)) as env:
            episodes = run_episodes(env, policy)
        return measure(episodes, experiment.character, experiment.clips, has_goal=False)


def race_ours(experiment: Experiment) -> Race:
    race, config = Race(experiment), experiment.config

    def lap(now: amp_isaac.Iteration) -> bool:
        seconds = config.num_envs * config.train.horizon / now.figures["samples_per_second"]
        return race.lap(seconds, now.samples, now.policy(), now.samples >= config.max_samples)

    amp_isaac.train({**SETTINGS, "seed": config.seed}, [lap])
    return race


def race_peer(experiment: Experiment, tuned: bool, cap: float) -> Race:
    race, peer, is_over = Race(experiment), Peer(experiment.config, tuned), False
    with closing(peer.env):
        while not is_over:
            start = time.perf_counter()
            peer.iterate()
            seconds = time.perf_counter() - start
            is_over = race.lap(seconds, peer.samples, peer.policy, race.seconds + seconds >= cap)
    return race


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
        experiment = training_experiment(read_request({**SETTINGS, "seed": seed}))
        races = {"ours": race_ours(experiment)}
        own = races["ours"].seconds
        for name, (tuned, cap) in peers.items():
            races[name] = race_peer(experiment, tuned, cap * own)
        for name, race in races.items():
            print(f"seed {seed}, {name}: {race.summary}", flush=True)
            results[name].append((race.seconds, race.seconds / own, race.walks))
    for name, runs in results.items():
        seconds, ratios, walked = zip(*runs)
        bound = "" if all(walked) else "more than "
        print(f"{name}: {bound}{median(seconds):.0f} s, {bound}{median(ratios):.1f} times ours")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:  # for the runs' own files
        os.chdir(folder)
        main()

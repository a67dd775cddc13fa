"""Seconds of training until DeepMimic's walk is learned: ours beside skrl's AMP.

    pip install skrl pybullet && python benchmarks/time_to_walk.py

All three use one environment, and the walk and the evaluation of `skills`. A peer is
stopped at a multiple of our time on that seed, and its time is then a lower bound.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from contextlib import closing
from statistics import median

from skills import SKILLS, Race
from skrl_peer import Peer


def race_peer(seed: int, tuned: bool, cap: float) -> Race:
    race = Race(SKILLS["walk"], {"seed": seed})
    peer, is_over = Peer(race.experiment.config, tuned), False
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
        one_rate = {"seed": seed, "train.coarse_physics_until": 0}  # as the peers have
        races = {"ours": Race(SKILLS["walk"], one_rate).run_ours()}
        own = races["ours"].seconds
        for name, (tuned, cap) in peers.items():
            races[name] = race_peer(seed, tuned, cap * own)
        for name, race in races.items():
            print(f"seed {seed}, {name}: {race}", flush=True)
            results[name].append((race.seconds, race.seconds / own, race.is_won))
    for name, runs in results.items():
        seconds, ratios, walked = zip(*runs)
        bound = "" if all(walked) else "more than "
        print(f"{name}: {bound}{median(seconds):.0f} s, {bound}{median(ratios):.1f} times ours")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:  # for the runs' own files
        os.chdir(folder)
        main()

"""Seconds of training until DeepMimic's walk is learned: ours beside skrl's AMP.

    pip install skrl pybullet && python benchmarks/time_to_walk.py

All use one environment, and the walk and the evaluation of `skills`. skrl is stopped after
`--minutes` of training, and its time is then a lower bound.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from contextlib import closing

from skills import SKILLS, Race
from skrl_peer import Peer

from amp_isaac.learn.learners import learner_names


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
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--tuned", action="store_true", help="give skrl our settings")
    options = parser.parse_args()
    for learner in learner_names():
        race = Race(SKILLS["walk"], {"learner": learner, "seed": options.seed}).run_ours()
        print(f"{learner}: {race}", flush=True)
    print(f"skrl: {race_peer(options.seed, options.tuned, 60 * options.minutes)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:  # for the runs' own files
        os.chdir(folder)
        main()

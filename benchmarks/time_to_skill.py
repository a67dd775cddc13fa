"""Seconds of training until a policy has a skill in accurate physics, over a suite of skills.

    pip install pybullet && python benchmarks/time_to_skill.py

The learners take turns on each skill and seed, with their default settings. The zombie and the G1
need the third-party files in ../shared.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from statistics import geometric_mean, median

from skills import SKILLS, Race, write_g1

from amp_isaac.cli.overrides import parse_overrides
from amp_isaac.learn.learners import learner_names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", nargs="+", choices=SKILLS, default=list(SKILLS))
    parser.add_argument("--learners", nargs="+", choices=learner_names(), default=learner_names())
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for every run")
    options = parser.parse_args()
    if "g1_walk" in options.skills:
        write_g1()
    races: dict[str, dict[str, list[Race]]] = {learner: {} for learner in options.learners}
    for skill in options.skills:
        for seed in options.seeds:
            for learner, by_skill in races.items():
                settings = {**parse_overrides(options.set), "learner": learner, "seed": seed}
                race = Race(SKILLS[skill], settings).run_ours()
                by_skill.setdefault(skill, []).append(race)
                print(f"{skill}, {learner}, seed {seed}: {race}", flush=True)
    for learner, by_skill in races.items():
        _summarise(learner, by_skill)


def _summarise(learner: str, by_skill: dict[str, list[Race]]) -> None:
    """Print medians over the seeds. A run that did not learn counts with its whole budget."""
    seconds = {skill: median(race.seconds for race in runs) for skill, runs in by_skill.items()}
    samples = {skill: median(race.samples for race in runs) for skill, runs in by_skill.items()}
    print(f"\n| {learner} | Seeds that learned | Seconds | Samples |\n| --- | --- | --- | --- |")
    for skill, runs in by_skill.items():
        won = f"{sum(race.is_won for race in runs)} of {len(runs)}"
        print(f"| {skill} | {won} | {seconds[skill]:.0f} | {samples[skill]:,.0f} |")
    means = [geometric_mean(figures.values()) for figures in (seconds, samples)]
    print(f"| Geometric mean | | {means[0]:.0f} | {means[1]:,.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:  # for the runs' own files
        os.chdir(folder)
        main()

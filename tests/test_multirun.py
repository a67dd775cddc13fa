"""`train --multirun`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, SMALL, rows

from amp_isaac.cli import multirun


def sweep(*overrides):
    command = [sys.executable, ROOT / "train.py", "-m", *SMALL[2:], *overrides]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ)


def test_two_by_two_through_submitit_leaves_four_runs():
    swept = sweep("seed=1,2", "train.discount=0.9,0.95", "hydra/launcher=submitit_local")
    assert swept.returncode == 0, swept.stderr
    runs = sorted(Path("runs").iterdir())
    configs = [yaml.safe_load((run / "config.yaml").read_text()) for run in runs]
    settings = [(config["seed"], config["train"]["discount"]) for config in configs]
    assert settings == [(1, 0.9), (1, 0.95), (2, 0.9), (2, 0.95)]
    scores = {str(run): rows(run)[-1]["eval/score"] for run in runs}
    ranking = [line.split()[0] for line in swept.stdout.splitlines()[-4:]]
    assert ranking == sorted(scores, key=scores.get, reverse=True)


def test_a_trial_that_fails_does_not_stop_the_others(clip_file):
    clip_file.rename("a, (1).npz")
    swept = sweep("motion=gone.npz,'a, (1).npz'", "experiment=takes")
    assert swept.returncode == 1
    assert "gone.npz: no such file" in swept.stderr
    assert "Traceback" not in swept.stderr
    assert swept.stdout.splitlines()[-1].startswith("FAILED takes_")
    (run,) = Path("runs").iterdir()
    assert yaml.safe_load((run / "config.yaml").read_text())["motion"] == "a, (1).npz"


def test_values_expand_as_in_hydra():
    trials = multirun._expand(["seed=range(2)", "train.hidden=[8],[8,8]", "+task.x=1e-5"])
    assert len(trials) == 4
    assert trials[3] == ["seed=1", "train.hidden=[8,8]", "+task.x=1e-05"]


@pytest.mark.parametrize("start", ["initial_weights=humanoid_walk", "recipe=mine.yaml"])
def test_a_trial_that_is_started_again_resumes(cli, start):
    Path("mine.yaml").write_text("initial_weights: humanoid_walk")
    trial = [*SMALL[2:], start]
    Path("runs/sweep-0").mkdir(parents=True)  # its first attempt was killed before it saved
    cli(*SMALL, "experiment=sweep-0")
    assert multirun._train([*trial, "max_iterations=3"], "sweep-0") == 0
    assert [row["iteration"] for row in rows("runs/sweep-0_2")] == [1, 2, 3]

"""Runs that are stopped, killed or out of disk space."""

import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import ROOT, SMALL, assert_identical, rows, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from amp_isaac.cli.main import main
from amp_isaac.rlgames.agent import AmpAgent
from amp_isaac.run.checkpoint import load_checkpoint

pytestmark = pytest.mark.usefixtures("few_episodes")
# Goals, falls, time-outs and a replay buffer that wraps round.
BUSY = [*SMALL, "task=heading", "train.episode_seconds=1", "train.prior.replay_size=3"]
LAST = Path("runs/walk/nn/last.pth")
RESUME = ["train", "--headless", "num_threads=1", f"checkpoint={LAST}"]


def outcome(run):
    """Everything that later training depends on, and the log of it."""
    last = load_checkpoint(Path(run, "nn/last.pth"))
    del last.training["best"]
    log = [
        {key: value for key, value in row.items() if "eval/" not in key and "second" not in key}
        for row in rows(run)
    ]
    return [last.model, last.samples, last.training, log]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_saves_first_and_the_resume_is_exact(cli, monkeypatch, name):
    monkeypatch.setattr("amp_isaac.run.training._SHORTEST_SCHEDULE", 1)
    cli(*BUSY, "max_iterations=7", "experiment=unbroken")
    number, update = getattr(signal, name), AmpAgent.prepare_dataset

    def interrupted(agent, batch):
        if agent.epoch_num == 3:
            signal.raise_signal(number)
        update(agent, batch)

    monkeypatch.setattr(AmpAgent, "prepare_dataset", interrupted)
    assert main([*BUSY, "max_iterations=7"]) == 128 + number
    assert load_checkpoint(LAST).samples == 3 * 64
    cli(*RESUME)
    assert_identical(outcome("runs/walk"), outcome("runs/unbroken"))


def test_a_short_run_that_is_extended_ends_as_the_longer_one_does(cli):
    cli(*BUSY, "max_iterations=5", "experiment=unbroken")
    cli(*BUSY)
    cli(*RESUME, "max_iterations=5")
    assert_identical(outcome("runs/walk"), outcome("runs/unbroken"))


def test_with_other_environments_the_rest_still_resumes(cli):
    cli(*SMALL)
    assert "start afresh" in cli(*RESUME, "max_iterations=3", "num_envs=6").err
    assert [row["samples"] for row in rows("runs/walk")] == [64, 128, 224]


def test_a_resume_drops_what_was_logged_after_the_last_save(cli):
    cli(*SMALL)
    shutil.copy(LAST, "saved.pth")
    cli(*RESUME, "max_iterations=4")
    shutil.copy("saved.pth", LAST)
    with open("runs/walk/metrics.jsonl", "a") as log:
        log.write('{"iteration": 5, "sam')
    LAST.with_name(".partial-1-last.pth").touch()
    cli(*RESUME, "max_iterations=3")
    assert [row["iteration"] for row in rows("runs/walk")] == [1, 2, 3]
    board = EventAccumulator("runs/walk/summaries").Reload()
    assert [event.step for event in board.Scalars("reward/style")] == [64, 128, 192]
    assert sorted(path.name for path in LAST.parent.iterdir()) == ["best.pth", "last.pth"]


def launch(arguments, **options):
    command = [sys.executable, ROOT / "train.py", *arguments[1:]]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.verify)])
def test_kill_9_at_random_moments_loses_nothing_that_was_saved(cli, kills):
    often = ["train.save_every=1", "train.eval_every=10"]
    moments, arguments = random.Random(0), [*BUSY, *often, "max_iterations=100000"]
    for _ in range(kills):
        before = LAST.stat().st_mtime_ns if LAST.exists() else 0
        with launch(arguments) as process:
            wait_until(lambda: LAST.exists() and LAST.stat().st_mtime_ns > before, process)  # noqa: B023
            time.sleep(moments.uniform(0, 1.5))
            process.kill()
        saved = [load_checkpoint(path) for path in LAST.parent.glob("[bl]*.pth")]
        assert all(checkpoint.training for checkpoint in saved)
        arguments = RESUME

    end = load_checkpoint(LAST).training["iteration"] + 2
    cli(*RESUME, f"max_iterations={end}")
    assert [row["iteration"] for row in rows("runs/walk")] == list(range(1, end + 1))


def test_a_full_disk_is_an_error_and_the_last_checkpoint_resumes(cli):
    cli(*SMALL)
    room = LAST.stat().st_size // 2

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with launch([*RESUME, "max_iterations=4"], preexec_fn=limit) as process:
        printed = process.communicate()[1]
    assert process.returncode == 1
    assert "File too large" in printed
    assert "Traceback" not in printed
    assert load_checkpoint(LAST).samples == 128
    cli(*RESUME, "max_iterations=4")
    assert [row["iteration"] for row in rows("runs/walk")] == [1, 2, 3, 4]

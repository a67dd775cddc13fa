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
import torch
from helpers import ROOT, SMALL, assert_identical, experiment_of, make_env, rows, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from amp_isaac.cli.main import main
from amp_isaac.errors import UserError
from amp_isaac.run import loop
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.run.trainer import Trainer
from amp_isaac.tasks.heading import Heading

pytestmark = pytest.mark.usefixtures("few_episodes")
# Goals, falls, time-outs and a replay buffer that wraps round.
BUSY = [*SMALL, "task=heading", "train.episode_seconds=1", "train.prior.replay_size=3"]
LAST = Path("runs/walk/nn/last.pth")
RESUME = ["train", "--headless", "num_threads=1", f"checkpoint={LAST}"]


def outcome(run):
    """Everything that later training depends on, and the log of it."""
    last = load_checkpoint(Path(run, "nn/last.pth"))
    log = [
        {key: value for key, value in row.items() if "eval/" not in key and "second" not in key}
        for row in rows(run)
    ]
    return [last.actor, last.critic, last.samples, vars(last.training), log]


def signal_in_iteration_3(monkeypatch, number):
    def interrupted(trainer, iterate=Trainer.iterate):
        if trainer.iteration == 2:
            signal.raise_signal(number)
        return iterate(trainer)

    monkeypatch.setattr(Trainer, "iterate", interrupted)


@pytest.fixture(autouse=True)
def hangups_are_heard():
    """The tests themselves may be running under nohup."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


def test_under_nohup_a_hangup_is_ignored(cli, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_in_iteration_3(monkeypatch, signal.SIGHUP)
    cli(*SMALL, "max_iterations=4")
    assert len(rows("runs/walk")) == 4


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_signal_saves_first_and_the_resume_is_exact(cli, monkeypatch, name):
    monkeypatch.setattr("amp_isaac.run.trainer._SHORTEST_SCHEDULE", 1)
    cli(*BUSY, "max_iterations=7", "experiment=unbroken")
    number = getattr(signal, name)
    signal_in_iteration_3(monkeypatch, number)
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

    end = load_checkpoint(LAST).training.iteration + 2
    cli(*RESUME, f"max_iterations={end}")
    assert [row["iteration"] for row in rows("runs/walk")] == list(range(1, end + 1))


def test_a_run_that_is_going_cannot_be_resumed_but_can_be_branched(cli, refusal):
    with launch([*SMALL, "max_iterations=100000", "train.save_every=2"]) as process:
        try:
            wait_until(LAST.exists, process)
            process.send_signal(signal.SIGSTOP)
            log = Path("runs/walk/metrics.jsonl").read_bytes()
            assert "in use by a run that is still going" in refusal(*RESUME)
            assert Path("runs/walk/metrics.jsonl").read_bytes() == log
            end = load_checkpoint(LAST).training.iteration + 1
            cli(*RESUME, "experiment=branch", f"max_iterations={end}")
        finally:
            process.kill()
    assert [row["iteration"] for row in rows("runs/branch")] == [end]


def test_a_resume_that_another_has_overtaken_is_refused(cli):
    cli(*SMALL)
    slow = experiment_of(*RESUME[2:], "headless=True", "max_iterations=3")
    cli(*RESUME, "max_iterations=5")
    with pytest.raises(UserError, match="saved by another process"):
        loop.train(slow)
    assert load_checkpoint(LAST).samples == rows("runs/walk")[-1]["samples"] == 5 * 64


def test_a_typed_learning_rate_replaces_the_adapted_one(cli):
    cli(*SMALL, "train.target_kl=1e3")  # The rate then rises by half in every iteration.
    cli(*RESUME, "max_iterations=3", "train.actor_learning_rate=1e-5")
    cli(*RESUME, "max_iterations=4")
    cli(*RESUME, "max_iterations=5", "train.actor_learning_rate=1e-5")
    rates = [row["ppo/learning_rate"] for row in rows("runs/walk")[2:]]
    assert rates == pytest.approx([1.5e-5, 2.25e-5, 1.5e-5])


@pytest.mark.parametrize("setting", ["acrobatic=True", "control_hz=60", "actor_history=2"])
def test_a_setting_that_a_resume_cannot_apply_is_refused(cli, refusal, setting):
    cli(*SMALL)
    assert "use initial_weights=" in refusal(*RESUME, "max_iterations=3", setting)
    cli(*RESUME, "max_iterations=3", "acrobatic=False", "control_hz=auto")


def test_a_recipe_can_be_repeated_to_resume_and_to_play(cli):
    run = [*SMALL, "recipe=trex_location"]
    cli(*run)
    again = [*run, "checkpoint=runs/trex_gaits/nn/last.pth"]
    assert "afresh" not in cli(*again, "max_iterations=3").err
    assert len(rows("runs/trex_gaits")) == 3
    assert "task_return" in cli(*again, "test=True").out


def test_a_recipe_that_changes_a_resumed_run_says_so(cli):
    Path("mine.yaml").write_text("train.discount: 0.9")
    cli(*SMALL, "recipe=mine.yaml", "train.discount=0.8")
    assert "to: train.discount=0.9" in cli(*RESUME, "recipe=mine.yaml", "max_iterations=3").err


def test_a_damaged_best_does_not_stop_a_resume(cli):
    cli(*SMALL)
    LAST.with_name("best.pth").write_text("x")
    cli(*RESUME, "max_iterations=3")
    assert load_checkpoint(LAST.with_name("best.pth")).samples == 192


def test_a_subclass_saves_its_own_state_and_its_parents(humanoid):
    class Counted(Heading):
        saved = ("total",)
        total = torch.zeros(())

    class Unlisted(Heading):
        def __init__(self, context):
            super().__init__(context)
            self.own, self.table = context.zeros(), torch.zeros(9)

    context, parents = (
        make_env(humanoid).task.context,
        {"angle", "speed", "countdown", "last_centre"},
    )
    assert set(Counted(context).state_dict()) == {"total", *parents}
    assert set(Unlisted(context).state_dict()) == {"own", *parents}


def test_presets_apply_to_a_resume(cli):
    cli(*SMALL)
    cli(*RESUME, "max_iterations=3", "train=paper")
    cli(*RESUME, "max_iterations=4", "train=default")
    assert [row["ppo/guide_weight"] > 0 for row in rows("runs/walk")] == [True, True, False, True]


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

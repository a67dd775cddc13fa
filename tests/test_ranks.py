"""Two gloo ranks on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers import MOCAP, SMALL, assert_identical, experiment_of, needs_mocap, rows, wait_until
from torch.testing import assert_close

import amp_isaac
from amp_isaac import ranks
from amp_isaac.learn.learners import learner_names
from amp_isaac.run import launch
from amp_isaac.run.checkpoint import load_checkpoint

# Runs commands as one rank, each in a group of its own, and keeps what the last one ended with.
RANK = """
import json, os, sys, torch
from amp_isaac.cli.main import main
from amp_isaac.run.trainer import Trainer
from amp_isaac.learn.collector import Collector

taken, take, rank_state = [], Collector.take, Trainer.rank_state
Collector.take = lambda collector: taken.append(take(collector)) or taken[-1]
def keep(trainer):
    now = trainer.checkpoint([], None)
    shared = {"actor": now.actor, "critic": now.critic, **vars(now.training)}
    name = f"{trainer.config.experiment}_{os.environ['RANK']}.pt"
    torch.save([shared, taken.pop().observation], name)
    return rank_state(trainer)
Trainer.rank_state = keep
for port, command in json.loads(sys.argv[1]):
    os.environ["MASTER_PORT"] = port or os.environ["MASTER_PORT"]
    if status := main(command):
        sys.exit(status)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def start_ranks(*commands):
    """Without torchrun, which would itself end the survivor of a death."""
    group = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    script = [sys.executable, "-c", RANK, json.dumps([(free_port(), c) for c in commands])]
    environments = [{**os.environ, **group, "RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    return [
        subprocess.Popen(script, env=e, stderr=subprocess.PIPE, text=True) for e in environments
    ]


def torchrun(*command):
    Path("rank.py").write_text(RANK)
    where = ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--nproc-per-node=2"]
    script = ["rank.py", json.dumps([(None, command)])]
    subprocess.run([sys.executable, "-m", "torch.distributed.run", *where, *script], check=True)


def ends(name):
    return [torch.load(f"{name}_{rank}.pt", weights_only=True) for rank in "01"]


def test_under_torchrun_the_ranks_share_one_run():
    torchrun(*SMALL, "experiment=run", "max_iterations=1")
    (first, seen_by_first), (second, seen_by_second) = ends("run")
    assert_identical(first, second)
    assert not torch.equal(seen_by_first, seen_by_second)
    assert [path.name for path in Path("runs").iterdir()] == ["run"]
    assert [row["samples"] for row in rows("runs/run")] == [128]

    # A normaliser starts as if it had seen one sample, of mean 0 and variance 1.
    seen = torch.cat([seen_by_first[-1], seen_by_second[-1]]).double()  # it takes the last step
    mean = seen.sum(0) / 10
    variance = (seen.square().sum(0) + 2) / 10 - mean.square()
    for name, wanted in (("mean", mean), ("variance", variance)):
        pooled = first["actor"][f"normalizer.{name}"].double()
        assert_close(pooled, wanted, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("learner", learner_names())
def test_ranks_resume_exactly_and_stay_identical(learner):
    run = [*SMALL, "task=heading", f"learner={learner}"]
    resume = ["train", "--headless", "num_threads=1", "checkpoint=runs/split/nn/last.pth"]
    processes = start_ranks(
        [*run, "experiment=whole", "max_iterations=4"],
        [*run, "experiment=split"],
        [*resume, "experiment=split", "max_iterations=4"],
    )
    printed = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], printed
    assert printed[1] == ""
    whole, split = ends("whole"), ends("split")
    assert_identical(whole[0][0], whole[1][0])
    assert_identical(whole, split)


@pytest.mark.parametrize("fate", ["kill", "terminate"])
def test_when_one_rank_goes_so_does_the_other(fate):
    first, second = start_ranks([*SMALL, "max_iterations=100000", "train.save_every=3"])
    last = Path("runs/walk/nn/last.pth")
    wait_until(last.exists, first)
    getattr(second, fate)()
    try:
        printed = first.communicate(timeout=120)[1]
    finally:
        first.kill()
        second.communicate()
    assert "Traceback" not in printed
    if fate == "kill":
        assert first.returncode == 1
        assert "rank 0 lost contact with another rank" in printed
    else:
        assert load_checkpoint(last).samples == rows("runs/walk")[-1]["samples"]
    assert len(load_checkpoint(last).training.ranks) == 2


@pytest.fixture
def two_gpus(monkeypatch, few_episodes):
    """They are only counted. The ranks then train on the CPU."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    return {"multi_gpu": True, "num_envs": 4, "max_iterations": 3, "num_threads": 1}


def test_multi_gpu_alone_starts_the_ranks_and_listens_only_on_loopback(two_gpus):
    before, listening = signal.getsignal(signal.SIGINT), []
    older = set(psutil.Process().children())

    def look(_):
        for process in {psutil.Process(), *psutil.Process().children()} - older:
            sockets = process.connections()
            listening.extend(each.laddr.ip for each in sockets if each.status == "LISTEN")

    run = amp_isaac.train(two_gpus, [look])
    assert run.samples == 2 * 4 * 8 * 3
    assert len(load_checkpoint(run.last).training.ranks) == 2
    assert set(listening) == {"127.0.0.1"}
    assert signal.getsignal(signal.SIGINT) is before
    assert "WORLD_SIZE" not in os.environ
    assert set(psutil.Process().children()) <= older


def test_a_rank_that_cannot_start_ends_the_run_at_once(two_gpus, monkeypatch, capfd):
    in_a_notebook = SimpleNamespace(term=lambda step: step.action[:, 0])
    monkeypatch.setitem(sys.modules, "only_here", in_a_notebook)
    with pytest.raises(amp_isaac.UserError, match="rank"):
        amp_isaac.train({**two_gpus, "rewards.only_here.term": 1})
    assert "only_here" in capfd.readouterr().err


def test_rank_0_does_not_go_on_waiting_for_one_that_has_died(monkeypatch, capsys):
    exits, died = [], SimpleNamespace(is_failed=lambda: True)
    monkeypatch.setattr(launch, "_EXIT_SECONDS", 0)
    monkeypatch.setattr(os, "_exit", exits.append)
    launch._watch(SimpleNamespace(wait=lambda period: died), threading.Event())
    assert exits == [1]
    assert "another rank has died" in capsys.readouterr().err


def test_a_fault_of_nccl_is_not_taken_for_a_rank_that_died(monkeypatch):
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *_: None)
    fault = torch.distributed.DistBackendError("NCCL error: Duplicate GPU detected")
    with pytest.raises(RuntimeError, match="Duplicate GPU"), ranks.joined(torch.device("cpu")):
        raise fault


def test_each_rank_takes_its_own_gpu_and_ranks_on_cpus_share_the_default(monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("amp_isaac.run.machine.checked_device", lambda _, name: torch.device(name))
    config = experiment_of("multi_gpu=True", "engine=mujoco", "rl_device=cuda:0").config
    assert (config.rl_device, config.num_envs) == ("cuda:1", 256)
    assert config.max_samples == 1_800_000


@needs_mocap
@pytest.mark.verify
def test_two_ranks_learn_the_walk():
    clip = MOCAP / "deepmimic/humanoid3d_walk.txt"
    torchrun("train", "--headless", f"motion={clip}", "max_samples=2000000", "experiment=run")
    assert_identical(*(shared for shared, _ in ends("run")))
    last = rows("runs/run")[-1]
    assert last["eval/survival"] >= 0.95
    assert last["eval/pose_error_m"] <= 0.04

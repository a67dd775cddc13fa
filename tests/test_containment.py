"""A world that goes non-finite is restarted and counted, and touches nothing else."""

import itertools
import math
from pathlib import Path

import pytest
import torch
from helpers import ENGINES, MOCAP, SMALL, leaves, needs_mocap, rows

from amp_isaac.learn.collector import Collector
from amp_isaac.learn.world_model import experience
from amp_isaac.learn.world_model.dynamics import Dynamics
from amp_isaac.run.checkpoint import load_checkpoint


def poison(monkeypatch, share, value=math.nan):
    """At the start of each rollout, put `value` into one coordinate of some worlds."""
    collect, random, calls = Collector.collect, torch.Generator().manual_seed(0), itertools.count()

    def poisoned(collector, noise):
        env = collector._env
        worlds = torch.randperm(env.num_envs, generator=random)[: math.ceil(share * env.num_envs)]
        coordinates = env.engine.state.coordinates.map(torch.clone)
        coordinates.tensors()[next(calls) % 6][:, -1] = value
        mask = torch.isin(torch.arange(env.num_envs), worlds)
        env.engine.set_state(mask.to(env.device), coordinates)
        collect(collector, noise)

    monkeypatch.setattr(Collector, "collect", poisoned)


def assert_saved_is_sound(run):
    last = load_checkpoint(Path(run, "nn/last.pth"))
    for name, value in leaves([last.actor, last.critic, vars(last.training)]).items():
        assert not isinstance(value, torch.Tensor) or value.isfinite().all(), name
    assert last.actor["normalizer.variance"].max() < 100
    assert last.training.priors[0]["weights"]["normalizer.variance"].max() < 100
    replayed = last.training.ranks[0]["replay"][0]["windows"]
    assert (
        (replayed[:, 0] != replayed[:, 1]).any(-1).all()
    )  # a broken world's window repeats itself


@pytest.mark.parametrize("engine", ENGINES)
def test_nan_in_any_coordinate(cli, monkeypatch, engine):
    poison(monkeypatch, share=0.25)
    cli(*SMALL, "max_iterations=6", "task=heading", f"engine={engine}")
    assert [row["episode/broken_worlds"] for row in rows("runs/walk")] == [1] * 6
    assert_saved_is_sound("runs/walk")


@pytest.mark.parametrize("value", [math.inf, 1e8])
def test_infinite_and_absurd_values(cli, monkeypatch, value):
    poison(monkeypatch, share=0.25, value=value)
    cli(*SMALL, "max_iterations=6")
    assert sum(row["episode/broken_worlds"] for row in rows("runs/walk")) >= 5
    assert_saved_is_sound("runs/walk")


@needs_mocap
@pytest.mark.verify
def test_the_walk_is_learned_with_nan_in_1_percent_of_worlds(cli, monkeypatch):
    poison(monkeypatch, share=0.01)
    clip = MOCAP / "deepmimic/humanoid3d_walk.txt"
    cli("train", "--headless", f"motion={clip}", "max_samples=2000000", "seed=3", "experiment=run")
    log = rows("runs/run")
    assert min(row["episode/broken_worlds"] for row in log) == 6
    assert log[-1]["eval/survival"] >= 0.95
    assert log[-1]["eval/pose_error_m"] <= 0.04
    assert_saved_is_sound("runs/run")


def test_a_broken_world_never_reaches_the_world_model(cli, monkeypatch, few_episodes):
    poison(monkeypatch, share=0.25)
    monkeypatch.setattr(experience, "_FITTED_FIELDS", (*experience._FITTED_FIELDS, "is_sound"))
    loss, fitted = Dynamics.loss, []
    monkeypatch.setattr(Dynamics, "loss", lambda *a: fitted.append(a[1]) or loss(*a))
    cli(*SMALL, "max_iterations=6", "task=heading", "learner=world_model")
    assert [row["episode/broken_worlds"] for row in rows("runs/walk")] == [1] * 6
    assert_saved_is_sound("runs/walk")
    assert fitted
    for sequence in fitted:
        sound = sequence["is_sound"]
        assert (sound[:-1] & sound[1:])[sequence["continues"][1:]].all()

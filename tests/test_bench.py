"""What `bench` reports, and which preset a run gets. No test here depends on a speed."""

import json
from pathlib import Path

import pytest
import torch
from helpers import ENGINES, make_engine

from amp_isaac.cli import bench
from amp_isaac.engines.contract.rig import at_rest

TINY = ["num_envs=4", "num_threads=1"]


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr("amp_isaac.run.bench._ROUND_SECONDS", 0)
    monkeypatch.setattr("amp_isaac.run.bench._WARM_UP_STEPS", 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_json_has_the_rates_the_split_and_the_memory(cli, engine):
    figures = json.loads(cli("bench", "--json", f"engine={engine}", *TINY).out)
    assert all(figures[k] > 0 for k in ("physics_sps", "env_sps", "train_sps", "peak_memory_mb"))
    parts = {"physics", "env", "policy", "ppo", "discriminator"}
    assert {key[: -len("_share")] for key in figures if key.endswith("_share")} == parts
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("engine", ENGINES)
def test_a_bare_step_is_a_whole_control_period(humanoid, engine):
    engine = make_engine(humanoid, engine)
    start = at_rest(humanoid, 4, 3.0).map(lambda x: x.to(engine.settings.device))
    engine.set_state(torch.ones_like(engine.state.broken), start)
    engine.bare_step()
    engine.step(start.joint_pos)
    assert engine.state.coordinates.root_vel[0, 2] == pytest.approx(-9.81 * 2 / 30, rel=0.02)


def test_a_sweep_has_a_column_for_each_size(cli, monkeypatch):
    monkeypatch.setattr(bench, "SWEEP", (8,))
    assert cli("bench", "--sweep", "num_threads=1").out.splitlines()[0].split() == ["num_envs", "8"]


def test_settings_that_bench_cannot_honour_are_refused(refusal):
    assert "num_envs" in refusal("bench", "--sweep", "num_envs=8")
    assert "checkpoint" in refusal("bench", "checkpoint=humanoid_walk")
    assert "num_envs" in refusal("bench", "num_env=8")

"""Checkpoints of format version 1 play and resume as they did. See data/format_1/README.md."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_identical, rows
from torch.testing import assert_close

import amp_isaac
from amp_isaac.config.names import builtin_tasks
from amp_isaac.config.reading import read_request
from amp_isaac.run.building import make_environment
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.run.experiment import playing_experiment

DATA = ROOT / "tests/data/format_1"
EXPECTED = dict(np.load(DATA / "expected.npz"))
NAMES = sorted(path.stem for path in DATA.glob("*.pth"))


@pytest.fixture(autouse=True)
def released_docs_task(monkeypatch):
    monkeypatch.syspath_prepend(DATA)


def own_code(name):
    return {"task": "my_tasks.Crouch"} if name == "crouch" else {}


def test_there_is_a_file_of_version_1_for_every_task_that_it_had():
    assert {torch.load(DATA / f"{name}.pth")["version"] for name in NAMES} == {1}
    assert len(set(NAMES) & set(builtin_tasks())) == 9


@pytest.mark.parametrize("name", NAMES)
def test_it_plays_the_same_actions(name):
    path = DATA / f"{name}.pth"
    experiment = playing_experiment(read_request(own_code(name), path))
    policy = amp_isaac.load_policy(path)
    with closing(make_environment(experiment, 2)) as env:
        assert policy.input_names == env.inputs.actor_names
        env.generator.manual_seed(0)
        observation, actions = env.reset(), []
        for _ in range(4):
            actions.append(policy(observation))
            observation = env.advance(actions[-1]).observation
    assert_close(torch.stack(actions), torch.tensor(EXPECTED[f"{name}/actions"]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_it_resumes_with_its_episodes_and_takes_the_same_update(cli, few_episodes, name):
    Path("run/nn").mkdir(parents=True)
    Path("run/config.yaml").touch()
    shutil.copy(DATA / f"{name}.pth", "run/nn/last.pth")
    before = load_checkpoint(Path("run/nn/last.pth")).actor["layers.2.weight"]
    own = [f"{key}={value}" for key, value in own_code(name).items()]
    resume = ["checkpoint=run/nn/last.pth", "num_threads=1", "max_iterations=4", *own]
    assert "afresh" not in cli("train", "--headless", *resume).err
    assert [(row["iteration"], row["samples"]) for row in rows("run")] == [(4, 64)]
    after = load_checkpoint(Path("run/nn/last.pth")).actor["layers.2.weight"]
    wanted = torch.tensor(EXPECTED[f"{name}/resumed_output_weights"])
    # With sensor noise, version 1 took the rollout's last value from a second draw of that noise.
    share = 0.15 if name == "velocity" else 0.01
    assert (after - wanted).norm() < share * (before - wanted).norm()


def test_saving_it_as_the_present_version_loses_nothing():
    old = load_checkpoint(DATA / "velocity.pth")
    old.save(Path("new.pth"))
    new = load_checkpoint(Path("new.pth"))
    assert torch.load("new.pth")["version"] == 3
    assert (new.settings, new.inputs, new.character) == (old.settings, old.inputs, old.character)
    assert_identical(*([c.actor, c.critic, vars(c.training)] for c in (old, new)))

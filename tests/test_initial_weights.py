"""`initial_weights`, which matches inputs by name."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import experiment_of
from torch.testing import assert_close

import amp_isaac
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.run.trainer import make_trainer

pytestmark = pytest.mark.usefixtures("few_episodes")
MINE = """
import torch
from amp_isaac.tasks import Task
from amp_isaac.tasks.velocity import Velocity

class Sees(Velocity):
    def observe(self, state):
        return torch.cat([super().observe(state), self.context.zeros(1) + 7], -1)

class First(Task):
    def reward(self, state):
        return self.context.zeros()
    def observe(self, state):
        return self.context.zeros(2)

class Child(First):
    pass

class Other(Task):
    reward, observe = First.reward, First.observe
"""


@pytest.fixture(autouse=True)
def mine(monkeypatch):
    Path("my_weights.py").write_text(MINE)
    monkeypatch.syspath_prepend(Path.cwd())


def started(policy, *overrides):
    """The checkpoint of a run that has not yet trained, and its first observations."""
    experiment = experiment_of(f"initial_weights={policy}", "num_envs=4", *overrides)
    with make_trainer(experiment) as trainer:
        return trainer.checkpoint([], None), trainer.env.observation


def first_layer(checkpoint, network="actor"):
    names = getattr(checkpoint.inputs, f"{network}_names")
    return dict(zip(names, getattr(checkpoint, network)["layers.0.weight"].T))


@pytest.mark.parametrize(
    "change",
    [
        "empty_styles=[free]",
        "actor_history=3",
        "task=my_weights.Sees",
        "observations.critic=[contacts]",
    ],
)
def test_with_more_inputs_the_policy_acts_as_before(change):
    quadruped = ["character=quadruped", "motion=quadruped_trot", "task=velocity"]
    new, observation = started("quadruped_velocity", *quadruped, change)
    old = amp_isaac.load_policy("quadruped_velocity")
    columns = [new.inputs.actor_names.index(name) for name in old.input_names]
    assert_close(new.load_actor()(observation), old(observation[:, columns]))
    before = first_layer(load_checkpoint(find_checkpoint("quadruped_velocity")), "critic")
    after = first_layer(new, "critic")
    assert len(after) > len(before)
    assert all(torch.equal(x, before.get(name, 0 * x)) for name, x in after.items())


def test_the_way_to_go_carries_over_between_tasks():
    old = first_layer(load_checkpoint(find_checkpoint("humanoid_heading")))
    strike = first_layer(started("humanoid_heading", "task=strike")[0])
    assert torch.equal(strike["way (left)"], old["direction (left)"])
    assert torch.equal(strike["distance [m]"], old["speed [m/s]"])
    assert not strike["reach (up)"].any()
    velocity = first_layer(started("humanoid_heading", "task=velocity")[0])
    assert not velocity["command (left) [m/s]"].any()


@pytest.mark.parametrize(("task", "carries"), [("First", True), ("Child", True), ("Other", False)])
def test_goals_without_names_carry_over_only_within_a_family(task, carries):
    first, _ = started("humanoid_walk", "task=my_weights.First")
    first.actor["layers.0.weight"].fill_(1)
    first.save(Path("first.pth"))
    new, _ = started("first.pth", f"task=my_weights.{task}")
    assert first_layer(new)["goal 1"].all() == carries


def test_an_onboard_actor_takes_the_weights_of_what_it_measures():
    old = first_layer(load_checkpoint(find_checkpoint("humanoid_walk")))
    new = first_layer(started("humanoid_walk", "actor_inputs=onboard")[0])
    assert "root height [m]" not in new
    assert torch.equal(new["left knee angle [rad]"], old["left knee angle [rad]"])


@pytest.mark.parametrize("key", ["damping_factor", "train.hidden", "wandb_group"])
def test_nothing_in_a_checkpoint_is_interpolated(monkeypatch, cli, refusal, key):
    monkeypatch.setenv("SECRET", "0.123")
    walk, text = load_checkpoint(find_checkpoint("humanoid_walk")), "${oc.env:SECRET}"
    replace(walk, settings={**walk.settings, key: text}).save(Path("theirs.pth"))
    if key == "wandb_group":
        assert load_checkpoint(Path("theirs.pth")).settings[key] == text
    else:
        message = refusal("train", "--headless", "initial_weights=theirs.pth")
        assert text in message and "0.123" not in message

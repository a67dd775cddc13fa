"""Reward and observation terms, the actor's history, and a user's own of each."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import onnxruntime
import pytest
import torch
from helpers import SMALL, make_env, rows
from torch.testing import assert_close

from amp_isaac.config.names import builtin_rewards, builtin_tasks
from amp_isaac.env import rewards
from amp_isaac.env.observations import TERMS
from amp_isaac.motion.features import joint_features

MINE = """
def upright(step):
    return step.features[:, 0] * 0 + 0.25

def change(step):
    return step.action - step.previous_action

def heights(step):
    return step.state.body_pos[:, :2, 2]
"""


@pytest.fixture
def mine(monkeypatch):
    Path("my_terms.py").write_text(MINE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("my_terms", None)


@pytest.fixture
def step(humanoid):
    """A step of 1/50 s in which nothing has moved, in the standing pose."""
    env = make_env(humanoid, task="velocity", control_hz=50)
    still = env._step(env._action, env.engine.state.body_pos.clone())
    features = torch.zeros_like(still.features)
    joint_features(features, 28)[0][:] = humanoid.standing
    return replace(still, features=features, previous_features=features.clone())


def test_action_rate_by_hand(step):
    moved = replace(step, action=step.previous_action + 0.1)
    assert_close(rewards.action_rate(moved), torch.full((4,), 28 * 0.01))


def test_joint_acceleration_by_hand(step):
    step.joint_vel[0, :2] = 0.5
    assert rewards.joint_acceleration(step).tolist() == pytest.approx([2 * 25**2, 0, 0, 0])


def test_joint_limits_by_hand(step):
    low, high = step.character.joint_range.T
    step.joint_pos[:] = (low + high) / 2
    step.joint_pos[0, 0], step.joint_pos[1, 0], step.joint_pos[2, 1] = high[0], low[0] - 0.1, 99
    margin = float(high[0] - low[0]) / 20
    step.character.joint_range[1] = torch.tensor([-torch.inf, torch.inf])
    assert rewards.joint_limits(step).tolist() == pytest.approx([margin, margin + 0.1, 0, 0])


def test_torque_and_energy_by_hand(step):
    step.state.joint_torque[0, :, 3] = torch.tensor([10.0, -40.0, 10.0])
    step.joint_pos[0, 3] -= 0.04  # at 2 rad/s
    assert rewards.torque(step).tolist() == [600, 0, 0, 0]
    assert rewards.energy(step).tolist() == pytest.approx([40, 0, 0, 0])


def test_foot_slip_by_hand(step):
    step.state.body_pos[:3] += torch.tensor([0.006, 0.008, 1])  # at 0.5 m/s along the ground
    step.state.ground_force[0] = 100
    step.state.ground_force[1, step.character.roles["foot"][0]] = 100
    assert rewards.foot_slip(step).tolist() == pytest.approx([0.5, 0.25, 0, 0], abs=1e-4)


def test_stand_still_by_hand(step):
    step.joint_pos[:3, :2] += 0.2
    step.goal.copy_(torch.tensor([[0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0.0]]))
    assert rewards.stand_still(step).tolist() == pytest.approx([0.4, 0, 0, 0])
    step.joint_vel.zero_()[:3, :2] = -0.3
    assert rewards.fidgeting(step).tolist() == pytest.approx([0.6, 0, 0, 0])


def test_an_episode_begins_with_its_joint_angles_as_the_previous_action(humanoid):
    env = make_env(humanoid, episode_seconds=1 / 30, rewards={"action_rate": -1})
    for _ in range(3):
        _, transition = env.step(env.engine.state.coordinates.joint_pos + 0.1)
        assert_close(transition.rewards["action_rate"], torch.full((4,), 0.28))


def test_every_term_is_logged_and_weighted_into_the_total(cli, few_episodes, mine):
    weights = {name: -(10.0 ** -(2 + i)) for i, name in enumerate(builtin_rewards())}
    weights["my_terms.upright"] = 2
    typed = [f"rewards.{name}={weight}" for name, weight in weights.items()]
    # Wild actions reach the joints' limits, and without ease some commands are to stand.
    wild = ["train.action_noise=[1,1]", "train.ease_until=0"]
    cli(*SMALL, "task=velocity", "num_envs=64", *wild, *typed)
    row = rows("runs/walk")[-1]
    assert len(weights) == 9
    assert [name for name in weights if not row[f"reward/{name}"] > 0] == []
    assert row["reward/my_terms.upright"] == 0.25
    total = sum(w * row[f"reward/{n}"] for n, w in {**weights, "task": 0.3, "style": 0.7}.items())
    assert row["reward/total"] == pytest.approx(total, rel=1e-4)


def test_by_default_there_is_no_term(cli, few_episodes):
    cli(*SMALL)
    names = {name for name in rows("runs/walk")[-1] if name.startswith("reward/")}
    assert names == {"reward/task", "reward/style", "reward/total"}


def test_a_checkpoint_imports_a_users_terms_only_when_they_are_named(cli, refusal, mine):
    named = ["rewards.my_terms.upright=2.0", "observations.critic=[my_terms.heights]"]
    cli(*SMALL, *named)
    del sys.modules["my_terms"]
    resume = ["train", "--headless", "checkpoint=runs/walk/nn/last.pth", "max_iterations=3"]
    assert refusal(*resume).endswith(f"add {named[1]} {named[0]}")
    assert "survival" in cli("eval", "runs/walk/nn/last.pth").out  # Only training needs these.
    assert "my_terms" not in sys.modules
    assert "afresh" not in cli(*resume, *named).err
    cli(*resume, "max_iterations=4", named[1], "rewards.my_terms.upright=null")
    assert "reward/my_terms.upright" not in rows("runs/walk")[-1]

    for_actor = "observations.actor=[my_terms.heights]"
    cli(*SMALL, for_actor, "experiment=sees")
    assert refusal("eval", "runs/sees/nn/last.pth").endswith(for_actor)
    cli("eval", "runs/sees/nn/last.pth", for_actor)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("rewards.my_terms.heights=1", "has the shape (2, 2), not [envs]"),
        ("observations.actor=[my_terms.upright]", "has the shape (2,), not [envs, any]"),
    ],
)
def test_a_term_of_the_wrong_shape_is_refused(refusal, few_episodes, mine, setting, message):
    assert message in refusal(*SMALL, setting)


@pytest.mark.parametrize("task", builtin_tasks())
def test_every_input_has_a_name_of_its_own(humanoid, task):
    terms = {"actor": list(TERMS)[:1] + list(TERMS)[2:], "critic": ["features", "contacts"]}
    env = make_env(humanoid, task=task, actor_history=2, observations=terms)
    names = env.inputs.critic_names
    assert len(set(names)) == len(names) == env.observation.shape[1] + env.privileged.shape[1]
    assert len(env.inputs.actor_names) == env.observation.shape[1]


def test_a_critics_term_is_of_the_step_that_was_taken(humanoid, mine):
    env = make_env(humanoid, observations={"critic": ["my_terms.change"]})
    env.step(env.engine.state.coordinates.joint_pos + 0.1)
    assert_close(env.privileged, torch.full((4, 28), 0.1))


def test_the_history_is_oldest_first_and_never_spans_a_reset(humanoid):
    env = make_env(humanoid, task="heading", actor_history=3, episode_seconds=4 / 30)
    ages = [", 2 steps ago", ", 1 step ago", ""]
    columns = [env.inputs.actor_names.index(f"root height [m]{age}") for age in ages]
    observation = env.reset()
    heights = [observation[:, columns[-1]]] * 3
    for _ in range(9):
        assert torch.equal(observation[:, columns], torch.stack(heights[-3:], 1))
        observation, transition = env.step(torch.zeros(4, 28))
        heights.append(transition.window[:, -1, 0])
        assert torch.equal(transition.observation[:, columns], torch.stack(heights[-3:], 1))
        if transition.done.all():
            heights = [env.engine.state.coordinates.root_pos[:, 2].clone()] * 3


def test_an_export_has_its_rate_and_the_name_of_every_input(cli, few_episodes, monkeypatch):
    Path("my_goal.py").write_text(
        "import torch\n"
        "from amp_isaac.tasks.heading import Heading\n"
        "class More(Heading):\n"
        "    def observe(self, state):\n"
        "        return torch.cat([super().observe(state), self.context.zeros(2)], -1)\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    cli(*SMALL, "control_hz=50", "actor_history=4", "task=my_goal.More")
    cli("export", "runs/walk/nn/best.pth", "-o", "walk.onnx", "task=my_goal.More")
    session = onnxruntime.InferenceSession("walk.onnx")
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    names = about["input_names"]
    assert (about["control_hz"], about["actor_history"]) == (50, 4)
    assert session.get_inputs()[0].shape[1] == len(names) == 4 * 78 + 5
    assert (names[0], names[3 * 78]) == ("root height [m], 3 steps ago", "root height [m]")
    assert names[-3:] == ["speed [m/s]", "goal 3", "goal 4"]
    assert about["task"] == {"name": "my_goal.More", "min_speed": 1.0, "max_speed": 5.0}

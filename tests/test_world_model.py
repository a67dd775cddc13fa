"""`learner=world_model`: its experience, its imagined steps and its runs."""

import sys
import types
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import (
    ENGINES,
    SMALL,
    assert_identical,
    collected,
    experiment_of,
    rows,
)
from torch.testing import assert_close

from amp_isaac.amp.objectives import least_squares_reward, sloped_least_squares_reward
from amp_isaac.character.kinematics import body_poses
from amp_isaac.config.names import builtin_rewards, builtin_tasks
from amp_isaac.engines.contract.rig import random_coordinates
from amp_isaac.env.environment import APPLIED, PHYSICS
from amp_isaac.learn.world_model.dynamics import Prediction
from amp_isaac.learn.world_model.experience import Experience
from amp_isaac.learn.world_model.imagination import Imagination
from amp_isaac.learn.world_model.policy_update import lambda_returns
from amp_isaac.motion.features import features, key_body_heights
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.run.trainer import make_trainer
from amp_isaac.tasks.velocity import joystick_velocity, velocity_reward

SIZES = ["hidden=[16]", "batch_size=8", "starts=4", "imagined_steps=3"]
LEARNER = ["learner=world_model", *(f"train.world_model.{size}" for size in SIZES)]
TINY = [*LEARNER, "num_envs=4", "num_threads=1"]


@pytest.fixture(autouse=True)
def short_warm_up(monkeypatch):
    monkeypatch.setattr("amp_isaac.learn.learners.world_model._WARM_UP", 1)


@pytest.fixture
def own_terms(monkeypatch):
    module = types.ModuleType("mine")
    module.bent = lambda step: step.joint_pos.square().sum(-1)
    module.high = lambda step: step.features[:, 0] > 0.8
    module.far = lambda step: step.state.coordinates.root_pos[:, 0]
    module.hands = lambda step: step.state.body_pos[:, 5]
    module.doubled_goal = lambda step: 2 * step.goal
    monkeypatch.setitem(sys.modules, "mine", module)


def test_the_lambda_return_by_hand():
    rewards, survival, values = (torch.tensor(x)[:, None] for x in ([1.0, 2], [1, 0.5], [4.0, 8]))
    last = 0.5 * (2 + 0.5 * 8)
    first = 1 + 0.5 * (0.25 * 4 + 0.75 * last)
    returns = lambda_returns(rewards, survival, values, discount=0.5, decay=0.75)
    assert_close(returns[:, 0], torch.tensor([first, last]))


def test_the_sloped_reward_is_the_papers_wherever_that_is_not_flat():
    scores = torch.linspace(-1, 3, 9)
    assert_close(sloped_least_squares_reward(scores), least_squares_reward(scores))
    assert sloped_least_squares_reward(torch.tensor([-2.0, -3.0])).tolist() == [-1, -2]


def test_the_heights_of_hands_and_feet_follow_from_the_features(humanoid):
    c = random_coordinates(humanoid, 8)
    keys = body_poses(humanoid, c.root_pos, c.root_quat, c.joint_pos)[0][:, humanoid.key_bodies]
    assert_close(key_body_heights(features(c, keys), 4), keys[..., 2])


def counting(capacity, steps, restart=(), broken=(), failed=()):
    """The experience of one world whose single feature counts up, and jumps by 100 at a restart."""
    experience, value = Experience(capacity, torch.device("cpu")), 0.0
    for step in range(steps):
        value += 100 * (step in restart)
        window = torch.tensor([value, value + 1]).view(1, 1, 2, 1)
        record = {"window": window, "failed": torch.tensor([[step in failed]])}
        record.update(
            dict.fromkeys(["state", "applied", "conditions", "rewards"], window[:, :, -1])
        )
        experience.store(record, torch.tensor([[step not in broken]]))
        value += 1
    return experience


@pytest.mark.parametrize("steps", [10, 12, 17])
def test_a_sequence_never_spans_a_restart_a_broken_step_or_the_rings_seam(steps):
    experience = counting(12, steps, restart=[6], broken=[8])
    drawn = experience.sequences(500, 2, torch.Generator())
    values, used = drawn["state"][..., 0].T, drawn["continues"][1:].T
    assert used[:, 0].all() and not used[:, 1].all()
    assert (values.diff()[used] == 1).all()
    assert 109 not in values[:, 0] and 109 not in values[:, 1:][used]


def test_imagining_starts_from_the_latest_steps_that_did_not_fail():
    starts = counting(12, 20, broken=[17], failed=[19]).starts(200, latest=5)
    assert starts["window"][:, -1, 0].unique().tolist() == [16, 17, 19]


class Replay:
    """A perfect model: it predicts the real steps of a record, one after another."""

    def __init__(self, record):
        self._steps = iter(zip(record["state"][1:], record["rewards"][1:]))

    def __call__(self, state, action, conditions):
        return Prediction(*next(self._steps))

    def rewards(self, outcome):
        return outcome

    def survival(self, outcome):
        return torch.ones(outcome.shape[:2])

    def torque_share(self, state, action):
        return action


@pytest.mark.parametrize(
    "settings",
    [
        "task=imitate train.prior.window=4 acrobatic=True",
        "task=velocity actor_inputs=onboard actor_history=3 randomisation.gains=[0.8,1.2] "
        + " ".join(f"rewards.{name}=-1" for name in builtin_rewards()),
        "task=heading motion=walk_or_zombie observations.critic=[contacts,mine.hands] "
        "observations.actor=[mine.hands,last_targets,mine.doubled_goal] actor_history=2 "
        "rewards.mine.bent=1 rewards.mine.high=1 rewards.mine.far=1",
    ],
)
def test_with_a_perfect_model_imagined_steps_are_the_real_ones(own_terms, settings):
    with make_trainer(experiment_of(*TINY, "train.horizon=3", *settings.split())) as trainer:
        parts = trainer.parts
        real, imagination = collected(parts, noise=0), Imagination(parts)
        assert not real.steps.done[:-1].any()
        record = imagination.record(real)
        start = {name: values[0] for name, values in record.items()}
        imagined = imagination.imagine(Replay(record), start, length=2, noise=0).rollout
        for name in ("observation", "privileged", "mean_action"):
            assert_close(getattr(imagined, name), getattr(real, name)[1:])
        for name in ("observation", "privileged", "window", "style"):
            later = map_later(getattr(real.steps, name))
            assert_close(getattr(imagined.steps, name), later)
        aids = {k: x for k, x in real.steps.aids.items() if k not in (APPLIED, PHYSICS)}
        assert_close(imagined.steps.aids, map_later(aids))
        steps = real.steps
        if "task=velocity" in settings:  # Features hold the velocity at a step's end, not its mean.
            error = joystick_velocity(steps.window[:, :, -1]) - record["goal"]
            steps = replace(steps, task_reward=velocity_reward(error))
        assert_close(parts.rewards(imagined.steps), map_later(parts.rewards(steps)))


def map_later(values):
    return {k: x[1:] for k, x in values.items()} if isinstance(values, dict) else values[1:]


def test_only_the_terms_without_a_formula_are_learned(own_terms):
    terms = ["action_rate", "joint_limits", "torque", "mine.bent", "mine.high", "mine.far"]
    settings = ["task=heading", "observations.critic=[contacts,last_targets]"]
    experiment = experiment_of(*TINY, *settings, *(f"rewards.{name}=-1" for name in terms))
    with make_trainer(experiment) as trainer:
        # The state has the goal and 15 contacts. The rewards are the task's, torque, high and far.
        assert Imagination(trainer.parts).sizes == (78, 78 + 3 + 15, 0, 4)


@pytest.mark.parametrize("task", builtin_tasks())
def test_it_trains_on_every_task(task):
    settings = [f"task={task}", "randomisation=robot", "actor_inputs=onboard", "actor_history=2"]
    with make_trainer(experiment_of(*TINY, *settings, "train.guide_weight=0")) as trainer:
        trainer.iterate()
        before = trainer.parts.actor.layers[0].weight.clone()
        figures = trainer.iterate()
        assert figures["world_model/fresh_error"] > 0
        assert not torch.equal(before, trainer.parts.actor.layers[0].weight)


@pytest.mark.parametrize("engine", ENGINES)
def test_it_trains_on_every_engine(cli, few_episodes, engine):
    cli(*SMALL, *LEARNER, f"engine={engine}")
    assert "world_model/fresh_error" in rows("runs/walk")[-1]
    assert "eval/survival" in rows("runs/walk")[-1]


def test_the_model_comes_to_predict_steps_that_it_has_not_seen():
    sizes = ["train.world_model.hidden=[64]", "train.world_model.batch_size=64", "num_envs=32"]
    with make_trainer(experiment_of(*TINY, *sizes)) as trainer:
        errors = [trainer.iterate()["world_model/fresh_error"] for _ in range(40)]
    assert errors[0] > 0.9
    assert errors[-1] < 0.6


@pytest.mark.parametrize("threads", [1, 2])
def test_one_seed_gives_one_result_and_a_resume_is_exact(cli, few_episodes, threads):
    run = [*SMALL, *LEARNER, "task=heading", "randomisation=robot", f"num_threads={threads}"]
    cli(*run, "experiment=whole", "max_iterations=5")
    cli(*run, "experiment=parts", "max_iterations=3")
    resume = ["checkpoint=runs/parts/nn/last.pth", "max_iterations=5", f"num_threads={threads}"]
    assert "afresh" not in cli("train", "--headless", *resume).err
    ends = (load_checkpoint(Path(f"runs/{name}/nn/last.pth")) for name in ("whole", "parts"))
    assert_identical(*([c.actor, c.critic, vars(c.training)] for c in ends))


def test_either_learner_starts_from_the_others_weights(cli, few_episodes):
    cli(*SMALL, *LEARNER, "experiment=first", "initial_weights=humanoid_walk", "max_iterations=1")
    assert rows("runs/first")[-1]["eval/survival"] == 1
    cli(*SMALL, "experiment=second", "initial_weights=runs/first/nn/best.pth")
    assert "ppo/kl" in rows("runs/second")[-1]


def test_its_defaults_give_way_to_the_users():
    default = experiment_of("learner=world_model").config
    assert (default.num_envs, default.max_samples) == (64, None)
    given = experiment_of("learner=world_model", "max_samples=1000", "num_envs=8").config
    assert (given.num_envs, given.max_iterations, given.max_samples) == (8, None, 1000)
    faster = experiment_of("learner=world_model", "control_hz=60").config.train
    assert faster.world_model.imagined_steps == 2 * default.train.world_model.imagined_steps


def test_a_resume_with_other_terms_fits_a_new_model_and_keeps_the_actor(cli, few_episodes):
    cli(*SMALL, *LEARNER, "rewards.energy=-1e-5")
    last = Path("runs/walk/nn/last.pth")
    before = load_checkpoint(last).training.actor["layers.0.weight"]
    changed = ["rewards.energy=null", "rewards.torque=-1e-5", "max_iterations=3", "num_threads=1"]
    printed = cli("train", "--headless", f"checkpoint={last}", *changed).err
    assert "The world model starts afresh" in printed
    assert torch.equal(load_checkpoint(last).training.actor["layers.0.weight"], before)

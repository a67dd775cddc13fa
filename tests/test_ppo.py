"""The default learner: rollouts, rewards, returns and rl-games' update."""

import pytest
import torch
from helpers import HEADING, SyncCounter, assert_identical, collected, iterate, make_env, make_parts
from torch.testing import assert_close

from amp_isaac.config.names import builtin_rewards
from amp_isaac.learn.learners import learner_names, make_learner
from amp_isaac.learn.muon import Muon
from amp_isaac.learn.networks import Actor
from amp_isaac.learn.overlap import SideBySide
from amp_isaac.motion.features import described_features
from amp_isaac.precision import MixedLayers


@pytest.fixture
def build(humanoid):
    def build(*overrides, **options):
        env = make_env(humanoid, task=HEADING, **options)
        parts = make_parts(env, "train.horizon=16", "train.early_termination_until=0", *overrides)
        return make_learner(parts), parts

    return build


def scored(learner, parts):
    """A rollout, with its total rewards and its returns as [steps, envs]."""
    rollout = collected(parts)
    rewards = parts.rewards(rollout.steps)["total"]
    return rollout, rewards, learner._update.returns(rollout, rewards)[1][..., 0]


def final_values(parts, steps):
    return parts.critic.value(steps.observation, steps.privileged)[..., 0].detach()


@pytest.mark.parametrize("name", learner_names())
def test_every_learner_trains_the_shared_actor_and_resumes(build, name):
    learner, parts = build(f"learner={name}")
    first, seen = learner.policy(), parts.env.observation
    figures = iterate(learner, parts, 0)
    assert {"reward/total", "episode/length"} <= set(figures)
    policy = learner.policy()
    assert not torch.equal(policy(seen), first(seen))
    assert torch.equal(policy(seen), Actor.from_weights(policy.state_dict())(seen))
    other, _ = build(f"learner={name}")
    other.load_state_dict(learner.state_dict())
    assert_close(other.state_dict(), learner.state_dict())


def test_without_rl_games_losses_nothing_moves_the_networks(build, monkeypatch):
    for name in ("actor_loss", "critic_loss"):
        zero = (lambda *a: 0 * a[1]) if name == "actor_loss" else (lambda *a: 0 * a[2])
        monkeypatch.setattr(f"rl_games.common.common_losses.{name}", zero)
    learner, parts = build("train.guide_weight=0")
    weights = [*parts.actor.parameters(), *parts.critic.parameters()]
    before = [weight.clone() for weight in weights]
    iterate(learner, parts, 0)
    assert all(map(torch.equal, before, weights))


def test_the_weighted_sum_comes_from_one_call_of_the_discriminator(build):
    (_, parts), calls = build(), []
    parts.priors[0].discriminator.register_forward_hook(lambda _, x, y: calls.append(len(y)))
    steps = collected(parts).steps
    total = parts.rewards(steps)["total"]
    assert calls == [16 * 4]
    style = parts.priors[0].reward(steps.window)
    assert style.std() > 0
    assert steps.task_reward.std() > 0
    assert_close(total, 0.3 * steps.task_reward + 0.7 * style)


def test_advantages_are_computed_from_the_weighted_sum(build):
    learner, parts = build("train.horizon=4", "train.gae_lambda=1", "train.discount=0.5")
    rollout, r, returns = scored(learner, parts)
    assert not rollout.steps.done.any()
    last = parts.critic.value(parts.env.observation, parts.env.privileged)[:, 0]
    assert_close(returns[0], r[0] + r[1] / 2 + r[2] / 4 + r[3] / 8 + last / 16)


def test_a_time_out_bootstraps_from_the_final_observation(build):
    learner, parts = build(episode_seconds=0.1)
    rollout, rewards, returns = scored(learner, parts)
    cut, final = rollout.steps.timed_out, final_values(parts, rollout.steps)
    assert cut[2].all()
    assert_close(returns[cut], rewards[cut] + 0.97 * final[cut])
    # Neither the value before the step nor that after the reset would have passed.
    values = parts.critic.value(rollout.observation, rollout.privileged)[..., 0]
    assert (final[2] - values[2]).abs().max() > 1e-3
    assert (final[2] - values[3]).abs().max() > 1e-3


def test_every_finish_of_a_task_bootstraps_however_many_a_rollout_has(build):
    learner, parts = build()
    parts.env.task.finished = lambda _: parts.env._age >= 2
    rollout, rewards, returns = scored(learner, parts)
    cut = rollout.steps.timed_out
    assert (cut.sum(0) == 8).all()
    assert_close(returns[cut], rewards[cut] + 0.97 * final_values(parts, rollout.steps)[cut])


def test_a_failure_has_no_future(build):
    rollout, rewards, returns = scored(*build(ground_bodies=[]))  # Even the feet may not touch.
    failed = rollout.steps.failed
    assert failed.sum() >= 4
    assert_close(returns[failed], rewards[failed])


def test_an_iteration_trains_all_three_networks_and_follows_the_noise_schedule(build):
    learner, parts = build()
    networks = [parts.actor.layers[-1], parts.critic.layers[-1], parts.priors[0].discriminator[1]]
    before = [layer.weight.clone() for layer in networks]
    figures = iterate(learner, parts, 0.5)
    assert not any(torch.equal(old, layer.weight) for old, layer in zip(before, networks))
    waiting = parts.collector.waiting
    assert (waiting.action - waiting.mean_action).std() == pytest.approx(0.115, rel=0.05)
    rates = [group["lr"] for group in learner._update.optimizer.param_groups]
    assert rates == pytest.approx([figures["ppo/learning_rate"], 3e-3])
    assert parts.actor.normalizer.count == 1 + 4  # once, not once an epoch


@pytest.mark.parametrize(("target", "factor"), [("1e-9", 1 / 1.5), ("1e3", 1.5)])
def test_the_actors_rate_adapts_once_an_iteration(build, target, factor):
    figures = iterate(*build(f"train.target_kl={target}"), 0)
    assert figures["ppo/learning_rate"] == pytest.approx(1e-3 * factor)


def test_minibatches_are_shuffled_in_each_epoch(build):
    (learner, parts), seen = build(), []
    step = learner._update.calc_gradients
    learner._update.calc_gradients = lambda batch: (seen.append(batch["returns"]), step(batch))
    iterate(learner, parts, 0)
    first, second = torch.cat(seen).chunk(2)
    assert not torch.equal(first, second)
    assert torch.equal(first.sort(0).values, second.sort(0).values)


def test_the_discriminator_sees_the_root_velocity_weighted(build, humanoid):
    prior = build()[1].priors[0]
    deviation = (prior.normalizer.variance + 1e-4).sqrt()
    names = [feature.name for feature in described_features(humanoid)]
    wanted = [2.0 if name.startswith("root velocity") else 1.0 for name in names]
    seen = prior.normalized(prior.normalizer.mean + deviation)
    assert seen.tolist() == pytest.approx(wanted, rel=1e-4)


def test_a_longer_window_reaches_the_discriminator(build):
    learner, parts = build("train.prior.window=5", window=5)
    iterate(learner, parts, 0)
    assert parts.priors[0].discriminator[1].in_features == 5 * 78


def test_an_iteration_reads_from_the_device_once(humanoid, monkeypatch):
    """With the GPU's preset and every term, on the engine that never waits."""
    pytest.importorskip("warp")
    terms = {f"rewards.{name}": -1e-6 for name in builtin_rewards()}
    options = {"episode_seconds": 0.1, "actor_history": 3, "observations.critic": ["contacts"]}
    env = make_env(humanoid, engine="mujoco_warp", task=HEADING, **options, **terms)
    parts = make_parts(env, "train=gpu", "train.follow_weight=[0.4,0.4]")
    learner = make_learner(parts)
    iterate(learner, parts, 0)  # It makes the optimisers' state.
    reads, tolist = [], torch.Tensor.tolist
    monkeypatch.setattr(torch.Tensor, "tolist", lambda x: reads.append(x.shape) or tolist(x))
    for name in ("numpy", "cpu"):
        monkeypatch.setattr(torch.Tensor, name, None)
    with SyncCounter() as counter:
        figures = iterate(learner, parts, 0)
    assert counter.syncs == []
    assert len(reads) == 1
    assert figures["ppo/guide_weight"] > 0
    assert figures["episode/length"] == 3


def test_the_mean_episode_length_counts_across_rollouts(build):
    run = build("train.horizon=4", "train.overlap=false", episode_seconds=0.2)
    assert [iterate(*run, 1)["episode/length"] for _ in range(4)] == [0, 6, 6, 6]


@pytest.mark.parametrize("mixed", ["true", "false"])
def test_learning_beside_the_physics_gives_what_taking_turns_does(build, mixed):
    weights = []
    for threads in (2, 1):
        torch.set_num_threads(1)
        torch.manual_seed(0)
        learner, parts = build(f"train.mixed_precision={mixed}")
        torch.set_num_threads(threads)
        learner._side_by_side = SideBySide()
        for _ in range(4):
            iterate(learner, parts, 0)
        assert torch.get_num_threads() == threads
        weights.append([x.state_dict() for x in (parts.actor, parts.critic, parts.priors[0])])
    assert_identical(*weights)


def test_an_error_in_the_learners_thread_reaches_the_caller():
    torch.set_num_threads(2)
    with pytest.raises(ZeroDivisionError):
        SideBySide()(lambda: None, lambda: 1 / 0)


@pytest.mark.parametrize("overlap", [True, False])
def test_samples_of_an_older_policy_are_weighted_by_the_ratio(build, overlap):
    learner, parts = build(f"train.overlap={overlap}", "train.actor_learning_rate=1e-2")
    iterate(learner, parts, 0)
    parts.collector.copy_actor()
    rollout = parts.collector.waiting or collected(parts)
    rewards = parts.rewards(rollout.steps)["total"]
    now, then = (
        torch.distributions.Normal(mean, 0.15).log_prob(rollout.action).sum(-1).flatten()
        for mean in (learner.policy()(rollout.observation), rollout.mean_action)
    )
    ratio = (now - then).exp()
    assert ((ratio - 1).abs().max() > 0.1) == overlap
    values, returns = learner._update.returns(rollout, rewards)
    advantages = (returns - values).flatten()
    wanted = (advantages - advantages.mean()) / advantages.std() * ratio.clamp(max=2)
    samples = learner._update.samples(rollout, rewards, None)
    assert_close(samples["advantages"], wanted, atol=1e-3, rtol=1e-3)


def test_acting_leaves_the_normaliser_alone(build):
    learner, parts = build()
    rollout = collected(parts)
    assert_close(rollout.mean_action, learner.policy()(rollout.observation))


def test_muon_evens_out_a_gradient_and_leaves_biases_to_adam():
    layer = torch.nn.Linear(16, 32)
    left, right = torch.linalg.qr(torch.randn(32, 16))[0], torch.linalg.qr(torch.randn(16, 16))[0]
    before = [parameter.detach().clone() for parameter in layer.parameters()]
    layer.weight.grad = left * torch.logspace(0, -1.3, 16) @ right
    layer.bias.grad = torch.full((32,), 7.0)
    Muon([{"params": list(layer.parameters()), "lr": 0.01}], torch.float32).step()
    step = left.T @ (before[0] - layer.weight.detach()) @ right.T / (0.01 * 0.2 * 32**0.5)
    assert_close(step, step.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < step.diag().min() < step.diag().max() < 1.3
    assert_close(before[1] - layer.bias.detach(), torch.full((32,), 0.01))


def test_mixed_precision_rounds_the_hidden_layers_only():
    layers, x = [torch.nn.Linear(8, 8), torch.nn.ELU(), torch.nn.Linear(8, 2)], torch.randn(64, 8)
    seen = []
    for layer in layers:
        layer.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    mixed = MixedLayers(*layers, hidden=2, dtype=torch.bfloat16)(x)
    assert seen == [torch.bfloat16, torch.bfloat16, torch.float32]
    assert_close(mixed, torch.nn.Sequential(*layers)(x), atol=0.02, rtol=0)

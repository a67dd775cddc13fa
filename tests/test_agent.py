"""The plugin, seen from inside rl-games."""

import pytest
import torch
from helpers import CPU, HEADING, make_env
from rl_games.algos_torch.a2c_continuous import A2CAgent
from torch.testing import assert_close

from amp_isaac.cli.compose import compose
from amp_isaac.env.features import described_features
from amp_isaac.rlgames.player import mean_policy
from amp_isaac.rlgames.plugin import make_agent, make_player


@pytest.fixture
def build(humanoid):
    def build(*overrides, **options):
        env = make_env(humanoid, task=HEADING, **options)
        return make_agent(env, env.reference, compose(overrides).train, 0.3, 0.7)

    return build


def roll_out(agent):
    """rl-games' batch, as [steps, envs], and the environment's own record of those steps."""
    env, transitions = agent.vec_env.env, []
    advance = env.advance
    env.advance = lambda actions: (transitions.append(advance(actions)), transitions[-1])[1]
    with torch.no_grad():
        batch = agent.play_steps()
    returns = batch["returns"].view(env.num_envs, -1).T
    fields = vars(transitions[0])
    return returns, {name: torch.stack([vars(t)[name] for t in transitions]) for name in fields}


def test_rl_games_computes_the_rollout_the_loss_and_the_update(build):
    agent = build()
    for method in ("play_steps", "train_epoch", "prepare_dataset", "calc_gradients", "calc_losses"):
        assert getattr(type(agent), method) is getattr(A2CAgent, method)


def test_the_weighted_sum_lands_in_the_buffer_from_one_call(build):
    agent, calls = build(), []
    agent.prior.discriminator.register_forward_hook(lambda _, x, y: calls.append(len(y)))
    _, steps = roll_out(agent)
    assert calls == [16 * 4]
    style = agent.prior.reward(steps["window"])
    assert style.std() > 0
    assert steps["task_reward"].std() > 0
    rewards = agent.experience_buffer.tensor_dict["rewards"][..., 0]
    assert_close(rewards, 0.3 * steps["task_reward"] + 0.7 * style)


def test_advantages_are_computed_from_the_weighted_sum(build):
    agent = build("train.horizon=4", "train.gae_lambda=1", "train.discount=0.5")
    returns, steps = roll_out(agent)
    assert not (steps["failed"] | steps["timed_out"]).any()
    r = 0.3 * steps["task_reward"] + 0.7 * agent.prior.reward(steps["window"])
    last = agent.get_values(agent.obs)[:, 0]
    assert_close(returns[0], r[0] + r[1] / 2 + r[2] / 4 + r[3] / 8 + last / 16)


def test_a_time_out_bootstraps_from_the_final_observation(build):
    agent = build(episode_seconds=0.1)
    returns, steps = roll_out(agent)
    cut, buffer = steps["timed_out"], agent.experience_buffer.tensor_dict
    assert cut[2].all()
    final_value = agent.get_values({"obs": steps["observation"][cut]})[:, 0]
    assert_close(returns[cut], buffer["rewards"][cut][:, 0] + 0.97 * final_value)
    # Neither the value before the step nor that after the restart would have passed.
    assert (final_value[:4] - buffer["values"][2, :, 0]).abs().max() > 1e-3
    assert (final_value[:4] - buffer["values"][3, :, 0]).abs().max() > 1e-3


def test_a_failure_has_no_future(build):
    agent = build(ground_bodies=[])  # even the feet may not touch
    returns, steps = roll_out(agent)
    failed = steps["failed"]
    assert failed.sum() >= 4
    assert_close(returns[failed], agent.experience_buffer.tensor_dict["rewards"][failed][:, 0])


def test_an_iteration_trains_all_three_networks_and_follows_the_noise_schedule(build):
    agent = build()
    network = agent.model.a2c_network
    weights = [network.mu.weight, network.value.weight, agent.prior.discriminator[1].weight]
    before = [weight.clone() for weight in weights]
    figures = agent.iterate(0.5)
    assert not any(torch.equal(old, new) for old, new in zip(before, weights))
    assert_close(network.sigma.exp(), torch.full((28,), 0.115))
    assert [group["lr"] for group in agent.optimizer.param_groups] == [
        figures["ppo/learning_rate"],
        1e-3,
    ]
    assert agent.model.running_mean_std.count == 1 + 64  # once, not once an epoch


@pytest.mark.parametrize(("target", "factor"), [("1e-9", 1 / 1.5), ("1e3", 1.5)])
def test_the_actors_rate_adapts_once_an_iteration(build, target, factor):
    figures = build(f"train.target_kl={target}").iterate(0)
    assert figures["ppo/learning_rate"] == pytest.approx(3e-4 * factor)


def test_minibatches_are_shuffled_in_each_epoch(build):
    agent = build()
    agent.iterate(0)
    first, second = (torch.cat([batch["returns"] for batch in agent.dataset]) for _ in range(2))
    assert not torch.equal(first, second)
    assert torch.equal(first.sort(0).values, second.sort(0).values)


def test_the_discriminator_sees_the_root_velocity_weighted(build, humanoid):
    normalizer = build().prior.normalizer
    one_deviation = normalizer(normalizer.mean + (normalizer.variance + 1e-4).sqrt())
    names = [feature.name for feature in described_features(humanoid)]
    wanted = [2.0 if name.startswith("root velocity") else 1.0 for name in names]
    assert one_deviation.tolist() == pytest.approx(wanted, rel=1e-4)


def test_a_longer_window_reaches_the_discriminator(build):
    agent = build("train.prior.window=5", window=5)
    agent.iterate(0)
    assert agent.prior.discriminator[1].in_features == 5 * 78


def test_the_player_acts_as_the_agent_does(build):
    agent = build()
    agent.iterate(0)
    player = make_player(agent.vec_env.env, agent.settings, CPU)
    policy, observation = player.policy(agent.model.state_dict()), agent.obs["obs"]
    assert_close(policy(observation), agent.get_action_values(agent.obs)["mus"])
    assert_close(policy(observation), mean_policy(agent.model)(observation))

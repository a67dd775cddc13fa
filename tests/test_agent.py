"""The plugin, seen from inside rl-games."""

import pytest
import torch
from helpers import CPU, HEADING, SyncCounter, assert_identical, make_env
from rl_games.algos_torch.a2c_continuous import A2CAgent
from torch.testing import assert_close

from amp_isaac.cli.compose import compose
from amp_isaac.env.features import described_features
from amp_isaac.env.guide import guide_targets, nearest
from amp_isaac.precision import MixedLayers
from amp_isaac.rlgames.muon import Muon
from amp_isaac.rlgames.overlap import SideBySide
from amp_isaac.rlgames.player import mean_policy
from amp_isaac.rlgames.plugin import make_agent, make_player


@pytest.fixture
def build(humanoid):
    def build(*overrides, **options):
        env = make_env(humanoid, task=HEADING, **options)
        train = compose(["train.horizon=16", "train.mixed_precision=false", *overrides]).train
        return make_agent(env, env.reference, train, 0.3, 0.7)

    return build


def roll_out(agent):
    """The batch's returns, as [steps, envs], and the environment's own record of those steps."""
    env, transitions = agent.vec_env.env, []
    advance = env.advance
    env.advance = lambda actions: (transitions.append(advance(actions)), transitions[-1])[1]
    agent.collector.collect(0.15)
    agent.experience_buffer.tensor_dict.update(agent.collector.take())
    agent.set_eval()
    with torch.no_grad():
        batch = agent.play_steps()
    returns = batch["returns"].view(-1, env.num_envs)
    fields = vars(transitions[0])
    return returns, {name: torch.stack([vars(t)[name] for t in transitions]) for name in fields}


def test_rl_games_computes_the_advantages_the_loss_and_the_update(build):
    agent = build()
    for method in ("discount_values", "train_epoch", "calc_gradients"):
        assert getattr(type(agent), method) is getattr(A2CAgent, method)


def test_the_weighted_sum_lands_in_the_buffer_from_one_call(build):
    agent, calls = build(), []
    agent.priors[0].discriminator.register_forward_hook(lambda _, x, y: calls.append(len(y)))
    _, steps = roll_out(agent)
    assert calls == [16 * 4]
    style = agent.priors[0].reward(steps["window"])
    assert style.std() > 0
    assert steps["task_reward"].std() > 0
    rewards = agent.experience_buffer.tensor_dict["rewards"][..., 0]
    assert_close(rewards, 0.3 * steps["task_reward"] + 0.7 * style)


def test_advantages_are_computed_from_the_weighted_sum(build):
    agent = build("train.horizon=4", "train.gae_lambda=1", "train.discount=0.5")
    returns, steps = roll_out(agent)
    assert not (steps["failed"] | steps["timed_out"]).any()
    r = 0.3 * steps["task_reward"] + 0.7 * agent.priors[0].reward(steps["window"])
    last = agent.get_values({"obs": agent.collector.observation})[:, 0]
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
    weights = [network.mu.weight, network.value.weight, agent.priors[0].discriminator[1].weight]
    before = [weight.clone() for weight in weights]
    figures = agent.iterate(0.5)
    assert not any(torch.equal(old, new) for old, new in zip(before, weights))
    assert_close(network.sigma.exp(), torch.full((28,), 0.115))
    assert [group["lr"] for group in agent.optimizer.param_groups] == [
        figures["ppo/learning_rate"],
        3e-3,
    ]
    assert agent.model.running_mean_std.count == 1 + 4  # once, not once an epoch


@pytest.mark.parametrize(("target", "factor"), [("1e-9", 1 / 1.5), ("1e3", 1.5)])
def test_the_actors_rate_adapts_once_an_iteration(build, target, factor):
    figures = build(f"train.target_kl={target}").iterate(0)
    assert figures["ppo/learning_rate"] == pytest.approx(1e-3 * factor)


def test_minibatches_are_shuffled_in_each_epoch(build):
    agent = build()
    agent.iterate(0)
    first, second = (torch.cat([batch["returns"] for batch in agent.dataset]) for _ in range(2))
    assert not torch.equal(first, second)
    assert torch.equal(first.sort(0).values, second.sort(0).values)


def test_the_discriminator_sees_the_root_velocity_weighted(build, humanoid):
    normalizer = build().priors[0].normalizer
    one_deviation = normalizer(normalizer.mean + (normalizer.variance + 1e-4).sqrt())
    names = [feature.name for feature in described_features(humanoid)]
    wanted = [2.0 if name.startswith("root velocity") else 1.0 for name in names]
    assert one_deviation.tolist() == pytest.approx(wanted, rel=1e-4)


def test_a_longer_window_reaches_the_discriminator(build):
    agent = build("train.prior.window=5", window=5)
    agent.iterate(0)
    assert agent.priors[0].discriminator[1].in_features == 5 * 78


def test_the_player_acts_as_the_agent_does(build):
    agent = build()
    agent.iterate(0)
    player = make_player(agent.vec_env.env, agent.settings, CPU)
    policy, observation = player.policy(agent.model.state_dict()), agent.collector.observation
    assert_close(policy(observation), agent.get_action_values({"obs": observation})["mus"])
    assert_close(policy(observation), mean_policy(agent.model)(observation))


def test_an_iteration_reads_from_the_device_once(humanoid, monkeypatch):
    """With the GPU's preset, on the engine that never waits."""
    pytest.importorskip("warp")
    env = make_env(humanoid, engine="mujoco_warp", task=HEADING, episode_seconds=0.1)
    agent = make_agent(env, env.reference, compose(["train=gpu"]).train, 0.5, 0.5)
    agent.iterate(0)  # makes the optimisers' state
    reads, tolist = [], torch.Tensor.tolist
    monkeypatch.setattr(torch.Tensor, "tolist", lambda x: reads.append(x.shape) or tolist(x))
    for name in ("numpy", "cpu"):
        monkeypatch.setattr(torch.Tensor, name, None)
    with SyncCounter() as counter:
        figures = agent.iterate(0)
    assert counter.syncs == []
    assert len(reads) == 1
    assert figures["ppo/guide_weight"] > 0
    assert figures["episode/length"] == 3


def test_the_mean_episode_length_counts_across_rollouts(build):
    agent = build("train.horizon=4", "train.overlap=false", episode_seconds=0.2)
    lengths = [agent.iterate(1)["episode/length"] for _ in range(4)]
    assert lengths == [0, 6, 6, 6]


@pytest.mark.parametrize("mixed", ["true", "false"])
def test_learning_beside_the_physics_gives_what_taking_turns_does(build, mixed):
    weights = []
    for threads in (2, 1):
        torch.set_num_threads(1)
        torch.manual_seed(0)
        agent = build(f"train.mixed_precision={mixed}")
        torch.set_num_threads(threads)
        agent._side_by_side = SideBySide()
        for _ in range(4):
            agent.iterate(0)
        assert torch.get_num_threads() == threads
        weights.append([agent.model.state_dict(), agent.priors[0].state_dict()])
    assert_identical(*weights)


def test_an_error_in_the_learners_thread_reaches_the_caller():
    torch.set_num_threads(2)
    with pytest.raises(ZeroDivisionError):
        SideBySide()(lambda: None, lambda: 1 / 0)


@pytest.mark.parametrize("overlap", [True, False])
def test_samples_of_an_older_policy_are_weighted_by_the_ratio(build, overlap):
    agent, batches = build(f"train.overlap={overlap}", "train.actor_learning_rate=1e-2"), []
    prepare = agent.prepare_dataset
    agent.prepare_dataset = lambda batch: (batches.append(batch), prepare(batch))
    for _ in range(2):
        agent.iterate(0)
    batch, drawn = batches[1], agent.experience_buffer.tensor_dict["mus"].flatten(0, 1)
    now, then = (
        torch.distributions.Normal(mean, 0.15).log_prob(batch["actions"]).sum(-1)
        for mean in (batch["mus"], drawn)
    )
    ratio = (now - then).exp()
    assert ((ratio - 1).abs().max() > 0.1) == overlap
    advantages = (batch["returns"] - batch["values"])[:, 0]
    wanted = (advantages - advantages.mean()) / advantages.std() * ratio.clamp(max=2)
    assert_close(agent.dataset.values_dict["advantages"], wanted, atol=1e-3, rtol=1e-3)


def test_acting_leaves_the_normaliser_alone(build):
    agent = build()
    agent.collector.collect(0.1)
    rollout = agent.collector.take()
    agent.set_eval()
    assert_close(rollout["mus"], mean_policy(agent.model)(rollout["obses"]))


def test_the_guide_fades_out_and_falls_then_run_their_course(build):
    agent = build()
    for progress, weight in ((0, 1), (0.3, 0.5), (0.6, 0), (1, 0)):
        assert agent.iterate(progress)["ppo/guide_weight"] == pytest.approx(weight)
        assert agent.vec_env.env.ends_falls_early == (weight > 0)
        assert ("guide" in agent.dataset.values_dict) == (weight > 0)


def test_a_kept_share_of_the_guide_stays_and_the_rest_of_the_help_ends(build):
    agent = build("train.guide_weight=2", "train.guide_kept=0.25")
    for progress, weight in ((0, 2), (0.3, 1), (0.6, 0.5), (1, 0.5)):
        assert agent.iterate(progress)["ppo/guide_weight"] == pytest.approx(weight)
        assert "guide" in agent.dataset.values_dict
    assert not agent.vec_env.env.ends_falls_early and agent.vec_env.env.task.ease == 0


def test_the_guide_goes_on_as_the_nearest_window_does(humanoid):
    windows = torch.randn(20, 2, 78)
    states = windows[[7, 3], 0] + 0.1 * torch.randn(2, 78)
    assert nearest(states, windows[:, 0]).tolist() == [7, 3]
    wanted = windows[:, 1, 22:50] + 0.1 * windows[:, 1, 50:]
    assert_close(guide_targets(humanoid, windows[:, 1]), wanted)


def test_the_guide_draws_the_actor_to_its_targets(build):
    def gap(weight):
        torch.manual_seed(0)
        agent = build(f"train.guide_weight={weight}", "train.epochs=30", "train.clip=1e-3")
        agent.iterate(0)
        data = agent.dataset.values_dict
        return (mean_policy(agent.model)(data["obs"]) - data["guide"]).square().mean()

    assert gap(1e3) < 0.5 * gap(1e-9)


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

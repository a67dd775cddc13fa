"""The paper's equations, against values worked out by hand."""

import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from amp_isaac.amp import objectives
from amp_isaac.amp.prior import Prior
from amp_isaac.amp.replay import ReplayBuffer
from amp_isaac.config.schema import PriorConfig
from amp_isaac.normalizer import Normalizer


def make_prior(sample=lambda n: torch.randn(n, 2, 1), **changes):
    settings = {
        "objective": "least_squares",
        "window": 2,
        "hidden": [32],
        "learning_rate": 1e-2,
        "steps": 4,
        "batch_size": 64,
        "replay_size": 1000,
        "gradient_penalty": None,
    }
    return Prior(PriorConfig(**{**settings, **changes}, root_velocity_weight=1), sample)


def test_least_squares_loss():
    loss = objectives.least_squares_loss(tensor([1.0, 0.0]), tensor([-1.0, 1.0, 0.0]))
    assert loss.item() == pytest.approx((0 + 1) / 2 + (0 + 4 + 1) / 3)


def test_least_squares_reward_is_bounded():
    reward = objectives.least_squares_reward(tensor([-5.0, -1.0, 0.0, 0.5, 1.0, 2.0, 4.0]))
    assert_close(reward, tensor([0, 0, 0.75, 0.9375, 1, 0.75, 0]))


def test_cross_entropy_loss():
    loss = objectives.cross_entropy_loss(tensor([math.log(3)]), tensor([0.0, math.log(3)]))
    assert loss.item() == pytest.approx(-math.log(0.75) - (math.log(0.5) + math.log(0.25)) / 2)


def test_cross_entropy_reward_is_capped():
    reward = objectives.cross_entropy_reward(tensor([0.0, math.log(3), 50.0]))
    assert_close(reward, tensor([2 * math.log(2), 2 * math.log(4), 2 * math.log(1e4)]))


def test_the_whole_loss_penalises_normalised_reference_features_only():
    class Quadratic(torch.nn.Module):
        def forward(self, x):
            return x.square().flatten(1).sum(-1) / 2  # its gradient is x

    prior = make_prior()
    prior.discriminator = Quadratic()
    prior.normalizer.mean.fill_(1)
    prior.normalizer.variance.fill_(4)
    reference = tensor([[[3.0], [5.0]]])  # normalised (1, 2): score 2.5, squared gradient 5
    policy = tensor([[[1.0], [7.0]]])  # normalised (0, 3): score 4.5
    loss, figures = prior.loss(reference, policy, penalty_weight=10)
    assert figures["gradient_penalty"].item() == pytest.approx(5, rel=1e-3)
    assert loss.item() == pytest.approx(1.5**2 + 5.5**2 + 10 / 2 * 5, rel=1e-3)


def test_the_penalty_trains_the_weights():
    weights, inputs = tensor([3.0, 4.0], requires_grad=True), torch.ones(5, 2, requires_grad=True)
    objectives.gradient_penalty(inputs @ weights, inputs).backward()
    assert_close(weights.grad, tensor([6.0, 8.0]))


def test_the_penalty_weight_falls_geometrically():
    weights = [make_prior().penalty_weight(progress) for progress in (0, 0.5, 1)]
    assert weights == pytest.approx([1000, 100, 10])
    assert make_prior(gradient_penalty=[8, 2]).penalty_weight(0.5) == pytest.approx(4)


def test_the_normalizer_holds_the_statistics_of_all_it_has_seen():
    normalizer, data = (
        Normalizer(3, count=0),
        torch.randn(100, 2, 3) * torch.arange(100.0)[:, None, None] + 7,
    )
    for part in data.split([1, 30, 69]):
        normalizer.update(part)
    assert_close(normalizer.mean, data.mean((0, 1)), atol=1e-4, rtol=1e-4)
    assert_close(normalizer.variance, data.var((0, 1), unbiased=False), atol=0, rtol=1e-4)


def test_scoring_leaves_the_statistics_frozen():
    prior, windows = make_prior(), torch.randn(3, 5, 2, 1) + 4
    first = prior.reward(windows)
    assert first.shape == (3, 5)
    assert torch.equal(first, prior.reward(windows))


def test_the_replay_buffer_keeps_the_newest():
    replay = ReplayBuffer(4, (), torch.device("cpu"))
    replay.store(tensor([1.0, 2.0]))
    assert set(replay.sample(200).tolist()) == {1, 2}
    replay.store(tensor([3.0, 4.0, 5.0]))
    assert set(replay.sample(200).tolist()) == {2, 3, 4, 5}
    replay.store(torch.arange(10.0, 20.0))
    assert set(replay.sample(200).tolist()) == {16, 17, 18, 19}


def test_an_update_mixes_fresh_and_replayed_windows(monkeypatch):
    prior, batches = make_prior(), []
    prior.update(torch.full((4, 8, 2, 1), 1.0), 0)
    loss = prior.loss
    monkeypatch.setattr(prior, "loss", lambda r, p, w: (batches.append(p), loss(r, p, w))[1])
    prior.update(torch.full((4, 8, 2, 1), 2.0), 0)
    assert all((batch[:32] == 2).all() and (batch[32:] == 1).any() for batch in batches)


@pytest.mark.parametrize("objective", objectives.OBJECTIVES)
def test_the_reward_comes_to_favour_the_reference(objective):
    prior = make_prior(lambda n: 0.3 * torch.randn(n, 2, 1) + 1, objective=objective)
    for _ in range(30):
        prior.update(0.3 * torch.randn(4, 16, 2, 1) - 1, progress=1)
    near, far = prior.reward(torch.ones(1, 2, 1)), prior.reward(-torch.ones(1, 2, 1))
    assert near > far + 0.5

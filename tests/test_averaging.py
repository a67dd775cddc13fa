"""The policy that a run evaluates and saves is a moving average of its actor."""

import torch
from helpers import assert_identical, experiment_of
from torch.testing import assert_close

from amp_isaac.learn.averaging import AveragedActor
from amp_isaac.learn.networks import Actor
from amp_isaac.run.trainer import make_trainer


def test_it_is_the_plain_mean_at_first_and_then_forgets():
    actor = Actor(1, [], torch.zeros(1), torch.tensor([[-99.0, 99.0]]))
    average, seen = AveragedActor(actor, span=2), []
    for iteration, bias in enumerate([4.0, 8.0, 2.0], 1):
        actor.layers[0].bias.data.fill_(bias)
        average.update(iteration)
        seen.append(average.policy()(torch.zeros(1)))
    assert_close(torch.cat(seen), torch.tensor([4.0, 6.0, 4.0]))


def test_a_checkpoint_plays_the_average_and_resumes_the_actor():
    with make_trainer(experiment_of("num_envs=2", "num_threads=1")) as trainer:
        outputs = []
        for _ in range(2):
            trainer.iterate()
            outputs.append(trainer.parts.actor.layers[-1].weight.detach().clone())
        saved = trainer.checkpoint([], None)
        assert_identical(saved.actor, trainer.learner.policy().state_dict())
    assert not torch.equal(*outputs)
    assert_close(saved.actor["layers.4.weight"], sum(outputs) / 2)
    assert torch.equal(saved.training.actor["layers.4.weight"], outputs[1])

"""The defaults for an acrobatic clip. The gallery shows what they learn."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import CPU, experiment_of, sway_clip

from amp_isaac import rotations
from amp_isaac.mocap.formats import native
from amp_isaac.motion.library import MotionLibrary
from amp_isaac.run.trainer import make_trainer


@pytest.fixture
def flip(humanoid, tmp_path):
    clip = sway_clip(humanoid, speed=0)
    turns = torch.linspace(0, math.tau, len(clip.root_pos))[:, None] * torch.tensor([0, 1, 0])
    native.write(
        tmp_path / "flip.npz",
        replace(clip, root_quat=rotations.from_rotation_vector(turns)),
        humanoid,
    )
    return ["motion=flip.npz", "sim_device=cpu"]


def test_an_acrobatic_clip_changes_only_what_the_user_left(flip):
    experiment = experiment_of(*flip, "task=imitate", "max_samples=9000", "train.guide_until=0.6")
    config = experiment.config
    assert (config.damping_factor, config.train.follow_weight) == (0.3, [0.8, 0.5])
    assert (config.max_samples, config.max_iterations, config.train.guide_until) == (
        9000,
        None,
        0.6,
    )
    with make_trainer(experiment) as trainer:
        training, evaluation = trainer.env, trainer.eval_env
        assert "clip_following" in set(training.state_dict()) - set(evaluation.state_dict())
        assert training.observation.shape[1] == 78, "there is no phase input"
        assert torch.allclose(evaluation.character.damping, 0.3 * experiment.character.damping)


@pytest.mark.parametrize("source", ["recipe=mine.yaml", "initial_weights=humanoid_walk"])
def test_a_recipe_or_weights_that_state_a_default_value_keep_it(flip, source):
    Path("mine.yaml").write_text("damping_factor: 1.0")
    config = experiment_of(*flip, source).config
    assert (config.damping_factor, config.train.follow_weight) == (1, [0.8, 0.5])


@pytest.mark.parametrize("setting", ["motion=walk", "acrobatic=False", "task=heading"])
def test_other_runs_keep_the_plain_defaults(flip, setting):
    config = experiment_of(*flip, setting).config
    assert (config.damping_factor, config.train.follow_weight) == (1, None)


@pytest.mark.parametrize(("typed", "factor"), [([], 0.3), (["damping_factor=0.5"], 0.5)])
def test_initial_weights_bring_the_damping_that_they_were_trained_with(typed, factor):
    assert (
        experiment_of("initial_weights=humanoid_backflip", *typed).config.damping_factor == factor
    )


def test_bench_times_what_training_would_run(cli, flip, monkeypatch):
    monkeypatch.setattr(
        "amp_isaac.run.bench.bench", lambda experiment: {"hz": experiment.config.engine.physics_hz}
    )
    assert cli("bench", *flip).out.split() == [
        "hz",
        str(experiment_of(*flip).config.engine.physics_hz),
    ]
    assert cli("bench", *flip).out != cli("bench").out


def test_later_rows_go_round_a_loop_and_stop_at_an_end(humanoid):
    library = MotionLibrary([sway_clip(humanoid, loop=x) for x in (True, False)], 2, 30, CPU)
    later, times, loops = library.later(6), library.times, library.clip_of_row == 0
    assert torch.equal(library.clip_of_row[later], library.clip_of_row)
    wanted = torch.where(loops, (times + 0.05 + 1e-9) % 2, (times + 0.05).clamp(max=2))
    assert torch.allclose(times[later], wanted, atol=1e-6)

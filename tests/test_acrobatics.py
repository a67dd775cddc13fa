"""The defaults for an acrobatic clip, and the follower. The gallery shows what they learn."""

import math
from dataclasses import replace

import pytest
import torch
from helpers import CPU, make_env, sway_clip

from amp_isaac import rotations
from amp_isaac.cli.new_run import new_run
from amp_isaac.env.features import ROOT_TILT
from amp_isaac.env.follower import Follower
from amp_isaac.env.reference import Reference
from amp_isaac.mocap.formats import native
from amp_isaac.motion.library import MotionLibrary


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
    setup = new_run([*flip, "max_samples=9000", "train.guide_until=0.6"])
    config = setup.config
    assert (config.damping_factor, config.train.follow_weight) == (0.3, [0.8, 0.5])
    assert (config.max_samples, config.max_iterations, config.train.guide_until) == (
        9000,
        None,
        0.6,
    )
    training, evaluation = setup.training_environments(0)
    assert training.follower and not evaluation.follower
    assert training.observation_size == 78, "there is no phase input"
    assert torch.allclose(evaluation.character.damping, 0.3 * setup.character.damping)


@pytest.mark.parametrize("setting", ["motion=walk", "acrobatic=False", "task=heading"])
def test_other_runs_keep_the_plain_defaults(flip, setting):
    config = new_run([*flip, setting]).config
    assert (config.damping_factor, config.train.follow_weight) == (1, None)


@pytest.mark.parametrize(("typed", "factor"), [([], 0.3), (["damping_factor=0.5"], 0.5)])
def test_initial_weights_bring_the_damping_that_they_were_trained_with(typed, factor):
    assert new_run(["initial_weights=humanoid_backflip", *typed]).config.damping_factor == factor


def test_bench_times_what_training_would_run(cli, flip, monkeypatch):
    monkeypatch.setattr("amp_isaac.run.bench.bench", lambda setup: {"envs": setup.config.num_envs})
    assert cli("bench", *flip).out.split() == ["envs", str(new_run(flip).config.num_envs)]
    assert cli("bench", *flip).out != cli("bench").out


def test_later_rows_go_round_a_loop_and_stop_at_an_end(humanoid):
    library = MotionLibrary([sway_clip(humanoid, loop=x) for x in (True, False)], 2, CPU)
    later, times, loops = library.later(6), library.times, library.clip_of_row == 0
    assert torch.equal(library.clip_of_row[later], library.clip_of_row)
    wanted = torch.where(loops, (times + 0.05 + 1e-9) % 2, (times + 0.05).clamp(max=2))
    assert torch.allclose(times[later], wanted, atol=1e-6)


def test_keeping_up_earns_most_and_standing_is_left_behind(humanoid):
    clip = sway_clip(humanoid, loop=True)
    clip = replace(clip, joint_pos=5 * clip.joint_pos)
    reference, rows = Reference([clip], humanoid, 2, CPU), torch.full((3,), 4)
    follower, rewards = Follower(reference, rows), []
    for step in range(1, 31):
        reward, strayed = follower.advance(
            reference.features[rows + step * torch.tensor([4, 2, 0])]
        )
        rewards.append(reward)
    assert follower.row[0] == 124 and follower.row[2] >= 64
    on_time, slow, still = torch.stack(rewards).mean(0).tolist()
    assert on_time == pytest.approx(1) and on_time > slow > still
    assert not strayed[0]
    tipped = reference.features[follower.row]
    tipped[:, ROOT_TILT] = torch.tensor([1.0, 0, 0])
    assert follower.advance(tipped)[1].all()


def test_straying_ends_an_episode_only_while_it_is_asked_to(humanoid, monkeypatch):
    env = make_env(humanoid, follows=True)
    monkeypatch.setattr(env.follower, "advance", lambda _: (torch.zeros(4), torch.ones(4).bool()))
    for env.ends_strays in (False, True):
        assert env.advance(torch.zeros(4, 28)).failed.tolist() == [env.ends_strays] * 4

"""The training aids: what each does, its schedule, and that each can be turned off alone."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from helpers import CPU, collected, iterate, make_env, make_parts, sway_clip
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.aids import following
from amp_isaac.aids.following import ClipFollowing
from amp_isaac.aids.guide import nearest
from amp_isaac.character.loads import firmness, toppling_stiffness
from amp_isaac.character.model import Character
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.env.reference import Reference
from amp_isaac.learn.learners import make_learner
from amp_isaac.motion.features import ROOT_TILT, pd_targets
from amp_isaac.schedule import Schedule

FOLLOW = "train.follow_weight=[0.8,0.2]"
ALL = {"guide", "clip_following", "straying", "early_termination", "retried_starts", "curriculum"}
ALL |= {"coarse_physics"}


def aids_of(humanoid, *overrides):
    aids = make_parts(make_env(humanoid), *overrides).aids
    others = {"guide": aids.guide, "straying": aids.following and aids.following.is_strict}
    return {aid.name for aid in aids.in_episodes} | {name for name, on in others.items() if on}


@pytest.mark.parametrize(
    ("overrides", "gone"),
    [
        ([], set()),
        (["train.guide_weight=0", "train.early_termination_until=0.6"], {"guide"}),
        (["train.early_termination_until=0"], {"early_termination"}),
        (["train.strict_follow_weight=null"], {"straying"}),
        (["train.follow_weight=null"], {"clip_following", "straying"}),
        (["train.retry_chance=0"], {"retried_starts"}),
        (["train.ease_until=0"], {"curriculum"}),
        (["train.coarse_physics_until=0"], {"coarse_physics"}),
        (["train.guide_weight=0"], {"guide", "early_termination"}),
        (["style_weight=0"], {"guide", "early_termination", "clip_following", "straying"}),
    ],
)
def test_each_aid_turns_off_alone(humanoid, overrides, gone):
    assert aids_of(humanoid, FOLLOW, *overrides) == ALL - gone


def test_the_paper_preset_turns_off_every_aid_even_those_of_a_recipe(humanoid):
    assert aids_of(humanoid, "recipe=quadruped_velocity") == {*ALL, "redraws"}
    assert aids_of(humanoid, "recipe=quadruped_velocity", "train=paper") == {
        "redraws"
    }  # of its physics


def test_each_aid_has_its_own_schedule(humanoid):
    untils = ["train.guide_until=0.2", "train.follow_until=0.4", "train.ease_until=0.8"]
    parts = make_parts(make_env(humanoid), FOLLOW, *untils)
    parts.set_progress(0.1)
    now = parts.aids.guide.weight, parts.aids.following.weight, parts.env.task.ease
    assert now == pytest.approx((0.5, 0.65, 0.875))


@pytest.mark.parametrize(
    ("overrides", "weights"),
    [([], [1, 0.5, 0, 0]), (["train.guide_weight=2", "train.guide_kept=0.25"], [2, 1, 0.5, 0.5])],
)
def test_the_guide_fades_to_its_kept_share(humanoid, overrides, weights):
    parts = make_parts(make_env(humanoid), *overrides)
    learner = make_learner(parts)
    logged = [iterate(learner, parts, p)["ppo/guide_weight"] for p in (0, 0.3, 0.6, 1)]
    assert logged == pytest.approx(weights)
    assert parts.env.task.ease == 0


def test_the_guide_goes_on_as_the_nearest_window_does(humanoid):
    windows = torch.randn(20, 2, 78)
    states = windows[[7, 3], 0] + 0.1 * torch.randn(2, 78)
    assert nearest(states, windows[:, 0]).tolist() == [7, 3]
    wanted = windows[:, 1, 22:50] + 0.1 * windows[:, 1, 50:]
    assert_close(pd_targets(humanoid, windows[:, 1]), wanted)


def test_a_soft_drive_is_guided_less(humanoid):
    assert (firmness(humanoid) == 1).all()
    knee = {"stiffness": 50, "damping": 5, "torque_limit": 150}
    soft = Character(replace(humanoid.source, drives={"left_knee": knee, **humanoid.source.drives}))
    parts = make_parts(make_env(soft))
    _, weights = parts.aids.cloning(parts.aids.lead(collected(parts).steps))
    by_joint = dict(zip(soft.joint_names, weights[0, 0].tolist()))
    assert by_joint.pop("left_knee") == pytest.approx(50 / (0.9 * toppling_stiffness(soft)))
    assert set(by_joint.values()) == {1}


def test_the_guide_draws_the_actor_to_its_targets(humanoid):
    def gap(weight):
        torch.manual_seed(0)
        settings = ["train.horizon=16", "train.epochs=30", "train.clip=1e-3"]
        parts = make_parts(make_env(humanoid), f"train.guide_weight={weight}", *settings)
        rollout = collected(parts)
        make_learner(parts).update_policy(rollout, 0)
        targets, _ = parts.aids.cloning(parts.aids.lead(rollout.steps))
        return (parts.actor(rollout.observation) - targets).square().mean()

    assert gap(1e3) < 0.5 * gap(1e-9)


def test_a_fall_ends_before_the_body_lands_while_the_guide_fades(humanoid):
    env = make_parts(make_env(humanoid), "train.guide_kept=0.25").env
    start = at_rest(humanoid, 4, 2.0)
    start.root_quat[1] = rotations.from_rotation_vector(torch.tensor([0, 0.8, 0]))
    start.root_pos[2, 2], start.joint_pos[2, humanoid.joint_names.index("left_hip_y")] = 0.65, -1.5
    start.joint_pos[2, humanoid.joint_names.index("right_hip_y")] = -1.5
    for progress, early in ((0.6, False), (0.59, True)):
        env.set_progress(progress)
        env.engine.set_state(torch.ones(4, dtype=torch.bool), start)
        assert env.advance(start.joint_pos).failed.tolist() == [False, early, early, False]


def test_only_an_early_failure_retries_its_start(humanoid):
    def repeats(**options):
        env, kept, ended = make_env(humanoid, num_envs=64, **options), 0, 0
        make_parts(env, "train=paper", "train.retry_chance=0.75")
        for _ in range(30):
            before = env.start_rows[:, -1]
            done = env.step(torch.zeros(64, 28))[1].done
            kept, ended = kept + (env.start_rows[:, -1] == before)[done].sum(), ended + done.sum()
        return kept / ended

    assert repeats(ground_bodies=[]) == pytest.approx(0.75, abs=0.06)
    assert repeats(episode_seconds=0.1) < 0.03


def follower(clips, humanoid):
    reference = Reference(clips, humanoid, 2, 30, CPU)
    aid = ClipFollowing(
        reference, 3, Schedule(0.8, 0.2), strict_from=0.5, device=torch.device("cpu")
    )
    aid.reset(torch.ones(3, dtype=torch.bool), torch.full((3,), 4))
    return aid, reference


def tipped(aid, reference, styles=(0, 0, 0)):
    step = SimpleNamespace(features=reference.features[aid.row], style=torch.tensor(styles))
    step.features[:, ROOT_TILT] = torch.tensor([1.0, 0, 0])
    return step


def test_keeping_up_earns_most_and_standing_is_left_behind(humanoid):
    clip = sway_clip(humanoid, loop=True)
    aid, reference = follower([replace(clip, joint_pos=5 * clip.joint_pos)], humanoid)
    rewards = []
    for count in range(1, 31):
        features = reference.features[4 + count * torch.tensor([4, 2, 0])]
        step = SimpleNamespace(features=features, style=torch.zeros(3))
        rewards.append(aid.advance(step)[following.REWARD])
    assert aid.row[0] == 124 and aid.row[2] >= 64
    on_time, slow, still = torch.stack(rewards).mean(0).tolist()
    assert on_time == pytest.approx(1) and on_time > slow > still
    assert not aid.failed(step)[0]


def test_straying_fails_an_episode_only_while_following_is_strict(humanoid):
    aid, reference = follower([sway_clip(humanoid, loop=True)], humanoid)
    step = tipped(aid, reference)
    aid.advance(step)
    assert aid.failed(step).all()
    aid.set_progress(0.6)
    assert aid.failed(step) is None


def test_an_episode_stops_following_once_its_style_has_changed(humanoid):
    clips = [replace(sway_clip(humanoid, loop=True), style=name) for name in "ab"]
    aid, reference = follower(clips, humanoid)
    aid.advance(tipped(aid, reference, styles=(0, 1, 1)))
    step = tipped(aid, reference, styles=(0, 1, 0))
    recorded = aid.advance(step)
    assert aid.failed(step).tolist() == [True, False, False]
    assert (aid.blend(torch.full((3,), 2.0), recorded) == 2).tolist() == [False, True, True]
    aid.reset(torch.tensor([False, True, False]), aid.row)
    assert aid.active.tolist() == [True, True, False]


def test_a_broken_world_earns_nothing_for_following(humanoid):
    parts = make_parts(make_env(humanoid), FOLLOW)
    broken = at_rest(humanoid, 4, float("nan"))
    parts.env.engine.set_state(torch.tensor([True, False, False, False]), broken)
    steps = collected(parts).steps
    total = parts.rewards(steps)["total"]
    assert steps.broken.sum() == 1
    assert torch.equal(total == 0, steps.broken)

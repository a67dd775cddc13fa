"""PD targets have bounds, which are the same in training, in `load_policy` and in an export."""

import json
from pathlib import Path

import onnxruntime
import torch
from helpers import ROOT, collected, make_env, make_parts
from torch.testing import assert_close

import amp_isaac
from amp_isaac.character.model import load_character
from amp_isaac.run.checkpoint import load_checkpoint

TINY = {"num_envs": 2, "num_threads": 1, "max_iterations": 1}


def exported(policy):
    amp_isaac.export(policy, "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    return session, json.loads(session.get_modelmeta().custom_metadata_map["target_bounds"])


def test_the_bounds_leave_room_for_the_full_torque(humanoid):
    knee = humanoid.target_bounds()[humanoid.joint_names.index("left_knee")]
    assert_close(knee, torch.tensor([-5.0, 160.0]).deg2rad() + torch.tensor([-150, 150]) / 500)


def test_exploration_never_sends_a_target_beyond_them(humanoid):
    parts = make_parts(make_env(humanoid, observations={"actor": ["last_targets"]}))
    rollout = collected(parts, noise=2.0)
    sent, (low, high) = rollout.steps.observation[..., -28:], humanoid.target_bounds().T
    assert (rollout.action > high).any() and (rollout.action < low).any()
    assert torch.equal(sent, rollout.action.clamp(low, high))


def test_a_policy_and_its_export_keep_to_them(humanoid, few_episodes):
    run = amp_isaac.train(TINY)
    wild = load_checkpoint(run.last)
    wild.actor["layers.4.weight"] *= 1000
    wild.save(run.last)
    session, stated = exported(run.last)
    bounds, observations = humanoid.target_bounds(), torch.randn(500, 78)
    assert_close(torch.tensor(stated), bounds)
    from_file = torch.tensor(session.run(None, {"observation": observations.numpy()})[0])
    for targets in (from_file, amp_isaac.load_policy(run.last)(observations)):
        assert_close(torch.stack([targets.amin(0), targets.amax(0)], -1), bounds)


def test_an_older_policy_has_none_and_a_run_from_its_weights_has_its_own(humanoid, few_episodes):
    assert exported("humanoid_walk")[1] == 28 * [[None, None]]
    run = amp_isaac.train({**TINY, "initial_weights": "humanoid_walk"})
    assert_close(load_checkpoint(run.last).actor["target_bounds"], humanoid.target_bounds())


def test_a_resume_with_an_edited_character_takes_its_bounds(few_episodes):
    for suffix in ("xml", "yaml"):
        text = (ROOT / f"assets/characters/humanoid.{suffix}").read_text()
        Path(f"humanoid.{suffix}").write_text(text.replace('range="-5 160"', 'range="-5 120"'))
    resume = {"checkpoint": amp_isaac.train(TINY).last, "character": "humanoid.yaml"}
    saved = load_checkpoint(amp_isaac.train({**TINY, **resume, "max_iterations": 2}).last)
    for weights in (saved.actor, saved.training.actor):
        assert_close(weights["target_bounds"], load_character("humanoid.yaml").target_bounds())

"""Results hardly depend on the physics rate, and the coarse steps of early training end in time."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from helpers import CPU, SMALL, assert_identical, experiment_of, make_env, needs_warp, rows
from torch.testing import assert_close

import amp_isaac
from amp_isaac.character.importer.stability import mass_matrix
from amp_isaac.character.model import Character, compile_model, load_character
from amp_isaac.config.reading import read_request
from amp_isaac.config.schema import Randomisation
from amp_isaac.engines import engine_class
from amp_isaac.engines.base import EngineSettings
from amp_isaac.engines.contract.rig import at_rest
from amp_isaac.evaluation import metrics
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.run.experiment import playing_experiment
from amp_isaac.run.trainer import make_trainer
from amp_isaac.world.scene import Scene

WORLDS = 8


def in_the_air(scene, targets, physics_hz, engine="mujoco", integrator="euler"):
    """The engine's state after each of `targets` [steps, worlds, joints] was held for 1/30 s."""
    settings = EngineSettings(WORLDS, CPU, physics_hz, threads=1, integrator=integrator)
    with closing(engine_class(engine)(scene, settings)) as simulator:
        simulator.set_state(torch.ones(WORLDS).bool(), at_rest(scene.character, WORLDS, 10))
        for step in targets:
            simulator.step(step)
        return simulator.state.map(torch.clone)


def truly_reached(character, targets, gains):
    """The joint angles under an explicit PD loop at 12 kHz that clips its torques."""
    model, reached = compile_model(character.source), []
    model.opt.timestep = 1 / 12_000
    kp, kd, limit = (
        x.numpy() for x in (character.stiffness, character.damping, character.torque_limit)
    )
    for own, gain in zip(targets.transpose(0, 1).numpy(), gains.tolist()):
        data = mujoco.MjData(model)
        for target in own.repeat(400, 0):
            torque = gain * (kp * (target - data.qpos[7:]) - kd * data.qvel[6:])
            data.qfrc_applied[6:] = torque.clip(-limit, limit)
            mujoco.mj_step(model, data)
        reached.append(data.qpos[7:])
    return torch.tensor(np.array(reached), dtype=torch.float32)


@pytest.fixture
def saturating(humanoid):
    """Targets [2, worlds, joints] that mostly ask for more than the torque limit."""
    middle = humanoid.joint_range.mean(-1)
    return middle.sign() * (0.3 + 0.7 * torch.rand(2, WORLDS, len(middle)))


@pytest.mark.parametrize("gains", [None, [0.3, 2.0]])
def test_saturated_drives_are_near_the_truth_at_the_default_rate(humanoid, saturating, gains):
    scene = Scene(humanoid, Randomisation(gains=gains))
    true = truly_reached(humanoid, saturating, scene.variation(WORLDS).gain[:, 0])

    def error(physics_hz, integrator="euler"):
        state = in_the_air(scene, saturating, physics_hz, integrator=integrator)
        return float((state.coordinates.joint_pos - true).abs().mean() / true.abs().mean())

    assert error(120) < 0.08
    assert error(960) < 0.01
    assert error(120) < error(240, "discrete")


@pytest.mark.parametrize("damping", [1e-3, 1000.0])
def test_drives_are_stable_with_any_gains_at_the_coarsest_rate(humanoid, damping):
    drive = {"stiffness": 1e4, "damping": damping, "torque_limit": 1e6, "armature": 0.0}
    stiff = Character(replace(humanoid.source, drives={"*": drive}))
    targets = 0.01 * humanoid.joint_range.mean(-1).sign().expand(30, WORLDS, -1)
    state = in_the_air(Scene(stiff), targets, 60)
    assert not state.broken.any()
    assert state.coordinates.joint_pos.abs().max() < 0.05


@needs_warp
def test_both_mujoco_engines_hold_the_limit_alike(humanoid, saturating):
    scene = Scene(humanoid, Randomisation(gains=[0.5, 1.5]))
    cpu, warp = (in_the_air(scene, saturating, 120, name) for name in ("mujoco", "mujoco_warp"))
    assert_close(warp.coordinates.pack(), cpu.coordinates.pack(), atol=2e-3, rtol=0)
    assert_close(warp.joint_torque, cpu.joint_torque, atol=0.2, rtol=0)


@pytest.mark.parametrize("name", ["humanoid", "quadruped", "trex"])
def test_an_explicit_loop_at_1_khz_can_run_each_bundled_character(name):
    character, period = load_character(name), 1e-3
    needed = (period * character.damping / 2 + period**2 * character.stiffness / 4).numpy()
    model, (low, high) = compile_model(character.source), character.joint_range.numpy().T
    for pose in np.random.default_rng(0).uniform(low, high, (50, len(low))):
        left = mass_matrix(model, pose) - np.diag([*6 * [0], *needed])
        assert np.linalg.eigvalsh(left).min() > 0


def rates_in_training(*overrides):
    with make_trainer(experiment_of("num_envs=2", "num_threads=1", *overrides)) as trainer:
        rates = []
        for progress in (0, 0.69, 0.7, 1):
            trainer.env.set_progress(progress)
            rates.append(trainer.env.engine.settings.physics_hz)
        return rates, trainer.eval_env.engine.settings.physics_hz


@pytest.mark.parametrize(
    ("overrides", "early", "final"),
    [
        ("", 60, 120),
        ("control_hz=50", 100, 150),
        ("acrobatic=True", 60, 240),
        ("acrobatic=True control_hz=50", 100, 250),
        ("engine.physics_hz=240", 240, 240),
        ("engine.physics_hz=30", 30, 30),
        ("engine.physics_hz=auto", 60, 120),
        ("engine.physics_hz=240 train.coarse_physics_until=0.7", 60, 240),
        ("recipe=quadruped_velocity", 120, 120),
        ("train=paper", 120, 120),
    ],
)
def test_training_is_coarse_at_first_unless_the_rate_is_given(overrides, early, final):
    assert rates_in_training(*overrides.split()) == ([early, early, final, final], final)


@needs_warp
@pytest.mark.parametrize("engine", ["mujoco", "mujoco_warp"])
def test_an_older_policy_plays_in_the_physics_that_it_was_trained_in(engine):
    played = playing_experiment(read_request({"engine": engine}, "humanoid_run")).config.engine
    assert (played.physics_hz, played.integrator) == (60, "discrete")


def test_episodes_go_on_when_the_rate_changes(humanoid):
    changed, steady = (
        make_env(humanoid, randomisation={"push_speed": 1}, episode_seconds=0.2) for _ in "ab"
    )
    for env in (changed, steady):
        env.step(humanoid.standing.expand(4, -1))
    changed.set_physics_hz(60)
    changed.set_physics_hz(120)
    for _ in range(8):
        assert_identical(
            *(env.step(humanoid.standing.expand(4, -1))[0] for env in (changed, steady))
        )


def test_a_resume_across_the_change_of_rate_is_exact(cli, few_episodes):
    run = [
        *SMALL,
        "train.coarse_physics_until=0.025",
    ]  # The fourth iteration is the first fine one.
    cli(*run, "experiment=whole", "max_iterations=5")
    cli(*run, "experiment=parts")
    for iterations in (4, 5):
        cli(
            "train",
            "--headless",
            "checkpoint=runs/parts/nn/last.pth",
            "num_threads=1",
            f"max_iterations={iterations}",
        )
    assert_identical(
        *(load_checkpoint(Path(f"runs/{r}/nn/last.pth")).actor for r in ("whole", "parts"))
    )


def test_a_rate_given_to_a_resume_ends_the_coarse_steps(cli, few_episodes):
    cli(*SMALL, "experiment=run")
    rates = rates_in_training("checkpoint=runs/run/nn/last.pth", "engine.physics_hz=240")
    assert rates == (4 * [240], 240)


def test_the_default_preset_does_not_make_a_resumed_run_coarse(cli, few_episodes):
    cli(*SMALL, "experiment=run", "engine.physics_hz=240")
    rates = rates_in_training("checkpoint=runs/run/nn/last.pth", "train=default")
    assert rates == (4 * [240], 240)


@pytest.mark.parametrize("resumed", [False, True])
def test_the_best_policy_is_one_that_has_trained_at_the_final_rate(
    few_episodes, monkeypatch, resumed
):
    measure, returns = metrics.measure, iter([0.9, 0.8, 0.2, 0.3, 0.1])
    monkeypatch.setattr(
        metrics, "measure", lambda *a: {**measure(*a), "task_return": next(returns)}
    )
    small = {"num_envs": 2, "num_threads": 1, "train.eval_every": 1, "max_iterations": 5}
    run = amp_isaac.train(
        {**small, "train.coarse_physics_until": 0.025}, [lambda now: resumed and now.number == 2]
    )
    if resumed:
        assert run.metrics["task_return"] == 0.9
        run = amp_isaac.train({"checkpoint": run.last, "num_threads": 1})
    assert len(rows(run.path)) == 5
    assert run.metrics["task_return"] == 0.3

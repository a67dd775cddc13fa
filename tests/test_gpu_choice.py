"""What a machine with a GPU gets by default, with the GPU itself imitated."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, experiment_of, needs_warp, stored_experiment

from amp_isaac import files
from amp_isaac.cli.multirun import trial_environment
from amp_isaac.engines import choose_engine
from amp_isaac.mocap.sets import has_extra

pytestmark = needs_warp


@pytest.fixture
def machine(monkeypatch):
    def imitate(torch_starts=True, warp_starts=True, card=(9, 0), built_for="13.0"):
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: torch_starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # NVML counts it in any case.
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_70", "sm_90"])
        monkeypatch.setattr("warp.is_cuda_available", lambda: warp_starts)

    return imitate


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"torch_starts": False}, "install a newer driver"),
        ({"torch_starts": False, "built_for": None}, "CPU-only build"),
        ({"warp_starts": False}, "driver 580"),
        ({"card": (7, 0)}, "Turing"),
    ],
)
def test_a_gpu_that_cannot_be_used_has_its_cause_named(machine, refusal, fault, cause):
    machine(**fault)
    engine, reason = choose_engine("auto")
    assert engine == "mujoco"
    assert cause in reason
    assert cause in refusal("train", "--headless", "engine=mujoco_warp", "sim_device=cuda")


def test_training_takes_the_gpu_and_playing_only_if_asked(machine):
    machine()
    assert experiment_of().config.engine.name == "mujoco_warp"
    assert stored_experiment("humanoid_walk").config.engine.name == "mujoco"
    asked = stored_experiment("humanoid_walk", "sim_device=cuda").config
    assert asked.engine.name == "mujoco_warp"


@pytest.mark.parametrize(
    ("overrides", "is_gpu_preset"),
    [
        ([], True),
        (["engine=mujoco_warp"], True),
        (["train=paper"], True),
        (["train=default"], False),
        (["engine=mujoco"], False),
        (["sim_device=cpu"], False),
    ],
)
def test_a_simulator_on_a_gpu_brings_its_preset(machine, overrides, is_gpu_preset):
    machine()
    train = experiment_of("train.eval_every=7", *overrides).config.train
    assert (train.prior.batch_size == 2048, train.eval_every) == (is_gpu_preset, 7)
    assert not train.compile_features


def test_saving_and_evaluating_are_rare_and_small_on_a_gpu(machine):
    machine()
    config = experiment_of().config
    iterations = config.max_samples // (config.num_envs * config.train.horizon)
    assert min(config.train.eval_every, config.train.save_every) >= iterations
    assert config.train.prior.replay_size == 100_000


@pytest.mark.parametrize("learner", ["ppo", "world_model"])
def test_a_gpu_learner_beside_cpu_physics_has_its_own_defaults(machine, learner):
    machine()
    config, on_cpu = (
        experiment_of("engine=mujoco", f"learner={learner}", f"rl_device={device}").config
        for device in ("cuda", "cpu")
    )
    assert (config.sim_device, config.rl_device, config.train.overlap) == ("cpu", "cuda:0", True)
    assert config.num_envs == on_cpu.num_envs
    assert config.train.prior.batch_size > on_cpu.train.prior.batch_size
    assert config.train.world_model.starts > on_cpu.train.world_model.starts


def test_a_machine_without_a_gpu_has_no_preset(machine):
    machine(torch_starts=False)
    train = experiment_of("train.eval_every=7").config.train
    assert (train.prior.batch_size, train.eval_every) == (256, 7)


@pytest.mark.skipif(not has_extra(), reason="no [mocap] extra")
def test_a_recipe_has_as_many_iterations_on_a_gpu(machine):
    on_cpu = experiment_of("recipe=humanoid_run").config
    machine()
    on_gpu = experiment_of("recipe=humanoid_run").config
    assert on_gpu.num_envs == 8 * on_cpu.num_envs
    assert (on_gpu.max_iterations, on_gpu.max_samples) == (on_cpu.max_iterations, None)


def test_no_bundled_recipe_or_sweep_counts_its_budget_in_samples():
    paths = [*files.CONFIGS.glob("recipe/*.yaml"), *files.CONFIGS.glob("sweeps/*.yaml")]
    assert len(paths) > 16
    assert [path.name for path in paths if "max_samples" in path.read_text()] == []


def test_a_typed_budget_replaces_a_recipes():
    config = experiment_of("recipe=trex_walk", "max_samples=1e9").config
    assert (config.max_iterations, config.max_samples) == (None, 10**9)


@pytest.mark.parametrize(
    ("launcher", "users", "seen"),
    [("local", "2,3", "2,3"), ("local", None, None), ("slurm", "2,3", "0")],
)
def test_a_local_trial_sees_the_gpus_that_its_user_does(monkeypatch, launcher, users, seen):
    monkeypatch.setenv("SUBMITIT_EXECUTOR", launcher)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # as the launcher has set it
    assert trial_environment(users).get("CUDA_VISIBLE_DEVICES") == seen


def make(*arguments):
    return subprocess.run(["make", "-C", ROOT, *arguments], capture_output=True, text=True)


def test_the_tests_see_no_gpu():
    shown = make("test", "-o", ".venv/.dev", "BIN=env ; : ").stdout
    assert "CUDA_VISIBLE_DEVICES=" in shown.splitlines()


def test_an_old_python_is_refused_before_it_makes_an_environment(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    for name in ("pyproject.toml", "setup.py"):
        (tmp_path / name).touch()
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 0)")
    python = f"PYTHON=PYTHONPATH={tmp_path} {sys.executable}"
    done = subprocess.run(["make", ".venv/.base", python], capture_output=True, text=True)
    assert "needs Python 3.11" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_the_tests_set_up_without_pybullet_on_macos(tmp_path, monkeypatch):
    (tmp_path / "uname").write_text("#!/bin/sh\necho Darwin")
    (tmp_path / "uname").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    planned = make("--dry-run", "--always-make", ".venv/.dev").stdout
    assert "[dev," in planned
    assert "mocap" not in planned


def test_the_gpu_check_says_why_it_cannot_run():
    script = [sys.executable, ROOT / "benchmarks" / "gpu_check.py"]
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(script, env=hidden, capture_output=True, text=True)
    assert done.stderr.startswith("error: this needs a GPU, and ")

"""The Python API."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, rows

import amp_isaac
from amp_isaac.evaluation import metrics

SMALL = {"num_envs": 4, "max_iterations": 3, "num_threads": 1}
pytestmark = pytest.mark.usefixtures("few_episodes")


def test_train_returns_a_run_that_the_other_functions_take(cli, clip_file):
    settings = {**SMALL, "motion": clip_file, "train": {"discount": np.float32(0.5)}}
    threads = torch.get_num_threads()
    run = amp_isaac.train(settings)
    assert (run.path, run.samples, run.finished) == (Path("runs/sway"), 96, True)
    assert (run.config.train.discount, torch.get_num_threads()) == (0.5, threads)
    scores = amp_isaac.evaluate(run.best)
    assert scores == json.loads(cli("eval", run.best, "--json").out)
    assert scores["pose_error_m"] == pytest.approx(run.metrics["pose_error_m"])
    assert amp_isaac.export(run.best, "walk.onnx").stat().st_size > 1000
    assert amp_isaac.record(run.best, "take.npz", seconds=0.2) == Path("take.npz")
    with pytest.raises(amp_isaac.UserError, match="force=True"):
        amp_isaac.record(run.best, "take.npz")
    assert amp_isaac.train({"checkpoint": run.last, "max_iterations": 4}).samples == 128


def test_a_shipped_policy_walks_in_an_environment_of_its_own():
    policy = amp_isaac.load_policy("humanoid_walk")
    with closing(amp_isaac.make_env({"checkpoint": "humanoid_walk", "num_envs": 8})) as env:
        observation = env.reset()
        for _ in range(90):
            observation, transition = env.step(policy(observation))
            assert not transition.done.any()
        assert env.engine.state.coordinates.root_pos[:, :2].norm(dim=-1).min() > 2.5
    assert policy(observation[0].double().numpy()).shape == (len(policy.joint_names),)


def test_tensors_of_the_wrong_shape_get_a_clear_error():
    env = amp_isaac.make_env({"task": "heading", "num_envs": 2})
    with pytest.raises(amp_isaac.UserError, match="takes 78 inputs"):
        amp_isaac.load_policy("humanoid_walk")(env.reset())
    with pytest.raises(amp_isaac.UserError, match=r"takes \[2, 28\]"):
        env.step(torch.zeros(28))


def test_num_envs_is_the_number_of_evaluated_episodes(monkeypatch):
    counts, measure = [], metrics.measure

    def counting(episodes, *others):
        counts.append(len(episodes.survived))
        return measure(episodes, *others)

    monkeypatch.setattr(metrics, "measure", counting)
    amp_isaac.evaluate("humanoid_walk", {"num_envs": 3})
    assert counts == [3]


def test_a_callback_sees_each_iteration_and_can_stop_the_run():
    told = []
    run = amp_isaac.train(SMALL, [lambda it: told.append(it) or it.number == 2])
    assert [(it.number, it.samples) for it in told] == [(1, 32), (2, 64)]
    assert told[0].figures["reward/total"] == rows(run.path)[0]["reward/total"]
    assert told[0].policy()(torch.zeros(78)).shape == (28,)
    assert not run.finished and run.best.exists() and run.last.exists()


def test_a_callback_that_fails_loses_no_training():
    with pytest.raises(ZeroDivisionError):
        amp_isaac.train(SMALL, [lambda it: 1 / (it.number - 2) > 0])
    assert amp_isaac.train({"checkpoint": "runs/walk/nn/last.pth"}).samples == 96
    assert len(rows("runs/walk")) == 3


def test_ctrl_c_saves_and_still_interrupts_the_caller():
    with pytest.raises(KeyboardInterrupt) as caught:
        amp_isaac.train(SMALL, [lambda _: signal.raise_signal(signal.SIGINT)])
    assert caught.value.run.samples == 32 and caught.value.run.last.exists()


def test_it_trains_off_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(amp_isaac.train, SMALL).result().finished


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"sead": 1}, "Did you mean seed"), (["seed=1"], "are a dict"), ({"motion": None}, "text")],
)
def test_a_mistake_raises_a_user_error(settings, message):
    with pytest.raises(amp_isaac.UserError, match=message):
        amp_isaac.train(settings)


def test_every_public_name_is_documented():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in amp_isaac.__all__ if not re.search(rf"\b{name}\b", page)] == []

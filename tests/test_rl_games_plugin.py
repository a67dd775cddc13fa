"""The rl-games plugin, used through `Runner` as an rl-games user would."""

import importlib.util
import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT, RunsCode, assert_identical
from rl_games.algos_torch import torch_ext
from rl_games.torch_runner import Runner

import amp_isaac
from amp_isaac.errors import CheckpointError, ConfigError

EXAMPLES = ROOT / "examples" / "rl_games"
_spec = importlib.util.spec_from_file_location("puck", EXAMPLES / "puck.py")
puck = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(puck)
Puck = puck.Puck

needs_mujoco = pytest.mark.skipif(sys.version_info < (3, 11), reason="no MuJoCo engine")
SMALL = {"num_actors": 4, "minibatch_size": 16, "max_epochs": 2, "player": {"games_num": 4}}
CENTRAL_VALUE = {
    "minibatch_size": 16,
    "mini_epochs": 1,
    "learning_rate": "1e-3",
    "clip_value": False,
    "normalize_input": True,
    "network": {
        "name": "actor_critic",
        "central_value": True,
        "mlp": {"units": [8], "activation": "elu", "initializer": {"name": "default"}},
    },
}


@pytest.fixture(autouse=True)
def torch_settings_restored():
    """A `Runner` changes these for the whole process."""
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    benchmark = torch.backends.cudnn.benchmark
    yield
    torch.set_num_threads(threads)
    torch.set_float32_matmul_precision(precision)
    torch.backends.cudnn.benchmark = benchmark
    torch.set_printoptions(profile="default")


def example(name="puck"):
    return yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())


def small(name="puck", rnn=None, **config):
    """An example's runner, cut down to two short epochs."""
    settings = example(name)
    settings["params"]["torch_threads"] = 1
    settings["params"]["config"].update({**SMALL, "name": "puck", **config})
    if rnn:
        settings["params"]["network"]["rnn"] = {"name": rnn, "units": 8, "layers": 1}
    return puck.make_runner(settings)


def agent_of(runner):
    return runner.algo_factory.create("amp", base_name="run", params=runner.params)


def trained(runner):
    agent = agent_of(runner)
    agent.train()
    return agent


def train_resume_and_play(capsys, **settings):
    small(**settings).run({"train": True})
    first = puck.newest_checkpoint()
    small(**{**settings, "max_epochs": 3}).run({"train": True, "checkpoint": first})
    second = puck.newest_checkpoint()
    before, after = (torch.load(path, weights_only=True) for path in (first, second))
    assert (before["epoch"], after["epoch"]) == (2, 3)
    before, after = (state["amp_prior"]["optimizer"][0]["step"] for state in (before, after))
    assert after == 1.5 * before
    small(**settings).run({"train": False, "play": True, "checkpoint": second})
    assert "av reward" in capsys.readouterr().out


def refusal_of(runner, kind=ConfigError, **arguments):
    with pytest.raises(kind) as caught:
        runner.run({"train": True, **arguments})
    assert "\n" not in str(caught.value)
    return str(caught.value)


def with_windows(change):
    """The puck, with `change` applied to the window of each step."""

    class Changed(Puck):
        def step(self, actions):
            *rest, infos = super().step(actions)
            return (*rest, {**infos, "amp_window": change(infos["amp_window"])})

    return Changed


class NumpyPuck(Puck):
    """It deals in float64 arrays, and has a state to save."""

    restored = None

    def sample_reference_windows(self, count):
        return super().sample_reference_windows(count).double().numpy()

    def reset(self):
        return super().reset().double().numpy()

    def step(self, actions):
        observation, reward, done, infos = super().step(torch.from_numpy(actions))
        infos = {key: value.numpy() for key, value in infos.items()}
        return observation.double().numpy(), reward.double().numpy(), done.numpy(), infos

    def get_env_state(self):
        return {"random": np.random.RandomState(0).get_state(), "level": np.float32(2)}

    def set_env_state(self, state):
        self.restored = state


def test_the_example_learns_the_style_and_plays(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["puck.py"])
    puck.main()
    printed = capsys.readouterr().out
    speed, turn_rate = (float(line.split(": ")[1].split()[0]) for line in printed.splitlines()[-2:])
    assert "av reward" in printed
    assert speed == pytest.approx(puck.SPEED, abs=0.25)
    assert turn_rate == pytest.approx(puck.CLIP_TURN_RATE, abs=0.2)


@pytest.mark.parametrize("amp", [{"style_weight": 0}, {"learning_rate": 1e-12}])
def test_the_style_is_not_learnt_without_the_discriminator(amp):
    settings = example()
    settings["params"]["config"]["amp"].update(amp)
    runner = puck.make_runner(settings)
    runner.run({"train": True})
    speed, turn_rate = puck.measure(runner, puck.newest_checkpoint())
    assert speed == pytest.approx(puck.SPEED, abs=0.25)
    assert turn_rate != pytest.approx(puck.CLIP_TURN_RATE, abs=0.5)


@pytest.mark.parametrize(
    "settings",
    [
        {"lr_schedule": "adaptive", "kl_threshold": "8e-3", "entropy_coef": "1e-3"},
        {"lr_schedule": None, "normalize_input": False, "normalize_value": False, "amp": None},
        {"bounds_loss_coef": None},
        {"rnn": "lstm"},
    ],
    ids=["adaptive", "plain", "no_bounds_loss", "lstm"],
)
def test_a_users_environment_trains_resumes_and_plays(settings, capsys):
    train_resume_and_play(capsys, **settings)


def test_a_numpy_environment_trains_resumes_and_plays(monkeypatch, capsys):
    monkeypatch.setattr(puck, "Puck", NumpyPuck)
    train_resume_and_play(capsys)
    agent = agent_of(small())
    agent.restore(puck.newest_checkpoint())
    np.testing.assert_equal(agent.vec_env.restored, agent.vec_env.get_env_state())
    assert agent.vec_env.restored["random"][1].dtype == np.uint32


@needs_mujoco
@pytest.mark.parametrize("central_value", [None, CENTRAL_VALUE], ids=["shared", "central_value"])
def test_our_environment_trains_resumes_and_plays(central_value, capsys):
    env_config = {"task": "heading", "rewards": {"action_rate": "-1e-2"}, "sim_device": "cpu"}
    settings = {"central_value_config": central_value, "env_config": env_config}
    train_resume_and_play(capsys, name="humanoid_walk", clip_actions=True, **settings)


@needs_mujoco
def test_the_humanoid_example_runs_after_another_runner_has_registered():
    runner = small("humanoid_walk")
    amp_isaac.register_rl_games(Runner())
    assert trained(runner).epoch_num == 2


@pytest.mark.isaac_gym
def test_our_environment_trains_resumes_and_plays_on_isaac_gym(capsys):
    env_config = {"engine": "isaac_gym", "sim_device": "cpu"}
    small("humanoid_walk", env_config=env_config).run({"train": True})
    for train in (True, False):
        sys.modules["isaacgym.gymapi"].new_process()
        arguments = {"train": train, "play": True, "checkpoint": puck.newest_checkpoint()}
        small("humanoid_walk", env_config=env_config).run(arguments)
    assert "av reward" in capsys.readouterr().out


def test_max_frames_ends_a_run():
    assert trained(small(max_epochs=-1, max_frames="1e2")).frame == 128


def test_a_resume_restores_the_networks_and_the_adaptive_rate():
    settings = {"lr_schedule": "adaptive", "kl_threshold": 1.0}
    first, second = trained(small(**settings)), agent_of(small(**settings))
    assert second.last_lr != first.last_lr
    second.restore(puck.newest_checkpoint())
    assert second.last_lr == first.last_lr
    assert_identical(first.get_full_state_weights(), second.get_full_state_weights())


def test_a_checkpoint_of_compiled_networks_resumes_and_rl_games_reads_it():
    settings = {"central_value_config": CENTRAL_VALUE}
    agent = agent_of(small(**settings))
    agent.model = torch.compile(agent.model, backend="eager")
    agent.central_value_net.model = torch.compile(agent.central_value_net.model, backend="eager")
    agent.save("compiled")
    agent_of(small(**settings)).restore("compiled.pth")
    assert "amp_prior" in torch_ext.load_checkpoint("compiled.pth")


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e30])
def test_a_broken_window_earns_nothing_and_is_not_learnt_from(bad, monkeypatch, caplog):
    broken = with_windows(lambda window: window.index_fill(0, torch.tensor([0]), bad))
    monkeypatch.setattr(puck, "Puck", broken)
    agent = trained(small())
    rewards = agent.experience_buffer.tensor_dict["rewards"]
    assert (rewards[:, 0] == 0).all() and (rewards[:, 1:] != 0).all()
    assert agent.prior.replay.windows.abs().max() < 100
    assert all(tensor.isfinite().all() for tensor in agent.prior.state_dict().values())
    assert caplog.text.count("episode/broken_worlds") == 1


@needs_mujoco
def test_a_broken_world_of_ours_earns_nothing_and_is_not_learnt_from(monkeypatch):
    agent = agent_of(small("humanoid_walk"))
    env, learnt_from = agent.vec_env._env, []
    advance, is_first = env.advance, torch.arange(4) == 0

    def advance_and_break(targets):
        step = advance(targets)
        return replace(step, broken=is_first, failed=step.failed | is_first)

    monkeypatch.setattr(env, "advance", advance_and_break)
    monkeypatch.setattr(agent.prior, "update", lambda w, _: learnt_from.append(len(w)) or {})
    agent.train()
    rewards = agent.experience_buffer.tensor_dict["rewards"]
    assert (rewards[:, 0] == 0).all() and (rewards[:, 1:] != 0).all()
    assert learnt_from == [3 * 8, 3 * 8]


@pytest.mark.parametrize(
    "config, words",
    [
        ({"amp": {"style": 1}}, "'style' is not a setting. Its settings: task_weight"),
        ({"amp": {"window": 4}}, "'window' is not a setting"),
        ({"amp": {"learning_rate": "fast"}}, "config.amp: learning_rate=fast: it must be a number"),
        ({"amp": {"style_weight": -1}}, "config.amp: style_weight=-1.0: it must be zero or more"),
        ({"amp": {"style_weight": 0, "task_weight": 0}}, "both 0"),
        ({"amp": True}, "config.amp=True: it must be settings"),
        ({"max_frames": "many"}, "config.max_frames=many: it must be a whole number"),
    ],
)
def test_a_bad_setting_is_refused(config, words):
    assert words in refusal_of(small(**config))


@pytest.mark.parametrize(
    "env_config, words",
    [
        ({"motoin": "walk"}, "Did you mean motion"),
        ({"num_envs": 8}, "Use config.num_actors"),
        ({"style_weight": 1}, "Use config.amp.style_weight"),
        ({"train": {"discount": 0.9}}, "train.discount does nothing here"),
        pytest.param({"motion": "walk_or_zombie"}, "one prior", marks=needs_mujoco),
    ],
)
def test_a_bad_setting_of_our_environment_is_refused(env_config, words):
    assert words in refusal_of(small("humanoid_walk", env_config=env_config))


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda window: None, "need 'amp_window', of the shape [4, 2, 2]"),
        (lambda window: window.flatten(1), "need 'amp_window', of the shape [4, 2, 2]"),
        (lambda window: window * math.nan, "every 'amp_window' of an epoch holds a NaN"),
    ],
)
def test_bad_windows_are_refused(change, words, monkeypatch):
    monkeypatch.setattr(puck, "Puck", with_windows(change))
    assert words in refusal_of(small())


@pytest.mark.parametrize(
    "reference, words",
    [
        (lambda count: None, "gave NoneType, not a tensor"),
        (lambda count: torch.zeros(count, 4), "not [count, window, features]"),
        (lambda count: torch.full((count, 2, 2), math.nan), "gave a NaN"),
    ],
)
def test_bad_reference_windows_are_refused(reference, words, monkeypatch):
    monkeypatch.setattr(Puck, "sample_reference_windows", staticmethod(reference))
    assert words in refusal_of(small())


def test_an_environment_without_reference_windows_is_refused(monkeypatch):
    monkeypatch.delattr(Puck, "sample_reference_windows")
    assert "needs `sample_reference_windows(count)`" in refusal_of(small())


def test_an_environment_state_that_could_not_be_loaded_is_refused(monkeypatch):
    monkeypatch.setattr(Puck, "get_env_state", lambda self: {"folder": range(3)})
    assert "cannot hold a range" in refusal_of(small())


def test_a_missing_or_unfit_checkpoint_is_refused():
    assert "no such file" in refusal_of(small(), CheckpointError, checkpoint="missing.pth")
    agent_of(small()).save("other")
    for runner, train in [(small(amp={"hidden": [4]}), True), (small(rnn="gru"), False)]:
        arguments = {"train": train, "play": True, "checkpoint": "other.pth"}
        assert "does not fit" in refusal_of(runner, CheckpointError, **arguments)


@pytest.mark.parametrize(
    "arguments", [{}, {"load_critic_only": True}, {"train": False, "play": True}]
)
def test_a_checkpoint_that_would_run_code_is_refused(arguments):
    torch.save({"model": RunsCode("ran")}, "bad.pth")
    runner = small(central_value_config=CENTRAL_VALUE)
    message = refusal_of(runner, CheckpointError, checkpoint="bad.pth", **arguments)
    assert "could run code" in message
    assert not Path("ran").exists()


def watching():
    return small(player={"evaluation": True, "dir_to_monitor": ".", "games_num": 4})


def test_a_watching_player_runs_no_code(monkeypatch, caplog):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # as torch 2.4 does by default
    torch.save({"model": RunsCode("ran")}, "bad.pth")
    watching().run({"train": False, "play": True})
    assert "could run code" in caplog.text
    assert not Path("ran").exists()


def test_a_watching_player_takes_up_a_new_checkpoint_once_it_is_whole():
    player, agent = watching().create_player(), trained(small())
    player.maybe_load_new_checkpoint()
    agent.save("new")
    Path(".partial-1-newer.pth").touch()
    player.run()
    assert_identical(agent.model.state_dict(), player.model.state_dict())

"""Settings: their layers, a user's recipe file, the control rate and the limits of numbers."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, SMALL, config_of, experiment_of

import amp_isaac
from amp_isaac.config.layers import SETTINGS, as_layer, merge
from amp_isaac.config.names import builtin_tasks
from amp_isaac.config.reading import read_layer
from amp_isaac.errors import ConfigError
from amp_isaac.tasks import task_class

NUMERIC = [key for key, s in SETTINGS.items() if "int" in str(s.kind) or "float" in str(s.kind)]


def test_later_layers_win_and_no_layer_is_changed():
    layers = [{"seed": 1, "num_envs": 8}, {"seed": 2}, {"num_envs": None}]
    copies = [dict(layer) for layer in layers]
    config = merge(*layers)
    assert (config.seed, config.num_envs, layers) == (2, 8, copies)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.train.discount = 0.5


def test_every_default_passes_its_own_rule():
    defaults = as_layer(merge())
    assert read_layer(defaults) == defaults


@pytest.mark.parametrize(
    "typed",
    [
        "num_env=4",
        "train.prior.windw=3",
        "task=heading task.max_sped=2",
        "num_envs=0",
        "-m sed=1,2",
    ],
)
def test_a_mistake_is_refused_before_torch_is_imported(typed):
    code = (
        "import sys; from amp_isaac.cli.main import main\n"
        f"assert main(['train', *{typed.split()}]) == 1 and 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("task", builtin_tasks())
def test_a_tasks_settings_are_known_without_importing_it(task):
    assert builtin_tasks()[task] == list(inspect.signature(task_class(task)).parameters)[1:]


@pytest.mark.parametrize("value", ["1e300", "nan", "-inf", "9" * 400, ".e5", "true", "{a:1}"])
def test_no_numeric_setting_takes_an_absurd_value(value):
    assert len(NUMERIC) > 40
    for key in NUMERIC:
        typed = f"[{value},{value}]" if "List" in str(SETTINGS[key].kind) else value
        with pytest.raises(ConfigError):
            config_of(f"{key}={typed}")


def test_numbers_are_taken_as_people_write_them(monkeypatch):
    monkeypatch.setenv("MY_SEED", "7")
    config = config_of("num_envs=1e3", "max_samples=2_000_000", "seed=${oc.env:MY_SEED}")
    assert (config.num_envs, config.max_samples, config.seed) == (1000, 2_000_000, 7)
    assert config_of(f"seed={2**63 - 1}").seed == 2**63 - 1


def test_capture_video_false_does_not_stop_a_test(cli, few_episodes):
    played = ["train", "test=True", "headless=True", "checkpoint=humanoid_walk"]
    assert "survival" in cli(*played, "capture_video=False").out


def test_help_lists_every_setting():
    command = [sys.executable, ROOT / "train.py", "--help"]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert all(f"  {key}=" in printed for key in SETTINGS)
    assert "train.discount=0.97" in printed and "task.max_turn" in printed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_own_recipe(clip_file, encoding):
    Path("mine").mkdir()
    clip_file.rename("mine/take é.npz")
    text = (
        "task: heading\r\ntask.max_speed: 2\r\nmotion: take é.npz\r\nrandomisation: robot\r\n"
        "train:\r\n  critic_learning_rate: 1e-4\r\n  epochs: 5\r\nmax_samples: 1e6\r\n"
    )
    Path("mine/recipe.yaml").write_bytes(text.encode(encoding))
    experiment = experiment_of("recipe=mine/recipe.yaml", "train.epochs=3")
    config = experiment.config
    assert config.task == {"name": "heading", "min_speed": 1, "max_speed": 2}
    assert (config.train.critic_learning_rate, config.train.epochs) == (1e-4, 3)
    assert (config.max_samples, config.randomisation.push_speed) == (10**6, 0.5)
    assert experiment.clips[0].name == "take é"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed: 1", "'sed' is not a setting. Did you mean seed"),
        ("seed: 1\nseed: 2", "'seed' is given twice"),
        ("seed=1", "`key: value`"),
        ("seed: [", "mine.yaml: line 1: it is not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("train: &a {prior: *a}", "alias"),
        ("# Nothing yet.", "a file with settings in it"),
        ("seed: 2020-13-45", "a whole number"),
        ("checkpoint: runs/a/nn/last.pth", "cannot name a checkpoint"),
        ("recipe: trex_walk", "another recipe"),
    ],
)
def test_a_wrong_recipe(refusal, text, message):
    Path("mine.yaml").write_text(text)
    printed = refusal("train", "--headless", "recipe=mine.yaml")
    assert "mine.yaml" in printed and message in printed


def test_a_runs_config_file_repeats_the_run_as_a_recipe(cli, few_episodes):
    cli(*SMALL, "task=heading", "task.max_speed=2", "rewards.torque=-1e-6", "control_hz=50")
    cli("train", "--headless", "checkpoint=runs/walk/nn/last.pth", "max_iterations=3", SMALL[-1])
    cli("train", "recipe=runs/walk/config.yaml")
    first, second = (
        yaml.safe_load(Path(f"runs/walk{n}/config.yaml").read_text()) for n in ("", "_2")
    )
    assert first == {**second, "experiment": "walk"}


def test_a_recipe_gives_a_users_task_numbers_however_they_are_written():
    Path("mine.yaml").write_text("task: {name: my.Task, small: 1e-3, large: 2.5e6, word: '1e3'}")
    task = config_of("recipe=mine.yaml").task
    assert (task["small"], task["large"], task["word"]) == (0.001, 2.5e6, "1e3")


def test_a_recipe_without_a_goal_does_not_silence_another_tasks_reward():
    Path("mine.yaml").write_text("task: imitate\ntask_weight: 0\nstyle_weight: 1")
    assert experiment_of("recipe=mine.yaml", "task=heading").config.task_weight == 0.5


def test_a_subclass_keeps_the_defaults_of_its_task_and_of_a_recipe(monkeypatch):
    Path("my_sub.py").write_text(
        "from amp_isaac.tasks.velocity import Velocity\nclass Mine(Velocity): pass"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    own, parent = (experiment_of(f"task={name}").config for name in ("my_sub.Mine", "velocity"))
    assert own == dataclasses.replace(parent, task={**parent.task, "name": "my_sub.Mine"})
    Path("mine.yaml").write_text("task: {name: velocity, max_speed: 1}")
    assert experiment_of("recipe=mine.yaml", "task=my_sub.Mine").config.task["max_speed"] == 1
    assert experiment_of("recipe=mine.yaml", "task=heading").config.task["max_speed"] == 5


def test_defaults_that_are_times_keep_their_meaning_at_another_rate():
    config = experiment_of("control_hz=60").config
    train = config.train
    assert (train.horizon, train.prior.window, config.engine.physics_hz) == (16, 3, 120)
    assert config.num_envs * train.horizon == 512 * 8
    assert (train.discount**2, train.gae_lambda**2) == pytest.approx((0.97, 0.95))
    typed = experiment_of("control_hz=50", "train.discount=0.97", "train.horizon=8").config
    assert (typed.train.discount, typed.train.horizon, typed.engine.physics_hz) == (0.97, 8, 150)
    recipe = experiment_of("recipe=quadruped_velocity", "control_hz=50").config
    assert recipe.train.discount**50 == pytest.approx(0.98**30)
    assert (recipe.train.prior.window, recipe.engine.physics_hz) == (6, 150)


def test_a_character_brings_its_control_rate():
    folder = ROOT / "assets/characters"
    text = (folder / "humanoid.yaml").read_text().replace("humanoid.xml", f"{folder}/humanoid.xml")
    Path("fast.yaml").write_text(text + "control_hz: 50\n")
    assert experiment_of("character=fast.yaml").config.control_hz == 50
    recipe = experiment_of(
        "recipe=humanoid_location", "motion=walk", "character=fast.yaml", "initial_weights=null"
    ).config
    assert (recipe.control_hz, recipe.train.discount) == (50, pytest.approx(0.98**0.6))
    assert experiment_of("character=fast.yaml", "control_hz=40").config.control_hz == 40


def test_the_rate_is_stored_and_a_policy_plays_at_no_other(cli, refusal, few_episodes):
    cli(*SMALL, "control_hz=50", "task=heading")
    policy = "runs/walk/nn/best.pth"
    env = amp_isaac.make_env({"checkpoint": policy, "num_envs": 2})
    assert amp_isaac.load_policy(policy).control_hz == env.control_hz == 50
    assert env.episode_steps == 500
    assert "control_hz=30: it must be 50" in refusal("eval", policy, "control_hz=30")


@pytest.mark.parametrize("hz", [30, 50, 100])
def test_speeds_and_windows_do_not_depend_on_the_rate(hz):
    settings = {"task": "heading", "task.min_speed": 3, "task.max_speed": 3, "num_envs": 32}
    env = amp_isaac.make_env({**settings, "control_hz": hz})
    windows = env.reference.library.times[env.start_rows]
    assert windows.diff().flatten().tolist() == pytest.approx([1 / hz] * windows.diff().numel())
    state = env.engine.state
    env.task.angle.zero_()
    state.body_pos[..., 0] += 3 / hz
    assert env.task.reward(state).min() > 0.999

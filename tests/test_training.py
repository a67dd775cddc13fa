"""`train`, and the run folder that it leaves."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers import SMALL, rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from amp_isaac.evaluation import metrics
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.viewing import video


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_can_be_followed(cli):
    printed = cli(*SMALL, "task=heading", "task_weight=0.2", "capture_video=True")
    assert "samples/s" in printed.err
    assert "Engine: mujoco" in printed.err
    assert [path.name for path in Path().iterdir()] == ["runs"]
    run = Path("runs/walk")
    assert {path.name for path in run.iterdir()} == {
        ".lock",
        "config.yaml",
        "metrics.jsonl",
        "nn",
        "summaries",
        "videos",
        "diagnosis.json",
    }
    assert {path.name for path in (run / "nn").iterdir()} == {"best.pth", "last.pth"}
    assert (run / "videos/0000000128.mp4").stat().st_size > 1000

    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["engine"], config["style_weight"]) == (
        {"name": "mujoco", "physics_hz": 120, "integrator": "euler"},
        0.5,
    )
    first, last = rows(run)
    assert (first["samples"], last["samples"]) == (64, 128)
    assert last["reward/total"] == pytest.approx(
        0.2 * last["reward/task"] + 0.5 * last["reward/style"]
    )
    assert "eval/task_return" in last

    board = EventAccumulator(str(run / "summaries")).Reload()
    for name in ("reward/task", "reward/style", "reward/total"):
        assert [event.value for event in board.Scalars(name)] == pytest.approx(
            [first[name], last[name]]
        )


@pytest.mark.parametrize("count", [1, 3, 257])
def test_any_number_of_environments_trains(cli, count):
    cli(*SMALL, f"num_envs={count}")
    assert rows("runs/walk")[-1]["samples"] == 32 * count
    assert rows("runs/walk")[-1]["ppo/actor_loss"] is not None


def test_the_first_budget_to_run_out_ends_the_run(cli):
    cli(*SMALL, "max_iterations=9", "max_samples=1.5e2")
    assert [row["samples"] for row in rows("runs/walk")] == [64, 128, 192]


@pytest.mark.parametrize("name", [[], ["experiment=walk"]])
def test_a_new_run_never_overwrites_an_old_one(cli, name):
    cli(*SMALL, *name)
    before = contents("runs/walk")
    assert "runs/walk_2" in cli(*SMALL, *name, "seed=1").err
    assert contents("runs/walk") == before


def test_one_seed_gives_one_result(cli):
    for seed, threads in [(0, 1), (0, 1), (1, 1)]:
        cli(*SMALL, f"seed={seed}", f"num_threads={threads}")
    a, b, c = (load_checkpoint(Path(f"runs/walk{n}/nn/last.pth")).actor for n in ("", "_2", "_3"))
    assert all(torch.equal(a[key], b[key]) for key in a)
    assert not torch.equal(a["layers.4.weight"], c["layers.4.weight"])


def test_a_resume_continues_in_its_folder_with_its_settings(cli, refusal, clip_file):
    cli(*SMALL, f"motion={clip_file}", "train.target_kl=1e3")
    clip_file.unlink()  # the checkpoint holds it
    resume = ["train", "--headless", "checkpoint=runs/sway/nn/last.pth"]
    assert "raise max_samples" in refusal(*resume)
    cli(*resume, "max_samples=256")
    assert [path.name for path in Path("runs").iterdir()] == ["sway"]
    log = rows("runs/sway")
    assert [(row["iteration"], row["samples"]) for row in log] == [
        (n, 64 * n) for n in (1, 2, 3, 4)
    ]
    assert [row["ppo/learning_rate"] for row in log] == pytest.approx(
        [1e-3 * 1.5**n for n in (1, 2, 3, 4)]
    )


def test_schedules_span_the_budget_and_never_turn_back(cli, monkeypatch):
    monkeypatch.setattr("amp_isaac.run.trainer._SHORTEST_SCHEDULE", 1)
    cli(*SMALL)
    cli("train", "--headless", "checkpoint=runs/walk/nn/last.pth", "max_iterations=4")
    noise = [row["ppo/action_noise"] for row in rows("runs/walk")]
    assert noise == pytest.approx([0.15, 0.115, 0.08, 0.08])


def test_best_is_replaced_only_by_a_better_policy_even_after_a_resume(cli, monkeypatch):
    scores = iter([0.2, 0.5, 0.3, 0.4])
    measure = metrics.measure
    monkeypatch.setattr(metrics, "measure", lambda *a: {**measure(*a), "task_return": next(scores)})
    cli(*SMALL, "max_iterations=3", "train.eval_every=1")
    cli("train", "--headless", "checkpoint=runs/walk/nn/last.pth", "max_iterations=4")
    saved = [load_checkpoint(Path(f"runs/walk/nn/{name}.pth")).samples for name in ("best", "last")]
    assert saved == [128, 256]


def test_under_other_conditions_best_starts_over_and_the_old_one_is_kept(cli, monkeypatch):
    scores, measure = iter([0.9, 0.3, 0.2]), metrics.measure
    monkeypatch.setattr(metrics, "measure", lambda *a: {**measure(*a), "task_return": next(scores)})
    cli(*SMALL)
    old = Path("runs/walk/nn/best.pth").read_bytes()
    resume = ["train", "--headless", "checkpoint=runs/walk/nn/last.pth"]
    cli(*resume, "max_iterations=3", "randomisation=robot")
    cli(*resume, "max_iterations=4")
    assert load_checkpoint(Path("runs/walk/nn/best.pth")).samples == 192
    assert Path("runs/walk/nn/best_1.pth").read_bytes() == old


def test_a_checkpoint_copied_out_of_its_run_resumes_in_a_new_one(cli):
    cli(*SMALL)
    shutil.copy("runs/walk/nn/last.pth", "copy.pth")
    cli("train", "--headless", "checkpoint=copy.pth", "max_iterations=3")
    assert [row["iteration"] for row in rows("runs/walk_2")] == [3]


@pytest.mark.parametrize("change", ["motion=sway.npz", "experiment=other", "task.max_speed=2"])
def test_training_a_checkpoint_on_something_else_leaves_its_run_alone(cli, clip_file, change):
    cli(*SMALL, "task=heading")
    before = contents("runs/walk")
    cli("train", "--headless", "checkpoint=runs/walk/nn/last.pth", "max_iterations=3", change)
    assert contents("runs/walk") == before
    (new,) = set(Path("runs").iterdir()) - {Path("runs/walk")}
    assert [row["iteration"] for row in rows(new)] == [3]


def test_a_resume_from_an_earlier_checkpoint_keeps_the_later_one(cli):
    cli(*SMALL)
    last = Path("runs/walk/nn/last.pth").read_bytes()
    cli("train", "--headless", "checkpoint=runs/walk/nn/best.pth", "max_iterations=3")
    assert Path("runs/walk/nn/last_1.pth").read_bytes() == last
    assert Path("runs/walk/nn/last_1.jsonl").read_text().count("\n") == 2


def test_a_run_that_diverges_says_so_and_saves_nothing(refusal):
    assert "diverged" in refusal(*SMALL, "train.prior.learning_rate=1e30")
    assert not list(Path("runs").rglob("*.pth"))


def test_odd_characters_in_paths_stay_text(cli, clip_file):
    name = "my take (1), é=[${oc.env:HOME}] it's"
    clip_file.rename(f"{name}.npz")
    cli(*SMALL, f"motion={name}.npz")
    checkpoint = f"runs/{name}/nn/best.pth"
    assert load_checkpoint(Path(checkpoint)).settings["motion"] == f"{name}.npz"
    assert "survival" in cli("train", "test=True", "headless=True", f"checkpoint={checkpoint}").out


def test_a_users_own_task_loads_by_its_dotted_path_but_not_from_a_checkpoint(
    cli, refusal, monkeypatch
):
    Path("my_task.py").write_text(
        "from amp_isaac.tasks import Task\n"
        "class Constant(Task):\n"
        "    def __init__(self, context, value):\n"
        "        super().__init__(context)\n"
        "        self.value = value\n"
        "    def reward(self, state):\n"
        "        return self.context.zeros() + self.value\n"
    )
    cli(*SMALL, "task=my_task.Constant", "+task.value=0.25")
    row = rows("runs/walk")[-1]
    assert row["reward/total"] == pytest.approx(0.5 * 0.25 + 0.5 * row["reward/style"])
    monkeypatch.delitem(sys.modules, "my_task")
    assert "never runs code" in refusal("eval", "runs/walk/nn/best.pth")
    assert "my_task" not in sys.modules
    assert "task_return" in cli("eval", "runs/walk/nn/best.pth", "task=my_task.Constant").out


def test_a_failed_video_does_not_end_training(cli, monkeypatch):
    monkeypatch.setitem(video.ENCODINGS, ".mp4", ["-c:v", "missing"])
    assert "goes on without this video" in cli(*SMALL, "capture_video=True").err
    assert load_checkpoint(Path("runs/walk/nn/last.pth")).samples == 128


@pytest.mark.parametrize("task", ["imitate", "heading"])
def test_initial_weights_start_a_new_run_that_already_walks(cli, task):
    frozen = ["max_iterations=1", "train.actor_learning_rate=1e-12"]
    cli(*SMALL, *frozen, "initial_weights=humanoid_walk", f"task={task}")
    (row,) = rows("runs/walk")
    assert (row["iteration"], row["samples"], row["ppo/action_noise"]) == (1, 64, 0.15)
    assert row["eval/survival"] >= 0.95

"""wandb, offline, read back from its own files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import wandb
import yaml
from helpers import ROOT, SMALL, config_of, rows

from amp_isaac.run.checkpoint import load_checkpoint

SWEEPS = {p.stem: yaml.safe_load(p.read_text()) for p in (ROOT / "cfg/sweeps").glob("*.yaml")}


@pytest.fixture(autouse=True)
def fresh_wandb():
    """wandb reads its environment once in a process."""
    yield
    wandb.teardown()


def records(run):
    """For each process that has logged to the run, its records by type."""
    found = []
    for path in sorted(Path(run).glob("wandb/offline-run-*/*.wandb")):
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", path]
        found.append({})
        for line in subprocess.check_output(command, text=True).splitlines():
            record = json.loads(line)
            found[-1].setdefault(record["type"], []).append(record[record["type"]])
    return found


def test_it_is_off_by_default(cli):
    cli(*SMALL)
    assert not list(Path().rglob("*.wandb"))


def test_config_curves_video_and_best_checkpoint_arrive_and_a_resume_continues(cli):
    names = ["wandb_project=gaits", "wandb_group=a, b", "wandb_name=take (1)", "wandb_tags=[x,y]"]
    cli(*SMALL, "wandb_activate=True", "wandb_upload_best=True", "capture_video=True", *names)
    cli("train", "--headless", "checkpoint=runs/walk/nn/last.pth", "max_iterations=3")
    first, second = records("runs/walk")
    run = first["run"][0]
    assert [run[key] for key in ("project", "run_group", "display_name", "tags")] == [
        "gaits",
        "a, b",
        "take (1)",
        ["x", "y"],
    ]
    assert run["config"]["update"]["train.prior.window"] == 2
    assert second["run"][0]["run_id"] == run["run_id"]

    history = [record["item"] for record in first["history"] + second["history"]]
    assert [item["_step"] for item in history] == [64, 128, 192]
    for item, row in zip(history, rows("runs/walk")):
        for name in ("reward/style", "eval/pose_error_m"):
            assert item.get(name) == row.get(name)
    assert "video-file" in json.dumps(history[1])
    assert first["artifact"][0]["manifest"]["contents"][0]["path"] == "best.pth"
    assert "artifact" not in second, "an upload is asked for at each launch"
    assert "stats" not in first


def test_by_default_nothing_that_holds_the_clips_is_uploaded(cli):
    cli(*SMALL, "wandb_activate=True")
    (logged,) = records("runs/walk")
    assert "Not learned. It falls" in json.dumps(logged["summary"])
    assert "history" in logged and "artifact" not in logged
    assert ".pth" not in json.dumps(logged.get("files", []))
    assert not list(Path("runs/walk/wandb").rglob("*.pth"))


def test_a_checkpoint_from_elsewhere_does_not_upload_to_its_authors_account(cli):
    cli(*SMALL, "wandb_activate=True", "wandb_entity=author")
    shutil.copy("runs/walk/nn/last.pth", "theirs.pth")
    cli("train", "--headless", "checkpoint=theirs.pth", "max_iterations=3")
    config = load_checkpoint(Path("runs/walk_2/nn/last.pth")).settings
    assert (config["wandb_activate"], config["wandb_entity"]) == (False, None)


def test_no_failure_of_wandb_ends_training(cli, monkeypatch):
    def fail(*arguments, **options):
        raise wandb.CommError("no network")

    init = wandb.init
    monkeypatch.setattr(wandb, "init", lambda **o: (init if "mode" in o else fail)(**o))
    for method in ("log", "log_artifact", "finish"):
        monkeypatch.setattr(wandb.Run, method, fail)
    printed = cli(*SMALL, "wandb_activate=True", "wandb_upload_best=True").err
    monkeypatch.undo()
    for action in ("start. It will log offline", "log (no network)", "take best.pth", "finish"):
        assert printed.count(f"wandb could not {action}") == 1
    assert "Done." in printed


def corners(sweep):
    """Trials that between them take every listed value, and both ends of every range."""
    choices = {
        name: spec.get("values") or [spec[key] for key in ("value", "min", "max") if key in spec]
        for name, spec in sweep["parameters"].items()
    }
    longest = max(map(len, choices.values()))
    return [{name: v[i % len(v)] for name, v in choices.items()} for i in range(longest)]


@pytest.mark.parametrize("name", SWEEPS)
def test_every_value_of_a_sweep_file_reaches_its_setting(name):
    assert SWEEPS[name]["metric"]["name"].startswith("eval/")
    for trial in corners(SWEEPS[name]):
        config = config_of(*(f"{key}={value}" for key, value in trial.items()))
        trial["task.name"] = trial.pop("task", "imitate")
        for key, value in trial.items():
            found = config
            for part in key.split("."):
                found = found[part] if isinstance(found, dict) else getattr(found, part)
            assert found == value


@pytest.mark.parametrize("name", SWEEPS)
def test_a_trial_as_an_agent_starts_it(name, monkeypatch):
    sweep = SWEEPS[name]
    trial = {**corners(sweep)[0], "num_envs": 4, "max_iterations": 2, "num_threads": 1}
    values = {key: {"value": value} for key, value in trial.items()}
    Path("trial.yaml").write_text(yaml.safe_dump({"wandb_version": 1, **values}))
    agent = {"SWEEP_ID": "s1", "SWEEP_PARAM_PATH": "trial.yaml", "RUN_ID": "t1", "PROJECT": "p1"}
    for key, value in agent.items():
        monkeypatch.setenv(f"WANDB_{key}", value)
    macros = {
        "${env}": ["env"],
        "${interpreter}": [sys.executable],
        "${program}": [ROOT / sweep["program"]],
        "${args_no_hyphens}": [f"{key}={value}" for key, value in trial.items()],
    }
    subprocess.run([x for word in sweep["command"] for x in macros.get(word, [word])], check=True)

    last = load_checkpoint(Path("runs/walk/nn/last.pth"))
    assert last.settings["train.discount"] == trial["train.discount"]
    assert (last.training.wandb_id, last.settings["wandb_project"]) == ("t1", "p1")
    (logged,) = records("runs/walk")
    assert (logged["run"][0]["run_id"], logged["run"][0]["sweep_id"]) == ("t1", "s1")
    metric = sweep["metric"]["name"]
    assert logged["history"][-1]["item"][metric] == rows("runs/walk")[-1][metric]

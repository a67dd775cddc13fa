import importlib
import logging
import os
import sys

import pytest
import torch
from helpers import STAND_IN, sway_clip

from amp_isaac.character.model import load_character
from amp_isaac.cli.main import main
from amp_isaac.mocap import cache
from amp_isaac.mocap.formats import native


@pytest.fixture(autouse=True, scope="session")
def cache_of_wider_fixtures(tmp_path_factory):
    """Fixtures that outlive a test stay out of the user's clip cache too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(cache.FOLDER_VARIABLE, str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own working directory and cache, the same random numbers and no display.

    wandb is offline, with its system monitor off, and keeps its files in that directory.
    """
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for part in ("STATS", "META", "MACHINE_INFO"):
        monkeypatch.setenv(f"WANDB_X_DISABLE_{part}", "true")
    for folder in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / "wandb_home"))
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    # A command's log handler would outlive the captured stream that it writes to.
    monkeypatch.setattr(logging.getLogger("amp_isaac"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("amp_isaac"), "propagate", True)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def gym(request, monkeypatch):
    """In tests marked `isaac_gym`, and only there, `isaacgym` is the stand-in, with no sim yet."""
    if request.node.get_closest_marker("isaac_gym") is None:
        yield None
        return
    monkeypatch.syspath_prepend(STAND_IN)
    with monkeypatch.context() as importing:
        importing.setenv("STAND_IN_AFTER_TORCH", "1")
        gymapi = importlib.import_module("isaacgym.gymapi")
    yield gymapi.new_process()
    for name in list(sys.modules):
        if name.startswith("isaacgym") or (name.startswith("amp_isaac.") and "isaac_gym" in name):
            del sys.modules[name]


@pytest.fixture
def few_episodes(monkeypatch):
    """For runs whose evaluations are beside the point."""
    monkeypatch.setattr("amp_isaac.evaluation.metrics.EPISODES", 2)


@pytest.fixture(scope="session")
def humanoid():
    return load_character("humanoid")


@pytest.fixture
def clip_file(tmp_path, humanoid):
    path = tmp_path / "sway.npz"
    native.write(path, sway_clip(humanoid), humanoid)
    return path


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed, and return what it printed."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def refusal(capsys):
    """Run a command that must fail with one short line, and return that line."""

    def run(*arguments):
        assert main([str(argument) for argument in arguments]) == 1
        printed = capsys.readouterr()
        message = printed.err[printed.err.index("error: ") :].strip()
        assert printed.out == ""
        assert "\n" not in message
        assert len(message) < 500
        return message

    return run

"""`amp-isaac doctor`: tries each part of the installation, and says how to mend what fails."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing

from amp_isaac import __version__
from amp_isaac.errors import UserError, one_line

_PACKAGES = ("torch", "mujoco", "rl-games", "hydra-core")


def doctor(overrides: Sequence[str]) -> int:
    """The exit status is 1 if training cannot run. `overrides` choose the engine and devices."""
    print(f"amp_isaac {__version__} on Python {platform.python_version()}, {platform.platform()}")
    needed = [_report("packages", _packages), _report("training", lambda: _training(overrides))]
    for name, check in (("gpu", _gpu), ("video", _video), ("viewer", _viewer), ("mocap", _mocap)):
        _report(name, check, failure="off")
    return int(not all(needed))


def _report(name: str, check: Callable[[], str], failure: str = "FAILED") -> bool:
    try:
        status, detail = "ok", check()
    except UserError as error:
        status, detail = failure, str(error)
    except Exception as error:  # a broken installation can fail in any way
        status, detail = failure, f"{type(error).__name__}: {one_line(error)}"
    print(f"{status:7}{name:10}{detail}", flush=True)
    return status == "ok"


def _packages() -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES)


def _training(overrides: Sequence[str]) -> str:
    import tempfile
    from pathlib import Path

    from amp_isaac.cli.compose import compose
    from amp_isaac.rlgames.plugin import make_agent
    from amp_isaac.run.setup import Setup

    setup = Setup(compose(overrides))
    config, env = setup.config, setup.environment(4)
    with closing(env.engine), tempfile.TemporaryDirectory() as folder:
        agent = make_agent(env, setup.reference(config.rl_device), config.train, 0, 1, Path(folder))
        with closing(agent.writer):
            if agent.iterate(0)["episode/broken_worlds"]:
                raise UserError(f"the simulation diverged on {config.engine.name}")
    return f"ran with {config.engine.name} on {config.sim_device}, learner on {config.rl_device}"


def _gpu() -> str:
    import torch

    if not torch.cuda.is_available():
        if shutil.which("nvidia-smi") and not torch.version.cuda:
            raise UserError(
                "there is an NVIDIA driver, but torch is a CPU build: install a CUDA build"
            )
        raise UserError("torch finds no CUDA GPU, so training uses the CPU")
    if importlib.util.find_spec("mujoco_warp") is None:
        raise UserError("the GPU is unused without the [gpu] extra: pip install mujoco-warp")
    return torch.cuda.get_device_name()


def _video() -> str:
    from amp_isaac.viewing.video import check_rendering

    check_rendering()
    return "`record` can render"


def _viewer() -> str:
    from amp_isaac.viewing.display import can_open_window

    return f"`play` uses {'a window' if can_open_window() else 'the browser, on 127.0.0.1'}"


def _mocap() -> str:
    if importlib.util.find_spec("pybullet_data") is None:
        raise UserError("motion=deepmimic/<name> needs the [mocap] extra: pip install pybullet")
    return "motion=deepmimic/<name> is available"

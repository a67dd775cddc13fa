"""`amp-isaac doctor`: tries each part of the installation, and says how to mend what fails."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing

from amp_isaac.cli.overrides import parse_overrides
from amp_isaac.cli.streams import stdout_to_stderr
from amp_isaac.config.reading import read_request
from amp_isaac.config.schema import Config
from amp_isaac.errors import UserError, one_line
from amp_isaac.isaac_import import import_isaac_gym
from amp_isaac.version import __version__

_PACKAGES = ("torch", "mujoco", "rl-games", "hydra-core")


def doctor(engine: str | None, rig: str | None, overrides: Sequence[str]) -> int:
    """Run the checks. Returns 1 if training cannot run, or if `engine` breaks the contract."""
    if engine:
        overrides = [f"engine={engine}", *overrides]
        return _check_rig(rig, overrides) if rig else _check_contract(engine, overrides)
    print(f"amp_isaac {__version__} on Python {platform.python_version()}, {platform.platform()}")
    needed = [_report("packages", _packages), _report("training", lambda: _training(overrides))]
    for check in (_isaac_gym, _gpu, _video, _viewer, _mocap, _robots):
        _report(check.__name__[1:], check, failure="off")
    return int(not all(needed))


def _check_contract(engine: str, overrides: Sequence[str]) -> int:
    """Check each rig in its own process, since Isaac Gym allows one simulation in each."""
    from amp_isaac.engines.contract import CHECKS

    config, failed = _config(overrides), False
    for rig in CHECKS:
        print(
            f"The contract on {config.engine.name} ({config.sim_device}), in the {rig} scene:",
            flush=True,
        )
        command = [sys.executable, "-m", "amp_isaac", "doctor", "--engine", engine, "--rig", rig]
        status = subprocess.run([*command, *overrides]).returncode
        if status < 0:
            print(f"FAILED the simulator crashed, with signal {-status}")
        failed |= status != 0
    print("The engine breaks the contract." if failed else "The engine meets the contract.")
    return int(failed)


def _check_rig(name: str, overrides: Sequence[str]) -> int:
    import torch

    from amp_isaac.engines import engine_class
    from amp_isaac.engines.contract import CHECKS
    from amp_isaac.engines.contract.rig import WORLDS, Rig
    from amp_isaac.run.building import engine_settings

    config = _config(overrides)
    with stdout_to_stderr():
        rig = Rig(name, engine_class(config.engine.name), engine_settings(config, WORLDS))

    def passes(check: Callable[[Rig], None]) -> bool:
        torch.manual_seed(0)
        return _report(check.__name__.replace("_", " ") + " ", lambda: check(rig))

    with closing(rig.engine):
        return int(not all([passes(check) for check in CHECKS[name]]))  # noqa: C419


def _config(overrides: Sequence[str]) -> Config:
    from amp_isaac.run.experiment import training_experiment

    return training_experiment(read_request(parse_overrides(overrides))).config


def _report(name: str, check: Callable[[], str | None], failure: str = "FAILED") -> bool:
    try:
        status, detail = "ok", check() or ""
    except UserError as error:
        status, detail = failure, str(error)
    except Exception as error:  # a broken installation can fail in any way
        status, detail = failure, f"{type(error).__name__}: {one_line(error)}"
    print(f"{status:7}{name:10}{detail}", flush=True)
    return status == "ok"


def _packages() -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES)


def _training(overrides: Sequence[str]) -> str:
    from amp_isaac.run.experiment import training_experiment
    from amp_isaac.run.trainer import make_trainer

    with stdout_to_stderr():
        settings = {"num_envs": 4, **parse_overrides(overrides)}
        experiment = training_experiment(read_request(settings))
        config = experiment.config
        with make_trainer(experiment) as trainer:
            if trainer.iterate()["episode/broken_worlds"]:
                raise UserError(f"the simulation diverged on {config.engine.name}")
    return f"ran with {config.engine.name} on {config.sim_device}, learner on {config.rl_device}"


def _isaac_gym() -> str:
    problem = import_isaac_gym()
    if problem:
        raise UserError(problem)
    return "it imports. To confirm the adapter: amp-isaac doctor --engine isaac_gym"


def _gpu() -> str:
    import torch

    from amp_isaac.engines import checked_device
    from amp_isaac.engines.cuda import torch_problem, warp_problem

    if problem := torch_problem():
        raise UserError(f"training uses the CPU, because {problem}")
    device = checked_device("sim_device", "cuda")
    if import_isaac_gym() and (problem := warp_problem(device)):
        raise UserError(f"the physics runs on the CPU, because {problem}")
    return torch.cuda.get_device_name()


def _video() -> str:
    from amp_isaac.viewing.video import check_rendering

    check_rendering()
    return "`record` can render"


def _viewer() -> str:
    from amp_isaac.viewing.display import can_open_window

    if import_isaac_gym() is None:
        return "`play` uses Isaac Gym's viewer, which needs a display"
    return f"`play` uses {'a window' if can_open_window() else 'the browser, on 127.0.0.1'}"


def _robots() -> str:
    from amp_isaac.character.packages import require_robots

    require_robots()
    return "character=unitree_g1 and unitree_go2 are available"


def _mocap() -> str:
    if importlib.util.find_spec("pybullet_data") is None:
        raise UserError("motion=deepmimic/<name> needs the [mocap] extra: pip install pybullet")
    return "motion=deepmimic/<name> is available"

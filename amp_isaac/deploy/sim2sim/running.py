"""Opens an export and a model, runs the trials side by side, and gathers their figures."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import loky

from amp_isaac.deploy.controller import Controller
from amp_isaac.deploy.conventions import UNITREE_NETWORK, UNITREE_SETTINGS
from amp_isaac.deploy.onnx_reader import read_onnx
from amp_isaac.deploy.sim2sim import figures
from amp_isaac.deploy.sim2sim.driving import drive
from amp_isaac.deploy.sim2sim.robot import Robot
from amp_isaac.deploy.sim2sim.trials import Trial
from amp_isaac.deploy.unitree_reader import read_unitree
from amp_isaac.errors import UserError
from amp_isaac.progress import progress

_log = logging.getLogger(__name__)


def run(export: Path, model: Path, trials: Sequence[Trial], video: Path | None) -> dict[str, Any]:
    """Return the summary and each trial's figures. A video has the first delay's calm trials."""
    if sys.version_info < (3, 11):
        raise UserError("sim2sim needs Python 3.11 or later. Take the export there")
    controller = read_export(export)
    robot = Robot(model, controller, is_drawn=video is not None)
    _warn_of_commands_out_of_range(controller, trials)
    records = []
    # MuJoCo and onnxruntime both release the interpreter's lock.
    pool = ThreadPoolExecutor(_threads())
    try:
        with progress("Simulating", len(trials), "trials") as advance:
            for record in pool.map(partial(drive, robot, controller), trials):
                records.append(record)
                advance()
    finally:
        pool.shutdown(cancel_futures=True)
    if video:
        from amp_isaac.deploy.sim2sim.film import write_film  # It alone needs torch.

        shown = [r for r in records if r.trial.delay == trials[0].delay and not r.trial.push]
        write_film(video, robot, shown)
    measured = [figures.measure(record, robot.joint_range) for record in records]
    return {"summary": figures.summarise(measured), "trials": measured}


def read_export(path: Path) -> Controller:
    """Read a folder for Unitree's controller, or either of its files, or an ONNX file of ours."""
    for file in (UNITREE_SETTINGS, UNITREE_NETWORK):
        folder = path.absolute().parent.parent
        if path.absolute() == folder / file and (folder / UNITREE_SETTINGS).is_file():
            return read_unitree(folder)
    if path.is_dir():
        return read_unitree(path)
    if path.suffix.lower() != ".onnx":
        raise UserError(
            f"{path} is neither a folder for Unitree's controller nor an .onnx file. "
            "`amp-isaac export` makes them from a policy"
        )
    return read_onnx(path)


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked) if asked.isdecimal() else loky.cpu_count())


def _warn_of_commands_out_of_range(controller: Controller, trials: Sequence[Trial]) -> None:
    if controller.command_ranges is None:
        return
    low, high = controller.command_ranges.T
    for command in dict.fromkeys(trial.command for trial in trials):
        if ((command < low) | (command > high)).any():
            _log.warning(
                "The command %s is beyond the export's ranges. It is run as it is.", command
            )

"""`train --multirun`: Hydra's sweep syntax and launchers, with a process for each trial."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig

from amp_isaac import files
from amp_isaac.cli.overrides import is_text, parse_overrides
from amp_isaac.config.reading import read_request
from amp_isaac.errors import ConfigError, one_line, require
from amp_isaac.run.folder import RunFolder

_MAX_TRIALS = 1000
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
# A trial that resumes leaves these out. They would be refused, or would undo what it has adapted.
_FOR_THE_START = ("initial_weights=", "experiment=", "train.actor_learning_rate=")


def multirun(overrides: Sequence[str]) -> int:
    """Check every trial's settings, and then run the trials. Returns 1 if any failed."""
    for_hydra = [o for o in overrides if o.lstrip("+~").startswith(("hydra.", "hydra/"))]
    trials = _expand([o for o in overrides if o not in for_hydra])
    requests = [read_request(parse_overrides(trial)) for trial in trials]
    from amp_isaac.run.experiment import check_request  # Only now is torch imported.

    for request in requests:
        if request.chosen.get("checkpoint") or request.chosen.get("test"):
            raise ConfigError(
                "a multirun starts new runs. To start them from one, use initial_weights="
            )
        check_request(request)
    name = Path(requests[0].chosen.get("experiment") or "sweep").name
    sweep = files.unused_folder(Path("multirun", f"{name}_{time.strftime('%Y%m%d-%H%M%S')}"))
    names = [f"{sweep.name}-{number}" for number in range(len(trials))]
    users_gpus = os.environ.get(_VISIBLE_GPUS)

    def launch(config: DictConfig) -> None:
        number = config.trial
        if _train(trials[number], names[number], trial_environment(users_gpus)) == 0:
            (sweep / f"{number}.done").touch()

    folder = QuotedString(sweep.as_posix(), Quote.single).with_quotes()
    fixed = ["--multirun", f"+trial=range({len(trials)})", f"hydra.sweep.dir={folder}"]
    argv, sys.argv = sys.argv, [sys.argv[0], *fixed, *for_hydra]
    on_term = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        hydra.main(None, version_base="1.3")(launch)()
    finally:
        sys.argv = argv
        signal.signal(signal.SIGTERM, on_term)
    done = [(sweep / f"{number}.done").exists() for number in range(len(trials))]
    _print_ranking(trials, names, done)
    return int(not all(done))


def _expand(overrides: Sequence[str]) -> list[list[str]]:
    """Return each combination of the values, written as for a single run."""
    parser = OverridesParser.create()
    try:
        parsed, count = parser.parse_overrides(list(overrides)), 1
        for sweep in (override for override in parsed if override.is_sweep_override()):
            count *= sum(1 for _ in zip(sweep.sweep_string_iterator(), range(_MAX_TRIALS + 1)))
        require(count <= _MAX_TRIALS, "trials", count, f"at most {_MAX_TRIALS}")
        (trials,) = BasicSweeper.split_arguments(parsed, None)
    except (HydraException, ValueError) as error:
        raise ConfigError(
            f"cannot read the sweep: {one_line(error)[:160]}. Quote a path: motion=\"'a (1).txt'\""
        ) from error

    def plain(text: str) -> str:
        override = parser.parse_override(text)
        value = override._value
        quoted = is_text(override.key_or_group) and isinstance(value, QuotedString)
        return f"{override.key_or_group}={override.value()}" if quoted else text

    return [[plain(text) for text in trial] for trial in trials]


def _latest(name: str) -> RunFolder | None:
    """Find a trial's folder. One that was killed before it saved starts again in `name_2`."""
    runs = Path("runs").iterdir() if Path("runs").is_dir() else iter([])
    saved = [RunFolder(p) for p in runs if p.name == name or p.name.startswith(f"{name}_")]
    return next((folder for folder in saved if folder.last.exists()), None)


def trial_environment(users_gpus: str | None) -> dict[str, str]:
    """Return the environment variables of a trial, given the GPUs that the user had made visible.

    submitit's local launcher hides all the GPUs, or else shows the first, which may be another's.
    """
    variables = dict(os.environ)
    if variables.get("SUBMITIT_EXECUTOR") == "local":
        variables.pop(_VISIBLE_GPUS, None)
        if users_gpus is not None:
            variables[_VISIBLE_GPUS] = users_gpus
    return variables


def _train(overrides: Sequence[str], name: str, variables: dict[str, str] | None = None) -> int:
    """Run a trial in its own process. One that SLURM has put back in its queue resumes."""
    arguments = [*overrides, f"experiment={name}"]
    if folder := _latest(name):
        kept = [o for o in overrides if not o.lstrip("+").startswith(_FOR_THE_START)]
        arguments = [*kept, f"checkpoint={folder.last}"]
    command = [sys.executable, "-m", "amp_isaac", "train", "--headless", *arguments]
    trial = subprocess.Popen(command, env=variables)
    try:
        return trial.wait()
    finally:  # if we are told to stop, the trial saves first
        trial.terminate()
        trial.wait()


def _print_ranking(trials: list[list[str]], names: list[str], done: list[bool]) -> None:
    from amp_isaac.evaluation.metrics import headline, score
    from amp_isaac.run.checkpoint import load_checkpoint

    lines = []
    for trial, name, finished in zip(trials, names, done):
        own = " ".join(o for o in trial if not all(o in other for other in trials))
        folder = _latest(name)
        evaluation = load_checkpoint(folder.best).evaluation if finished and folder else None
        if folder and evaluation:
            metrics = evaluation.metrics
            word = "learned" if evaluation.verdict and evaluation.verdict.learned else "NOT LEARNED"
            lines.append((-score(metrics), f"{folder.path}  {own}: {word}, {headline(metrics)}"))
        else:
            lines.append((float("inf"), f"FAILED {name}  {own}"))
    print("Trials, best first:", *(line for _, line in sorted(lines)), sep="\n")

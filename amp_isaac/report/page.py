"""Reads run folders and fills in the page."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import yaml

from amp_isaac import files
from amp_isaac.character.model import Character
from amp_isaac.config.layers import dotted
from amp_isaac.errors import UserError, one_line
from amp_isaac.evaluation.diagnosis import Diagnosis
from amp_isaac.evaluation.metrics import Metrics, score
from amp_isaac.evaluation.verdict import Verdict
from amp_isaac.report.curves import CURVES, colour, curve
from amp_isaac.report.playback import playback
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.run.folder import RunFolder

MAX_RUNS = 100
_MARK = b'<meta name="generator" content="amp_isaac report">'


@dataclass
class Run:
    """What the page shows of a run. The last four are absent until it has been evaluated."""

    name: str
    settings: dict[str, Any]
    rows: list[dict[str, Any]]
    diagnosis: Diagnosis | None
    metrics: Metrics | None = None
    verdict: Verdict | None = None
    clip_name: str | None = None
    playback: dict[str, Any] | None = None


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(1000)


def write_report(folders: Sequence[Path], path: Path) -> None:
    if len(folders) > MAX_RUNS:
        raise UserError(f"a report takes at most {MAX_RUNS} runs, not {len(folders)}")
    runs = [_read(RunFolder(folder)) for folder in folders]
    runs.sort(key=lambda run: -score(run.metrics) if run.metrics else float("inf"))
    columns = {
        k: 0 for run in runs for k, value in (run.metrics or {}).items() if value is not None
    }
    keys = {key: 0 for run in runs for key in run.settings if key != "experiment"}
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(files.REPORT), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = templates.get_template("page.html").render(
        runs=runs,
        colour=colour,
        columns=list(columns),
        differing=[k for k in keys if len({repr(run.settings.get(k)) for run in runs}) > 1],
        curves={name: curve(name, [run.rows for run in runs]) for name in CURVES},
    )
    with files.atomic_write(path) as scratch:
        scratch.write_text(page, "utf-8", "replace")


def _read(folder: RunFolder) -> Run:
    config = folder.path / "config.yaml"
    if not config.is_file():
        raise UserError(f"{folder.path}: not a run's folder, such as runs/walk: no config.yaml")
    try:
        settings = dotted(yaml.safe_load(config.read_bytes()))
        diagnosis = None
        if folder.diagnosis.exists():
            diagnosis = Diagnosis(**json.loads(folder.diagnosis.read_bytes()))
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{folder.path}: a file is damaged ({one_line(error)})") from error
    run = Run(folder.path.resolve().name, settings, folder.rows(), diagnosis)
    if folder.best.exists():
        best = load_checkpoint(folder.best)
        if best.evaluation:
            episode = best.evaluation.episode
            run.metrics = {**best.evaluation.metrics, "samples": best.samples}
            run.verdict = best.evaluation.verdict
            run.clip_name = episode["clip_name"]
            run.playback = playback(Character(best.character), episode, best.settings["control_hz"])
    return run

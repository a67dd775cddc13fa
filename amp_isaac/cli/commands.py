"""The commands `train`, `play`, `eval`, `record`, `export` and `report`."""

from __future__ import annotations

import json
import logging
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from amp_isaac import api
from amp_isaac.cli.overrides import parse_overrides
from amp_isaac.cli.streams import stdout_to_stderr
from amp_isaac.config.reading import read_request
from amp_isaac.errors import ConfigError, UserError, require
from amp_isaac.results import Interrupted

_log = logging.getLogger(__name__)
_SIGNAL_STATUS = 128  # A shell reports death by a signal as this plus the signal's number.


def train(options: Namespace, overrides: list[str]) -> int:
    if options.multirun:
        from amp_isaac.cli.multirun import multirun

        return multirun(overrides)
    settings = parse_overrides(overrides)
    chosen = read_request(settings).chosen
    settings["headless"] = options.headless or chosen.get("headless", False)
    if chosen.get("test"):
        _test(chosen, settings)
        return 0
    if int(os.environ.get("RANK", 0)):
        logging.getLogger("amp_isaac").setLevel(logging.ERROR)
    try:
        api.train(settings)
    except Interrupted as stopped:
        return _SIGNAL_STATUS + stopped.signal
    return 0


def play(options: Namespace, overrides: list[str]) -> None:
    settings = parse_overrides(overrides)
    api.play(
        options.policy,
        settings,
        browser=options.browser,
        seconds=options.seconds,
        **_direction(options),
    )


def evaluate(options: Namespace, overrides: list[str]) -> None:
    words = options.held or []  # --command also takes in the settings that follow its numbers.
    settings = parse_overrides([*overrides, *(word for word in words if "=" in word)])
    command = [word for word in words if "=" not in word]
    rule = "the numbers of the task's command in order, as in --command 1 0 0.5"
    require(bool(command) or not words, "--command", " ".join(words), rule)
    _print_evaluation(options.policy, settings, options.json, command or None)


def record(options: Namespace, overrides: list[str]) -> None:
    path = api.record(
        options.policy,
        options.output,
        parse_overrides(overrides),
        seconds=options.seconds,
        loop=options.loop,
        skeleton=options.skeleton,
        force=options.force,
        ghost=options.ghost,
        **_direction(options),
    )
    _log.info("Wrote %s", path)


def export(options: Namespace, overrides: list[str]) -> None:
    api.export(
        options.policy,
        options.output,
        parse_overrides(overrides),
        controller=options.controller,
        force=options.force,
    )


def report(options: Namespace, more_runs: list[str]) -> None:
    from amp_isaac.report import page  # matplotlib is slow to import

    path = Path(os.path.expanduser(options.output))
    require(path.suffix.lower() in (".html", ".htm"), "--output", path, "an .html file")
    if path.exists() and not (options.force or page.is_report(path)):
        raise UserError(f"{path} exists, and is not a report. To replace it, add --force")
    page.write_report([*options.runs, *map(Path, more_runs)], path)
    _log.info("Wrote %s", path)


def _direction(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("clip", "start", "style", "commands", "path")}


def _test(chosen: dict[str, Any], settings: dict[str, Any]) -> None:
    """Play the checkpoint, or evaluate it if there is to be no viewer."""
    if not chosen.get("checkpoint"):
        raise ConfigError("test=True needs checkpoint=<a file, or a shipped policy's name>")
    if chosen.get("capture_video"):
        raise ConfigError("capture_video is for training. For a video, use `amp-isaac record`")
    if settings["headless"]:
        _print_evaluation(chosen["checkpoint"], settings, as_json=False)
    else:
        api.play(chosen["checkpoint"], settings)


def _print_evaluation(
    policy: str, settings: dict[str, Any], as_json: bool, command: Any = None
) -> None:
    with stdout_to_stderr():
        metrics = api.evaluate(policy, settings, command=command)
    if as_json:
        print(json.dumps(metrics))
        return
    verdict, _ = metrics.pop("verdict"), metrics.pop("learned")
    shares = {f"clip_shares/{k}": v for k, v in (metrics.pop("clip_shares") or {}).items()}
    for name, value in {**metrics, **shares}.items():
        if value is not None:
            print(f"{name:20} {value:,}" if name == "samples" else f"{name:20} {value:.3f}")
    if verdict:
        print(verdict)

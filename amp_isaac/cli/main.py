"""Parses the command line, runs a command, and prints a user's mistake without a traceback."""

from __future__ import annotations

import argparse
import logging
import math
import os
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from amp_isaac import __version__, files
from amp_isaac.cli.streams import stdout_to_stderr
from amp_isaac.errors import UserError, one_line
from amp_isaac.isaac_import import import_isaac_gym


def main(argv: Sequence[str] | None = None) -> int:
    options, overrides = _parser().parse_known_args(argv)
    log = logging.getLogger("amp_isaac")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # a user's own task may be a file in the working directory
    with stdout_to_stderr():
        import_isaac_gym()  # before anything imports torch. A failure is reported where it matters.
    try:
        if options.command == "doctor":
            from amp_isaac.cli.doctor import doctor

            return doctor(options.engine, options.rig, overrides)
        from amp_isaac.cli import commands  # slow, so not before --help

        return getattr(commands, options.run)(options, overrides) or 0
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):
            raise
        print(f"error: out of memory; lower num_envs ({one_line(error)})", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("amp-isaac", description="Adversarial Motion Priors.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}. Settings follow as key=value.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sub.set_defaults(run=run)
        if name != "train":
            sub.add_argument("policy", help="a checkpoint's path, or a shipped policy's name")
        return sub

    train = command("train", "train", "train a policy")
    train.add_argument("--headless", action="store_true", help="open no viewer")
    train.add_argument("-m", "--multirun", action="store_true", help="sweep over key=a,b,c")
    settings = (files.CONFIGS / "config.yaml").read_text("utf-8")
    learner = (files.CONFIGS / "train" / "default.yaml").read_text("utf-8")
    train.epilog = f"{settings}\ntrain:\n{textwrap.indent(learner, '  ')}".replace("%", "%%")

    play = command("play", "play", "watch a policy in a window or a browser")
    play.add_argument("--browser", action="store_true", help="use the browser despite a display")
    play.add_argument("--seconds", type=_seconds, default=math.inf, help="stop after this long")

    evaluate = command("eval", "evaluate", "measure a policy")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")

    record = command("record", "record", "write a video or a clip of a policy")
    record.add_argument("-o", "--output", type=Path, required=True, help=".mp4, .gif or .npz")
    record.add_argument("--seconds", type=_seconds, default=10.0, help="default: 10")
    record.add_argument("--loop", action="store_true", help="keep one cycle, as a looping .npz")
    record.add_argument("--force", action="store_true", help="replace the output if it exists")

    report = commands.add_parser("report", help="write one HTML page about runs")
    report.set_defaults(run="report")
    report.add_argument("runs", nargs="+", type=Path, help="run folders, such as runs/walk")
    report.add_argument("-o", "--output", type=Path, required=True, help="an .html file")
    report.add_argument("--force", action="store_true", help="replace a file that is no report")

    doctor = commands.add_parser("doctor", help="check this installation", allow_abbrev=False)
    doctor.add_argument("--engine", help="run the engine contract's checks on this engine")
    doctor.add_argument("--rig", help=argparse.SUPPRESS)  # one process's share of those checks
    return parser

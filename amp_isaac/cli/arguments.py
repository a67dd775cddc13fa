"""The commands and their options. Nothing here imports torch, so that --help is quick."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from amp_isaac.config.manual import settings_manual
from amp_isaac.deploy.conventions import CONTROLLERS
from amp_isaac.deploy.sim2sim import trials
from amp_isaac.version import __version__

_AXES = ("x", "y", "z", "-x", "-y", "-z")


def _seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("amp-isaac", description="Adversarial Motion Priors.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True)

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
    train.epilog = settings_manual().replace("%", "%%")

    play = command("play", "play", "watch a policy in a window or a browser")
    play.add_argument("--browser", action="store_true", help="use the browser despite a display")
    play.add_argument("--seconds", type=_seconds, default=math.inf, help="stop after this long")
    _add_direction(play)

    evaluate = command("eval", "evaluate", "measure a policy")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    evaluate.add_argument(
        "--command", dest="held", nargs="+", metavar="NUMBER", help="hold this, as in 1 0 0.5"
    )

    record = command("record", "record", "write a video or a clip of a policy")
    record.add_argument(
        "-o", "--output", type=Path, required=True, help=".mp4, .gif, .npz, .bvh or .glb"
    )
    record.add_argument(
        "--seconds", type=_seconds, help="default: the whole take, timeline or path, else 10"
    )
    record.add_argument("--loop", action="store_true", help="keep one cycle, as a looping clip")
    record.add_argument("--skeleton", metavar="SOURCE", help="write on this motion file's skeleton")
    record.add_argument("--force", action="store_true", help="replace the output if it exists")
    record.add_argument("--ghost", action="store_true", help="draw the clip in the video too")
    _add_direction(record)

    export = command("export", "export", "write a policy as ONNX, or for a robot's controller")
    export.add_argument(
        "-o", "--output", type=Path, required=True, help="an .onnx file, or for unitree a folder"
    )
    export.add_argument(
        "--for", dest="controller", choices=CONTROLLERS, help="default: a plain ONNX file"
    )
    export.add_argument("--force", action="store_true", help="replace the output if it exists")

    summary = "drive an export on a robot's own model"
    _add_sim2sim(
        commands.add_parser("sim2sim", help=summary, description=summary, allow_abbrev=False)
    )

    report = commands.add_parser("report", help="write one HTML page about runs")
    report.set_defaults(run="report")
    report.add_argument("runs", nargs="+", type=Path, help="run folders, such as runs/walk")
    report.add_argument("-o", "--output", type=Path, required=True, help="an .html file")
    report.add_argument("--force", action="store_true", help="replace a file that is no report")

    summary = "measure speed and memory"
    bench = commands.add_parser(
        "bench", help=summary, description=f"{summary}. Settings follow as for train."
    )
    bench.add_argument("--json", action="store_true", help="print one JSON object")
    bench.add_argument("--sweep", action="store_true", help="for 64 to 16,384 environments")

    doctor = commands.add_parser("doctor", help="check this installation", allow_abbrev=False)
    doctor.add_argument("--engine", help="run the engine contract's checks on this engine")
    doctor.add_argument("--rig", help=argparse.SUPPRESS)  # one process's share of those checks
    _add_motion(commands.add_parser("motion", help="import, check or view motion files"))
    _add_character(commands.add_parser("character", help="make a character from a robot's model"))
    return top


def _add_direction(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("direction")
    group.add_argument("--clip", metavar="NAME", help="the clip to start in, of several")
    group.add_argument("--start", metavar="FRAME", type=int, help="by its file's numbers, from 0")
    group.add_argument("--style", metavar="NAME", help="the style to keep to")
    group.add_argument("--commands", metavar="FILE", help="a CSV of time, command and any style")
    group.add_argument("--path", metavar="FILE", help="a CSV of x, y and any speed and style")


def _add_sim2sim(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run="sim2sim")
    add = command.add_argument
    add("export", help="a folder for Unitree's controller, or a velocity policy's .onnx file")
    add("--model", required=True, help="an MJCF scene or robot, or a URDF")
    add("--json", action="store_true", help="print one JSON object")
    add(
        "--command",
        dest="commands",
        action="append",
        type=float,
        nargs=3,
        metavar=("FORWARD", "LEFT", "TURN"),
        help="in m/s, m/s and rad/s. Repeat it for more. Default: seven commands",
    )
    add("--delay", dest="delays", type=float, nargs="+", metavar="SECONDS", help="default: 0 0.02")
    add("--seconds", type=_seconds, default=trials.SECONDS, help="of a trial. Default: %(default)g")
    add("--push", type=float, default=trials.PUSH, help="m/s, or 0 for none. Default: %(default)g")
    add("--video", metavar="FILE", help="an .mp4 or .gif of each command at the first delay")
    add("--force", action="store_true", help="replace the video if it exists")


def _add_motion(motion: argparse.ArgumentParser) -> None:
    commands = motion.add_subparsers(required=True, dest="action")

    def command(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(run=run)
        about = "a motion file, or a bundled clip's name"
        if name != "view":
            about += "; or a folder, a glob or a set"
        sub.add_argument("files", nargs=1 if name == "view" else "+", metavar="MOTION", help=about)
        sub.add_argument(
            "--character", default="humanoid", help="a name or file. Default: humanoid"
        )
        sub.add_argument("--frames", type=int, nargs=2, metavar=("FIRST", "LAST"), help="from 0")
        sub.add_argument("--loop", action="store_const", const=True, help="close it into a loop")
        sub.add_argument("--no-loop", action="store_const", const=False, dest="loop")
        sub.add_argument("--animation", metavar="NAME", help="in a file that holds several")
        sub.add_argument("--mapping", help="a mapping file, for what is not worked out rightly")
        sub.add_argument("--no-ground", action="store_true", help="leave its height and feet alone")
        return sub

    convert = command("import", "convert", "retarget and repair motion files, and save the clips")
    convert.add_argument(
        "-o", "--output", type=Path, required=True, help=".npz, .bvh or .glb, or a folder"
    )
    convert.add_argument("--mirror", action="store_true", help="swap left and right")
    convert.add_argument("--force", action="store_true", help="replace the output if it exists")

    check = command("check", "check", "measure the faults of clips, before and after repair")
    check.add_argument("--json", action="store_true", help="print one JSON object")

    view = command("view", "view", "play a motion's source beside the result")
    view.add_argument("-o", "--output", type=Path, help="write a .mp4 or .gif instead")
    view.add_argument("--browser", action="store_true", help="use the browser despite a display")
    view.add_argument("--seconds", type=_seconds, default=math.inf, help="stop after this long")
    view.add_argument("--force", action="store_true", help="replace the output if it exists")


def _add_character(character: argparse.ArgumentParser) -> None:
    commands = character.add_subparsers(required=True, dest="action")
    new = commands.add_parser("new", help="write a character file", allow_abbrev=False)
    new.set_defaults(run="new")
    new.add_argument("model", help="an MJCF or URDF file")
    new.add_argument("-o", "--output", type=Path, required=True, help="a .yaml file")
    new.add_argument("--up", choices=_AXES, default="z", help="the model's up. Default: z")
    new.add_argument("--forward", choices=_AXES, help="as in --forward=-y. Default: x")
    new.add_argument("--force", action="store_true", help="convert again, keeping your edits")

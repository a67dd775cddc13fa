"""Times the import of a data set, or of one BVH take at growing lengths.

python benchmarks/motion_import.py accad/ [--baseline OTHER_CHECKOUT]
python benchmarks/motion_import.py take.bvh

The second also gives the memory, and the rate of training on an hour of clips.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

import amp_isaac
from amp_isaac.character.model import load_character
from amp_isaac.mocap.cache import FOLDER_VARIABLE
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.clip import Clip

_CHECKOUT = Path(__file__).resolve().parents[1]
# It runs in a new process, on this checkout or an older one.
_LOAD_FOLDER = """
import json, sys, time
from pathlib import Path
import amp_isaac
from amp_isaac.character.model import load_character
from amp_isaac.errors import ClipError

checkout, folder = map(Path, sys.argv[1:])
assert checkout in Path(amp_isaac.__file__).resolve().parents, amp_isaac.__file__
if (checkout / "amp_isaac/mocap").is_dir():
    from amp_isaac.mocap.load import load_clips
else:
    from amp_isaac.motion.loading import load_clips
# Without data sets, a folder loads file by file and stops at the first that is refused.
has_data_sets = (checkout / "amp_isaac/mocap/data_set.py").exists()
motions = [folder] if has_data_sets else sorted(folder.glob("*.bvh"))

character, clips, start = load_character("humanoid"), 0, time.perf_counter()
for motion in motions:
    try:
        clips += len(load_clips(str(motion), character))
    except ClipError as error:
        print(error, file=sys.stderr)
print(json.dumps({"clips": clips, "seconds": time.perf_counter() - start}))
"""


def time_load(checkout: Path, folder: Path, cache: str) -> dict[str, float]:
    """Load a folder in a new process. `process_seconds` adds the start of Python and of torch."""
    command = [sys.executable, "-c", _LOAD_FOLDER, str(checkout), str(folder)]
    environment = {**os.environ, "PYTHONPATH": str(checkout), FOLDER_VARIABLE: cache}
    start = time.perf_counter()
    printed = subprocess.check_output(command, cwd=checkout, env=environment)
    return {**json.loads(printed), "process_seconds": time.perf_counter() - start}


def measure_data_set(folder: Path, baseline: Path | None, repeats: int) -> dict[str, Any]:
    """Return the medians of a first load, a second from the cache, and the baseline's, in turns."""
    runs = defaultdict(list)
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            for name in ("first", "again"):
                runs[name].append(time_load(_CHECKOUT, folder, cache))
        if baseline:
            with tempfile.TemporaryDirectory() as cache:
                runs["baseline"].append(time_load(baseline.resolve(), folder, cache))
    figures: dict[str, Any] = {
        name: {key: statistics.median(run[key] for run in own) for key in own[0]}
        for name, own in runs.items()
    }
    if baseline:
        figures["share_of_baseline"] = figures["first"]["seconds"] / figures["baseline"]["seconds"]
    return figures


def lengthened(source: Path, frames: int, path: Path) -> Path:
    """The take, played forward and back until it is this long."""
    head, period, body = re.split(r"Frames:.*\n(Frame Time:.*)\n", source.read_text())
    rows = body.strip().split("\n")[1:]
    rows = (rows + rows[::-1]) * (frames // len(rows) + 1)
    path.write_text("\n".join([f"{head}Frames: {frames}", period, *rows[:frames]]))
    return path


def peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2 ** (20 if sys.platform == "darwin" else 10)


def measure_import(path: Path) -> dict[str, float]:
    torch.set_num_threads(1)
    character, before, start = load_character("humanoid"), peak_mb(), time.perf_counter()
    (clip,) = load_clips(str(path), character)
    seconds, frames = time.perf_counter() - start, len(clip.root_pos)
    return {
        "frames": frames,
        "seconds": seconds,
        "fps": frames / seconds,
        "added_mb": peak_mb() - before,
    }


def training_rate(folder: Path, motion: str) -> float:
    rates = []
    with contextlib.chdir(folder):
        settings = {"motion": motion, "max_iterations": 20}
        amp_isaac.train(settings, [lambda now: rates.append(now.figures["samples_per_second"])])
    return statistics.median(rates)


def measure_take(take: Path) -> dict[str, Any]:
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        os.environ[FOLDER_VARIABLE] = name
        folder, humanoid = Path(name), load_character("humanoid")
        for frames in (3_000, 30_000):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                path = lengthened(take, frames, folder / "take.bvh")
                figures[f"import_{frames}"] = fresh.submit(measure_import, path).result()
        c = load_clips("walk", humanoid)[0].sample(torch.arange(1801) / 30)
        minute = Clip("minute", 30.0, False, c.root_pos, c.root_quat, c.joint_pos)
        for index in range(60):
            native.write(folder / "hour" / f"{index}.npz", minute, humanoid)
        rates = {motion: training_rate(folder, motion) for motion in ("walk", "hour")}
        figures["training_samples_per_second"] = rates
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("motion", type=Path, help="a folder of BVH files, or one of them")
    parser.add_argument("--baseline", type=Path, help="another checkout to time on the folder")
    parser.add_argument("--repeats", type=int, default=3, help="for the folder. Default: 3")
    options = parser.parse_args()
    if options.motion.is_dir():
        figures = measure_data_set(options.motion.resolve(), options.baseline, options.repeats)
    else:
        figures = measure_take(options.motion)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()

"""Rate and memory of importing a BVH take at growing lengths, and training on an hour of clips.

python benchmarks/motion_import.py take.bvh
"""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

import amp_isaac
from amp_isaac.character.model import load_character
from amp_isaac.mocap.formats import native
from amp_isaac.mocap.load import load_clips
from amp_isaac.motion.clip import Clip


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("take", type=Path)
    take, figures = parser.parse_args().take, {}
    with tempfile.TemporaryDirectory() as name:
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
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()

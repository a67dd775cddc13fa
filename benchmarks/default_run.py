"""Wall time, rate and memory of `python train.py --headless`, with any settings given here."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil


def main() -> None:
    train = Path(__file__).resolve().parents[1] / "train.py"
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = psutil.Popen([sys.executable, train, "--headless", *sys.argv[1:]], cwd=folder)
        memory = []
        while run.poll() is None:
            memory.append(run.memory_info().rss / 2**20)
            time.sleep(0.1)
        if run.returncode:
            sys.exit(run.returncode)
        seconds = time.perf_counter() - start
        log = next(Path(folder).glob("runs/*/metrics.jsonl")).read_text()
    rows = [json.loads(line) for line in log.splitlines()]
    fifths = [memory[len(memory) * i // 5 : len(memory) * (i + 1) // 5] for i in range(5)]
    figures = {
        "wall_seconds": seconds,
        "samples": rows[-1]["samples"],
        "samples_per_second": len(rows) / sum(1 / row["samples_per_second"] for row in rows),
        "peak_memory_mb": max(memory),
        "median_memory_mb_by_fifth": [round(median(part)) for part in fifths],
        **{key: value for key, value in rows[-1].items() if key.startswith("eval/")},
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()

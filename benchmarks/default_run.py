"""Wall time, rate and peak memory of `python train.py --headless`, with any settings given here."""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    train = Path(__file__).resolve().parents[1] / "train.py"
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, train, "--headless", *sys.argv[1:]], cwd=folder, check=True)
        seconds = time.perf_counter() - start
        log = next(Path(folder).glob("runs/*/metrics.jsonl")).read_text()
    rows = [json.loads(line) for line in log.splitlines()]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    figures = {
        "wall_seconds": seconds,
        "samples": rows[-1]["samples"],
        "samples_per_second": len(rows) / sum(1 / row["samples_per_second"] for row in rows),
        "peak_memory_mb": peak / 2 ** (20 if sys.platform == "darwin" else 10),
        **{key: value for key, value in rows[-1].items() if key.startswith("eval/")},
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()

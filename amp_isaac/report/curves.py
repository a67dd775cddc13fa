"""Each logged figure against samples, as a picture with a line for each run."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

CURVES = (
    "eval/survival",
    "eval/clip_coverage",
    "eval/pose_error_m",
    "eval/speed_ratio",
    "eval/task_return",
    "episode/length",
    "reward/task",
    "reward/style",
    "discriminator/accuracy",
    "episode/broken_worlds",
    "samples_per_second",
)
_MAX_POINTS = 250


def colour(index: int) -> str:
    return str(colors.to_hex(colormaps["tab20"]((2 * index + index // 10) % 20)))


def curve(name: str, logs: Sequence[Sequence[dict[str, Any]]]) -> str | None:
    """Return an SVG as a data URL, or None if the figure is absent or zero in every run."""
    figure, any_value = Figure((4, 2.4), layout="constrained"), False
    axes = figure.subplots()
    for index, rows in enumerate(logs):
        points = np.array([(r["samples"], r[name]) for r in rows if r.get(name) is not None], float)
        if len(points):
            parts = np.array_split(points, min(len(points), _MAX_POINTS))
            x, y = np.array([part.mean(0) for part in parts]).T
            axes.plot(x, y, color=colour(index), marker="." if len(x) < 40 else "", linewidth=1.4)
            any_value |= bool(y.any()) or name.startswith("eval/")
    if not any_value:
        return None
    if name == "eval/pose_error_m":  # falls make the early figures tens of times larger
        axes.set_yscale("log")
    axes.set_xlim(left=0)
    axes.set_xlabel("samples")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()

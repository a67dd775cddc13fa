"""A velocity policy as one ONNX file whose graph and metadata follow mjlab's conventions."""

from __future__ import annotations

from pathlib import Path

from amp_isaac import files
from amp_isaac.deploy import graph
from amp_isaac.deploy.controller_policy import ControllerPolicy
from amp_isaac.deploy.onnx_reader import read_onnx
from amp_isaac.progress import progress
from amp_isaac.run.experiment import Experiment


def export(experiment: Experiment, path: Path) -> None:
    """Write the file, but only if it agrees with the torch policy when run from its metadata."""
    policy = ControllerPolicy(experiment)
    with progress("Compiling to ONNX"), files.atomic_write(path) as scratch:
        policy.write_graph(scratch)
        gap = policy.checked_gap(read_onnx(scratch), path)
    graph.log_written(path, gap)

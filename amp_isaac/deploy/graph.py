"""What every export shares: a policy's own observations, the ONNX compiler and the final check."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from amp_isaac.env.environment import Environment
from amp_isaac.errors import CheckpointError
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.learn.networks import Actor

_log = logging.getLogger(__name__)
SAMPLE_EPISODES, SAMPLE_SECONDS = 8, 2.0
_TOLERANCE = 1e-4  # radians
_OPSET = 18
_NEWEST_FILE_FORMAT = 10  # that of onnxruntime 1.18 to 1.22, which robots' controllers bundle


def own_observations(env: Environment, actor: Actor) -> Tensor:
    """Return all that the policy sees in one episode of each environment: [any, inputs]."""
    seen = []

    def watched(observation: Tensor) -> Tensor:
        seen.append(observation.cpu())
        targets: Tensor = actor(observation)
        return targets

    run_episodes(env, watched)
    return torch.cat(seen)


def write_graph(
    module: nn.Module,
    example: Tensor,
    path: Path,
    names: tuple[str, str],
    metadata: Mapping[str, str],
) -> None:
    """Compile a module to one ONNX file.

    Args:
        example: An input. With one row the batch is fixed at 1, and with more it is free.
        names: Those of the input and of the output.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), redirect_stdout(StringIO()):
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            str(path),
            input_names=[names[0]],
            output_names=[names[1]],
            dynamic_axes={name: {0: "batch"} for name in names} if len(example) > 1 else None,
            opset_version=_OPSET,
        )
    model = onnx.load(path, "protobuf")
    Path(f"{path}.data").unlink(missing_ok=True)  # the weights, which the file now takes in
    for node in model.graph.node:  # the exporter notes stack traces, with this machine's paths
        node.ClearField("metadata_props")
    model.ir_version = min(model.ir_version, _NEWEST_FILE_FORMAT)
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.save(model, path, "protobuf")


def checked_gap(exported: Tensor, trained: Tensor, path: Path) -> float:
    """Return how far an export's targets are from the policy's, and refuse it if that is far."""
    gap = float((exported - trained).abs().max())
    if not gap <= _TOLERANCE:
        raise CheckpointError(f"{path} was not written: it is {gap:.2g} rad from the policy")
    return gap


def log_written(path: Path, gap: float) -> None:
    _log.info("Wrote %s. It is within %.1g rad of the torch policy.", path, gap)

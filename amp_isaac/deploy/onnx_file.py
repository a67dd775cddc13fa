"""A policy as one ONNX file, with all that a robot's controller must know in its metadata."""

from __future__ import annotations

import json
import logging
import math
import warnings
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from amp_isaac import files
from amp_isaac.character.model import compile_model
from amp_isaac.config.schema import Config
from amp_isaac.env.environment import Environment
from amp_isaac.errors import CheckpointError
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.learn.networks import Actor
from amp_isaac.progress import progress
from amp_isaac.run.experiment import Experiment
from amp_isaac.run.playing import playing
from amp_isaac.version import __version__

_log = logging.getLogger(__name__)
INPUT = "observation"
OUTPUT = "joint_targets"
_ROOT_DOFS = 6
_TOLERANCE = 1e-4  # radians


def export(experiment: Experiment, path: Path) -> None:
    """Write the file, but only if it agrees with the torch policy on some of its own episodes."""
    seen = []
    with playing(experiment, num_envs=8, seconds=2) as (env, actor):

        def watched(observation: Tensor) -> Tensor:
            seen.append(observation.cpu())
            targets: Tensor = actor(observation)
            return targets

        run_episodes(env, watched)
    observations, actor = torch.cat(seen), actor.cpu()
    with progress("Compiling to ONNX"), files.atomic_write(path) as scratch:
        _write(actor, seen[0], scratch, _metadata(env, actor, experiment.config))
        session = onnxruntime.InferenceSession(scratch.read_bytes())
        (given,) = session.run([OUTPUT], {INPUT: observations.numpy()})
        gap = float((torch.from_numpy(given) - actor(observations)).abs().max())
        if not gap <= _TOLERANCE:
            raise CheckpointError(f"{path} was not written: it is {gap:.2g} rad from the policy")
    _log.info("Wrote %s. It is within %.1g rad of the torch policy.", path, gap)


def _write(actor: nn.Module, example: Tensor, path: Path, described: dict[str, Any]) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), redirect_stdout(StringIO()):
        warnings.simplefilter("ignore")
        torch.onnx.export(
            actor,
            (example,),
            str(path),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
            opset_version=18,
        )
    model = onnx.load(path, "protobuf")
    Path(f"{path}.data").unlink(missing_ok=True)  # the weights, which the file now takes in
    for node in model.graph.node:  # the exporter notes stack traces, with this machine's paths
        node.ClearField("metadata_props")
    onnx.helper.set_model_props(model, {key: json.dumps(v) for key, v in described.items()})
    onnx.save(model, path, "protobuf")


def _metadata(env: Environment, actor: Actor, config: Config) -> dict[str, Any]:
    character = env.character
    bounds = [
        [x if math.isfinite(x) else None for x in row] for row in actor.target_bounds.tolist()
    ]
    return {
        "amp_isaac_version": __version__,
        "character": character.name,
        "task": config.task,
        "control_hz": config.control_hz,
        "actor_history": config.actor_history,
        "input_names": env.inputs.actor_names,
        "joint_names": character.joint_names,
        "target_bounds": bounds,
        "stiffness": character.stiffness.tolist(),
        "damping": character.damping.tolist(),
        "torque_limit": character.torque_limit.tolist(),
        "armature": compile_model(character.source).dof_armature[_ROOT_DOFS:].tolist(),
        "standing_angles": character.standing.tolist(),
    }

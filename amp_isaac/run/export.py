"""A policy as one ONNX file, with all that a robot's controller must know in its metadata."""

from __future__ import annotations

import json
import logging
import warnings
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from amp_isaac import __version__, files
from amp_isaac.env.environment import Environment
from amp_isaac.errors import CheckpointError
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.rlgames.player import standalone_actor
from amp_isaac.run.setup import Setup, fitting_weights
from amp_isaac.world.scene import CONTROL_HZ

INPUT, OUTPUT = "observation", "joint_targets"
_TOLERANCE = 1e-4  # radians


def export(setup: Setup, path: Path) -> float:
    """Returns the largest gap, in radians, from the torch policy over some of its own episodes."""
    assert setup.checkpoint
    env, seen, wanted = setup.environment(8, seconds=2), [], []
    policy = setup.policy(env)

    def watched(observation: Tensor) -> Tensor:
        targets = policy(observation)
        seen.append(observation[:, env.senses.privileged :].cpu())
        wanted.append(targets.cpu())
        return targets

    with closing(env.engine):
        run_episodes(env, watched)
        described = _metadata(env, setup.config.task)
    with fitting_weights():
        actor = standalone_actor(setup.checkpoint.model)
    with files.atomic_write(path) as scratch:
        _write(actor, seen[0], scratch, described)
        session = onnxruntime.InferenceSession(scratch.read_bytes())
        (given,) = session.run([OUTPUT], {INPUT: torch.cat(seen).numpy()})
        gap = float((torch.from_numpy(given) - torch.cat(wanted)).abs().max())
        if not gap <= _TOLERANCE:
            raise CheckpointError(f"{path} was not written: it is {gap:.2g} rad from the policy")
    return gap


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


def _metadata(env: Environment, task: dict[str, Any]) -> dict[str, Any]:
    character, styles = env.character, env.styles.names
    goals = env.task.observe(env.engine.state).shape[1]
    goal_names = env.task.goal_names or [f"goal {index}" for index in range(goals)]
    style_names = [f"style {name}" for name in styles if len(styles) > 1]
    return {
        "amp_isaac_version": __version__,
        "character": character.name,
        "task": task,
        "control_hz": CONTROL_HZ,
        "input_names": [*env.senses.names, *goal_names, *style_names],
        "joint_names": character.joint_names,
        "stiffness": character.stiffness.tolist(),
        "damping": character.damping.tolist(),
        "torque_limit": character.torque_limit.tolist(),
        "standing_angles": character.standing.tolist(),
    }

"""What an ONNX file says about itself, and the two ways in which that is written."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from amp_isaac.character.model import Character, compile_model
from amp_isaac.run.experiment import Experiment
from amp_isaac.version import __version__

DECIMALS = 3  # of a number in a comma-separated list
_ROOT_DOFS = 6


def own_keys(experiment: Experiment, character: Character, bounds: Tensor) -> dict[str, Any]:
    """Return the keys of amp_isaac's own that hold for every format."""
    config = experiment.config
    return {
        "amp_isaac_version": __version__,
        "character": character.name,
        "task": config.task,
        "control_hz": config.control_hz,
        "actor_history": config.actor_history,
        "joint_ranges": _limits(character.joint_range),
        "target_bounds": _limits(bounds),
        "torque_limit": character.torque_limit.tolist(),
        "armature": compile_model(character.source).dof_armature[_ROOT_DOFS:].tolist(),
    }


def robot_keys(experiment: Experiment, character: Character) -> dict[str, Any]:
    """Return those of mjlab's and BeyondMimic's keys that do not depend on the graph."""
    assert experiment.stored
    return {
        "run_path": experiment.stored.path.name,
        "joint_names": character.joint_names,
        "joint_stiffness": character.stiffness.tolist(),
        "joint_damping": character.damping.tolist(),
        "default_joint_pos": character.standing.tolist(),
        "anchor_body_name": character.body_names[0],
        "body_names": character.body_names,
    }


def as_json(keys: Mapping[str, Any]) -> dict[str, str]:
    return {key: json.dumps(value) for key, value in keys.items()}


def comma_separated(keys: Mapping[str, Any]) -> dict[str, str]:
    """Write values as mjlab does. A list within a list is separated by semicolons."""
    return {key: _joined(value, ",;") for key, value in keys.items()}


def _joined(value: Any, separators: str) -> str:
    if isinstance(value, list):
        return separators[0].join(_joined(item, separators[1:]) for item in value)
    return f"{value:.{DECIMALS}f}" if isinstance(value, float) else str(value)


def _limits(pairs: Tensor) -> list[list[float | None]]:
    return [[x if math.isfinite(x) else None for x in pair] for pair in pairs.tolist()]

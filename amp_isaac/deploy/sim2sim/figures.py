"""The figures of each trial, and their summary. docs/deploy.md defines them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from amp_isaac.deploy.sim2sim.driving import Record
from amp_isaac.deploy.sim2sim.trials import SETTLING_SECONDS

_MEASURED = (
    "velocity",
    "speed_error_mps",
    "turn_error_radps",
    "joint_speed_radps",
    "target_step_rad",
    "out_of_range_share",
    "out_of_range_rad",
)


def measure(record: Record, joint_range: np.ndarray) -> dict[str, Any]:
    """Return a trial's conditions and figures. After a fall, the figures are None."""
    trial, lasted = record.trial, (len(record.root) - 1) * record.period
    outcome = {
        "command": list(trial.command),
        "delay_s": trial.delay,
        "push_mps": trial.push,
        "fell": record.has_fallen,
        "seconds": round(lasted, 6),
    }
    if record.has_fallen:
        return {**outcome, **dict.fromkeys(_MEASURED)}
    settled = slice(round(SETTLING_SECONDS / record.period), None)
    velocity, targets = _mean_velocity(record.root[settled], record.period), record.targets[settled]
    error = velocity - trial.command
    beyond = np.maximum(joint_range[:, 0] - targets, targets - joint_range[:, 1]).clip(min=0)
    return {
        **outcome,
        "velocity": velocity.tolist(),
        "speed_error_mps": float(np.linalg.norm(error[:2])),
        "turn_error_radps": float(abs(error[2])),
        "joint_speed_radps": float(np.abs(record.joint_vel[settled]).mean()),
        "target_step_rad": float(np.abs(np.diff(targets, axis=0)).mean()),
        "out_of_range_share": float((beyond > 0).mean()),
        "out_of_range_rad": float(beyond.max()),
    }


def summarise(trials: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Count the falls, and average the figures of the trials that had no push and no fall."""
    calm = [trial for trial in trials if not trial["push_mps"]]
    pushed = [trial for trial in trials if trial["push_mps"]]
    upright = [trial for trial in calm if not trial["fell"]]
    standing = [trial for trial in upright if not any(trial["command"])]

    def mean(name: str, among: list[dict[str, Any]]) -> float | None:
        return float(np.mean([trial[name] for trial in among])) if among else None

    return {
        "trials": len(calm),
        "falls": len(calm) - len(upright),
        "pushes": len(pushed),
        "falls_when_pushed": sum(trial["fell"] for trial in pushed),
        "speed_error_mps": mean("speed_error_mps", upright),
        "turn_error_radps": mean("turn_error_radps", upright),
        "standing_joint_speed_radps": mean("joint_speed_radps", standing),
        "target_step_rad": mean("target_step_rad", upright),
        "out_of_range_share": mean("out_of_range_share", upright),
        "out_of_range_rad": max((trial["out_of_range_rad"] for trial in upright), default=None),
    }


def _mean_velocity(root: np.ndarray, period: float) -> np.ndarray:
    """Return the root's mean forward, leftward and turning velocity, in its heading frame."""
    w, x, y, z = root[:, 3:].T
    yaw = np.unwrap(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))
    moves = np.diff(root[:, 0] + 1j * root[:, 1]) * np.exp(-0.5j * (yaw[1:] + yaw[:-1]))
    return np.array([moves.real.mean(), moves.imag.mean(), np.diff(yaw).mean()]) / period

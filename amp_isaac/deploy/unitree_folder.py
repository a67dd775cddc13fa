"""A velocity policy as the two files that Unitree's controller (unitree_rl_mjlab) reads."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from torch import Tensor

from amp_isaac import files
from amp_isaac.deploy import graph
from amp_isaac.deploy.controller_policy import ControllerPolicy
from amp_isaac.deploy.conventions import (
    UNITREE_COMMANDS,
    UNITREE_NETWORK,
    UNITREE_SETTINGS,
    UNITREE_TERMS,
    term_width,
)
from amp_isaac.deploy.sdk_order import in_sdk_order
from amp_isaac.deploy.unitree_reader import read_unitree
from amp_isaac.errors import CharacterError
from amp_isaac.progress import progress
from amp_isaac.run.experiment import Experiment

_GAIN_DECIMALS = 5


def export(experiment: Experiment, folder: Path) -> None:
    """Write both files, but only if they agree with the torch policy when run from deploy.yaml."""
    policy = ControllerPolicy(experiment)
    settings = yaml.safe_dump(_settings(policy), sort_keys=False, default_flow_style=None)
    with progress("Compiling to ONNX"), TemporaryDirectory() as name:
        draft = Path(name)
        for file in (UNITREE_NETWORK, UNITREE_SETTINGS):
            (draft / file).parent.mkdir()
        policy.write_graph(draft / UNITREE_NETWORK)
        (draft / UNITREE_SETTINGS).write_text(settings, "utf-8")
        gap = policy.checked_gap(read_unitree(draft), folder)
        # Neither file is replaced until both are whole.
        with files.atomic_write(folder / UNITREE_NETWORK) as network:
            shutil.copyfile(draft / UNITREE_NETWORK, network)
            with files.atomic_write(folder / UNITREE_SETTINGS) as scratch:
                scratch.write_text(settings, "utf-8")
    graph.log_written(folder, gap)


def _settings(policy: ControllerPolicy) -> dict[str, Any]:
    """Return the content of deploy.yaml. No list is used twice, as that would make an alias."""
    character, joints = policy.character, policy.character.joint_names
    motors = in_sdk_order(character.source.sdk_order, joints)
    if len(motors) != len(joints):
        raise CharacterError(
            f"the character {character.name} has no `sdk_order`, so the numbers of its motors are "
            'unknown. Add it to the character file, as in sdk_order: ["FR_*", "FL_*", "RR_*", '
            '"RL_*"] or, for the model\'s own order, ["*"]. Then export with character=THAT_FILE'
        )

    def by_motor(gains: Tensor) -> list[float]:
        return [round(float(gains[joints.index(motor)]), _GAIN_DECIMALS) for motor in motors]

    ranges = {k: [float(x) for x in v] for k, v in zip(UNITREE_COMMANDS, policy.command_ranges)}
    action = {
        "clip": None,
        "joint_names": [".*"],
        "scale": list(policy.action_scale),
        "offset": list(policy.default_pose),
        "joint_ids": None,
    }
    observations = {
        name: {
            "params": {"command_name": "base_velocity"} if field == "command" else {},
            "clip": None,
            "scale": [1.0] * term_width(field, len(joints)),
            "history_length": policy.history,
        }
        for field, name in UNITREE_TERMS.items()
    }
    return {
        "joint_ids_map": [motors.index(joint) for joint in joints],
        "step_dt": 1 / policy.control_hz,
        "stiffness": by_motor(character.stiffness),
        "damping": by_motor(character.damping),
        "default_joint_pos": list(policy.default_pose),
        "commands": {"base_velocity": {"ranges": {**ranges, "heading": None}}},
        "actions": {"JointPositionAction": action},
        "observations": observations,
    }

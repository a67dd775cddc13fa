"""Reads a folder for Unitree's controller, whoever exported it, as that controller does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from amp_isaac.deploy.controller import Controller, Reading, Sensor, Term, gait_phase
from amp_isaac.deploy.conventions import (
    UNITREE_COMMANDS,
    UNITREE_NETWORK,
    UNITREE_SETTINGS,
    UNITREE_TERMS,
    term_width,
)
from amp_isaac.deploy.onnx_reader import check_fit, from_pose, open_network, stated_joints
from amp_isaac.errors import UserError, one_line
from amp_isaac.yaml_file import Value, read_yaml

_FIELDS = {
    **{name: field for field, name in UNITREE_TERMS.items()},
    "joint_pos": "joint_pos",
    "keyboard_velocity_commands": "command",
}
_GAIT_PHASE = "gait_phase"
_SWITCHES = ("use_gym_history", "scale_first")
_MOST_MOTORS = _MOST_HISTORY = 1000
_LONGEST_PERIOD = 1.0  # seconds


def read_unitree(folder: Path) -> Controller:
    """Read the two files. All that the policy is fed and asks for comes from deploy.yaml.

    The network's metadata is used only for what that file lacks: names, armature and torque limits.
    """
    for file in (UNITREE_SETTINGS, UNITREE_NETWORK):
        if not (folder / file).is_file():
            raise UserError(f"{folder} is no export for Unitree's controller: it has no {file}")
    top = read_yaml(folder / UNITREE_SETTINGS, UserError)
    numbering = _at(top, "joint_ids_map")
    motors = _indices(numbering, _MOST_MOTORS)
    if not motors or len(set(motors)) != len(motors):
        raise numbering.wrong("a list with another motor's number for each joint")
    joints, step = len(motors), _at(top, "step_dt")
    if not 0 < step.number() <= _LONGEST_PERIOD:
        raise step.wrong(f"the control period in seconds, at most {_LONGEST_PERIOD:g}")
    pose = _numbers(_at(top, "default_joint_pos"), joints)
    action = _at(top, "actions", "JointPositionAction")
    if (some := _optional(action, "joint_ids")) and _indices(some, joints) != [*range(joints)]:
        raise some.wrong("null, as every joint needs a target")
    scale, offset, clip = (_optional(action, key) for key in ("scale", "offset", "clip"))
    terms, is_frame_by_frame = _terms(_at(top, "observations"), pose)
    ranges = _optional(top, "commands", "base_velocity", "ranges")
    network = open_network(folder / UNITREE_NETWORK)
    controller = Controller(
        network=network,
        terms=terms,
        is_frame_by_frame=is_frame_by_frame,
        period=step.number(),
        stiffness=_gains(_at(top, "stiffness"), motors),
        damping=_gains(_at(top, "damping"), motors),
        default_pose=pose,
        scale=_numbers(scale, joints) if scale else np.ones(joints),
        offset=_numbers(offset, joints) if offset else np.zeros(joints),
        first_action=np.zeros(joints),
        target_clip=_pairs(clip, joints) if clip else None,
        command_ranges=_ranges(ranges) if ranges else None,
        sdk_indices=motors,
    )
    check_fit(controller, folder)
    try:
        stated = stated_joints(network.get_modelmeta().custom_metadata_map)
    except (TypeError, ValueError) as error:
        raise UserError(f"{folder}: its metadata is damaged: {one_line(error)}") from error
    return replace(controller, **stated) if len(stated["joint_names"]) == joints else controller


def _terms(observations: Value, pose: np.ndarray) -> tuple[list[Term], bool]:
    """Return the terms in order, and whether their history goes frame by frame."""
    entries = observations.mapping()
    if len(entries) == 1 and "params" not in (group := next(iter(entries.values())).mapping()):
        entries = group
    by_frame, scale_first = (key in entries and entries[key].content is True for key in _SWITCHES)
    terms = [
        _term(name, term, pose, scale_first)
        for name, term in entries.items()
        if name not in _SWITCHES
    ]
    if not terms:
        raise observations.error("there are no observation terms")
    return terms, by_frame


def _term(name: str, term: Value, pose: np.ndarray, scale_first: bool) -> Term:
    sensor, width = _sensor(name, term, pose)
    columns = list(range(width))
    if name.startswith("joint_") and (some := _optional(term, "params", "asset_cfg", "joint_ids")):
        is_listed = isinstance(some.content, list) and some.content  # Anything else means all.
        columns = _indices(some, width) if is_listed else columns
    scale, clip, history = (_optional(term, key) for key in ("scale", "clip", "history_length"))
    factor = _numbers(scale, len(columns)) if scale else 1.0
    low, high = _numbers(clip, 2, finite=False) if clip else (-math.inf, math.inf)

    def processed(reading: Reading) -> np.ndarray:
        value = sensor(reading)[columns]
        if not clip:
            return np.asarray(value * factor)
        return (value * factor).clip(low, high) if scale_first else value.clip(low, high) * factor

    rule = f"a whole number from 1 to {_MOST_HISTORY}"
    return Term(processed, history.whole_number(1, _MOST_HISTORY, rule) if history else 1)


def _sensor(name: str, term: Value, pose: np.ndarray) -> tuple[Sensor, int]:
    """Return the function that gives a term, and how many numbers that is."""
    if name == _GAIT_PHASE:
        period = _at(term, "params", "period")
        if not period.number() > 0:
            raise period.wrong("a positive number of seconds")
        return partial(gait_phase, period.number()), 2
    if name not in _FIELDS:
        known = ", ".join([*_FIELDS, _GAIT_PHASE])
        raise term.error(f"sim2sim cannot give the term {name[:60]!r}. It has {known}")
    sensor = from_pose(pose) if name == "joint_pos_rel" else attrgetter(_FIELDS[name])
    return sensor, term_width(_FIELDS[name], len(pose))


def _optional(value: Value, *keys: str) -> Value | None:
    """Return what lies under these nested keys, or None if it is absent or null."""
    for key in keys:
        inner = value.mapping().get(key)
        if inner is None or inner.content is None:
            return None
        value = inner
    return value


def _at(value: Value, *keys: str) -> Value:
    found = _optional(value, *keys)
    if found is None:
        raise value.error(f"{value.label} has no `{'.'.join(keys)}`")
    return found


def _numbers(value: Value, count: int, finite: bool = True) -> np.ndarray:
    numbers = np.array([item.number() for item in value.items()])
    if len(numbers) != count or np.isnan(numbers).any() or (finite and np.isinf(numbers).any()):
        raise value.wrong(f"a list of {count} numbers")
    return numbers


def _pairs(value: Value, count: int) -> np.ndarray:
    if len(value.items()) != count:
        raise value.wrong(f"a list of {count} pairs")
    return np.array([_numbers(pair, 2, finite=False) for pair in value.items()])


def _ranges(ranges: Value) -> np.ndarray:
    return np.array([_numbers(_at(ranges, key), 2) for key in UNITREE_COMMANDS])


def _indices(value: Value, count: int) -> list[int]:
    rule = f"a list of whole numbers from 0 to {count - 1}"
    return [item.whole_number(0, count - 1, rule) for item in value.items()]


def _gains(value: Value, motors: Sequence[int]) -> np.ndarray:
    """Return gains that are listed by motor, in the policy's order."""
    gains = _numbers(value, max(len(value.items()), max(motors) + 1))
    if (gains < 0).any():
        raise value.wrong("a list of numbers, none of them negative")
    return gains[list(motors)]

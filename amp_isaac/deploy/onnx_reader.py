"""Reads one of amp_isaac's ONNX files as a controller. The file is data, and runs no code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from amp_isaac import files
from amp_isaac.deploy.controller import Controller, Reading, Sensor, Session, Term
from amp_isaac.deploy.conventions import MJLAB_TERMS, ONBOARD_FRAME, PLAIN_INPUT, term_width
from amp_isaac.errors import UserError, one_line

_ERRORS_ONLY = 3  # onnxruntime's level of logging


def open_network(path: Path) -> onnxruntime.InferenceSession:
    """Open an ONNX file, to run on the calling thread alone."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ERRORS_ONLY
    try:
        files.refuse_lfs_pointer(path)
        return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except Exception as error:  # onnxruntime's errors have no common base
        raise UserError(f"{path}: onnxruntime cannot load it: {one_line(error)}") from error


def read_onnx(path: Path) -> Controller:
    """Read a velocity policy with onboard inputs, exported plainly or for mjlab."""
    network = open_network(path)
    about = network.get_modelmeta().custom_metadata_map
    if "amp_isaac_version" not in about:
        raise UserError(
            f"{path} is not from amp_isaac, so its inputs are unknown. For a policy of Unitree's, "
            "give the folder that holds exported/ and params/"
        )
    try:
        is_plain = network.get_inputs()[0].name == PLAIN_INPUT
        own = _plain(path, about) if is_plain else _mjlab(about)
        task = json.loads(about["task"])
        sideways, turn = task.get("max_sideways", np.inf), task.get("max_turn", np.inf)
        forward = [task.get("min_speed", -np.inf), task.get("max_speed", np.inf)]
        controller = Controller(
            network=network,
            period=1 / json.loads(about["control_hz"]),
            command_ranges=np.array([forward, [-sideways, sideways], [-turn, turn]]),
            **own,
            **stated_joints(about),
        )
        check_fit(controller, path)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path}: its metadata is damaged: {one_line(error)}") from error
    return controller


def stated_joints(about: Mapping[str, str]) -> dict[str, Any]:
    """Return what metadata says of the joints' names and motors, as fields of a `Controller`."""
    written = about.get("joint_names", "")
    names = json.loads(written) if written.startswith("[") else written.split(",")
    keys = ("armature", "torque_limit") if "amp_isaac_version" in about else ()
    motors = {key: dict(zip(names, json.loads(about.get(key, "[]")))) for key in keys}
    return {"joint_names": names if written else [], **motors}


def from_pose(pose: np.ndarray) -> Sensor:
    """Return the sensor of the joint angles, measured from a pose."""
    return lambda reading: reading.joint_pos - pose


def check_fit(controller: Controller, path: Path) -> None:
    """Refuse a network whose input or output is not the size that the controller has for it."""
    network, joints = controller.network, len(controller.default_pose)
    zeros = {name: np.zeros(term_width(name, joints)) for name in (*ONBOARD_FRAME, "command")}
    session = Session(controller)
    observation = session.observe(Reading(**zeros, seconds=0))
    try:
        action = session.act(observation)
    except Exception as error:  # onnxruntime's errors have no common base
        shapes = " and ".join(str(each.shape) for each in network.get_inputs())
        raise UserError(
            f"{path}: the network takes {shapes}, and its terms give [1, {len(observation)}]"
        ) from error
    if action.shape != (joints,):
        raise UserError(f"{path}: the network gives {action.size} actions for {joints} joints")


def _plain(path: Path, about: Mapping[str, str]) -> dict[str, Any]:
    task, names = json.loads(about["task"])["name"], json.loads(about["input_names"])
    history, pose = json.loads(about.get("actor_history", "1")), _array(about["standing_angles"])
    if task != "velocity":
        raise UserError(f"{path} is a policy of task={task}, and sim2sim drives task=velocity")
    frame = sum(term_width(name, len(pose)) for name in ONBOARD_FRAME)
    if len(names) != history * frame + term_width("command", len(pose)):
        raise UserError(
            f"{path} takes more than a robot's sensors and a command. sim2sim drives policies "
            "with actor_inputs=onboard, one style and no added terms"
        )
    sensed = [Term(attrgetter(name), history) for name in ONBOARD_FRAME]
    return {
        "terms": [*sensed, Term(attrgetter("command"))],
        "is_frame_by_frame": True,
        "stiffness": _array(about["stiffness"]),
        "damping": _array(about["damping"]),
        "default_pose": pose,
        "scale": np.ones_like(pose),
        "offset": np.zeros_like(pose),
        "first_action": pose,
    }


def _mjlab(about: Mapping[str, str]) -> dict[str, Any]:
    def numbers(key: str) -> np.ndarray:
        return np.array(about[key].split(","), float)

    pose = numbers("default_joint_pos")
    sensors: dict[str, Sensor] = {name: attrgetter(field) for field, name in MJLAB_TERMS.items()}
    sensors["joint_pos"] = from_pose(pose)
    named = zip(about["observation_names"].split(","), numbers("observation_history_lengths"))
    return {
        "terms": [Term(sensors[name], int(history)) for name, history in named],
        "is_frame_by_frame": False,
        "stiffness": numbers("joint_stiffness"),
        "damping": numbers("joint_damping"),
        "default_pose": pose,
        "scale": numbers("action_scale"),
        "offset": pose,
        "first_action": np.zeros_like(pose),
    }


def _array(text: str) -> np.ndarray:
    return np.array(json.loads(text), float)

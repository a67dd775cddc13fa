"""A velocity policy in the form that Unitree's and mjlab's controllers feed."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from amp_isaac.character.model import Character
from amp_isaac.deploy import graph, metadata
from amp_isaac.deploy.controller import Controller, Reading, Session
from amp_isaac.deploy.conventions import (
    CONTROLLER_INPUT,
    CONTROLLER_OUTPUT,
    MJLAB_TERMS,
    ONBOARD_FRAME,
    term_width,
)
from amp_isaac.env.environment import Environment
from amp_isaac.env.observations import BASE_TERMS
from amp_isaac.errors import UserError
from amp_isaac.learn.networks import Actor
from amp_isaac.run.experiment import Experiment
from amp_isaac.run.playing import playing
from amp_isaac.tasks.velocity import Velocity

_ACTION_REACH = 0.25  # An action of 1 asks for this share of a drive's torque, as in mjlab.


class ControllerPolicy:
    """A policy that a controller can feed, with observations from some of its own episodes.

    Attributes:
        history: How many steps of each term the graph takes.
        command_ranges: The least and the most of forward, left and turn.
        default_pose: [joints]. The graph's joint angles and actions are measured from it.
        action_scale: [joints]. Like `default_pose` it is rounded, so the files state it exactly.
    """

    def __init__(self, experiment: Experiment) -> None:
        with playing(experiment, graph.SAMPLE_EPISODES, graph.SAMPLE_SECONDS) as (env, actor):
            _refuse_other_inputs(experiment, env)
            self._observations = graph.own_observations(env, actor)
        self._experiment, self._actor = experiment, actor.cpu()
        self.character: Character = env.character.to("cpu")
        self.control_hz, self.history = env.control_hz, experiment.config.actor_history
        self.command_ranges = list(env.task.command_limits().values())
        reach = _ACTION_REACH * self.character.torque_limit / self.character.stiffness
        self.default_pose = _rounded(self.character.standing)
        self.action_scale = _rounded(reach.clamp(min=10**-metadata.DECIMALS))

    def write_graph(self, path: Path) -> None:
        """Write the ONNX file, with a batch of 1 and mjlab's metadata."""
        module = _Adapter(self._actor, self.history, self.default_pose, self.action_scale).eval()
        example, names = torch.zeros(1, module.inputs), (CONTROLLER_INPUT, CONTROLLER_OUTPUT)
        graph.write_graph(module, example, path, names, self._metadata())

    def checked_gap(self, controller: Controller, path: Path) -> float:
        """Run the written files as a controller does, and refuse them unless they agree."""
        widths = [term_width(name, len(self.default_pose)) for name in ONBOARD_FRAME]
        targets = []
        for observation in self._observations.numpy():
            session, command = Session(controller), observation[-len(self.command_ranges) :]
            for frame in observation[: -len(command)].reshape(self.history, -1):
                sensed = dict(zip(ONBOARD_FRAME, np.split(frame, np.cumsum(widths)[:-1])))
                last_action = (sensed.pop("last_action") - controller.offset) / controller.scale
                reading = Reading(**sensed, last_action=last_action, command=command, seconds=0)
                fed = session.observe(reading)
            targets.append(controller.targets(session.act(fed)))
        exported = torch.from_numpy(np.stack(targets))
        return graph.checked_gap(exported, self._actor(self._observations), path)

    def _metadata(self) -> dict[str, str]:
        terms = len(MJLAB_TERMS)
        theirs = {
            **metadata.robot_keys(self._experiment, self.character),
            "default_joint_pos": self.default_pose,
            "action_scale": self.action_scale,
            "command_names": ["twist"],
            "observation_names": list(MJLAB_TERMS.values()),
            "observation_history_lengths": [self.history] * terms,
            "observation_terms_history_length": [self.history] * terms,
            "observation_terms_flatten_history_dim": [1] * terms,
            "observation_terms_scale": [1.0] * terms,
            "observation_terms_clip": [[-math.inf, math.inf]] * terms,
        }
        own = metadata.own_keys(self._experiment, self.character, self._actor.target_bounds)
        return {**metadata.as_json(own), **metadata.comma_separated(theirs)}


class _Adapter(nn.Module):
    """An actor that takes its history term by term, and whose angles are from the default pose."""

    columns: Tensor
    input_scale: Tensor
    input_offset: Tensor
    scale: Tensor
    offset: Tensor

    def __init__(self, actor: Actor, history: int, pose: list[float], scale: list[float]) -> None:
        super().__init__()
        self.actor = actor
        self.register_buffer("scale", torch.tensor(scale))
        self.register_buffer("offset", torch.tensor(pose))
        sizes = [history * term_width(name, len(pose)) for name in MJLAB_TERMS]
        self.inputs = sum(sizes)
        blocks = torch.arange(self.inputs).split(sizes)
        given = {name: block.view(history, -1) for name, block in zip(MJLAB_TERMS, blocks)}
        frames = torch.cat([given[name] for name in ONBOARD_FRAME], 1)
        self.register_buffer("columns", torch.cat([frames.flatten(), given["command"][-1]]))
        self.register_buffer("input_scale", torch.ones(self.inputs))
        self.register_buffer("input_offset", torch.zeros(self.inputs))
        self.input_scale[given["last_action"]] = self.scale
        self.input_offset[given["last_action"]] = self.offset
        self.input_offset[given["joint_pos"]] = self.offset

    def forward(self, obs: Tensor) -> Tensor:
        absolute = obs * self.input_scale + self.input_offset
        targets: Tensor = self.actor(absolute.index_select(1, self.columns))
        return (targets - self.offset) / self.scale


def _rounded(values: Tensor) -> list[float]:
    return [round(value, metadata.DECIMALS) for value in values.tolist()]


def _refuse_other_inputs(experiment: Experiment, env: Environment) -> None:
    config, inputs = experiment.config, env.inputs.actor
    added = [name for name in env.observer.actor_terms if name not in BASE_TERMS["onboard"][0]]
    if not isinstance(env.task, Velocity) or inputs["goal"] != list(Velocity.goal_names):
        cause = f"the goal of task={config.task['name']}. It has only the joystick of task=velocity"
    elif config.actor_inputs != "onboard":
        cause = (
            f"actor_inputs={config.actor_inputs}, such as its height and speed. "
            "Train with actor_inputs=onboard"
        )
    elif added:
        cause = f"{', '.join(added)}. Train without that in observations.actor"
    elif inputs["style"]:
        cause = f"a choice of style ({', '.join(env.styles.names)}). Train with one style"
    else:
        return
    raise UserError(
        f"the controller cannot give this policy {cause}, or export it without --for, "
        "as a plain ONNX file for a program of your own"
    )

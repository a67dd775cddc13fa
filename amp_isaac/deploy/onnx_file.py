"""A policy as one plain ONNX file, with all that a program must know in its metadata."""

from __future__ import annotations

from pathlib import Path

import onnxruntime
import torch

from amp_isaac import files
from amp_isaac.deploy import graph, metadata
from amp_isaac.deploy.conventions import PLAIN_INPUT, PLAIN_OUTPUT
from amp_isaac.progress import progress
from amp_isaac.run.experiment import Experiment
from amp_isaac.run.playing import playing


def export(experiment: Experiment, path: Path) -> None:
    """Write the file, but only if it agrees with the torch policy on some of its own episodes."""
    with playing(experiment, graph.SAMPLE_EPISODES, graph.SAMPLE_SECONDS) as (env, actor):
        observations = graph.own_observations(env, actor)
    actor, character = actor.cpu(), env.character
    keys = {
        **metadata.own_keys(experiment, character, actor.target_bounds),
        **metadata.robot_keys(experiment, character),
        "input_names": env.inputs.actor_names,
        "stiffness": character.stiffness.tolist(),
        "damping": character.damping.tolist(),
        "standing_angles": character.standing.tolist(),
    }
    with progress("Compiling to ONNX"), files.atomic_write(path) as scratch:
        example, names = observations[: graph.SAMPLE_EPISODES], (PLAIN_INPUT, PLAIN_OUTPUT)
        graph.write_graph(actor, example, scratch, names, metadata.as_json(keys))
        session = onnxruntime.InferenceSession(scratch.read_bytes())
        (given,) = session.run([PLAIN_OUTPUT], {PLAIN_INPUT: observations.numpy()})
        gap = graph.checked_gap(torch.from_numpy(given), actor(observations), path)
    graph.log_written(path, gap)

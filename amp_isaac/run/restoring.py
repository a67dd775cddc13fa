"""Puts a checkpoint into an agent: all of it for a resume, or its networks for a new run."""

from __future__ import annotations

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from amp_isaac import ranks
from amp_isaac.character.model import Character
from amp_isaac.env.features import described_features
from amp_isaac.errors import CheckpointError
from amp_isaac.rlgames.agent import AmpAgent
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.run.config import dotted
from amp_isaac.run.setup import Setup, fitting_weights
from amp_isaac.tasks import task_class, task_names

_log = logging.getLogger(__name__)
# A rank's episodes, replay buffer and random state fit only a run that has the same of these.
_RANK_KEYS = ("num_envs", "seed", "engine.name", "train.horizon", "train.prior.replay_size")
_WAY_INPUTS = 3
_BORROWED_COUNT = 2e4  # samples that another run's statistics count for, so that they can move


def rank_state(agent: AmpAgent) -> dict[str, Any]:
    """What differs between the ranks of a run, on the CPU."""
    device = torch.device(agent.device)
    state = {
        "agent": agent.collector.snapshot(),
        "environment": agent.vec_env.env.snapshot(),
        **{f"replay{m.suffix}": m.prior.replay.snapshot() for m in agent.priors},
        "random": {"cpu": torch.get_rng_state()},
    }
    if device.type == "cuda":
        state["random"]["cuda"] = torch.cuda.get_rng_state(device)
    return {part: {k: v.cpu().clone() for k, v in held.items()} for part, held in state.items()}


def resume(agent: AmpAgent, setup: Setup, source: Path) -> None:
    checkpoint = setup.checkpoint
    assert checkpoint
    if checkpoint.training is None:
        raise CheckpointError(
            f"{source} holds no training state. To play it, add test=True. To start a new run "
            "from it, give it as initial_weights="
        )
    with fitting_weights():
        agent.resume(checkpoint.model, checkpoint.samples, checkpoint.training)
        states = checkpoint.training.get("ranks", [])
        if len(states) != ranks.count() or not _is_same_run(setup):
            _log.info("Episodes and the replay buffer start afresh.")
            return
        state, device = states[ranks.index()], torch.device(agent.device)
        agent.collector.restore(state["agent"])
        agent.vec_env.env.restore(state["environment"])
        for member in agent.priors:
            member.prior.replay.restore(state[f"replay{member.suffix}"])
        torch.set_rng_state(state["random"]["cpu"])
        if device.type == "cuda":
            torch.cuda.set_rng_state(state["random"]["cuda"], device)


def _is_same_run(setup: Setup) -> bool:
    assert setup.checkpoint
    then, now = dotted(setup.checkpoint.config), dotted(asdict(setup.config))
    same_devices = all(
        then[key].split(":")[0] == now[key].split(":")[0] for key in ("sim_device", "rl_device")
    )
    keys = [
        *_RANK_KEYS,
        *(key for key in now if key.startswith(("randomisation.", "train.follow_weight"))),
    ]
    return same_devices and setup.is_unchanged() and all(then.get(k) == now[k] for k in keys)


def take_weights(agent: AmpAgent, setup: Setup, policy: str) -> None:
    """The actor, the critic and their normalisers. Inputs that are new start at zero."""
    checkpoint, character = load_checkpoint(find_checkpoint(policy)), setup.character
    if Character(checkpoint.character).joint_names != character.joint_names:
        raise CheckpointError(f"initial_weights={policy}: its character has other joints")
    weights, shared = dict(checkpoint.model), len(described_features(character))
    with fitting_weights():
        tasks = checkpoint.config["task"]["name"], setup.config.task["name"]
        inputs = {checkpoint.config.get("actor_inputs", "full"), setup.config.actor_inputs}
        if "onboard" in inputs and (len(inputs) > 1 or tasks[0] != tasks[1]):
            raise CheckpointError(
                f"initial_weights={policy}: with actor_inputs=onboard, both runs need it, and "
                "the same task"
            )
        if all(name in task_names() and task_class(name).observes_a_way for name in tasks):
            shared += _WAY_INPUTS
        for name, own in agent.model.state_dict().items():
            reads_inputs = name.endswith("_mlp.0.weight") or name.startswith("running_mean_std")
            if name.endswith(".count"):
                weights[name] = weights[name].clamp(max=_BORROWED_COUNT)
            elif reads_inputs and (weights[name].shape != own.shape or tasks[0] != tasks[1]):
                goal = own[..., shared:].cpu() * name.startswith("running_mean_std")
                weights[name] = torch.cat([weights[name][..., :shared], goal], -1)
        agent.model.load_state_dict(weights)

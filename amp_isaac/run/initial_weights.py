"""Starts a new run's networks from those of a checkpoint, matching inputs by name."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from amp_isaac.character.model import Character
from amp_isaac.env.inputs import Inputs, numbered_goal
from amp_isaac.errors import CheckpointError, one_line
from amp_isaac.learn.networks import FIRST_TARGET, Actor
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.run.checkpoint import Checkpoint
from amp_isaac.tasks import derives_from

_log = logging.getLogger(__name__)
_BORROWED_COUNT = 2e4  # samples that another run's statistics count for, so that they can move
_FIRST_LAYER = "layers.0.weight"
_PER_INPUT = (_FIRST_LAYER, "normalizer.mean", "normalizer.variance")


def take_weights(parts: TrainingParts, source: Checkpoint) -> None:
    """Load the actor, the critic and their normalisers. An input that is new has zero weight."""
    config, inputs = parts.config, parts.env.inputs
    key = f"initial_weights={config.initial_weights}"
    if Character(source.character).joint_names != parts.env.character.joint_names:
        raise CheckpointError(f"{key}: its character has other joints")
    is_related = derives_from(config.task["name"], source.settings["task.name"])
    renamed = _renamed_goals(source.inputs, inputs, is_related)
    old_actor, old_critic = (
        [renamed.get(name, name) for name in names]
        for names in (source.inputs.actor_names, source.inputs.critic_names)
    )
    try:
        _load(
            parts.actor, _fitted_outputs(source.actor, parts.actor), old_actor, inputs.actor_names
        )
        _load(parts.critic, source.critic, old_critic, inputs.critic_names)
    except (KeyError, IndexError, RuntimeError) as error:
        raise CheckpointError(
            f"{key}: its networks do not fit these settings. The sizes of their layers cannot "
            f"change ({one_line(error)[:160]})"
        ) from error
    goal_and_style = {*source.inputs.actor["goal"], *source.inputs.actor["style"]}
    kept = {*inputs.actor_names, *goal_and_style}
    lost = [name for name in source.inputs.actor_names if name not in kept]
    if lost:
        _log.warning("The actor was trained on inputs that it no longer has, such as %r.", lost[0])
    shared = len(set(old_actor) & set(inputs.actor_names))
    _log.info(
        "From %s, the actor keeps %d of its %d inputs, and has %d new ones.",
        config.initial_weights,
        shared,
        len(old_actor),
        len(inputs.actor_names) - shared,
    )


def _fitted_outputs(stored: Mapping[str, Tensor], actor: Actor) -> dict[str, Tensor]:
    """Return an actor's weights, with the new actor's own bounds and place of suggested targets.

    The output layer starts afresh if only one of the two corrects suggested targets.
    """
    own: tuple[str, ...] = ("target_bounds", FIRST_TARGET)
    if (FIRST_TARGET in stored) != (actor.first_target is not None):
        _log.warning("Only one of the two actors corrects a clip's targets, so the output is new.")
        own += (f"layers.{len(actor.layers) - 1}.",)
    kept = {name: tensor for name, tensor in stored.items() if not name.startswith(own)}
    return {**kept, **{name: x for name, x in actor.state_dict().items() if name.startswith(own)}}


def _renamed_goals(old: Inputs, new: Inputs, is_related: bool) -> dict[str, str]:
    """Return the new name of each old goal input whose own name does not say what it matches.

    A goal that is only numbered means the same in a task that derives from its own, and nothing
    in any other.
    """
    renamed = {numbered_goal(index): "" for index in range(len(old.actor["goal"]))}
    if is_related:
        renamed.update(zip(list(renamed), new.actor["goal"]))
    return {**renamed, **dict(zip(old.way, new.way))}


def _load(
    network: nn.Module, stored: Mapping[str, Tensor], old: Sequence[str], new: Sequence[str]
) -> None:
    pairs = [(column, old.index(name)) for column, name in enumerate(new) if name in old]
    columns, old_columns = map(list, zip(*pairs))
    own = network.state_dict()
    weights = {name: tensor.clone() for name, tensor in stored.items()}
    for name in _PER_INPUT:
        start = torch.zeros_like(own[name]) if name == _FIRST_LAYER else own[name]
        weights[name] = start.cpu().clone()
        weights[name][..., columns] = stored[name][..., old_columns]
    for name, tensor in weights.items():
        if name.endswith(".count"):
            tensor.clamp_(max=_BORROWED_COUNT)
    network.load_state_dict(weights)

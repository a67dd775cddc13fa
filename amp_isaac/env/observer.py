"""Puts observation terms together into what the actor and the critic see."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from amp_isaac.config.schema import Config
from amp_isaac.env.inputs import name_inputs
from amp_isaac.env.observations import BASE_TERMS, TERMS, sensor_noise
from amp_isaac.env.step import Step, Term, check_shape
from amp_isaac.errors import require
from amp_isaac.saved import Saved
from amp_isaac.user_code import import_dotted
from amp_isaac.world.randomisation import joint_variation


class Observer(Saved):
    """The observations of an asymmetric actor-critic.

    The actor sees `actor_history` frames of its terms, with sensor noise, and then its goal and
    its style. The critic sees that too, and its own privileged terms without noise.

    Args:
        step: Any step. Each term is tried on it, to check it and to find its width.
    """

    saved = ("_frames",)

    def __init__(self, config: Config, step: Step, styles: Sequence[str]) -> None:
        base_actor, base_critic = BASE_TERMS[config.actor_inputs]
        added = config.observations
        self.actor_terms = _find_terms("observations.actor", [*base_actor, *added.actor])
        self.critic_terms = _find_terms("observations.critic", [*base_critic, *added.critic])
        self._context = context = step.task.context
        frame = _column_names(self.actor_terms, step)
        self.inputs = name_inputs(
            frame,
            config.actor_history,
            _column_names(self.critic_terms, step),
            step.task,
            step.goal.shape[1],
            styles,
        )
        self._frames = context.zeros(config.actor_history, sum(map(len, frame.values())))
        self._style_indices = torch.arange(len(self.inputs.actor["style"]), device=context.device)
        measured = [name for name in self.actor_terms if name in TERMS and TERMS[name].is_measured]
        self._with_offsets = measured if config.randomisation.encoder_offset else []
        self._noise = {}
        for name in measured if config.randomisation.sensor_noise else []:
            sizes = [sensor_noise(feature) for feature in TERMS[name].describe(step.character)]
            self._noise[name] = config.randomisation.sensor_noise * step.features.new_tensor(sizes)

    def on(self, device: torch.device) -> Observer:
        """Return a copy for `following` and `privileged`, whose steps are on another device."""
        moved = copy.copy(self)
        moved._style_indices = self._style_indices.to(device)
        moved._noise = {name: size.to(device) for name, size in self._noise.items()}
        return moved

    def advance(self, step: Step) -> None:
        """Add the frame of a step to the history."""
        frame = self._frame(step, {}, self._context.generator)
        self._frames = torch.cat([self._frames[:, 1:], frame[:, None]], 1)

    def reset(self, mask: Tensor, step: Step) -> None:
        """Fill the history of the episodes in `mask` with copies of their first frame."""
        frame = self._frame(step, {}, self._context.generator)
        self._frames = torch.where(mask[:, None, None], frame[:, None], self._frames)

    def observation(self, step: Step) -> Tensor:
        """Return the actor's observation: [envs, inputs]."""
        return self._joined([self._frames.flatten(1)], step)

    def following(self, observation: Tensor, step: Step, given: Mapping[str, Tensor]) -> Tensor:
        """Return the observation after an imagined step. The real episodes are not touched.

        Args:
            observation: The one before the step.
            given: The value of each term that cannot be computed from the step.
        """
        _, history, width = self._frames.shape
        past = [observation[:, width : history * width]] if history > 1 else []
        return self._joined([*past, self._frame(step, given, None)], step)

    def privileged(self, step: Step, given: Mapping[str, Tensor] | None = None) -> Tensor:
        """Return what only the critic sees: [envs, any]. `given` is as in `following`."""
        values = _values(self.critic_terms, step, given or {})
        return torch.cat([step.physics[:, :0], *values.values()], -1)

    def _joined(self, frames: list[Tensor], step: Step) -> Tensor:
        one_hot_style = step.style[:, None] == self._style_indices
        return torch.cat([*frames, step.goal.float(), one_hot_style], -1)

    def _frame(
        self, step: Step, given: Mapping[str, Tensor], generator: torch.Generator | None
    ) -> Tensor:
        values = _values(self.actor_terms, step, given)
        for name in self._with_offsets:  # Such a term ends in the joint angles and velocities.
            _, offset = joint_variation(step.physics)
            joints, width = offset.shape[1], values[name].shape[1]
            values[name] = values[name] + pad(offset, (width - 2 * joints, joints))
        for name, size in self._noise.items():
            draws = torch.empty_like(values[name]).uniform_(-1, 1, generator=generator)
            values[name] = values[name].addcmul(draws, size)
        return torch.cat(list(values.values()), -1)


def _values(
    terms: Mapping[str, Term], step: Step, given: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    return {name: given[name] if name in given else f(step).float() for name, f in terms.items()}


def _find_terms(key: str, names: Sequence[str]) -> dict[str, Term]:
    choices = f"a list of {', '.join(TERMS)} or the dotted paths of functions"
    terms = {}
    for name in names:
        require(name in TERMS or "." in name, key, name, choices)
        terms[name] = TERMS[name].function if name in TERMS else import_dotted(key, name)
        require(callable(terms[name]), key, name, choices)
    return terms


def _column_names(terms: dict[str, Term], step: Step) -> dict[str, list[str]]:
    names = {}
    for name, term in terms.items():
        value = term(step)
        check_shape(f"the observation term {name}", value, len(step.features), dimensions=2)
        if name in TERMS:
            names[name] = [feature.label for feature in TERMS[name].describe(step.character)]
        else:
            names[name] = [f"{name} {column}" for column in range(value.shape[1])]
    return names

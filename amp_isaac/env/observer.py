"""Puts observation terms together into what the actor and the critic see."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from amp_isaac.config.schema import Config
from amp_isaac.env.inputs import name_inputs
from amp_isaac.env.observations import BASE_TERMS, TERMS, sensor_noise
from amp_isaac.env.step import Step, Term, check_shape
from amp_isaac.errors import require
from amp_isaac.saved import Saved
from amp_isaac.user_code import import_dotted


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
        self._actor_terms = _find_terms("observations.actor", [*base_actor, *added.actor])
        self._critic_terms = _find_terms("observations.critic", [*base_critic, *added.critic])
        self._context = context = step.task.context
        frame = _column_names(self._actor_terms, step)
        self.inputs = name_inputs(
            frame,
            config.actor_history,
            _column_names(self._critic_terms, step),
            type(step.task),
            step.goal.shape[1],
            styles,
        )
        self._frames = context.zeros(config.actor_history, sum(map(len, frame.values())))
        self._style_indices = torch.arange(len(self.inputs.actor["style"]), device=context.device)
        self._noise = {}
        for name in self._actor_terms:
            if config.randomisation.sensor_noise and name in TERMS and TERMS[name].is_measured:
                sizes = [sensor_noise(feature) for feature in TERMS[name].describe(step.character)]
                self._noise[name] = config.randomisation.sensor_noise * step.features.new_tensor(
                    sizes
                )

    def advance(self, step: Step) -> None:
        """Add the frame of a step to the history."""
        self._frames = torch.cat([self._frames[:, 1:], self._frame(step)[:, None]], 1)

    def reset(self, mask: Tensor, step: Step) -> None:
        """Fill the history of the episodes in `mask` with copies of their first frame."""
        self._frames = torch.where(mask[:, None, None], self._frame(step)[:, None], self._frames)

    def observation(self, step: Step) -> Tensor:
        """Return the actor's observation: [envs, inputs]."""
        one_hot_style = step.style[:, None] == self._style_indices
        return torch.cat([self._frames.flatten(1), step.goal.float(), one_hot_style], -1)

    def privileged(self, step: Step) -> Tensor:
        """Return what only the critic sees: [envs, any]."""
        values = [term(step).float() for term in self._critic_terms.values()]
        return torch.cat([self._context.zeros(0), *values], -1)

    def _frame(self, step: Step) -> Tensor:
        values = {name: term(step).float() for name, term in self._actor_terms.items()}
        for name, size in self._noise.items():
            draws = torch.empty_like(values[name])
            draws.uniform_(-1, 1, generator=self._context.generator)
            values[name] = values[name].addcmul(draws, size)
        return torch.cat(list(values.values()), -1)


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

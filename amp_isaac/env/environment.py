"""The environment: any engine, any task, and episodes that start from the clips."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from amp_isaac.engines.base import Engine
from amp_isaac.env.disturbances import Disturbances
from amp_isaac.env.features import ROOT_HEIGHT, features
from amp_isaac.env.follower import Follower
from amp_isaac.env.reference import Reference
from amp_isaac.env.senses import Senses
from amp_isaac.env.style_switch import StyleSwitch
from amp_isaac.errors import ConfigError
from amp_isaac.motion.styles import style_names
from amp_isaac.tasks import TaskContext, make_task
from amp_isaac.world.scene import CONTROL_HZ

_RETRY_STEPS = 2 * CONTROL_HZ  # a later fall is not the fault of the start
_ABSURD = 1e4  # a feature this large is on its way to infinity, and would ruin a normaliser
_EPISODE_TENSORS = ("start_rows", "_window", "_age")


@dataclass(frozen=True)
class Transition:
    """What one step led to, before any restart."""

    observation: Tensor  # [envs, observations]
    window: Tensor  # [envs, window, features], oldest first
    style: Tensor  # [envs]: the one that was asked for
    task_reward: Tensor  # [envs]
    follow_reward: Tensor  # [envs]: zero without a follower
    followed: Tensor  # [envs]: the library's row that it has got to
    failed: Tensor  # [envs], bool: the episode has no future
    timed_out: Tensor  # [envs], bool: the episode was cut short without failing
    broken: Tensor  # [envs], bool: it failed because the simulation did

    @property
    def done(self) -> Tensor:
        return self.failed | self.timed_out


class Environment:
    """Actions are PD targets in radians. Nothing in a step reads a value back from the device."""

    def __init__(
        self,
        engine: Engine,
        reference: Reference,
        task: Mapping[str, Any],
        episode_seconds: float,
        seed: int,
        ground_bodies: Sequence[str] | None = None,
        empty_styles: Sequence[str] = (),
        onboard: bool = False,
        retry_chance: float = 0.0,
        training: bool = False,
        follows: bool = False,
    ) -> None:
        """Without `ground_bodies`, the feet may touch the ground, and whatever does in a clip.

        With `retry_chance`, an episode that fails soon starts from the same state again. Such
        episodes are short, so a clip's hard moments would otherwise get few samples.
        """
        self.retry_chance = retry_chance
        self.ends_falls_early = False  # before the body lands, which takes some 20 steps more
        self.ends_strays = False  # from the clip that is followed
        self.engine, self.reference = engine, reference
        self.num_envs, self.device = engine.settings.num_envs, engine.settings.device
        self.character = character = engine.scene.character.to(self.device)
        self.terrain = engine.scene.terrain and engine.scene.terrain.to(self.device)
        self.episode_steps = max(1, round(episode_seconds * CONTROL_HZ))
        self.generator = torch.Generator(self.device).manual_seed(seed)
        library, start = reference.library, torch.zeros(self.num_envs, device=self.device).long()
        context = TaskContext(
            character,
            self.num_envs,
            self.device,
            self.generator,
            library,
            start,
            training,
            self.terrain,
        )
        self.task, self._context = make_task(task, context), context
        self.styles = StyleSwitch(context, style_names(library.clips, empty_styles))
        self.senses = Senses(context, engine.scene.randomisation, onboard)
        self._disturbances = Disturbances(engine, context)
        self.follower = Follower(reference, start.clone()) if follows else None
        of_clip = [self.styles.names.index(c.style) if c.style else 0 for c in library.clips]
        self._style_of_row = start.new_tensor(of_clip)[library.clip_of_row]

        allowed = character.roles.get("foot", []) + reference.ground_bodies
        if ground_bodies is not None:
            allowed = character.bodies(list(ground_bodies))
        self.ground_bodies = sorted(set(allowed))
        must_stay_up = [body not in allowed for body in range(len(character.body_names))]
        self._must_stay_up = torch.tensor(must_stay_up, device=self.device)
        self.features_of: Callable[..., Tensor] = features  # or the same, compiled
        self._key_bodies = torch.tensor(character.key_bodies, dtype=torch.long, device=self.device)

        # The library's rows [envs, window] that each episode began with.
        self.start_rows = reference.library.sample_windows(self.num_envs, self.generator)
        self._window = reference.features[self.start_rows]
        self.window_shape = tuple(self._window.shape[1:])
        self._age = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        self.observation_size = self.reset().shape[-1]
        shape = tuple(self.task.reward(engine.state).shape)
        if shape != (self.num_envs,):
            raise ConfigError(f"task={task['name']}: its reward has the shape {shape}, not [envs]")

    def reset(self) -> Tensor:
        """Start every episode afresh, and return the observations."""
        everywhere = torch.ones_like(self._age, dtype=torch.bool)
        return self._restart(everywhere, retry=~everywhere)

    def step(self, joint_targets: Tensor) -> tuple[Tensor, Transition]:
        """Advance, restart the episodes that ended, and return the observations to act on."""
        transition = self.advance(joint_targets)
        draws = torch.rand(self.num_envs, generator=self.generator, device=self.device)
        fell_soon = transition.failed & ~transition.broken & (self._age <= _RETRY_STEPS)
        retry = fell_soon & (draws < self.retry_chance)
        return self._restart(transition.done, retry), transition

    def advance(self, joint_targets: Tensor) -> Transition:
        self.senses.last_targets = joint_targets
        self._disturbances.push()
        self.engine.step(self._disturbances.delayed(joint_targets))
        state, latest = self.engine.state, self._features()
        broken = state.broken | ~(latest.abs().amax(-1) < _ABSURD)
        latest = torch.where(broken[:, None], self._window[:, -1], latest)
        self._window = torch.cat([self._window[:, 1:], latest[:, None]], 1)
        self._age += 1

        reward = self.task.reward(state).masked_fill(broken, 0)
        self.task.advance(state)
        style = self.styles.style
        self.styles.advance()
        failed = broken | ((state.ground_force > 0) & self._must_stay_up).any(-1)
        forbidden = self.task.failed(state)
        if forbidden is not None:
            failed |= forbidden
        if self.ends_falls_early:
            failed |= self.reference.is_falling(latest)
        kept_up, row = torch.zeros_like(reward), self._context.start_row
        if self.follower:
            kept_up, strayed = self.follower.advance(latest)
            failed, row = failed | (strayed & self.ends_strays), self.follower.row
        finished = self.task.finished(state)
        timed_out = self._age >= self.episode_steps
        timed_out = (timed_out if finished is None else timed_out | finished) & ~failed
        observation = self._observe().masked_fill(broken[:, None], 0)
        return Transition(
            observation, self._window, style, reward, kept_up, row, failed, timed_out, broken
        )

    def snapshot(self) -> dict[str, Tensor]:
        """All that later steps depend on. Of the task, that is its tensor attributes."""
        goals = {key: getattr(owner, name) for key, owner, name in self._tensors_of_parts()}
        own = {name: getattr(self, name) for name in _EPISODE_TENSORS}
        return {
            **own,
            **goals,
            "engine": self.engine.snapshot(),
            "random": self.generator.get_state(),
        }

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        self.engine.restore(snapshot["engine"].to(self.device))
        self.generator.set_state(snapshot["random"])
        for name in _EPISODE_TENSORS:
            setattr(self, name, snapshot[name].to(self.device))
        for key, owner, name in self._tensors_of_parts():
            setattr(owner, name, snapshot[key].to(getattr(owner, name).device))

    def _tensors_of_parts(self) -> list[tuple[str, object, str]]:
        """The key, the owner and the name of each."""
        owners = {
            "task": self.task,
            "styles": self.styles,
            "senses": self.senses,
            "disturbances": self._disturbances,
            "follower": self.follower,
        }
        return [
            (f"{label}.{name}", owner, name)
            for label, owner in owners.items()
            for name, value in (vars(owner) if owner else {}).items()
            if isinstance(value, Tensor)
        ]

    def _restart(self, mask: Tensor, retry: Tensor) -> Tensor:
        """Put the environments in `mask` into a state of a clip, with that clip as their past."""
        drawn = self.reference.library.sample_windows(self.num_envs, self.generator)
        rows = self.start_rows = torch.where((mask & ~retry)[:, None], drawn, self.start_rows)
        start = self.reference.start_states(rows[:, -1])
        self._context.start_row.copy_(rows[:, -1])
        props = self.task.arrange(mask, start)
        self.engine.set_state(mask, start, props)
        window = torch.cat([self.reference.features_at(rows[:, :-1]), self._features()[:, None]], 1)
        self._window = torch.where(mask[:, None, None], window, self._window)
        self._age.masked_fill_(mask, 0)
        self.task.reset(mask, self.engine.state)
        self.senses.reset(mask, self.engine.state.coordinates.joint_pos)
        self._disturbances.reset(mask, self.episode_steps / CONTROL_HZ)
        if self.follower:
            self.follower.reset(mask, rows[:, -1])
        self.styles.reset(mask, self._style_of_row[rows[:, -1]])
        return self._observe()

    def _features(self) -> Tensor:
        c, ends = (
            self.engine.state.coordinates,
            self.engine.state.body_pos.index_select(1, self._key_bodies),
        )
        described = self.features_of(c, ends)
        if self.terrain:
            described[:, ROOT_HEIGHT] -= self.terrain.level(c.root_pos)
        return described

    def _observe(self) -> Tensor:
        goal = self.task.observe(self.engine.state)
        return self.senses.observe(self._window[:, -1], goal, self.styles.observe())

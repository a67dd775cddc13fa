"""The environment: a batch of episodes of any task, on any engine."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from amp_isaac.capture import outside
from amp_isaac.config.names import builtin_rewards
from amp_isaac.config.schema import Config
from amp_isaac.engines.base import Engine, EngineSettings
from amp_isaac.env import rewards
from amp_isaac.env.aid import EpisodeAid
from amp_isaac.env.disturbances import Disturbances
from amp_isaac.env.observer import Observer
from amp_isaac.env.placing import Place, placed
from amp_isaac.env.reference import Reference
from amp_isaac.env.standing_starts import StandingStarts
from amp_isaac.env.step import Step, Term, check_shape
from amp_isaac.env.style_switch import StyleSwitch
from amp_isaac.errors import UserError, require
from amp_isaac.motion.features import ROOT_HEIGHT, compiled_features, features
from amp_isaac.motion.styles import style_names
from amp_isaac.saved import Saved
from amp_isaac.tasks import TaskContext, make_task
from amp_isaac.user_code import import_dotted
from amp_isaac.world.scene import Scene

# Keys in `Transition.aids`: the worlds that a step was taken in, and the targets in force.
PHYSICS, APPLIED = "physics", "applied"
_UNDERGROUND = 0.05  # metres
_ABSURD = 1e4  # A feature this large is on its way to infinity, and would ruin a normaliser.


@dataclass(frozen=True)
class Transition:
    """What one step led to, before any reset."""

    observation: Tensor  # [envs, inputs]: the actor's
    privileged: Tensor  # [envs, any]: what only the critic sees
    window: Tensor  # [envs, window, features]: what the discriminator sees, oldest first
    style: Tensor  # [envs]: the index of the style that was asked for
    task_reward: Tensor  # [envs]
    rewards: dict[str, Tensor]  # [envs] for each term of the setting `rewards`, before weighting
    failed: Tensor  # [envs], bool: the episode has no future
    timed_out: Tensor  # [envs], bool: the episode was cut short without failing
    broken: Tensor  # [envs], bool: it failed because the simulation diverged
    aids: dict[str, Tensor]  # [envs] for each thing that a training aid or the task records

    @property
    def done(self) -> Tensor:
        return self.failed | self.timed_out


class Environment(Saved):
    """A vectorised environment whose actions are PD targets in radians.

    Episodes use reference state initialisation: each starts in a random state of the clips. One
    fails when a body touches the ground that may not. No step reads a value back from the device.

    Args:
        engine: The simulator, which also sets the number of environments and the control rate.
        reference: The clips, on the engine's device.
        config: The task, the reward and observation terms, `ground_bodies` and `empty_styles`.
        episode_seconds: The time limit of an episode.
        seed: The seed of the start states, the goals and the noise.
        training: Whether the task draws its goals as for training, or as for evaluation.

    Attributes:
        inputs: The name of each column of an observation.
        observation: What the actor is to act on now, [envs, inputs].
        privileged: What only the critic sees now, [envs, any].
        physics: Each world's randomised parameters, as in `Step.physics`.
        reward_terms: The functions of the setting `rewards`, by name.
        start_rows: The rows of the library [envs, window] that each episode began with.
    """

    saved = ("start_rows", "observation", "privileged", "_window", "_age", "_action")

    def __init__(
        self,
        engine: Engine,
        reference: Reference,
        config: Config,
        episode_seconds: float,
        seed: int,
        training: bool = False,
    ) -> None:
        self.engine = engine
        self.reference = reference
        self.num_envs = engine.settings.num_envs
        self.device = device = engine.settings.device
        self.control_hz = engine.settings.control_hz
        self.episode_steps = max(1, round(episode_seconds * self.control_hz))
        self.character = character = engine.scene.character.to(device)
        self.terrain = engine.scene.terrain and engine.scene.terrain.to(device)
        self.generator = torch.Generator(device).manual_seed(seed)
        self._context = context = TaskContext(
            character=character,
            num_envs=self.num_envs,
            device=device,
            generator=self.generator,
            library=reference.library,
            clip_features=reference.features,
            start_row=torch.zeros(self.num_envs, dtype=torch.long, device=device),
            control_period=1 / self.control_hz,
            episode_seconds=self.episode_steps / self.control_hz,
            training=training,
            terrain=self.terrain,
        )
        self.task = make_task(config.task, context)
        self.styles = StyleSwitch(
            context, style_names(reference.library.clips, config.empty_styles)
        )
        self._disturbances = Disturbances(engine.scene.randomisation, context)
        self.reward_terms = {name: _reward_term(name) for name in config.rewards}
        self._aids: list[EpisodeAid] = []
        self._fixed_start: int | None = None
        self._fixed_place: Place | None = None

        allowed = character.roles.get("foot", []) + reference.ground_bodies
        if config.ground_bodies is not None:
            allowed = character.bodies(config.ground_bodies)
        self.ground_bodies = sorted(set(allowed))
        must_stay_up = [body not in allowed for body in range(len(character.body_names))]
        self._must_stay_up = torch.tensor(must_stay_up, device=device)
        # A model whose feet alone collide falls through the ground, and never touches it.
        self._lowest_root = min(0, float(reference.features[:, ROOT_HEIGHT].min())) - _UNDERGROUND
        self._key_bodies = torch.tensor(character.key_bodies, dtype=torch.long, device=device)
        compiles = training and config.train.compile_features
        self._features_of = compiled_features() if compiles else features
        self.physics = self._packed_physics()
        self._standing = None
        if config.standing_starts:
            rule = "0 with task=track, whose episodes start in its clips"
            require(self.task.first_target is None, "standing_starts", config.standing_starts, rule)
            self._standing = StandingStarts(config.standing_starts, reference, context)

        self.start_rows = reference.library.sample_windows(self.num_envs, self.generator)
        self._window = reference.features[self.start_rows]
        self._age = context.zeros().long()
        self._action = context.zeros(len(character.joint_names))
        self._everywhere = torch.ones_like(self._age, dtype=torch.bool)
        first = self._start_episodes(self._everywhere, retry=~self._everywhere)
        self._check_terms(first, config.task["name"])
        self.observer = Observer(config, first, self.styles.names)
        self.inputs = self.observer.inputs
        self.privileged = self.observer.privileged(first)
        self._observe_start(self._everywhere, first)

    def add_aids(self, aids: Sequence[EpisodeAid]) -> None:
        """Let training aids take part in the episodes, from the next `reset` on."""
        self._aids += aids

    def set_progress(self, progress: float) -> None:
        """Tell the aids what share of the run, from 0 to 1, is done."""
        for aid in self._aids:
            aid.set_progress(progress)

    def set_physics_hz(self, physics_hz: int) -> None:
        """Go on from the present state at this rate. If it is another, `engine` is replaced."""
        if physics_hz != self.engine.settings.physics_hz:
            self._replace_engine(
                self.engine.scene, replace(self.engine.settings, physics_hz=physics_hz)
            )

    def set_draw(self, draw: int) -> None:
        """Go on from the present state with this draw of the randomised physics."""
        if draw != self.engine.scene.draw:
            self._replace_engine(replace(self.engine.scene, draw=draw), self.engine.settings)
            self.physics = self._packed_physics()

    def start_from(self, row: int, place: Place | None = None) -> None:
        """Start every episode from now on in this row of the library, and at any `place`."""
        self._fixed_start, self._fixed_place = row, place

    def elapsed(self) -> Tensor:
        """Return the seconds [envs] since each episode began."""
        return self._age.double() / self.control_hz

    def observe(self) -> None:
        """Bring `observation` up to date, after the goal or the style was set between two steps."""
        step = self._step(self._action, self.engine.state.body_pos)
        self.observation = self.observer.observation(step)

    def remove_time_limit(self) -> None:
        self.episode_steps = sys.maxsize

    def reset(self) -> Tensor:
        """Start every episode afresh, and return the observations [envs, inputs]."""
        step = self._start_episodes(self._everywhere, retry=~self._everywhere)
        return self._observe_start(self._everywhere, step)

    def step(self, joint_targets: Tensor) -> tuple[Tensor, Transition]:
        """Advance one control period, and reset the episodes that have ended.

        Args:
            joint_targets: PD targets [envs, joints] in radians, in the character's joint order.

        Returns:
            The observations to act on next, and what the step led to before any reset.
        """
        transition = self.advance(joint_targets)
        done, fell = transition.done, transition.failed & ~transition.broken
        retry = _any(~self._everywhere, *(aid.retries(fell, self._age) for aid in self._aids))
        return self._observe_start(done, self._start_episodes(done, retry)), transition

    def advance(self, joint_targets: Tensor) -> Transition:
        """Advance one control period, and reset nothing."""
        joint_targets = torch.as_tensor(joint_targets)
        if joint_targets.shape != self._action.shape:
            raise UserError(
                f"the joint targets have the shape {list(joint_targets.shape)}, and this "
                f"environment takes {list(self._action.shape)}: [envs, joints]"
            )
        state, previous_action = self.engine.state, self._action
        previous_body_pos = state.body_pos.clone()
        self._action = joint_targets.detach().to(self._action, copy=True)
        self._disturbances.push(self.engine)
        applied = self._disturbances.applied(self._action, self.physics)
        outside(self.engine.step, applied, writes=state.tensors())
        latest = self._features()
        broken = state.broken | ~(latest.abs().amax(-1) < _ABSURD)
        latest = torch.where(broken[:, None], self._window[:, -1], latest)
        self._window = torch.cat([self._window[:, 1:], latest[:, None]], 1)
        self._age += 1

        task_reward = self.task.reward(state).float().masked_fill(broken, 0)
        self.task.advance(state)
        style = self.styles.style
        self.styles.advance()
        fell = ((state.ground_force > 0) & self._must_stay_up).any(-1)
        fell |= latest[:, ROOT_HEIGHT] < self._lowest_root
        failed = _any(broken | fell, self.task.failed(state))
        timed_out = _any(self._age >= self.episode_steps, self.task.finished(state))

        step = self._step(previous_action, previous_body_pos)
        recorded = {name: x for aid in self._aids for name, x in aid.advance(step).items()}
        recorded.update({PHYSICS: self.physics, APPLIED: applied, **self.task.recorded()})
        failed = _any(failed, *(aid.failed(step) for aid in self._aids))
        self.observer.advance(step)
        self.observation = self.observer.observation(step).masked_fill_(broken[:, None], 0)
        self.privileged = self.observer.privileged(step).masked_fill_(broken[:, None], 0)
        terms = {n: f(step).float().masked_fill(broken, 0) for n, f in self.reward_terms.items()}
        return Transition(
            observation=self.observation,
            privileged=self.privileged,
            window=self._window,
            style=style,
            task_reward=task_reward,
            rewards=terms,
            failed=failed,
            timed_out=timed_out & ~failed,
            broken=broken,
            aids=recorded,
        )

    def close(self) -> None:
        """Release the simulator."""
        self.engine.close()

    def state_dict(self) -> dict[str, Any]:
        """Return all that later steps depend on."""
        return {
            **super().state_dict(),
            **{name: part.state_dict() for name, part in self.parts().items()},
            "engine": self.engine.snapshot(),
            "random": self.generator.get_state(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        for name, part in self.parts().items():
            part.load_state_dict(state.get(name, {}))
        self.engine.restore(state["engine"].to(self.device))
        self.generator.set_state(state["random"])

    def parts(self) -> dict[str, Saved]:
        """Return the objects that change as it runs, by their names in a checkpoint."""
        return {
            "task": self.task,
            "styles": self.styles,
            "observer": self.observer,
            "disturbances": self._disturbances,
            **{aid.name: aid for aid in self._aids},
        }

    def _replace_engine(self, scene: Scene, settings: EngineSettings) -> None:
        snapshot = self.engine.snapshot()
        self.engine.close()  # first, as a GPU may not have room for two
        self.engine = type(self.engine)(scene, settings)
        self.engine.restore(snapshot)

    def _packed_physics(self) -> Tensor:
        return self.engine.scene.variation(self.num_envs).packed(self.character).to(self.device)

    def _choose_starts(self) -> Tensor:
        rows = self.reference.library.sample_windows(self.num_envs, self.generator)[:, -1]
        if self._fixed_start is not None:
            return torch.full_like(rows, self._fixed_start)
        rows = self.task.choose_starts(rows)
        for aid in self._aids:
            rows = aid.choose_starts(rows)
        return self._standing.choose_starts(rows) if self._standing else rows

    def _start_episodes(self, mask: Tensor, retry: Tensor) -> Step:
        """Put the environments in `mask` into a state of a clip, with that clip as their past."""
        state = self.engine.state
        drawn = self.reference.library.windows_ending(self._choose_starts())
        rows = self.start_rows = torch.where((mask & ~retry)[:, None], drawn, self.start_rows)
        start_row = self._context.start_row.copy_(rows[:, -1])
        start = self.reference.start_states(start_row)
        past = self.reference.features_at(rows[:, :-1])
        if self._standing:
            start, past = self._standing.replace(start_row, start, past)
        start = placed(start, self._fixed_place) if self._fixed_place else start
        props = self.task.arrange(mask, start)
        outside(self.engine.set_state, mask, start, props, writes=state.tensors())
        window = torch.cat([past, self._features()[:, None]], 1)
        self._window = torch.where(mask[:, None, None], window, self._window)
        self._action = torch.where(mask[:, None], state.coordinates.joint_pos, self._action)
        self._age.masked_fill_(mask, 0)
        self.task.reset(mask, state)
        self._disturbances.reset(mask, state.coordinates.joint_pos)
        self.styles.reset(mask, self.reference.style_of_row[start_row])
        for aid in self._aids:
            aid.reset(mask, start_row)
        return self._step(self._action, state.body_pos)

    def _observe_start(self, mask: Tensor, step: Step) -> Tensor:
        self.observer.reset(mask, step)
        self.observation = self.observer.observation(step)
        self.privileged = torch.where(
            mask[:, None], self.observer.privileged(step), self.privileged
        )
        return self.observation

    def _step(self, previous_action: Tensor, previous_body_pos: Tensor) -> Step:
        return Step(
            character=self.character,
            task=self.task,
            seconds=self._context.control_period,
            state=self.engine.state,
            previous_body_pos=previous_body_pos,
            features=self._window[:, -1],
            previous_features=self._window[:, -2],
            action=self._action,
            previous_action=previous_action,
            goal=self.task.observe(self.engine.state),
            style=self.styles.style,
            physics=self.physics,
        )

    def _features(self) -> Tensor:
        state = self.engine.state
        key_body_pos = state.body_pos.index_select(1, self._key_bodies)
        latest = self._features_of(state.coordinates, key_body_pos)
        if self.terrain:
            latest[:, ROOT_HEIGHT] -= self.terrain.level(state.coordinates.root_pos)
        return latest

    def _check_terms(self, step: Step, task: str) -> None:
        """Try the task and each reward term once, so that a wrong shape is refused at the start."""
        check_shape(f"task={task}: its goal", step.goal, self.num_envs, dimensions=2)
        reward = self.task.reward(step.state)
        check_shape(f"task={task}: its reward", reward, self.num_envs, dimensions=1)
        for name, term in self.reward_terms.items():
            check_shape(f"rewards.{name}", term(step), self.num_envs, dimensions=1)


def _reward_term(name: str) -> Term:
    is_builtin = name in builtin_rewards()
    term: Term = getattr(rewards, name) if is_builtin else import_dotted("rewards", name)
    require(callable(term), "rewards", name, "the dotted path of a function")
    return term


def _any(mask: Tensor, *others: Tensor | None) -> Tensor:
    """Return the union of masks, leaving out each None."""
    for other in others:
        mask = mask if other is None else mask | other
    return mask

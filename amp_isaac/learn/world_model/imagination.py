"""Imagined steps: the world model in place of the simulator, under the environment's own terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from amp_isaac.aids import following
from amp_isaac.aids.early_termination import EarlyTermination
from amp_isaac.env.disturbances import targets_in_force
from amp_isaac.env.environment import APPLIED, PHYSICS, Transition
from amp_isaac.env.step import Step, Term
from amp_isaac.learn.parts import TrainingParts
from amp_isaac.learn.rollout import Rollout
from amp_isaac.learn.world_model.dynamics import Dynamics
from amp_isaac.learn.world_model.experience import Record
from amp_isaac.motion.cursor import Followed
from amp_isaac.motion.preview import DRIFT_NAMES, Preview
from amp_isaac.tasks import Task, track, velocity
from amp_isaac.world.randomisation import CENTRE_SHIFT, DELAY

_UNKNOWN: Any = None  # stands for the parts of a `Step` that only the simulator has
_TASK = "task"
_CURSORS = (following.ROW, following.ACTIVE, track.ROW)


@dataclass(frozen=True)
class Imagined:
    """Imagined steps, through all of which gradients flow. Each tensor is [steps, starts, ...]."""

    rollout: Rollout
    survival: Tensor  # the chance that a step does not fail, if those before it have not
    torque_share: Tensor  # what the mean action asks of each drive, as a share of its limit
    distance: Tensor | None  # from the clip, if that is tracked
    command: Tensor | None  # [starts, 3], if the goal is a joystick's


class Imagination:
    """Turns real rollouts into what the world model learns, and its predictions into rollouts.

    A term that can do without the simulator and the task is computed on imagined steps by its own
    function. The model predicts the others, and also the goal and the task's reward. Of
    `task=track` it predicts only the drift from the clip's path, and the rest is computed. The
    command of `task=velocity` is held, and its reward is computed.

    Attributes:
        sizes: The widths that `Dynamics` needs.
        meaning: Plain data that is equal for two runs if one model serves both.
    """

    def __init__(self, parts: TrainingParts) -> None:
        env, config, reference = parts.env, parts.config, parts.reference
        self._parts = parts
        self._period = 1 / env.control_hz
        self._physics = env.physics.to(parts.device)
        self._follower = parts.aids.following and following.paced_cursor(reference)
        ending = (aid for aid in parts.aids.in_episodes if isinstance(aid, EarlyTermination))
        self._termination = next(ending, None)
        self._preview = None
        if _is_plain_tracking(env.task):
            self._preview = Preview(reference.character, reference.library, reference.features)
        self._holds_command = velocity.is_plain_joystick(env.task)
        self._task = _UNKNOWN
        if self._holds_command:
            self._task = SimpleNamespace(asks_to_stand=velocity.asks_to_stand)
        # The model is given the targets in force, so it needs to know of no shorter delay.
        self._is_long_delayed = (config.randomisation.action_delay or [0])[-1] > 1 / env.control_hz
        varies = (self._physics != self._physics[0]).any(0)[: CENTRE_SHIFT.stop]
        varies[DELAY] &= self._is_long_delayed
        self._varied = varies.nonzero()[:, 0]

        self._observer = observer = env.observer.on(parts.device)
        trial = self._trial_step()
        self._learned_inputs = {
            "observation": ["goal"] * (not self._holds_command)
            + _not_computable(observer.actor_terms, trial),
            "privileged": _not_computable(observer.critic_terms, trial),
        }
        self._widths = {
            "observation": {term: len(names) for term, names in env.inputs.actor.items()},
            "privileged": {term: len(names) for term, names in env.inputs.privileged.items()},
        }
        is_computed = self._preview or self._holds_command
        self._learned_rewards = [_TASK] if env.task.has_goal and not is_computed else []
        self._learned_rewards += _not_computable(env.reward_terms, trial, needs_gradient=True)
        learned = [self._widths[k][t] for k, terms in self._learned_inputs.items() for t in terms]
        if self._preview:
            learned[0] = len(DRIFT_NAMES)
        self._state_widths = [reference.features.shape[1], *learned]
        conditions = len(self._varied) + self._is_long_delayed * parts.actor.joints
        if self._preview:
            conditions += self._preview.root_motion(reference.library.first_frames).shape[1]
        state, rewards = sum(self._state_widths), len(self._learned_rewards)
        self.sizes = (self._state_widths[0], state, conditions, rewards)
        learned_terms = [*self._learned_inputs.values(), self._learned_rewards]
        self.meaning = repr((self.sizes, learned_terms, self._varied.tolist()))

    def record(self, rollout: Rollout) -> Record:
        """Return what the model learns from a real rollout, and what imagining starts from."""
        steps, action = rollout.steps, self._parts.actor.bounded(rollout.action)
        state = [steps.window[:, :, -1]]
        for kind, terms in self._learned_inputs.items():
            state += [self._columns(steps, kind)[term] for term in terms]
        state = [x[..., :width] for x, width in zip(state, self._state_widths)]
        earned = {_TASK: steps.task_reward, **steps.rewards}
        rewards = [earned[name][..., None] for name in self._learned_rewards]
        physics = steps.aids[PHYSICS]
        return {
            "state": torch.cat(state, -1),
            "action": action,
            "applied": steps.aids[APPLIED],
            "physics": physics,
            "goal": self._columns(steps, "observation")["goal"][..., : 3 * self._holds_command],
            "conditions": self._conditions(physics, action, steps.aids.get(track.ROW)),
            "rewards": torch.cat([action[..., :0], *rewards], -1),
            **{name: getattr(steps, name) for name in ("window", "observation", "privileged")},
            **{name: getattr(steps, name) for name in ("style", "failed")},
            **{name: steps.aids[name] for name in _CURSORS if name in steps.aids},
        }

    def imagine(self, dynamics: Dynamics, start: Record, length: int, noise: Tensor) -> Imagined:
        """Let the actor act for `length` steps from real states [starts, ...], with this noise."""
        actor, observer = self._parts.actor, self._observer
        state, observation, action = start["state"], start["observation"], start["action"]
        frames, physics = list(start["window"].unbind(1)), start["physics"]
        rows: list[Any] = [start.get(track.ROW)]
        path = []
        for offset in noise * torch.randn(length, *action.shape, device=action.device):
            mean, previous_action = actor.mean_action(observation), action
            action = actor.bounded(mean + offset)
            conditions = self._conditions(physics, previous_action, rows[-1])
            applied = targets_in_force([action, previous_action], physics, self._period)
            state, outcome = dynamics(state, applied, conditions)
            if state.requires_grad:
                state.register_hook(dynamics.clipped_gradient)
            if self._preview:
                rows.append(self._preview.cursor.next_row(rows[-1]))
            features, learned = self._split(state, rows[-1])
            step = self._step(features, frames[-1], action, previous_action, learned, start)
            observation = observer.following(observation, step, learned["observation"])
            privileged = observer.privileged(step, learned["privileged"])
            frames.append(features)
            path.append((mean, action, outcome, observation, privileged, state))
        means, actions, outcomes, observations, privileges, states = map(torch.stack, zip(*path))

        def before(name: str, after: Tensor) -> Tensor:
            return torch.cat([start[name][None], after[:-1]])

        size = start["window"].shape[1]
        every = torch.stack(frames)
        windows = torch.stack([every[1 + age : 1 + age + length] for age in range(size)], 2)
        survival = dynamics.survival(outcomes)
        if self._termination:
            survival = survival * self._termination.survival(windows[:, :, -1])
        recorded, on_clip = self._follow(start, windows[:, :, -1])
        due = torch.stack(rows) if self._preview else None
        acted = actions, before("action", actions)
        rewards = self._rewards(dynamics.rewards(outcomes), states, windows, *acted, start, due)
        distance = None
        if due is not None:
            rewards[_TASK], survival, distance = self._track(due, states, survival)
        command = start["goal"] if self._holds_command else None
        if command is not None:
            error = velocity.joystick_velocity(windows[:, :, -1]) - command
            rewards[_TASK] = velocity.velocity_reward(error)
        never = torch.zeros_like(survival, dtype=torch.bool)
        steps = Transition(
            observation=observations,
            privileged=privileges,
            window=windows,
            style=start["style"].expand_as(never),
            task_reward=rewards.pop(_TASK, torch.zeros_like(survival)),
            rewards=rewards,
            failed=never,
            timed_out=never,
            broken=never,
            aids=recorded,
        )
        acted_on = before("observation", observations), before("privileged", privileges)
        torque_share = dynamics.torque_share(before("state", states).detach(), means)
        return Imagined(
            Rollout(*acted_on, means, actions, noise, steps),
            survival * on_clip,
            torque_share,
            distance,
            command,
        )

    def _rewards(
        self,
        predicted: Tensor,
        states: Tensor,
        windows: Tensor,
        actions: Tensor,
        previous_actions: Tensor,
        start: Record,
        rows: Tensor | None,
    ) -> dict[str, Tensor]:
        """Return the task's reward and each term [steps, starts], before weighting."""
        rewards = dict(zip(self._learned_rewards, predicted.unbind(-1)))
        computed = {k: f for k, f in self._parts.env.reward_terms.items() if k not in rewards}
        if computed:  # All steps go in one batch.
            features, learned = self._split(
                states.flatten(0, 1), None if rows is None else rows[1:].flatten()
            )
            before, action, previous_action = (
                x.flatten(0, 1) for x in (windows[:, :, -2], actions, previous_actions)
            )
            held = {k: torch.cat(len(states) * [start[k]]) for k in ("style", "physics", "goal")}
            step = self._step(features, before, action, previous_action, learned, held)
            rewards.update({k: f(step).view(states.shape[:2]) for k, f in computed.items()})
        return rewards

    def _track(self, rows: Tensor, states: Tensor, survival: Tensor) -> tuple[Tensor, ...]:
        """Return the tracking reward and the chance to survive, given rows [steps + 1, starts].

        Past the end of its clip, nothing that an episode does counts any more.
        """
        assert self._preview
        features, drift, *_ = states.split_with_sizes(self._state_widths, -1)
        tracked, is_over = self._preview.score(rows[1:], features, drift), rows[1:] == rows[:-1]
        reward = torch.where(is_over, tracked.reward.detach()[0], tracked.reward)
        distance = self._preview.distance(rows[1:], features, drift).masked_fill(is_over, 0)
        return reward, (survival * tracked.survival()).masked_fill(is_over, 1), distance

    def _follow(self, start: Record, features: Tensor) -> tuple[dict[str, Tensor], Tensor | float]:
        """Return what clip following records, and the chance that it does not end each step."""
        aid = self._parts.aids.following
        if not (aid and self._follower):
            return {}, 1.0
        row, active, path = start[following.ROW], start[following.ACTIVE], []
        for step in features:
            path.append(self._follower.follow(row, step))
            row = path[-1].row
        followed = Followed(*map(torch.stack, zip(*path)))
        recorded = {
            following.REWARD: followed.reward,
            following.ROW: followed.row,
            following.ACTIVE: active.expand_as(followed.row),
        }
        return recorded, torch.where(active, followed.survival(), 1) if aid.is_strict else 1.0

    def _columns(self, steps: Transition, kind: str) -> dict[str, Tensor]:
        """Return the value of each term in the steps' "observation" or "privileged"."""
        widths = self._widths[kind]
        return dict(zip(widths, getattr(steps, kind).split_with_sizes(list(widths.values()), -1)))

    def _conditions(self, physics: Tensor, previous_action: Tensor, row: Any) -> Tensor:
        conditions = [physics.index_select(-1, self._varied)]
        if self._is_long_delayed:
            conditions.append(previous_action)
        if self._preview:
            conditions.append(self._preview.root_motion(row))
        return torch.cat(conditions, -1)

    def _split(self, state: Tensor, row: Any) -> tuple[Tensor, dict[str, dict[str, Tensor]]]:
        """Return a state's features, and the value of each learned observation term."""
        columns = iter(state.split_with_sizes(self._state_widths, -1))
        features = next(columns)
        learned = {k: {t: next(columns) for t in ts} for k, ts in self._learned_inputs.items()}
        if self._preview:
            drift = learned["observation"]["goal"]
            learned["observation"]["goal"] = self._preview.goal(row, features, drift)
        return features, learned

    def _step(
        self,
        features: Tensor,
        previous_features: Tensor,
        action: Tensor,
        previous_action: Tensor,
        learned: Mapping[str, Mapping[str, Tensor]],
        held: Record,
    ) -> Step:
        return Step(
            character=self._parts.reference.character,
            task=self._task,
            seconds=self._period,
            state=_UNKNOWN,
            previous_body_pos=_UNKNOWN,
            features=features,
            previous_features=previous_features,
            action=action,
            previous_action=previous_action,
            goal=learned["observation"].get("goal", held["goal"]),
            style=held["style"],
            physics=held["physics"],
        )

    def _trial_step(self) -> Step:
        """Return an imagined step of another number of environments than the real ones have."""
        parts, count = self._parts, self._parts.env.num_envs + 1
        features = parts.reference.features[:1].repeat(count, 1).requires_grad_()
        action = features.new_zeros(count, parts.actor.joints, requires_grad=True)
        goal = features.new_zeros(count, len(parts.env.inputs.actor["goal"]), requires_grad=True)
        held = {"style": features.new_zeros(count).long(), "physics": self._physics[count * [0]]}
        return self._step(
            features, features, action, action, {"observation": {}}, {**held, "goal": goal}
        )


def _is_plain_tracking(task: Task) -> bool:
    """Whether the task's goal and reward are those of `Preview`. A subclass may have others."""
    return type(task).reward is track.Track.reward and task.first_target is not None


def _not_computable(
    terms: Mapping[str, Term], trial: Step, needs_gradient: bool = False
) -> list[str]:
    """List the terms that do not work on an imagined step."""

    def works(term: Term) -> bool:
        try:
            value = term(trial)
        except Exception:  # It has worked on a real step, so it needs something that is unknown.
            return False
        return len(value) == len(trial.features) and (value.requires_grad or not needs_gradient)

    return [name for name, term in terms.items() if not works(term)]

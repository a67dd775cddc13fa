"""Runs a policy for one episode in each environment, and keeps what happened."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Callable

import torch
from torch import Tensor

from amp_isaac.env.direction.director import is_tracking
from amp_isaac.env.environment import Environment
from amp_isaac.progress import progress
from amp_isaac.state import Coordinates
from amp_isaac.tasks.velocity import Velocity

Policy = Callable[[Tensor], Tensor]  # observations to joint targets, on one device
SEED = 2021


@dataclass(frozen=True)
class Episodes:
    """The record of a batch of episodes, on the CPU. Each tensor is [steps, episodes, ...].

    It ends early if every episode is over.
    """

    control_hz: int
    physics_hz: int
    planned_steps: Tensor  # [episodes]: the time limit, or the step at which the task finished
    start_clip: Tensor  # [episodes]: its index
    start_time: Tensor  # [episodes]: seconds into the clip
    alive: Tensor  # false from the step that fails, and after the task has finished
    coordinates: Coordinates
    body_pos: Tensor
    body_quat: Tensor
    ground_force: Tensor
    over_torque: Tensor  # share of the step's joint-steps more than 5% past their limit
    work: Tensor  # joules that the drives put in
    task_reward: Tensor
    markers: Tensor
    command: Tensor | None
    style: Tensor
    succeeded: Tensor | None
    props: Tensor
    level: Tensor | None = None  # of the terrain under the root
    is_tracked: bool = False  # whether the policy was to keep to its clip's time and path
    targets: Tensor | None = None  # the policy's PD targets
    turn_command: Tensor | None = None  # rad/s, in a task that commands a rate of turn

    @property
    def survived(self) -> Tensor:
        """Which episodes [episodes] came to their end without failing."""
        return self.alive.sum(0) >= self.planned_steps

    @property
    def upright_share(self) -> Tensor:
        """The share of each episode's planned steps [episodes] that came before any fall."""
        return self.alive.sum(0) / self.planned_steps

    def levelled(self) -> Episodes:
        """Return a copy whose heights are measured from the ground under the character."""
        if self.level is None:
            return self
        lift = torch.nn.functional.pad(self.level[..., None], (2, 0))
        coordinates = replace(self.coordinates, root_pos=self.coordinates.root_pos - lift)
        return replace(self, coordinates=coordinates, body_pos=self.body_pos - lift[:, :, None])


@torch.no_grad()
def run_episodes(
    env: Environment, policy: Policy, seed: int = SEED, held: Mapping[str, float] | None = None
) -> Episodes:
    """Play one episode in each environment. One seed always gives the same starts and goals.

    Args:
        held: The arguments of `Task.set_command`, for a command that replaces the drawn goals.
    """
    env.generator.manual_seed(seed)
    env.reset()
    if held is not None:
        env.task.hand_over()
        env.task.set_command(**held)
        env.observe()
    observation = env.observation
    state, steps = env.engine.state, []
    alive = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    planned = torch.full_like(alive, env.episode_steps, dtype=torch.long)
    with progress("Simulating", env.episode_steps, "steps") as advance:
        for count in range(1, env.episode_steps + 1):
            command, angles = env.task.command(), state.coordinates.joint_pos.clone()
            turn = env.task.wanted[:, 2].clone() if isinstance(env.task, Velocity) else None
            targets = policy(observation)
            transition = env.advance(targets)
            observation, alive = transition.observation, alive & ~transition.failed
            over = state.joint_torque.abs() > 1.05 * env.character.torque_limit
            turned = (state.coordinates.joint_pos - angles)[:, None]
            step = {
                "alive": alive,
                "coordinates": state.coordinates.pack(),
                "body_pos": state.body_pos,
                "body_quat": state.body_quat,
                "ground_force": state.ground_force,
                "over_torque": over.float().mean((1, 2)),
                "work": (state.joint_torque * turned).clamp(min=0).mean(1).sum(-1),
                "task_reward": transition.task_reward,
                "markers": env.task.markers(state),
                "props": state.props,
                "level": env.terrain and env.terrain.level(state.coordinates.root_pos),
                "style": transition.style,
                "command": command,
                "turn_command": turn,
                "targets": torch.as_tensor(targets),
                "succeeded": env.task.succeeded(state),
            }
            steps.append({name: value.clone() for name, value in step.items() if value is not None})
            planned = planned.masked_fill(alive & transition.timed_out, count)
            alive = alive & ~transition.timed_out
            if not alive.any():
                break
            advance()
    kept = {name: torch.stack([step[name] for step in steps]).cpu() for name in steps[0]}
    return Episodes(
        control_hz=env.control_hz,
        physics_hz=env.engine.settings.physics_hz,
        planned_steps=planned.cpu(),
        start_clip=env.reference.library.clip_of_row[env.start_rows[:, -1]].cpu(),
        start_time=env.reference.library.times[env.start_rows[:, -1]].cpu(),
        coordinates=Coordinates.unpack(kept.pop("coordinates")),
        command=kept.pop("command", None),
        succeeded=kept.pop("succeeded", None),
        is_tracked=is_tracking(env.task),
        **kept,
    )

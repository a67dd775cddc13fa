"""Train and play AMP through rl-games, on a vectorised environment of your own.

A puck is pushed about a plane. The task rewards a speed of 1 m/s, in any direction. The clips
circle to the left, and only the discriminator sees them. So a puck that circles has learnt its
style from the discriminator.

    python examples/rl_games/puck.py
    python examples/rl_games/puck.py --style-weight 0
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from rl_games.common import env_configurations, vecenv
from rl_games.common.gym_compat import spaces
from rl_games.common.ivecenv import IVecEnv
from rl_games.torch_runner import Runner
from torch import Tensor

import amp_isaac

STEP_SECONDS = 0.1
EPISODE_STEPS = 20
SPEED = 1.0  # m/s
CLIP_TURN_RATE = 2.0  # rad/s, to the left
MAX_ACCELERATION = 4.0  # m/s^2 along each axis
DRAG = 1.0  # 1/s


def features_of(before: Tensor, after: Tensor) -> Tensor:
    """Return the speed and the turn rate [envs, 2], from two velocities that are a step apart."""
    turn = (torch.view_as_complex(after) / torch.view_as_complex(before)).angle()
    return torch.stack([after.norm(dim=-1), turn / STEP_SECONDS], -1)


class Puck(IVecEnv):
    """It observes its velocity, and its action is an acceleration."""

    def __init__(self, num_envs: int) -> None:
        self.velocity = torch.zeros(num_envs, 2)
        self.features = torch.zeros(num_envs, 2)
        self.age = torch.zeros(num_envs, dtype=torch.long)

    def get_env_info(self) -> dict[str, Any]:
        return {
            "observation_space": spaces.Box(-np.inf, np.inf, (2,)),
            "action_space": spaces.Box(-MAX_ACCELERATION, MAX_ACCELERATION, (2,)),
        }

    def sample_reference_windows(self, count: int) -> Tensor:
        """Draw windows of the clips, [count, window, features]. This is AMP's first addition."""
        wobble = torch.tensor([0.1, 0.5]) * torch.randn(count, 2, 2)
        return torch.tensor([SPEED, CLIP_TURN_RATE]) + wobble

    def reset(self) -> Tensor:
        self._restart(torch.ones_like(self.age, dtype=torch.bool))
        return self.velocity

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
        velocity = self.velocity + STEP_SECONDS * (actions - DRAG * self.velocity)
        features = features_of(self.velocity, velocity)
        # AMP's second addition: the last states, oldest first, from before any reset.
        window = torch.stack([self.features, features], 1)
        self.velocity, self.features, self.age = velocity, features, self.age + 1
        task_reward = 1 - (velocity.norm(dim=-1) - SPEED).abs()
        done = self.age >= EPISODE_STEPS
        self._restart(done)
        return self.velocity, task_reward, done, {"amp_window": window, "time_outs": done}

    def _restart(self, mask: Tensor) -> None:
        heading = 2 * math.pi * torch.rand(len(mask))
        start = SPEED * torch.stack([heading.cos(), heading.sin()], -1)
        self.features = torch.where(mask[:, None], features_of(start, start), self.features)
        self.velocity = torch.where(mask[:, None], start, self.velocity)
        self.age = self.age.masked_fill(mask, 0)


def make_runner(settings: dict[str, Any]) -> Runner:
    vecenv.register("puck", lambda _name, num_actors, **_env_config: Puck(num_actors))
    env_configurations.register("puck", {"vecenv_type": "puck"})
    runner = Runner()
    amp_isaac.register_rl_games(runner)
    runner.load(settings)
    return runner


def newest_checkpoint() -> str:
    return str(max(Path("runs").glob("puck*/nn/last_*.pth"), key=lambda p: p.stat().st_mtime_ns))


def measure(runner: Runner, checkpoint: str) -> tuple[float, float]:
    """Return a policy's mean speed and turn rate over an episode. No discriminator is involved."""
    player = runner.create_player()
    player.restore(checkpoint)
    player.has_batch_dimension = True
    observation, windows = player.env.reset(), []
    for _ in range(EPISODE_STEPS):
        action = player.get_action(observation, is_deterministic=True)
        observation, _, _, infos = player.env.step(action)
        windows.append(infos["amp_window"])
    speed, turn_rate = torch.cat(windows)[:, -1].mean(0).tolist()
    return speed, turn_rate


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a puck to circle, and play it.")
    parser.add_argument("--style-weight", type=float, help="in place of the YAML file's")
    style_weight = parser.parse_args().style_weight
    settings = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    if style_weight is not None:
        settings["params"]["config"]["amp"]["style_weight"] = style_weight

    runner = make_runner(settings)
    runner.run({"train": True})
    checkpoint = newest_checkpoint()
    runner.run({"train": False, "play": True, "checkpoint": checkpoint})

    speed, turn_rate = measure(runner, checkpoint)
    print(f"speed: {speed:.2f} m/s (the task asks for {SPEED:.2f})")
    print(f"turn rate: {turn_rate:.2f} rad/s (the clips turn at {CLIP_TURN_RATE:.2f})")


if __name__ == "__main__":
    main()

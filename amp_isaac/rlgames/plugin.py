"""Registers the agent and the player with rl-games' `Runner`, and builds them through it."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import torch
from rl_games.common.algo_observer import AlgoObserver
from rl_games.torch_runner import Runner

from amp_isaac.env.environment import Environment
from amp_isaac.env.reference import Reference
from amp_isaac.rlgames.agent import AmpAgent
from amp_isaac.rlgames.config import TrainConfig, rl_games_params
from amp_isaac.rlgames.player import AmpPlayer
from amp_isaac.rlgames.privileged import blind_actor
from amp_isaac.rlgames.vecenv import AmpVecEnv


def make_agent(
    env: Environment,
    reference: Reference,
    config: TrainConfig,
    task_weight: float,
    style_weight: float,
) -> AmpAgent:
    """The agent learns on the device of `reference`. It writes no files."""
    with _runner(env, config, reference.features.device) as runner, TemporaryDirectory() as unused:
        runner.params["config"]["train_dir"] = unused  # rl-games makes a run folder of its own
        agent: AmpAgent = runner.algo_factory.create(
            "amp",
            base_name="run",
            params=runner.params,
            settings=config,
            reference=reference,
            task_weight=task_weight,
            style_weight=style_weight,
        )
        agent.writer.close()
    return agent


def make_player(env: Environment, config: TrainConfig, device: torch.device) -> AmpPlayer:
    with _runner(env, config, device) as runner:
        player: AmpPlayer = runner.create_player()
    blind_actor(player.model.a2c_network, env.senses.privileged)
    return player


@contextlib.contextmanager
def _runner(env: Environment, config: TrainConfig, device: torch.device) -> Iterator[Runner]:
    """A loaded runner. Within the block, rl-games' notes to its own developers are dropped."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.script")
        runner = Runner(AlgoObserver())
        torch.set_float32_matmul_precision("highest")  # the runner rounds features and actions
        runner.algo_factory.register_builder("amp", AmpAgent)
        runner.player_factory.register_builder("amp", AmpPlayer)
        runner.load({"params": rl_games_params(config, env.num_envs, str(device))})
        vec_env = AmpVecEnv(env, device)
        runner.params["config"].update(vec_env=vec_env, env_info=vec_env.get_env_info())
        yield runner

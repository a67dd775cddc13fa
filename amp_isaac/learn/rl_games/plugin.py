"""Registers AMP with rl-games' `Runner`."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from rl_games.common import env_configurations, vecenv

from amp_isaac.config.layers import dotted
from amp_isaac.errors import ConfigError
from amp_isaac.learn.rl_games.agent import AmpAgent
from amp_isaac.learn.rl_games.player import AmpPlayer
from amp_isaac.learn.rl_games.vecenv import AmpVecEnv

ALGORITHM = "amp"
ENVIRONMENT = "amp_isaac"
# These settings have a counterpart in rl-games' file, which is the one that counts.
_COUNTERPARTS = {
    "num_envs": "config.num_actors",
    "max_iterations": "config.max_epochs",
    "max_samples": "config.max_frames",
    "rl_device": "config.device",
    "task_weight": "config.amp.task_weight",
    "style_weight": "config.amp.style_weight",
}
_READ_BY_ENVIRONMENT = ("train.episode_seconds", "train.prior.window", "train.compile_features")


def register(runner: Any, make_vec_env: Callable[[dict[str, Any], str], AmpVecEnv]) -> None:
    """Teach a runner the algorithm `amp`, and rl-games the environment `amp_isaac`.

    Args:
        make_vec_env: Builds that environment from settings, for an agent on the given device.
    """

    def create(_name: str, num_actors: int, **env_config: Any) -> AmpVecEnv:
        _refuse_unused(env_config)
        device = runner.params["config"].get("device", "cuda:0")
        return make_vec_env({**env_config, "num_envs": num_actors}, device)

    def build(kind: Callable[..., Any], **arguments: Any) -> Any:
        # All runners share one table of environments, and another may have registered since.
        vecenv.register(ENVIRONMENT, create)
        return kind(**arguments)

    runner.algo_factory.register_builder(ALGORITHM, partial(build, AmpAgent))
    runner.player_factory.register_builder(ALGORITHM, partial(build, AmpPlayer))
    vecenv.register(ENVIRONMENT, create)
    env_configurations.register(ENVIRONMENT, {"vecenv_type": ENVIRONMENT})


def _refuse_unused(env_config: dict[str, Any]) -> None:
    """Refuse the settings of our own learner, which would silently do nothing here."""
    for key in dotted(env_config):
        if key in _COUNTERPARTS:
            raise ConfigError(f"env_config: {key} does nothing here. Use {_COUNTERPARTS[key]}")
        if key.startswith("train.") and key not in _READ_BY_ENVIRONMENT:
            raise ConfigError(
                f"env_config: {key} does nothing here. PPO's settings are under config, and the "
                "discriminator's under config.amp"
            )

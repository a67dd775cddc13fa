"""Builds environments and policies from settings, a character and clips."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from amp_isaac.character.model import Character, load_character
from amp_isaac.engines import engine_class
from amp_isaac.engines.base import EngineSettings
from amp_isaac.env.environment import Environment
from amp_isaac.env.reference import Reference
from amp_isaac.errors import CheckpointError, one_line
from amp_isaac.evaluation import metrics
from amp_isaac.evaluation.rollout import SEED, Policy, Rollout
from amp_isaac.motion.loading import load_clips
from amp_isaac.rlgames.plugin import make_player
from amp_isaac.run.checkpoint import Checkpoint
from amp_isaac.run.config import Config, resolve
from amp_isaac.world.scene import Scene


class Setup:
    """A checkpoint brings its own character and clips, unless the settings name others."""

    def __init__(self, config: Config, checkpoint: Checkpoint | None = None) -> None:
        def unchanged(*keys: str) -> bool:
            stored = checkpoint.config if checkpoint else {}
            return all(stored.get(key) == getattr(config, key) for key in keys)

        if checkpoint and unchanged("character"):
            self.character = Character(checkpoint.character)
        else:
            self.character = load_character(config.character)
        if checkpoint and unchanged("character", "motion", "ground_clips"):
            self.clips = checkpoint.clips
        else:
            self.clips = load_clips(config.motion, self.character, config.ground_clips)
        self.config, self.checkpoint = resolve(config), checkpoint
        self._references: dict[str, Reference] = {}
        torch.set_num_threads(self.config.num_threads or 1)

    def reference(self, device: str) -> Reference:
        if device not in self._references:
            window = self.config.train.prior.window
            self._references[device] = Reference(
                self.clips, self.character, window, torch.device(device)
            )
        return self._references[device]

    def environment(
        self,
        num_envs: int,
        episode_seconds: float = metrics.EPISODE_SECONDS,
        seed: int = SEED,
        retry_chance: float = 0.0,
    ) -> Environment:
        config = self.config
        assert config.engine.physics_hz and config.num_threads
        reference = self.reference(config.sim_device)
        settings = EngineSettings(
            num_envs, torch.device(config.sim_device), config.engine.physics_hz, config.num_threads
        )
        engine = engine_class(config.engine.name)(Scene(self.character), settings)
        return Environment(
            engine,
            reference,
            config.task,
            episode_seconds,
            seed,
            config.ground_bodies,
            retry_chance,
        )

    def policy(self, env: Environment) -> Policy:
        """The checkpoint's mean actions."""
        assert self.checkpoint
        player = make_player(env, self.config.train, torch.device(self.config.rl_device))
        with fitting_weights():
            return player.policy(self.checkpoint.model)

    def measure(self, rollout: Rollout, env: Environment) -> metrics.Metrics:
        return metrics.measure(rollout, self.character, self.clips, env.task.has_goal)


@contextmanager
def fitting_weights() -> Iterator[None]:
    """Explain a failure to load a checkpoint's weights."""
    try:
        yield
    except (KeyError, RuntimeError, ValueError) as error:
        raise CheckpointError(
            "the checkpoint's networks do not fit these settings. Its task, character and "
            f"network sizes cannot change ({one_line(error)[:160]})"
        ) from error

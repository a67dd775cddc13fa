"""Builds environments and policies from settings, a character and clips."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch

from amp_isaac.character.model import Character, load_character
from amp_isaac.engines import engine_class
from amp_isaac.engines.base import Engine
from amp_isaac.engines.subset import FirstWorlds
from amp_isaac.env.environment import Environment
from amp_isaac.env.features import compiled_features
from amp_isaac.env.reference import Reference
from amp_isaac.errors import CheckpointError, ViewerError, one_line
from amp_isaac.evaluation import metrics
from amp_isaac.evaluation.episodes import SEED, Episodes, Policy
from amp_isaac.mocap.load import load_clips
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.sets import has_extra
from amp_isaac.motion.clip import Clip
from amp_isaac.rlgames.plugin import make_player
from amp_isaac.run.checkpoint import Checkpoint
from amp_isaac.run.config import Config, resolve
from amp_isaac.tasks import task_class
from amp_isaac.viewing.display import display_is_named
from amp_isaac.world.scene import Scene

_MOTION_KEYS = ("motion", "ground_clips", *(f"motion_{key}" for key in vars(ClipOptions())))


class Setup:
    """A checkpoint brings its own character and clips, unless others are asked for.

    `typed` holds the keys that the user gave. A path that is given is read again, as its file may
    have changed. `clips` are those of `config`, if they have been loaded already.
    """

    def __init__(
        self,
        config: Config,
        checkpoint: Checkpoint | None = None,
        typed: Collection[str] = (),
        only_plays: bool = False,
        clips: list[Clip] | None = None,
    ) -> None:
        def kept(*keys: str) -> bool:
            stored = checkpoint.config if checkpoint else {}
            return all(key not in typed and stored.get(key) == getattr(config, key) for key in keys)

        if checkpoint and kept("character"):
            self.character = Character(checkpoint.character)
        else:
            self.character = load_character(config.character)
        keeps_clips = checkpoint and kept(*_MOTION_KEYS) and self._has_joints_of(checkpoint)
        # A shipped policy may have only start states, and name clips of the [mocap] extra.
        if checkpoint and checkpoint.starts_only:
            keeps_clips = keeps_clips and only_plays and not has_extra()
        if clips is not None:
            self.clips = clips
        elif checkpoint and keeps_clips:
            self.clips = checkpoint.clips
        else:
            options = ClipOptions(
                config.motion_frames,
                config.motion_loop,
                config.motion_mirror,
                config.motion_mapping,
            )
            self.clips = load_clips(config.motion, self.character, config.ground_clips, options)
        self.config, self.checkpoint = resolve(config), checkpoint
        if checkpoint and "engine.physics_hz" not in typed:
            self._raise_physics_rate(checkpoint)
        self._driven = self.character.damped(self.config.damping_factor)
        self._references: dict[str, Reference] = {}
        torch.set_num_threads(self.config.num_threads or 1)

    def is_unchanged(self) -> bool:
        """Whether the character, the clips and the task are those of the checkpoint."""
        stored = self.checkpoint
        return (
            stored is not None
            and stored.character == self.character.source
            and stored.config["task"] == self.config.task
            and stored.config.get("empty_styles", []) == self.config.empty_styles
            and len(stored.clips) == len(self.clips)
            and all(map(Clip.matches, stored.clips, self.clips))
        )

    def _raise_physics_rate(self, checkpoint: Checkpoint) -> None:
        """A rate that suited one engine may be too coarse for another."""
        engine = self.config.engine
        if engine.name != checkpoint.config["engine"]["name"]:
            least = engine_class(engine.name).default_physics_hz
            engine.physics_hz = max(engine.physics_hz or 0, least)

    def _has_joints_of(self, checkpoint: Checkpoint) -> bool:
        return self.character.joint_names == Character(checkpoint.character).joint_names

    def reference(self, device: str) -> Reference:
        if device not in self._references:
            window = self.config.train.prior.window
            self._references[device] = Reference(
                self.clips, self._driven, window, torch.device(device)
            )
        return self._references[device]

    def environment(
        self,
        num_envs: int,
        seconds: float | None = None,
        seed: int = SEED,
        watched: bool = False,
    ) -> Environment:
        return self._environment(self._engine(num_envs, watched), seconds, seed)

    def training_environments(self, seed: int) -> tuple[Environment, Environment]:
        """One to train in and one to evaluate in, on one simulator if there cannot be two."""
        config, watched = self.config, not self.config.headless
        assert config.num_envs
        counts = (config.num_envs, metrics.EPISODES)
        if engine_class(config.engine.name).one_per_process:
            whole = self._engine(max(counts), watched)
            engines: list[Engine] = [FirstWorlds(whole, count) for count in counts]
        else:
            engines = [self._engine(count, watched) for count in counts]
        evaluation = self._environment(engines[1], None, SEED)
        training = self._environment(engines[0], config.train.episode_seconds, seed, training=True)
        if config.train.compile_features:
            training.features_of = compiled_features()
        return training, evaluation

    def _engine(self, num_envs: int, watched: bool) -> Engine:
        config = self.config
        if watched and config.engine.name == "isaac_gym" and not display_is_named():
            raise ViewerError(
                "Isaac Gym's viewer needs a display. To train without, add --headless"
            )
        settings = config.engine_settings(num_envs, graphics=watched)
        task = task_class(config.task["name"])
        scene = Scene(self._driven, config.randomisation, task.props, task.terrain())
        return engine_class(config.engine.name)(scene, settings)

    def _environment(
        self, engine: Engine, seconds: float | None, seed: int, training: bool = False
    ) -> Environment:
        config, reference = self.config, self.reference(self.config.sim_device)
        return Environment(
            engine,
            reference,
            config.task,
            seconds or task_class(config.task["name"]).episode_seconds,
            seed,
            config.ground_bodies,
            config.empty_styles,
            onboard=config.actor_inputs == "onboard",
            retry_chance=config.train.retry_chance if training else 0.0,
            training=training,
            follows=training and config.train.follow_weight is not None,
        )

    def policy(self, env: Environment) -> Policy:
        """The checkpoint's mean actions."""
        assert self.checkpoint
        player = make_player(env, self.config.train, torch.device(self.config.rl_device))
        with fitting_weights():
            return player.policy(self.checkpoint.model)

    def measure(self, episodes: Episodes, env: Environment) -> metrics.Metrics:
        return metrics.measure(episodes, self.character, self.clips, env.task.has_goal)


@contextmanager
def fitting_weights() -> Iterator[None]:
    """Explain a failure to load a checkpoint's weights."""
    try:
        yield
    except (KeyError, RuntimeError, ValueError) as error:
        raise CheckpointError(
            "the checkpoint's networks do not fit these settings. The sizes of its inputs, "
            f"layers and outputs cannot change ({one_line(error)[:160]})"
        ) from error

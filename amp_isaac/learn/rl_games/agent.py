"""The plugin's agent: rl-games' continuous PPO, with a motion prior added to the reward."""

from __future__ import annotations

import logging
from typing import Any

import torch
from rl_games.algos_torch.a2c_continuous import A2CAgent
from torch import Tensor

from amp_isaac.amp.prior import Prior
from amp_isaac.amp.reward import RewardWeights
from amp_isaac.config.layers import SETTINGS, merge, section
from amp_isaac.config.reading import read_layer
from amp_isaac.config.schema import PriorConfig
from amp_isaac.config.values import converted
from amp_isaac.errors import ConfigError, one_line, require
from amp_isaac.learn.rl_games import checkpoints

_log = logging.getLogger(__name__)
WINDOW_KEY = "amp_window"
_DEFAULT_WEIGHTS = {"task_weight": 0.5, "style_weight": 0.5}
_PRIOR = "train.prior."
_SCHEDULE_EPOCHS = 300  # the length of the penalty's schedule in a run with no end
_ABSURD = 1e6  # A feature this large is on its way to infinity, and would ruin the normaliser.
_NOT_SOUND = f"a NaN, or a feature beyond {_ABSURD:g}"
# YAML takes `1e-4` for text, and rl-games converts only its learning rates.
_NUMBERS = {
    **dict.fromkeys(["max_epochs", "max_frames"], int),
    **dict.fromkeys(["bounds_loss_coef", "entropy_coef", "kl_threshold", "weight_decay"], float),
}


class AmpAgent(A2CAgent):
    """The agent that `algo: {name: amp}` builds. Its own settings are under `config.amp`.

    The rest of the YAML file means what it does for `a2c_continuous`. The vectorised environment
    must do two things more, with tensors or NumPy arrays:

    - `sample_reference_windows(count)` returns windows of the clips, [count, window, features].
    - The `infos` of `step` hold "amp_window", [envs, window, features]: each environment's last
      states, oldest first, before any reset.

    A window with a NaN marks a broken world. Its step earns nothing, and the discriminator does
    not learn from it.
    """

    def __init__(self, base_name: str, params: dict[str, Any]) -> None:
        config = params["config"]
        self.reward_weights, prior_config = _read_settings(config.get("amp") or {})
        for key, kind in _NUMBERS.items():
            if isinstance(config.get(key), str):
                config[key] = converted(f"config.{key}", config[key], kind)
        if config.get("bounds_loss_coef") is None:  # rl-games fails without one.
            config["bounds_loss_coef"] = 0.0
        super().__init__(base_name, params)
        require(self.value_size == 1, "value_size", self.value_size, "1 for algo amp")
        if not hasattr(self.vec_env, "sample_reference_windows"):
            raise ConfigError("algo amp: the environment needs `sample_reference_windows(count)`")
        self.prior = Prior(prior_config, self._sample_reference)
        self._windows: list[Tensor] = []
        self._rewards: list[Tensor] = []
        self._has_warned = False

    def env_step(self, actions: Tensor) -> tuple[Any, Tensor, Tensor, Any]:
        """Step the environment, and put the weighted sum in place of its reward."""
        observation, task_reward, dones, infos = super().env_step(actions)
        wanted = (len(task_reward), *self.prior.window_shape)
        if not isinstance(infos, dict) or getattr(infos.get(WINDOW_KEY), "shape", None) != wanted:
            raise ConfigError(
                f"algo amp: the `infos` of each step need {WINDOW_KEY!r}, of the shape "
                f"{list(wanted)}: [envs, window, features]"
            )
        window = self._on_device(infos[WINDOW_KEY])
        is_broken = ~_is_sound(window)[:, None]
        task_reward = task_reward.float().masked_fill(is_broken, 0)
        style_reward = self.prior.reward(window)[:, None].masked_fill(is_broken, 0)
        self._windows.append(window)
        self._rewards.append(torch.stack([task_reward.mean(), style_reward.mean()]))
        return observation, self.reward_weights.total(task_reward, style_reward, {}), dones, infos

    def train_epoch(self) -> Any:
        """Run rl-games' rollout and update, and then train the discriminator on that rollout."""
        self._windows, self._rewards = [], []
        result = super().train_epoch()
        windows = torch.cat(self._windows)
        sound = self._without_broken(windows)
        judged = self.prior.update(sound, self._progress())
        task_reward, style_reward = torch.stack(self._rewards).mean(0)
        figures = {f"discriminator/{name}": value for name, value in judged.items()}
        figures.update({"reward/task": task_reward, "reward/style": style_reward})
        if self.writer is not None:  # Only the first rank has one.
            self.writer.add_scalar("episode/broken_worlds", len(windows) - len(sound), self.frame)
            for name, value in figures.items():
                self.writer.add_scalar(name, float(value), self.frame)
        return result

    def get_full_state_weights(self) -> dict[str, Any]:
        return {**super().get_full_state_weights(), "amp_prior": self.prior.training_state()}

    def set_full_state_weights(self, weights: dict[str, Any], set_epoch: bool = True) -> None:
        super().set_full_state_weights(weights, set_epoch)
        if self.is_adaptive_lr and set_epoch:  # rl-games would go back to the YAML file's rate.
            self.last_lr = self.optimizer.param_groups[0]["lr"]
        if "amp_prior" in weights:  # A checkpoint of plain PPO has none.
            self.prior.load_training_state(weights["amp_prior"])

    def save(self, name: str) -> None:
        checkpoints.save(f"{name}.pth", self.get_full_state_weights())

    def restore(self, path: str, set_epoch: bool = True) -> None:
        with checkpoints.restoring(path) as state:
            self.set_full_state_weights(state, set_epoch)

    def restore_central_value_function(self, path: str) -> None:
        with checkpoints.restoring(path) as state:
            self.set_central_value_function_weights(state)

    def _without_broken(self, windows: Tensor) -> Tensor:
        """Leave out the windows of broken worlds, and say so the first time."""
        sound = windows[_is_sound(windows)]
        if not len(sound):
            raise ConfigError(f"algo amp: every {WINDOW_KEY!r} of an epoch holds {_NOT_SOUND}")
        if len(sound) < len(windows) and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "algo amp: a window holds %s. Such steps earn nothing, and the discriminator "
                "skips them. episode/broken_worlds counts them.",
                _NOT_SOUND,
            )
        return sound

    def _sample_reference(self, count: int) -> Tensor:
        given = self.vec_env.sample_reference_windows(count)
        gave = f"algo amp: `sample_reference_windows({count})` gave"
        if not hasattr(given, "shape"):
            raise ConfigError(f"{gave} {type(given).__name__}, not a tensor or an array")
        windows = self._on_device(given)
        if windows.dim() != 3 or len(windows) != count or not windows.numel():
            shape = list(windows.shape)
            raise ConfigError(f"{gave} the shape {shape}, not [count, window, features]")
        if not _is_sound(windows).all():
            raise ConfigError(f"{gave} {_NOT_SOUND}")
        return windows

    def _on_device(self, array: Any) -> Tensor:
        """Copy it, since an environment may write its next step into the same memory."""
        tensor = array.detach() if isinstance(array, Tensor) else torch.from_numpy(array.copy())
        return tensor.to(self.device, torch.float32, copy=True)

    def _progress(self) -> float:
        budgets = [(self.epoch_num, self.max_epochs), (self.frame, self.max_frames)]
        shares = [done / most for done, most in budgets if most > 0]
        return float(min(1, max(shares, default=self.epoch_num / _SCHEDULE_EPOCHS)))


def _is_sound(windows: Tensor) -> Tensor:
    """Return which of the windows [count, window, features] hold only usable numbers: [count]."""
    return (windows.abs() < _ABSURD).flatten(1).all(-1)


def _read_settings(given: Any) -> tuple[RewardWeights, PriorConfig]:
    """Read `config.amp`: the two weights, and the settings of `train.prior` by their last names."""
    require(isinstance(given, dict), "config.amp", given, "settings, one `key: value` on each line")
    # The environment decides the window, and which features there are.
    of_prior = set(section(SETTINGS, _PRIOR)) - {"window", "root_velocity_weight"}
    for key in set(given) - of_prior - set(_DEFAULT_WEIGHTS):
        known = ", ".join([*_DEFAULT_WEIGHTS, *sorted(of_prior)])
        raise ConfigError(f"config.amp: {key!r} is not a setting. Its settings: {known}")
    named = {_PRIOR + key if key in of_prior else key: value for key, value in given.items()}
    try:
        config = merge(_DEFAULT_WEIGHTS, read_layer(named))
    except ConfigError as error:
        raise ConfigError(f"config.amp: {one_line(error).replace(_PRIOR, '')}") from error
    if not config.task_weight and not config.style_weight:
        raise ConfigError(
            "config.amp: task_weight and style_weight are both 0, so nothing is earned"
        )
    return RewardWeights(config.task_weight, config.style_weight), config.train.prior

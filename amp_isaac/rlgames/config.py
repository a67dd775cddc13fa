"""The learner's settings, and their translation into rl-games' own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, List, Optional

from amp_isaac.amp.prior import PriorConfig
from amp_isaac.errors import require, require_positive


@dataclass
class TrainConfig:
    """`train`; see cfg/train/default.yaml."""

    horizon: int
    minibatches: int
    epochs: int
    discount: float
    gae_lambda: float
    clip: float
    hidden: List[int]
    actor_learning_rate: float
    critic_learning_rate: float
    target_kl: float
    action_noise: List[float]
    episode_seconds: float
    retry_chance: float
    guide_weight: float
    guide_until: float
    guide_kept: float
    follow_weight: Optional[List[float]]
    overlap: bool
    mixed_precision: bool
    compile_features: bool
    eval_every: int
    save_every: int
    prior: PriorConfig

    def __post_init__(self) -> None:
        others = (
            "prior",
            "retry_chance",
            "guide_weight",
            "guide_kept",
            "follow_weight",
            "overlap",
            "mixed_precision",
            "compile_features",
        )
        require_positive(self, "train.", *(key for key in vars(self) if key not in others))
        require(0 <= self.retry_chance < 1, "train.retry_chance", self.retry_chance, "0 to below 1")
        weight, until = self.guide_weight, self.guide_until
        require(0 <= weight < math.inf, "train.guide_weight", weight, "zero or more")
        require(until <= 1, "train.guide_until", until, "at most 1")
        require(0 <= self.guide_kept <= 1, "train.guide_kept", self.guide_kept, "from 0 to 1")
        shares = self.follow_weight
        are_shares = shares is None or (len(shares) == 2 and min(shares) >= 0 and max(shares) <= 1)
        require(are_shares, "train.follow_weight", shares, "[start,end], each 0 to 1, or null")
        require(self.horizon >= 2, "train.horizon", self.horizon, "2 or more")
        divisor = f"a divisor of train.horizon ({self.horizon})"
        require(
            self.horizon % self.minibatches == 0, "train.minibatches", self.minibatches, divisor
        )
        require(self.discount < 1, "train.discount", self.discount, "below 1")
        require(self.gae_lambda <= 1, "train.gae_lambda", self.gae_lambda, "at most 1")
        require(len(self.action_noise) == 2, "train.action_noise", self.action_noise, "[start,end]")


def rl_games_params(config: TrainConfig, num_envs: int, device: str) -> dict[str, Any]:
    actions = {
        "mu_activation": "None",
        "sigma_activation": "None",
        "mu_init": {"name": "orthogonal_initializer", "gain": 0.01},
        "sigma_init": {"name": "const_initializer", "val": 0.0},
        "fixed_sigma": True,
    }
    layers = {"units": config.hidden, "activation": "elu", "initializer": {"name": "default"}}
    return {
        "seed": 0,  # seeds nothing: the caller seeds torch
        "torch_threads": 0,  # leaves the caller's choice
        "algo": {"name": "amp"},
        "model": {"name": "continuous_a2c_logstd"},
        "network": {
            "name": "actor_critic",
            "separate": True,
            "space": {"continuous": actions},
            "mlp": layers,
        },
        "config": {
            "name": "amp",
            "env_name": "amp_isaac",
            "device": device,
            "device_name": device,  # the player's name for it
            "num_actors": num_envs,
            "horizon_length": config.horizon,
            "minibatch_size": num_envs * config.horizon // config.minibatches,
            "mini_epochs": config.epochs,
            "seq_length": 1,
            "gamma": config.discount,
            "tau": config.gae_lambda,
            "e_clip": config.clip,
            "learning_rate": config.actor_learning_rate,
            "lr_schedule": "adaptive",
            "kl_threshold": config.target_kl,
            "schedule_type": "iteration",  # none of rl-games' own: the agent adapts the rate
            "value_bootstrap": False,  # rl-games would use the value before the step
            "clip_actions": False,
            "clip_value": False,
            "normalize_input": True,
            "normalize_value": True,
            "normalize_advantage": True,
            "truncate_grads": False,  # the size of Muon's step does not depend on the gradient's
            "grad_norm": 0.0,
            "critic_coef": 2.0,
            "entropy_coef": 0.0,
            "bound_loss_type": None,
            "bounds_loss_coef": 0.0,
            "reward_shaper": {},
        },
    }

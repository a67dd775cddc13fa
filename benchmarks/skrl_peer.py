"""skrl's AMP agent, learning in our environment."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import gymnasium
import torch
from skrl.agents.torch.amp import AMP
from skrl.memories.torch import RandomMemory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.resources.preprocessors.torch import RunningStandardScaler
from torch import Tensor, nn

import amp_isaac
from amp_isaac.aids.early_termination import EarlyTermination
from amp_isaac.aids.retry import RetriedStarts
from amp_isaac.amp.objectives import OBJECTIVES
from amp_isaac.config.layers import as_layer
from amp_isaac.config.schema import Config
from amp_isaac.schedule import Schedule


@dataclass(frozen=True)
class Settings:
    num_envs: int
    hidden: list[int]
    activation: type[nn.Module]  # of the policy and the value
    replay_size: int
    agent: dict[str, Any]


# Those of skrl_walk_amp_cfg.yaml in Isaac Lab, where an action of 1 is a joint's whole range.
PUBLISHED = Settings(
    num_envs=4096,
    hidden=[1024, 512],
    activation=nn.ReLU,
    replay_size=1_000_000,
    agent={
        "rollouts": 16,
        "learning_epochs": 6,
        "mini_batches": 2,
        "discount_factor": 0.99,
        "learning_rate": 5e-5,
        "grad_norm_clip": 0.0,
        "discriminator_batch_size": 4096,
    },
)
_PUBLISHED_LOG_NOISE = -2.9
_ADAM_RATES = {"policy": 4e-4, "value": 1e-3, "discriminator": 1e-4}  # where Adam did best for us


def ours(config: Config) -> Settings:
    """All of our settings that skrl has a place for."""
    train = config.train
    agent = {
        "rollouts": train.horizon,
        "learning_epochs": train.epochs,
        "mini_batches": train.minibatches,
        "discount_factor": train.discount,
        "gae_lambda": train.gae_lambda,
        "ratio_clip": train.clip,
        "value_clip": 0.0,
        "grad_norm_clip": 1.0,
        "discriminator_batch_size": train.prior.batch_size,
        "time_limit_bootstrap": True,
    }
    return Settings(config.num_envs, train.hidden, nn.ELU, train.prior.replay_size, agent)


def _layers(sizes: list[int], activation: type[nn.Module]) -> nn.Sequential:
    pairs = [(nn.Linear(a, b), activation()) for a, b in zip(sizes, sizes[1:])]
    return nn.Sequential(*[layer for pair in pairs for layer in pair][:-1])


class _Policy(GaussianMixin, Model):
    def __init__(self, layers: nn.Module, **spaces: Any) -> None:
        Model.__init__(self, device="cpu", **spaces)
        GaussianMixin.__init__(self)
        self.layers = layers
        self.log_noise = torch.full((self.num_actions,), _PUBLISHED_LOG_NOISE)

    def compute(self, inputs: dict[str, Tensor], role: str = "") -> tuple[Tensor, dict]:
        return self.layers(inputs["observations"]), {"log_std": self.log_noise}


class _Scorer(DeterministicMixin, Model):
    def __init__(self, layers: nn.Module, **spaces: Any) -> None:
        Model.__init__(self, device="cpu", **spaces)
        DeterministicMixin.__init__(self)
        self.layers = layers

    def compute(self, inputs: dict[str, Tensor], role: str = "") -> tuple[Tensor, dict]:
        return self.layers(inputs["observations"]), {}


class Peer:
    """With `tuned` it also gets our schedules, our start from the mean pose and our episodes."""

    def __init__(self, config: Config, tuned: bool) -> None:
        self._config, self._tuned, self.samples = config, tuned, 0
        settings, train = ours(config) if tuned else PUBLISHED, config.train
        torch.manual_seed(config.seed)
        self.env = env = amp_isaac.make_env({**as_layer(config), "num_envs": settings.num_envs})
        low, high = env.character.joint_range.T
        self._offset, self._scale = (low + high) / 2, high - low
        sizes = (len(env.inputs.actor_names), len(low), env.reference.sample_windows(1).numel())
        seen, acts, judged = (gymnasium.spaces.Box(-math.inf, math.inf, (n,)) for n in sizes)
        hidden, activation = settings.hidden, settings.activation
        spaces = {"observation_space": seen, "action_space": acts}
        models = {
            "policy": _Policy(_layers([sizes[0], *hidden, sizes[1]], activation), **spaces),
            "value": _Scorer(_layers([sizes[0], *hidden, 1], activation), **spaces),
            "discriminator": _Scorer(_layers([sizes[2], *hidden, 1], nn.ReLU), **spaces),
        }
        scalers = {}
        for name, size in {"observation": seen, "value": 1, "amp_observation": judged}.items():
            scalers[f"{name}_preprocessor"] = RunningStandardScaler
            scalers[f"{name}_preprocessor_kwargs"] = {"size": size, "device": "cpu"}
        silent = {"experiment": {"write_interval": 0, "checkpoint_interval": 0}}
        self.agent = AMP(
            models=models,
            memory=RandomMemory(
                memory_size=settings.agent["rollouts"], num_envs=env.num_envs, device="cpu"
            ),
            device="cpu",
            cfg={**settings.agent, **scalers, **silent},
            amp_observation_space=judged,
            motion_dataset=RandomMemory(memory_size=200_000, device="cpu"),
            reply_buffer=RandomMemory(memory_size=settings.replay_size, device="cpu"),
            collect_reference_motions=lambda n: env.reference.sample_windows(n).flatten(1),
            **spaces,
        )
        if tuned:
            retries = RetriedStarts(train.retry_chance, env.task.context)
            env.add_aids([retries, EarlyTermination(env.reference, train.guide_until)])
            self._offset, self._scale = env.reference.mean_pose(), torch.ones_like(low)
            nn.init.orthogonal_(models["policy"].layers[-1].weight, 0.01)
            nn.init.zeros_(models["policy"].layers[-1].bias)
            groups = [{"params": models[k].parameters(), "lr": v} for k, v in _ADAM_RATES.items()]
            self.agent.optimizer = torch.optim.Adam(groups, fused=True)
        self.agent.init()
        self.agent.enable_training_mode(True)
        self._observation = env.reset()

    def policy(self, observation: Tensor) -> Tensor:
        inputs = self.agent._observation_preprocessor(observation)
        return self._offset + self._scale * self.agent.policy.layers(inputs)

    def iterate(self) -> None:
        if self._tuned:
            self._follow_schedules()
        clock = {"timestep": 0, "timesteps": 0}
        for _ in range(self.agent.cfg.rollouts):
            with torch.no_grad():
                actions, _ = self.agent.act(self._observation, None, **clock)
                following, step = self.env.step(self._offset + self._scale * actions)
                self.agent.record_transition(
                    observations=self._observation,
                    states=None,
                    actions=actions,
                    rewards=step.task_reward[:, None],
                    next_observations=step.observation,
                    next_states=None,
                    terminated=step.failed[:, None],
                    truncated=step.timed_out[:, None],
                    infos={"amp_obs": step.window.flatten(1)},
                    **clock,
                )
            self.agent.post_interaction(**clock)
            self._observation = following
            self.samples += self.env.num_envs

    def _follow_schedules(self) -> None:
        train, progress = self._config.train, min(1, self.samples / self._config.max_samples)
        self.agent.policy.log_noise.fill_(math.log(Schedule(*train.action_noise)(progress)))
        start, end = OBJECTIVES["cross_entropy"].penalty_weights
        # skrl halves the cross-entropy, and does not halve the penalty.
        self.agent.cfg.discriminator_gradient_penalty_scale = start * (end / start) ** progress / 4
        self.env.set_progress(progress)

"""rl-games' PPO, applied to our actor and critic and to a rollout that we have collected.

rl-games computes the advantages, the losses, the gradient step and the adaptive learning rate.
docs/method.md lists what is done differently around them, and why.
"""

from __future__ import annotations

import contextlib
import io
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from rl_games.algos_torch.a2c_continuous import A2CAgent
from rl_games.algos_torch.models import ModelA2CContinuousLogStd
from rl_games.common.algo_observer import AlgoObserver
from rl_games.common.gym_compat import spaces
from torch import Tensor, nn

from amp_isaac import ranks
from amp_isaac.aids.guide import Cloning
from amp_isaac.config.schema import TrainConfig
from amp_isaac.learn.muon import Muon
from amp_isaac.learn.networks import Actor, Critic
from amp_isaac.learn.rollout import Rollout
from amp_isaac.nested import map_tensors

_MOST_STALE_WEIGHT = 2.0  # of a sample that an older policy drew


class _ActorCritic(nn.Module):
    """Our two networks in the form of an rl-games network, whose `obs` is a dict of tensors."""

    def __init__(self, actor: Actor, critic: Critic) -> None:
        super().__init__()
        self.actor = actor
        self.critic = critic
        self._cloning_loss: dict[str, Tensor] | None = None

    def forward(self, input_dict: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor, None]:
        inputs = input_dict["obs"]
        mean = self.actor.mean_action(inputs["observation"])
        self._cloning_loss = None
        if "targets" in inputs:
            cloning = Cloning(inputs["targets"], inputs["weights"])
            self._cloning_loss = {"cloning": cloning.loss(mean).mean()}
        value = self.critic(inputs["observation"], inputs["privileged"])
        return mean, inputs["log_noise"].expand_as(mean), value, None

    def get_aux_loss(self) -> dict[str, Tensor] | None:
        """rl-games adds this to its own loss after each forward pass."""
        return self._cloning_loss

    def is_rnn(self) -> bool:
        return False


class PpoUpdate(A2CAgent):
    """rl-games' continuous PPO agent, without its rollout loop, its files or its outer loop.

    Args:
        dtype: The precision in which Muon orthogonalises.
    """

    last_lr: float

    def __init__(
        self, config: TrainConfig, actor: Actor, critic: Critic, num_envs: int, dtype: torch.dtype
    ) -> None:
        self._actor = actor
        self._critic = critic
        # The agent's constructor prints notes and makes a run folder, neither of which is wanted.
        with contextlib.redirect_stdout(io.StringIO()), TemporaryDirectory() as unused:
            super().__init__("ppo", {"config": _agent_config(config, actor, num_envs, unused)})
            self.writer.close()
        groups = [
            {"params": list(actor.parameters()), "lr": config.actor_learning_rate},
            {"params": list(critic.parameters()), "lr": config.critic_learning_rate},
        ]
        self.optimizer = Muon(groups, dtype)

    def train_on(
        self, rollout: Rollout, rewards: Tensor, cloning: Cloning | None
    ) -> dict[str, Tensor]:
        """Run PPO's epochs on a rollout with `rewards` [steps, envs], and return its losses."""
        samples, actor_losses, critic_losses = self.samples(rollout, rewards, cloning), [], []
        for _ in range(self.mini_epochs_num):
            divergences = []
            order = torch.randperm(self.batch_size, device=self.device)
            for rows in order.chunk(self.num_minibatches):
                self.calc_gradients(_select(samples, rows))
                actor_loss, critic_loss, _, divergence, *_ = self.train_result
                actor_losses.append(actor_loss.detach())
                critic_losses.append(critic_loss.detach())
                divergences.append(divergence)
        figures = {"actor_loss": actor_losses, "critic_loss": critic_losses, "kl": divergences}
        return {name: torch.stack(values).mean() for name, values in figures.items()}

    @torch.no_grad()
    def returns(self, rollout: Rollout, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """Return the critic's values and the lambda-returns, each [steps, envs, 1].

        rl-games gives every ended episode a next value of 0, which is right only for a failure.
        So the value of a time-out's final observation is added to that step's reward.
        """
        steps = rollout.steps
        values = self._critic.value(rollout.observation, rollout.privileged)
        next_values = self._critic.value(steps.observation, steps.privileged)
        rewards = rewards[..., None] + self.gamma * steps.timed_out[..., None] * next_values
        ended = steps.done.float()
        advantages = self.discount_values(
            ended[-1], next_values[-1], ended.roll(1, 0), values, rewards
        )
        return values, values + advantages

    @torch.no_grad()
    def samples(self, rollout: Rollout, rewards: Tensor, cloning: Cloning | None) -> dict[str, Any]:
        """Return the rollout as rl-games' training samples, each [steps * envs, ...].

        PPO clips about the present policy. With `train.overlap` the one before it drew the
        actions, so each is weighted by how much likelier it has become (Hilton et al. 2022).
        """
        values, returns = self.returns(rollout, rewards)
        mean = self._actor.mean_action(rollout.observation)
        noise = rollout.noise.expand_as(values)
        log_noise = noise.log()
        now, then = (
            self.model.neglogp(rollout.action, centre, noise, log_noise.expand_as(mean))
            for centre in (mean, rollout.mean_action)
        )
        inputs = {
            "observation": rollout.observation,
            "privileged": rollout.privileged,
            "log_noise": log_noise,
            **(cloning._asdict() if cloning else {}),
        }
        batch = {
            "obses": inputs,
            "actions": rollout.action,
            "mus": mean,
            "sigmas": noise,
            "neglogpacs": now,
            "values": values,
            "returns": returns,
            "dones": None,
        }
        self.prepare_dataset(map_tensors(lambda x: x.flatten(0, 1), batch))
        samples: dict[str, Any] = self.dataset.values_dict
        samples["advantages"] *= (then - now).exp().clamp(max=_MOST_STALE_WEIGHT).flatten()
        normalizer = self._critic.value_normalizer
        normalizer.update(torch.cat([values, returns]))
        return {**samples, "returns": normalizer(samples["returns"])}

    def adapt_learning_rate(self, kl: float) -> None:
        """Move the actor's learning rate toward that at which an update has `train.target_kl`."""
        rate, _ = self.scheduler.update(self.last_lr, 0, 0, 0, kl)
        self.update_lr(rate)

    def update_lr(self, rate: float) -> None:
        """Set the actor's learning rate. rl-games' own method would also set the critic's."""
        self.last_lr = rate
        self.optimizer.set_learning_rate(rate)

    def trancate_gradients_and_step(self) -> None:
        """Take a step down the mean gradient of our ranks, in place of rl-games' own group."""
        ranks.average_([weights.grad for weights in self.model.parameters()])
        self.optimizer.step()

    def load_networks(self, params: dict[str, Any]) -> None:
        """Give rl-games our networks, where it would build its own from a description."""
        builder = SimpleNamespace(build=lambda *_, **__: _ActorCritic(self._actor, self._critic))
        self.config["network"] = ModelA2CContinuousLogStd(builder)


def _select(samples: dict[str, Any], rows: Tensor) -> dict[str, Any]:
    selected: dict[str, Any] = map_tensors(lambda x: x.index_select(0, rows), samples)
    return selected


def _agent_config(config: TrainConfig, actor: Actor, num_envs: int, folder: str) -> dict[str, Any]:
    """Translate our settings into rl-games' own."""
    return {
        "name": "ppo",
        "env_name": "unused",
        "env_info": {
            "observation_space": spaces.Box(-np.inf, np.inf, (actor.inputs,)),
            "action_space": spaces.Box(-np.inf, np.inf, (actor.joints,)),
        },
        "features": {"observer": AlgoObserver()},
        "train_dir": folder,
        "device": str(actor.normalizer.mean.device),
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
        "clip_value": False,
        "normalize_input": False,  # Our networks normalise their inputs and values themselves.
        "normalize_advantage": True,
        "grad_norm": 0.0,  # Unused: the size of Muon's step does not depend on the gradient's.
        "critic_coef": 2.0,
        "entropy_coef": 0.0,
        "bound_loss_type": None,
        "bounds_loss_coef": 0.0,
        "reward_shaper": None,
    }

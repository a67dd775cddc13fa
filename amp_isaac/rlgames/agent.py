"""AMP as an rl-games agent. rl-games runs the rollout and the PPO update; this adds the prior."""

from __future__ import annotations

import math
from typing import Any

import torch
from rl_games.algos_torch.a2c_continuous import A2CAgent
from rl_games.common.datasets import PPODataset
from torch import Tensor

from amp_isaac import ranks
from amp_isaac.amp.prior import Prior
from amp_isaac.env.features import ROOT_VELOCITY
from amp_isaac.env.reference import Reference
from amp_isaac.rlgames.config import TrainConfig


class ShuffledDataset(PPODataset):
    """rl-games' minibatches, shuffled in each epoch, with the KL measured from the rollout."""

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        if index == 0:
            self.apply_permutation()
        minibatch: dict[str, Tensor] = super().__getitem__(index)
        return minibatch

    def update_mu_sigma(self, mu: Tensor, sigma: Tensor) -> None:
        """Keep the rollout's means, which rl-games would replace after each minibatch."""


class AmpAgent(A2CAgent):
    last_lr: float

    def __init__(
        self,
        base_name: str,
        params: dict[str, Any],
        settings: TrainConfig,
        reference: Reference,
        task_weight: float,
        style_weight: float,
    ) -> None:
        super().__init__(base_name, params)
        self.settings, self.task_weight, self.style_weight = settings, task_weight, style_weight
        # rl-games would start a NCCL group if it knew earlier. Now it only averages over ours.
        self.multi_gpu, self.world_size = ranks.count() > 1, ranks.count()
        self.samples_per_iteration: int = self.batch_size * self.world_size
        self.progress = 0.0  # through the schedules. The training loop moves it on.
        weights = torch.ones_like(reference.features[0])
        weights[ROOT_VELOCITY] = settings.prior.root_velocity_weight
        self.prior = Prior(settings.prior, reference.sample_windows, weights)
        self.dataset = ShuffledDataset(
            self.batch_size, self.minibatch_size, False, False, self.device, 1, permute=True
        )
        network = self.model.a2c_network
        network.sigma.requires_grad_(False)  # rl-games ignores `learn_sigma`
        network.mu.bias.data.copy_(reference.mean_pose())
        ranks.copy_first_(self.model)
        actor = [*network.actor_mlp.parameters(), *network.mu.parameters()]
        critic = [*network.critic_mlp.parameters(), *network.value.parameters()]
        groups: list[dict[str, Any]] = [
            {"params": actor},
            {"params": critic, "lr": settings.critic_learning_rate},
        ]
        self.optimizer = torch.optim.Adam(groups, self.last_lr, fused=True)
        self.init_tensors()
        self.restart_episodes()

    def restart_episodes(self) -> None:
        self.obs = self.env_reset()
        self.init_current_rewards(self.num_actors, (self.num_actors, 1))

    def iterate(self, progress: float) -> dict[str, float]:
        """One rollout and one update, `progress` (0 to 1) of the way through a run."""
        start, end = self.settings.action_noise
        noise = start + (end - start) * progress
        self.model.a2c_network.sigma.fill_(math.log(noise))
        self.update_epoch()
        *_, actor_losses, critic_losses, _, _, kls, _, _ = self.train_epoch()
        self.frame += self.samples_per_iteration

        buffer = self.experience_buffer.tensor_dict
        judged = self.prior.update(self._sound_windows(), progress)
        self.last_lr, _ = self.scheduler.update(self.last_lr, 0, 0, 0, float(kls[-1]))
        self.update_lr(self.last_lr)
        # Only now does the normaliser move, so the update saw the inputs that the rollout saw.
        self.model.running_mean_std.train()(buffer["obses"].flatten(0, 1))
        self.set_eval()
        for normalizer in (self.model.running_mean_std, self.model.value_mean_std):
            ranks.pool_(normalizer.running_mean, normalizer.running_var)

        figures = {
            "reward/task": buffer["task_reward"].mean(),
            "reward/style": buffer["style_reward"].mean(),
            "reward/total": buffer["rewards"].mean(),
            "episode/length": self.game_lengths.mean[0],
            "episode/broken_worlds": buffer["broken"].sum() * self.world_size,
            "ppo/actor_loss": torch.stack(actor_losses).mean(),
            "ppo/critic_loss": torch.stack(critic_losses).mean(),
            "ppo/kl": kls[-1],
            **{f"discriminator/{name}": value for name, value in judged.items()},
        }
        values = torch.stack(list(figures.values()))
        ranks.average_([values])
        return {
            **dict(zip(figures, values.tolist())),
            "ppo/learning_rate": self.last_lr,
            "ppo/action_noise": noise,
            "discriminator/penalty_weight": self.prior.penalty_weight(progress),
        }

    def _sound_windows(self) -> Tensor:
        """The rollout's windows, less those that a broken world made up."""
        buffer = self.experience_buffer.tensor_dict
        sound = buffer["broken"] == 0
        windows: Tensor = buffer["window"][sound] if sound.any() else buffer["window"]
        return windows

    def episode_state(self) -> dict[str, Tensor]:
        """What rl-games carries from one rollout into the next."""
        return {
            "observation": self.obs["obs"],
            "dones": self.dones,
            "lengths": self.current_lengths,
            "mean_length": self.game_lengths.mean,
            "episodes": torch.tensor(int(self.game_lengths.current_size)),
        }

    def restore_episodes(self, state: dict[str, Tensor]) -> None:
        state = {name: tensor.to(self.device) for name, tensor in state.items()}
        self.obs, self.dones = {"obs": state["observation"]}, state["dones"]
        self.current_lengths, self.game_lengths.mean = state["lengths"], state["mean_length"]
        self.game_lengths.current_size = int(state["episodes"])

    def training_state(self) -> dict[str, Any]:
        """What a resumed run needs beside the model's weights. It is the same on every rank."""
        return {
            "optimizer": self.optimizer.state_dict()["state"],
            "learning_rate": self.last_lr,
            "prior": self.prior.state_dict(),
            "prior_optimizer": self.prior.optimizer.state_dict()["state"],
            "iteration": self.epoch_num,
            "progress": self.progress,
        }

    def resume(self, weights: dict[str, Tensor], samples: int, state: dict[str, Any]) -> None:
        self.model.load_state_dict(weights)
        self.prior.load_state_dict(state["prior"])
        # Of an optimiser's settings only the adapted rate is restored. The rest are ours to give,
        # and their keys differ between versions of torch.
        for optimizer, key in (
            (self.optimizer, "optimizer"),
            (self.prior.optimizer, "prior_optimizer"),
        ):
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state[key]})
        self.last_lr = state["learning_rate"]
        self.update_lr(self.last_lr)
        self.epoch_num, self.frame, self.progress = state["iteration"], samples, state["progress"]

    # The rest are hooks that rl-games calls.

    def init_tensors(self) -> None:
        super().init_tensors()
        shapes = {"window": self.prior.window_shape, "observation": self.obs_shape}
        shapes.update(dict.fromkeys(["task_reward", "style_reward", "timed_out", "broken"], ()))
        for name, shape in shapes.items():
            self.experience_buffer.tensor_dict[name] = torch.zeros(
                self.horizon_length, self.num_actors, *shape, device=self.device
            )
        self._slot = 0

    def env_step(self, actions: Tensor) -> tuple[Any, Tensor, Tensor, dict[str, Tensor]]:
        obs, rewards, dones, infos = super().env_step(actions)
        for name in infos.keys() & self.experience_buffer.tensor_dict.keys():
            self.experience_buffer.update_data(name, self._slot, infos[name])
        self._slot = (self._slot + 1) % self.horizon_length
        return obs, rewards, dones, infos

    def discount_values(
        self,
        last_dones: Tensor,
        last_values: Tensor,
        dones: Tensor,
        values: Tensor,
        rewards: Tensor,
    ) -> Tensor:
        """Called once a rollout is complete: put the weighted sum in the buffer's `rewards`."""
        buffer = self.experience_buffer.tensor_dict
        buffer["style_reward"].copy_(self.prior.reward(buffer["window"]) * (1 - buffer["broken"]))
        total = (
            self.task_weight * buffer["task_reward"] + self.style_weight * buffer["style_reward"]
        )
        rewards.copy_(total.unsqueeze(-1))
        # rl-games gives every ended episode a next value of 0. That is right only for a failure.
        cut = buffer["timed_out"].bool()
        future = torch.zeros_like(rewards)
        if cut.any():
            future[cut] = self.gamma * self.get_values({"obs": buffer["observation"][cut]})
        advantages: Tensor = super().discount_values(
            last_dones, last_values, dones, values, rewards + future
        )
        return advantages

    def set_train(self) -> None:
        """Leave the model in eval mode, in which its normalisers stay as they are."""

    def train_actor_critic(self, minibatch: dict[str, Tensor]) -> Any:
        """As rl-games' own, which would also give the critic the actor's learning rate."""
        self.calc_gradients(minibatch)
        return self.train_result

    def update_lr(self, rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate

"""AMP as an rl-games agent. rl-games computes advantages and the PPO update; this adds the prior.

The host waits for the device once an iteration, to read the figures.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from rl_games.algos_torch.a2c_continuous import A2CAgent
from rl_games.common.datasets import PPODataset
from torch import Tensor

from amp_isaac import ranks
from amp_isaac.env.reference import Reference
from amp_isaac.precision import MixedLayers, fast_dtype
from amp_isaac.rlgames.collector import Collector
from amp_isaac.rlgames.config import TrainConfig
from amp_isaac.rlgames.muon import Muon
from amp_isaac.rlgames.overlap import SideBySide
from amp_isaac.rlgames.priors import Priors
from amp_isaac.rlgames.privileged import blind_actor

_STRICT_FOLLOWING = 0.5  # from this weight up, straying from the clip ends an episode
_MOST_STALE_WEIGHT = 2.0  # of a sample that an older policy drew


class ShuffledDataset(PPODataset):
    """rl-games' minibatches, shuffled in each epoch, with the KL measured from the rollout."""

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        if index == 0:
            self._order = torch.randperm(self.batch_size, device=self.device).chunk(len(self))
        rows = self._order[index]
        return {k: v.index_select(0, rows) for k, v in self.values_dict.items() if v is not None}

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
        dtype = fast_dtype(reference.features.device) if settings.mixed_precision else torch.float32
        self.priors = Priors(settings.prior, reference, dtype)
        self.dataset = ShuffledDataset(
            self.batch_size, self.minibatch_size, False, False, self.device, 1
        )
        network = self.model.a2c_network
        blind_actor(network, self.vec_env.env.senses.privileged)
        network.sigma.requires_grad_(False)  # rl-games ignores `learn_sigma`
        network.mu.bias.data.copy_(reference.mean_pose())
        network.actor_mlp, network.critic_mlp = (
            MixedLayers(*layers, hidden=len(layers), dtype=dtype)
            for layers in (network.actor_mlp, network.critic_mlp)
        )
        for layer in network.modules():
            if isinstance(layer, torch.nn.ELU):
                layer.inplace = True  # its gradient then needs no exponential
        ranks.copy_first_(self.model)
        actor = [*network.actor_mlp.parameters(), *network.mu.parameters()]
        critic = [*network.critic_mlp.parameters(), *network.value.parameters()]
        groups: list[dict[str, Any]] = [
            {"params": actor, "lr": self.last_lr},
            {"params": critic, "lr": settings.critic_learning_rate},
        ]
        self.optimizer = Muon(groups, dtype)
        self._side_by_side, self._guidance, self._following = SideBySide(), 0.0, 0.0
        self.init_tensors()
        self.collector = Collector(self.vec_env, self.model, settings.horizon)

    def iterate(self, progress: float) -> dict[str, float]:
        """One rollout and one update, `progress` (0 to 1) of the way through a run."""
        settings, collector = self.settings, self.collector
        start, end = settings.action_noise
        noise = start + (end - start) * progress
        fading = max(0, 1 - progress / settings.guide_until)
        guide_weight = settings.guide_weight if self.style_weight else 0.0
        self._guidance = guide_weight * max(fading, settings.guide_kept)
        self.vec_env.env.ends_falls_early = guide_weight * fading > 0
        self.vec_env.env.task.ease = fading
        first, last = settings.follow_weight or (0, 0)
        self._following = last + (first - last) * fading if self.style_weight else 0.0
        self.vec_env.env.ends_strays = self._following >= _STRICT_FOLLOWING
        collector.follow(self.model)
        if not collector.has_rollout:
            collector.collect(noise)
        self.experience_buffer.tensor_dict.update(collector.take())
        length = collector.mean_length
        if settings.overlap:
            figures = self._side_by_side(
                lambda: collector.collect(noise), lambda: self._learn(progress, length)
            )
        else:
            figures = self._learn(progress, length)
        self.frame += self.samples_per_iteration
        self.last_lr, _ = self.scheduler.update(self.last_lr, 0, 0, 0, figures["ppo/kl"])
        self.update_lr(self.last_lr)
        return {
            **figures,
            "ppo/learning_rate": self.last_lr,
            "ppo/action_noise": noise,
            "ppo/guide_weight": self._guidance,
            "discriminator/penalty_weight": self.priors[0].penalty_weight(progress),
        }

    def _learn(self, progress: float, episode_length: Tensor) -> dict[str, float]:
        """Update all networks on the rollout in the buffer. It never touches the environment."""
        self.update_epoch()
        *_, actor_losses, critic_losses, _, _, kls, _, _ = self.train_epoch()
        buffer = self.experience_buffer.tensor_dict
        judged = self.priors.update(buffer["window"], buffer["style"], buffer["broken"], progress)
        # Only now does the normaliser move, so the update saw the inputs that the rollout saw.
        self.model.running_mean_std.train()(buffer["obses"][-1])
        self.set_eval()
        for normalizer in (self.model.running_mean_std, self.model.value_mean_std):
            ranks.pool_(normalizer.running_mean, normalizer.running_var)

        figures = {
            "reward/task": buffer["task_reward"].mean(),
            "reward/style": buffer["style_reward"].mean(),
            **(
                {"reward/follow": buffer["follow_reward"].mean()}
                if self.settings.follow_weight
                else {}
            ),
            "reward/total": buffer["rewards"].mean(),
            "episode/length": episode_length,
            "episode/broken_worlds": buffer["broken"].sum() * self.world_size,
            "ppo/actor_loss": torch.stack(actor_losses).mean(),
            "ppo/critic_loss": torch.stack(critic_losses).mean(),
            "ppo/kl": kls[-1],
            **{f"discriminator/{name}": value for name, value in judged.items()},
        }
        values = torch.stack(list(figures.values()))
        ranks.average_([values])
        return dict(zip(figures, values.tolist()))

    def training_state(self) -> dict[str, Any]:
        """What a resumed run needs beside the model's weights. It is the same on every rank."""
        return {
            **{key: o.state_dict()["state"] for key, o in self._optimizers().items()},
            "learning_rate": self.last_lr,
            **{f"prior{m.suffix}": m.prior.state_dict() for m in self.priors},
            "iteration": self.epoch_num,
            "progress": self.progress,
        }

    def resume(self, weights: dict[str, Tensor], samples: int, state: dict[str, Any]) -> None:
        self.model.load_state_dict(weights)
        for member in self.priors:
            member.prior.load_state_dict(state[f"prior{member.suffix}"])
        # Of an optimiser's settings only the adapted rate is restored. The rest are ours to give,
        # and their keys differ between versions of torch.
        for key, optimizer in self._optimizers().items():
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state[key]})
        self.last_lr = state["learning_rate"]
        self.update_lr(self.last_lr)
        self.epoch_num, self.frame, self.progress = state["iteration"], samples, state["progress"]

    def _optimizers(self) -> dict[str, torch.optim.Optimizer]:
        priors = {f"prior_optimizer{m.suffix}": m.prior.optimizer for m in self.priors}
        return {"optimizer": self.optimizer, **priors}

    # The rest are hooks that rl-games calls.

    def play_steps(self) -> dict[str, Any]:
        """Score the rollout in the buffer, and make a batch of it."""
        buffer = self.experience_buffer.tensor_dict
        style_reward = self.priors.reward(buffer["window"], buffer["style"])
        buffer["style_reward"] = style_reward * (1 - buffer["broken"])
        style = buffer["style_reward"].lerp(buffer["follow_reward"], self._following)
        total = self.task_weight * buffer["task_reward"] + self.style_weight * style
        buffer["rewards"].copy_(total.unsqueeze(-1))
        self.model.a2c_network.sigma.copy_(buffer["sigmas"][0, 0].log())
        batch = {name: buffer[name].flatten(0, 1) for name in ("obses", "actions", "mus", "sigmas")}
        now = self.model({"obs": batch["obses"], "prev_actions": batch["actions"]})
        values = buffer["values"].copy_(
            self.model.denorm_value(now["values"]).view(*total.shape, 1)
        )
        ended = buffer["failed"] + buffer["timed_out"]
        advantages = self.discount_values(
            ended[-1],
            self.get_values({"obs": buffer["next_obs"]}),
            ended.roll(1, 0),
            values,
            buffer["rewards"] + self._value_past_time_outs(),
        )
        sigma = self.model.a2c_network.sigma
        drawn = self.model.neglogp(batch["actions"], batch["mus"], batch["sigmas"], sigma)
        return {
            **batch,
            "mus": now["mus"],
            "neglogpacs": now["prev_neglogp"],
            "likelier": (drawn - now["prev_neglogp"]).exp(),
            "values": values.flatten(0, 1),
            "returns": (advantages + values).flatten(0, 1),
            "dones": None,
            "played_frames": self.batch_size,
            "step_time": 0.0,
        }

    def prepare_dataset(self, batch: dict[str, Any]) -> None:
        """PPO clips about the present policy. With `overlap` the one before it drew the samples,
        so each is weighted by how much likelier it has become (Hilton et al. 2022).
        """
        super().prepare_dataset(batch)
        data = self.dataset.values_dict
        data["advantages"] *= batch["likelier"].clamp(max=_MOST_STALE_WEIGHT)
        if self._guidance:
            buffer = self.experience_buffer.tensor_dict
            data["guide"], data["guided"] = self.priors.guide(buffer["window"], buffer["style"])
            if self._following >= _STRICT_FOLLOWING:
                data["guide"] = self.priors.guide_along(buffer["followed"].flatten().long())

    def calc_losses(self, *arguments: Any) -> tuple[Tensor, ...]:
        """rl-games' losses, with the guide's added to the total."""
        total, *parts = super().calc_losses(*arguments)
        if self._guidance:
            *_, mean, _entropy, _masks = arguments
            gap = (mean - self._minibatch["guide"]) * self._minibatch["guided"]
            total = total + self._guidance * gap.square().sum(-1).mean()
        return (total, *parts)

    def _value_past_time_outs(self) -> Tensor:
        """rl-games gives every ended episode a next value of 0. Only a failure should have it."""
        buffer = self.experience_buffer.tensor_dict
        most = math.ceil(self.horizon_length / self.vec_env.env.episode_steps)
        cut, steps = buffer["timed_out"].unsqueeze(-1).topk(most, 0)
        value = self.get_values({"obs": buffer["observation"].take_along_dim(steps, 0)})
        return torch.zeros_like(buffer["rewards"]).scatter_(0, steps, self.gamma * cut * value)

    def get_values(self, obs: dict[str, Tensor]) -> Tensor:
        """[..., 1]. rl-games' own would also run the actor."""
        network = self.model.a2c_network
        hidden = network.critic_mlp(self.model.norm_obs(obs["obs"]))
        values: Tensor = self.model.denorm_value(network.value(hidden))
        return values

    def set_train(self) -> None:
        """Leave the model in eval mode, in which its normalisers stay as they are."""

    def train_actor_critic(self, minibatch: dict[str, Tensor]) -> Any:
        """As rl-games' own, which would also give the critic the actor's learning rate."""
        self._minibatch = minibatch
        self.calc_gradients(minibatch)
        return self.train_result

    def update_lr(self, rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate

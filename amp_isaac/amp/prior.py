"""The motion prior: a discriminator, all that trains it, and the style reward."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from amp_isaac import ranks
from amp_isaac.amp.discriminator import discriminator
from amp_isaac.amp.objectives import OBJECTIVES, gradient_penalty
from amp_isaac.amp.replay import ReplayBuffer, draw
from amp_isaac.config.schema import PriorConfig
from amp_isaac.normalizer import Normalizer
from amp_isaac.optimizer_state import load_moments, moments

# The replay buffer reaches this far back, however many environments there are.
_REPLAY_ITERATIONS = 100
_NORMALIZER_SAMPLES = 1024


class Prior(nn.Module):
    """One adversarial motion prior. A window is [window, features]: consecutive states.

    Args:
        sample_reference: Draws windows [count, window, features] from the clips.
        feature_weights: [features], a factor on each normalised feature. Under the gradient
            penalty, the discriminator attends to a feature by the square of its factor.
        dtype: The precision of the discriminator's hidden layers.
    """

    feature_weights: Tensor

    def __init__(
        self,
        config: PriorConfig,
        sample_reference: Callable[[int], Tensor],
        feature_weights: Tensor | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.config = config
        self.sample_reference = sample_reference
        self.objective = OBJECTIVES[config.objective]
        reference = sample_reference(_NORMALIZER_SAMPLES)
        self.window_shape = reference.shape[1:]
        self.normalizer = Normalizer(reference.shape[-1], variance_floor=1e-4, limit=10, count=0)
        weights = torch.ones(reference.shape[-1]) if feature_weights is None else feature_weights
        self.register_buffer("feature_weights", weights, persistent=False)
        self.discriminator = discriminator(self.window_shape.numel(), config.hidden, dtype)
        self.to(reference.device)
        ranks.copy_first_(self)
        self.normalizer.update(reference)
        self.optimizer = torch.optim.AdamW(self.parameters(), config.learning_rate, fused=True)
        self.replay = ReplayBuffer(config.replay_size, self.window_shape, reference.device)

    @property
    def windows_needed(self) -> int:
        """About as many of a rollout's windows as `update` looks at."""
        config = self.config
        stored = config.replay_size // _REPLAY_ITERATIONS
        return _NORMALIZER_SAMPLES + stored + config.steps * config.batch_size // 2

    def normalized(self, features: Tensor) -> Tensor:
        """Return features [..., features] as the discriminator sees them."""
        scaled: Tensor = self.normalizer(features)
        return scaled.mul_(self.feature_weights)

    def reward(self, windows: Tensor, sloped: bool = False) -> Tensor:
        """Return the style reward [...] of any number of windows, in one call of the network.

        With `sloped`, it has a gradient with respect to the windows, and is nowhere flat.
        """
        reward = self.objective.sloped_reward if sloped else self.objective.reward
        with torch.set_grad_enabled(sloped):
            scores = self.discriminator(self.normalized(windows.flatten(0, -3)))
            return reward(scores).view(windows.shape[:-2])

    def penalty_weight(self, progress: float | Tensor) -> Tensor:
        """Return the gradient penalty's weight, which falls geometrically over the run."""
        start, end = self.config.gradient_penalty or self.objective.penalty_weights
        return start * (end / start) ** torch.as_tensor(progress)

    def loss(
        self, reference: Tensor, policy: Tensor, penalty_weight: float | Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the objective's loss plus the gradient penalty, and figures to log.

        The penalty is taken on the normalised reference windows only.
        """
        inputs = self.normalized(reference).requires_grad_()
        real, fake = self.discriminator(inputs), self.discriminator(self.normalized(policy))
        penalty = gradient_penalty(real, inputs)
        loss = self.objective.loss(real, fake) + penalty_weight / 2 * penalty
        figures = {
            "loss": loss,
            "gradient_penalty": penalty,
            "reference_score": real.mean(),
            "policy_score": fake.mean(),
            "accuracy": ((real > 0).float().mean() + (fake < 0).float().mean()) / 2,
        }
        return loss, {name: value.detach() for name, value in figures.items()}

    def update(self, windows: Tensor, progress: float | Tensor) -> dict[str, Tensor]:
        """Train on one rollout's windows, and return the last step's figures."""
        fresh, size = windows.flatten(0, -3), self.config.batch_size
        self.replay.store(draw(fresh, max(1, self.config.replay_size // _REPLAY_ITERATIONS)))
        both = [self.sample_reference(_NORMALIZER_SAMPLES), draw(fresh, _NORMALIZER_SAMPLES)]
        self.normalizer.update(torch.cat(both))
        penalty_weight = self.penalty_weight(progress)
        for _ in range(self.config.steps):
            policy = torch.cat([draw(fresh, size // 2), self.replay.sample(size // 2)])
            loss, figures = self.loss(self.sample_reference(size), policy, penalty_weight)
            self.optimizer.zero_grad()
            loss.backward()
            ranks.average_([p.grad for p in self.parameters() if p.grad is not None])
            self.optimizer.step()
        return {**figures, "penalty_weight": penalty_weight}

    def training_state(self) -> dict[str, Any]:
        """Return the weights and the optimiser's moments. Each rank saves its replay apart."""
        return {"weights": self.state_dict(), "optimizer": moments(self.optimizer)}

    def load_training_state(self, state: dict[str, Any]) -> None:
        self.load_state_dict(state["weights"])
        load_moments(self.optimizer, state["optimizer"])

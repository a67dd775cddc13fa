"""The motion prior: a discriminator, all that trains it, and the style reward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import List, Optional

import torch
from torch import Tensor, nn

from amp_isaac import ranks
from amp_isaac.amp.discriminator import Normalizer, discriminator
from amp_isaac.amp.objectives import OBJECTIVES, gradient_penalty
from amp_isaac.amp.replay import ReplayBuffer, draw
from amp_isaac.errors import require, require_positive

# The replay buffer reaches this far back, however many environments there are.
_REPLAY_ITERATIONS = 100
_NORMALIZER_SAMPLES = 1024


@dataclass
class PriorConfig:
    """`train.prior`; see cfg/train/default.yaml."""

    objective: str
    window: int
    hidden: List[int]
    learning_rate: float
    steps: int
    batch_size: int
    replay_size: int
    gradient_penalty: Optional[List[float]]
    root_velocity_weight: float

    def __post_init__(self) -> None:
        at = "train.prior."
        require(
            self.objective in OBJECTIVES, at + "objective", self.objective, " or ".join(OBJECTIVES)
        )
        require(self.window >= 2, at + "window", self.window, "2 or more")
        require(self.batch_size >= 2, at + "batch_size", self.batch_size, "2 or more")
        penalty = self.gradient_penalty
        require(
            penalty is None or len(penalty) == 2, at + "gradient_penalty", penalty, "[start,end]"
        )
        require_positive(
            self, at, "hidden", "learning_rate", "steps", "replay_size", "gradient_penalty"
        )
        require_positive(self, at, "root_velocity_weight")


class Prior(nn.Module):
    """Windows are [..., window, features]. `sample_reference(n)` draws n from the clips."""

    def __init__(
        self,
        config: PriorConfig,
        sample_reference: Callable[[int], Tensor],
        feature_weights: Tensor | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.config, self.sample_reference = config, sample_reference
        self.objective = OBJECTIVES[config.objective]
        reference = sample_reference(_NORMALIZER_SAMPLES)
        self.window_shape = reference.shape[1:]
        self.normalizer = Normalizer(reference.shape[-1], feature_weights)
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

    @torch.no_grad()
    def reward(self, windows: Tensor) -> Tensor:
        """The style reward [...] of any number of windows, in one call of the network."""
        scores = self.discriminator(self.normalizer(windows.flatten(0, -3)))
        return self.objective.reward(scores).view(windows.shape[:-2])

    def penalty_weight(self, progress: float) -> float:
        """It falls geometrically as `progress` goes from 0 to 1."""
        start, end = self.config.gradient_penalty or self.objective.penalty_weights
        return float(start * (end / start) ** progress)

    def loss(
        self, reference: Tensor, policy: Tensor, penalty_weight: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The objective's loss plus the penalty, on the normalised reference only; and figures."""
        inputs = self.normalizer(reference).requires_grad_()
        real, fake = self.discriminator(inputs), self.discriminator(self.normalizer(policy))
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

    def update(self, windows: Tensor, progress: float) -> dict[str, Tensor]:
        """Train on one rollout's windows, and return the last step's figures."""
        fresh, size = windows.flatten(0, -3), self.config.batch_size
        self.replay.store(draw(fresh, max(1, self.config.replay_size // _REPLAY_ITERATIONS)))
        both = [self.sample_reference(_NORMALIZER_SAMPLES), draw(fresh, _NORMALIZER_SAMPLES)]
        self.normalizer.update(torch.cat(both))
        for _ in range(self.config.steps):
            policy = torch.cat([draw(fresh, size // 2), self.replay.sample(size // 2)])
            loss, figures = self.loss(
                self.sample_reference(size), policy, self.penalty_weight(progress)
            )
            self.optimizer.zero_grad()
            loss.backward()
            ranks.average_([p.grad for p in self.parameters() if p.grad is not None])
            self.optimizer.step()
        return figures

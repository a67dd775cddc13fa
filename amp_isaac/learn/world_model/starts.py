"""Chooses the real states from which steps are imagined."""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac.config.schema import Config
from amp_isaac.learn.networks import Critic
from amp_isaac.learn.world_model.experience import Experience, Record
from amp_isaac.motion.features import ROOT_VELOCITY

_CANDIDATES = 9  # states that are looked at for each hard start
_PUSH_MARGIN = 1.2  # on the speed of real pushes
_LEVEL_VELOCITY = slice(ROOT_VELOCITY.start, ROOT_VELOCITY.start + 2)  # forward and left


@torch.no_grad()
def draw_starts(experience: Experience, latest: int, critic: Critic, config: Config) -> Record:
    """Draw starts from the `latest` steps of each environment.

    A policy that seldom stumbles has few real steps from which to learn to recover. So a share of
    the starts are those that the critic thinks worst of, and a share get an imagined push.
    """
    settings = config.train.world_model
    hard = int(settings.hard_start_share * settings.starts)
    easy = settings.starts - hard
    start = experience.starts(easy + _CANDIDATES * hard, latest)
    if hard:
        values = critic.value(start["observation"][easy:], start["privileged"][easy:])[:, 0]
        worst = easy + values.topk(hard, largest=False).indices
        kept = torch.cat([torch.arange(easy, device=worst.device), worst])
        start = {name: field.index_select(0, kept) for name, field in start.items()}
    if settings.pushed_share and config.randomisation.push_speed:
        _push(start["state"], settings.pushed_share, _PUSH_MARGIN * config.randomisation.push_speed)
    return start


def _push(state: Tensor, share: float, speed: float) -> None:
    velocity = state[:, _LEVEL_VELOCITY]
    is_pushed = torch.rand_like(state[:, :1]) < share
    velocity += torch.empty_like(velocity).uniform_(-speed, speed) * is_pushed

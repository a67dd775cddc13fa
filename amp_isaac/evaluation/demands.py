"""What a task asks for that no clip shows. There the two rewards pull against each other."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.motion.clip import Clip
from amp_isaac.tasks.base import Demands

_SPAN = 1.0  # seconds over which a speed or a turn is averaged, to leave out a stride's sway
_STRETCH = 0.25  # how far a policy readily departs from a clip's speed, as a share of it
_SLACK = 0.2  # m/s


def uncovered(demands: Demands, clips: Sequence[Clip]) -> list[str]:
    """Return a phrase for each speed or turn that the task asks for and no clip shows."""
    moves = [_speeds_and_turns(clip) for clip in clips if not clip.joints]
    speeds, turns = (torch.cat(parts) for parts in zip(*moves))
    reached, gaps = demands.min_speed, []
    for speed in [*speeds.round(decimals=2).unique().tolist(), float("inf")]:
        start = min(speed * (1 - _STRETCH) - _SLACK, demands.max_speed)
        if round(start, 1) > round(reached, 1):
            gaps.append(f"speeds of {reached:.1f} to {start:.1f} m/s")
        reached = max(reached, speed * (1 + _STRETCH) + _SLACK)
    if demands.min_speed == demands.max_speed and not (
        ((speeds - demands.min_speed).abs() <= _STRETCH * speeds + _SLACK).any()
    ):
        gaps.append(f"a speed of {demands.min_speed:.1f} m/s")
    for side, fastest in (("left", turns.max()), ("right", -turns.min())):
        if fastest < demands.turn_rate * (1 - _STRETCH):
            shown = f"the clips reach {max(0, float(fastest)):.1f}"
            gaps.append(f"{side} turns at {demands.turn_rate:.1f} rad/s ({shown})")
    return gaps


def _speeds_and_turns(clip: Clip) -> tuple[Tensor, Tensor]:
    span = clip.duration if clip.loop and clip.duration < 2 * _SPAN else min(_SPAN, clip.duration)
    starts = torch.arange(0, clip.duration - span + 1e-6, _SPAN / 4)
    c = clip.sample(starts[:, None] + torch.linspace(0, span, 9))
    moves = c.root_pos[:, ::4, :2].diff(dim=1).norm(dim=-1).sum(1)
    yaw = rotations.yaw(c.root_quat).diff(dim=1)
    return moves / span, torch.atan2(yaw.sin(), yaw.cos()).sum(1) / span

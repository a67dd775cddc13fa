"""`clip_coverage`: how much of the clips a policy really performs.

Clips and episodes are cut into overlapping stretches of half a second. An episode performs a
clip's stretch if one of its own has the same movement, about the same pose and about the same
speed. Movement is judged against the stretch's own size, so standing still matches no stretch that
moves, however gently.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses, standing_height
from amp_isaac.character.model import Character
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.styles import groups_of
from amp_isaac.state import Coordinates

_STRETCH_SECONDS = 0.5
_FRAMES = 6  # that are compared in a stretch
_SPACING_SECONDS = 0.1  # between a clip's stretches
_MOST_STRETCHES = 1000  # of all clips together. With more, they are spaced more widely.
# An episode starts in a state of a clip, and coasts along it for a moment whatever the policy does.
_COASTING_SECONDS = 0.3
# Lengths below are in standing heights of the root.
_LEVER = 0.3  # The root's tilt and spin count as the movement of a point this far from it.
_MOVEMENT_SHARE = 0.6
_MOVEMENT_SLACK = 0.01
_POSE_TOLERANCE = 0.2
_SPEED_SHARE = 0.35
_SPEED_SLACK = 0.3  # a second


@dataclass(frozen=True)
class ClipCoverage:
    """How much of one clip is performed.

    Attributes:
        starts: [stretches], the second at which each begins that some episode should reach.
        length: The seconds in a stretch.
        performed: [stretches], from 0 to 1: the episodes that perform it, over those that should.
    """

    name: str
    starts: Tensor
    length: float
    performed: Tensor

    @property
    def share(self) -> float:
        return float(self.performed.mean())


class _Stretches(NamedTuple):
    movement: Tensor  # [..., any]: the poses, less their mean
    pose: Tensor  # [..., any]: that mean
    velocity: Tensor  # [..., 6]: the root's mean, linear and angular


def coverage_by_clip(
    episodes: Episodes, character: Character, clips: Sequence[Clip]
) -> list[ClipCoverage]:
    """Measure each clip that some episode starts in.

    An episode should perform what lies ahead of its start, as far as its time reaches. One that
    falls counts only by the share of its steps for which it stayed up.
    """
    episodes = episodes.levelled()
    hz, size = episodes.control_hz, standing_height(character)
    length = min([_STRETCH_SECONDS, *(clip.duration / 2 for clip in clips if not clip.loop)])
    bodies = _judged_bodies(character, clips)
    offsets = torch.linspace(0, length * hz, _FRAMES).round().long()
    coasting = round(min(_COASTING_SECONDS, length / 2) * hz)
    starts = torch.arange(coasting, max(coasting, len(episodes.alive) - int(offsets[-1])))
    described = _describe(episodes.coordinates, episodes.body_pos[..., bodies, :], size)

    spacing = max(_SPACING_SECONDS, sum(clip.duration for clip in clips) / _MOST_STRETCHES)
    wanted, parts = [], []
    for index, clip in enumerate(clips):
        last = clip.duration - (0 if clip.loop else length)
        times = torch.arange(0, last, min(spacing, last / 4), dtype=torch.float64)
        ahead = times[:, None] - episodes.start_time
        reach = episodes.planned_steps / hz - length
        is_due = clip.loop | (ahead >= (coasting + 1) / hz)
        is_due &= ahead % clip.duration <= reach
        due = (is_due & (episodes.start_clip == index)).sum(1)
        if due.any():
            c = clip.sample(times[due > 0, None] + offsets / hz)
            body_pos, _ = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
            wanted.append(_stretches(*_describe(c, body_pos[..., bodies, :], size)))
            parts.append((clip.name, times[due > 0], due[due > 0]))
    if not parts:
        return []

    of_clips = _Stretches(*map(torch.cat, zip(*wanted)))
    performers = torch.zeros(len(of_clips.pose))
    for episode, share in enumerate(episodes.upright_share):
        steps = starts[episodes.alive[starts + offsets[-1], episode], None] + offsets
        played = _stretches(*(x[steps, episode] for x in described))
        performers += share * _match(of_clips, played).any(1)
    most = float(episodes.upright_share.mean())  # or spare performers would make up for falls
    counts = performers.split([len(due) for *_, due in parts])
    return [
        ClipCoverage(name, times, length, (count / due).clamp(max=most))
        for (name, times, due), count in zip(parts, counts)
    ]


def total_coverage(by_clip: Sequence[ClipCoverage]) -> float:
    """Return the share of all the clips' time that is performed."""
    return float(torch.cat([clip.performed for clip in by_clip]).mean()) if by_clip else 0.0


def _judged_bodies(character: Character, clips: Sequence[Clip]) -> list[int]:
    """Leave out each body part that has clips of its own, as it is meant to differ from these."""
    parts = [group for group in groups_of(clips, character) if not group.has_root]
    moved = {character.joint_body[joint] for part in parts for joint in part.joints}
    return [b for b in range(len(character.body_names)) if not moved & set(character.path_to(b))]


def _describe(c: Coordinates, body_pos: Tensor, size: float) -> tuple[Tensor, Tensor]:
    """Return poses and velocities in the root's frame, which does not flip in a somersault."""
    axes = rotations.to_matrix(c.root_quat)
    bodies = (body_pos - c.root_pos.unsqueeze(-2)) @ axes / body_pos.shape[-2] ** 0.5
    pose = [
        bodies.flatten(-2) / size,
        _LEVER * axes[..., 2, :],
        _LEVER * c.root_pos[..., 2:] / size,
    ]
    velocity = torch.stack([c.root_vel / size, _LEVER * c.root_ang_vel], -2) @ axes
    return torch.cat(pose, -1), velocity.flatten(-2)


def _stretches(poses: Tensor, velocities: Tensor) -> _Stretches:
    """Summarise stretches from their frames, each [stretches, frames, any]."""
    mean = poses.mean(1)
    return _Stretches((poses - mean[:, None]).flatten(1) / _FRAMES**0.5, mean, velocities.mean(1))


def _match(wanted: _Stretches, played: _Stretches) -> Tensor:
    """Return which of the played stretches perform each wanted one: [wanted, played]."""
    movement, pose, velocity = map(torch.cdist, wanted, played)
    size, speed = (x.norm(dim=-1, keepdim=True) for x in (wanted.movement, wanted.velocity))
    return (
        (movement <= (_MOVEMENT_SHARE * size).clamp(min=_MOVEMENT_SLACK))
        & (pose <= _POSE_TOLERANCE)
        & (velocity <= _SPEED_SHARE * speed + _SPEED_SLACK)
    )

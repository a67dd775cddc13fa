"""Turns what a policy did into a clip, so that it can be trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from amp_isaac import rotations
from amp_isaac.errors import ClipError
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.motion.clip import Clip

_CYCLE_SECONDS = (0.4, 4.0)
_PREVIEW_SECONDS = 10
_MAX_SEAM = 0.1  # radians, root mean square over the joints
_SEAM_PER_SECOND = 0.005  # what a longer cycle must gain, so that two strides do not beat one


def as_clip(episodes: Episodes, name: str) -> Clip:
    """Return the first episode, up to a fall, as a clip."""
    c = episodes.levelled().coordinates.map(lambda x: x[episodes.alive[:, 0], 0])
    try:
        return Clip(name, float(episodes.control_hz), False, c.root_pos, c.root_quat, c.joint_pos)
    except ClipError as error:
        raise ClipError(f"the recording is too short: {error}") from error


def episode_beside_clip(episodes: Episodes, clips: Sequence[Clip]) -> dict[str, Any]:
    """Return the start of the first episode and its clip, as packed coordinates for a report."""
    steps = _PREVIEW_SECONDS * episodes.control_hz
    played = episodes.levelled().coordinates.pack()[episodes.alive[:, 0], 0][:steps]
    clip = clips[int(episodes.start_clip[0])]
    times = episodes.start_time[0] + torch.arange(1, steps + 1) / episodes.control_hz
    if not clip.loop:
        times %= clip.duration
    return {"policy": played.clone(), "clip": clip.sample(times).pack(), "clip_name": clip.name}


def one_cycle(clip: Clip) -> Clip:
    """Return the stretch that best ends as it began, as a loop from the origin along x."""
    c = clip.sample(torch.arange(len(clip.root_pos)) / clip.fps)
    state = torch.cat([c.joint_pos, 0.1 * c.joint_vel], -1)
    shortest, longest = (round(seconds * clip.fps) for seconds in _CYCLE_SECONDS)
    options = []
    for length in range(shortest, min(longest + 1, len(state))):
        seam, first = (state[length:] - state[:-length]).square().mean(-1).sqrt().min(0)
        if seam <= _MAX_SEAM:
            options.append((float(seam) + _SEAM_PER_SECOND * length / clip.fps, int(first), length))
    if not options:
        raise ClipError("the motion does not repeat. Record for longer, or leave out --loop")
    _, start, length = min(options)
    frames = slice(start, start + length + 1)
    pos = clip.root_pos[frames] - clip.root_pos[start] * torch.tensor([1, 1, 0])
    turn = rotations.from_yaw(-rotations.yaw(clip.root_quat[start]))
    return replace(
        clip,
        loop=True,
        root_pos=rotations.rotate(turn, pos),
        root_quat=rotations.multiply(turn, clip.root_quat[frames]),
        joint_pos=clip.joint_pos[frames],
    )

"""Which clip each half second of a policy's motion is most like, in pose and in speed."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses
from amp_isaac.character.model import Character
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.evaluation.pose_error import poses
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.styles import style_names
from amp_isaac.state import Coordinates

_STRETCH_SECONDS = 0.5
_COMPARED_HZ = 15  # frames a second that are compared within a stretch
_SPEED_SECONDS = 0.1  # so 1 m/s counts as much as 0.1 m at every body
_MOST_STRETCHES = 20_000  # of all clips together
CLIP_SHARES = "clip_shares/"


def resemblance(
    episodes: Episodes, character: Character, clips: Sequence[Clip]
) -> dict[str, float | None]:
    """Return `style_match` and each clip's share. A clip for a part of the body is not compared."""
    whole = [clip for clip in clips if not clip.joints]
    hz = episodes.control_hz
    length, stride = int(_STRETCH_SECONDS * hz), max(1, round(hz / _COMPARED_HZ))
    alive, styles = (_split(x, length) for x in (episodes.alive, episodes.style))
    kept = alive.all(1)
    if len(whole) < 2 or not kept.any():
        return {"style_match": None}
    played = _describe(episodes.coordinates, episodes.body_pos)
    stretches = _split(played, length)[kept, ::stride].flatten(1)
    spacing = max(1 / hz, sum(clip.duration for clip in whole) / _MOST_STRETCHES)
    offsets = torch.arange(0, length, stride) / hz
    of_clips = (_stretches(clip, character, offsets, spacing) for clip in whole)
    gaps = [torch.cdist(stretches, of_clip).amin(1) for of_clip in of_clips]
    nearest = torch.stack(gaps).argmin(0)

    shares: dict[str, float] = {}
    for index, clip in enumerate(whole):
        key = CLIP_SHARES + clip.name
        shares[key] = shares.get(key, 0.0) + float((nearest == index).float().mean())
    names = style_names(clips)
    shown = torch.tensor([names.index(clip.style or names[0]) for clip in whole])[nearest]
    asked = styles[kept, 0]
    matches = [(shown[asked == s] == s).float().mean().nan_to_num() for s in range(len(names))]
    return {"style_match": float(min(matches)) if len(names) > 1 else None, **shares}


def _split(steps: Tensor, length: int) -> Tensor:
    """Cut [steps, episodes, ...] into [stretches, length, ...]."""
    count = len(steps) // length
    return steps[: count * length].unflatten(0, (count, length)).transpose(1, 2).flatten(0, 1)


def _stretches(clip: Clip, character: Character, offsets: Tensor, spacing: float) -> Tensor:
    """Describe stretches of a clip that start `spacing` seconds apart, at these offsets."""
    last = clip.duration if clip.loop else max(clip.duration - float(offsets[-1]), 1e-6)
    c = clip.sample(torch.arange(0, last, spacing)[:, None] + offsets)
    body_pos, _ = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
    return _describe(c, body_pos).flatten(1)


def _describe(c: Coordinates, body_pos: Tensor) -> Tensor:
    """Return a pose and a velocity, in the heading frame: [..., any]."""
    unturn = rotations.from_yaw(-rotations.yaw(c.root_quat)).unsqueeze(-2)
    points = rotations.rotate(unturn, poses(body_pos)) / body_pos.shape[-2] ** 0.5
    velocity = rotations.rotate(unturn[..., 0, :], c.root_vel)[..., :2]
    return torch.cat([points.flatten(-2), _SPEED_SECONDS * velocity], -1)

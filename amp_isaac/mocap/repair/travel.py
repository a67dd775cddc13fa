"""Makes a clip's root travel as far as its legs walk."""

from __future__ import annotations

import logging
from dataclasses import replace

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import normalize, pad

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.smoothing import resampled
from amp_isaac.mocap.support import (
    above_local_floor,
    clip_poses,
    size_of,
    speed_span,
)
from amp_isaac.motion.clip import Clip

_log = logging.getLogger(__name__)
_SHORTEST = 0.4  # seconds: a shorter clip shows no gait
_MEDIAN_SECONDS = 1.0  # on the ground: a stride, which outlasts a heel's strike and a toe's push
_FILTER_SECONDS = 0.2
_FLIGHT_HEIGHT = 0.06  # of the root's height: a body that is higher above the floor is in the air
_CONTACT_MARGIN = 0.02  # of the root's height above the lowest point: any such point may carry it
_MOVING_SHARE = 0.25  # of the frames on the ground, in which a clip must move to be judged
_ONE_WAY = 0.8  # of the slide, which must lie along the travel and keep its sense
_UPRIGHT = 0.5  # the cosine of the root's tilt, which a gait stays above
_ON_THE_SPOT = 0.25  # of the legs' speed, which the root of a clip on the spot stays under
# Speeds in m/s for each metre of the root's height. Pinning the feet removes a slower slide.
_SLOW_SLIDE, _FAST_SLIDE = 0.15, 1.2
_WRONG_SHARE = 0.15  # of the legs' speed, by which the root's must differ from it
_MOST_TOO_FAST = 2.0  # times the legs' speed. A faster root does not walk: it glides.


def restore_travel(clip: Clip, character: Character) -> Clip:
    """Give the root the speed of the legs, if whatever is on the ground keeps sliding one way.

    That mends a clip that walks on the spot or on a treadmill, and one whose root was scaled apart
    from its legs. A clip that glides much faster than its legs move is refused.
    """
    if clip.duration < _SHORTEST:
        return clip
    points = ball_bottoms(character, *clip_poses(clip, character))
    span, size = speed_span(clip.fps, len(points)), size_of(character)
    heights = (points[span:, :, 2] + points[:-span, :, 2]) / 2
    lowest = heights.amin(-1)
    is_down = above_local_floor(lowest, clip.fps) < _FLIGHT_HEIGHT * size
    velocities = (points[span:] - points[:-span])[..., :2] * clip.fps / span
    is_high = heights > lowest[:, None] + _CONTACT_MARGIN * size
    support = velocities.norm(dim=-1).masked_fill(is_high, torch.inf).argmin(-1)
    slips = velocities[torch.arange(len(support)), support]
    slide = _steady(slips, is_down, clip)
    root = (clip.root_pos[span:] - clip.root_pos[:-span])[:, :2] * clip.fps / span
    root = _steady(root, torch.ones_like(is_down), clip)
    # The fault is one of the whole file, so it shows wherever the clip moves, and in one sense.
    stride = root - slide
    way = torch.where((stride.norm(dim=-1) > root.norm(dim=-1))[:, None], stride, root)
    moves = is_down & (way.norm(dim=-1) > _SLOW_SLIDE * size)
    if moves.sum() < _MOVING_SHARE * is_down.sum():
        return clip
    way, slide_now = normalize(way[moves], dim=-1), slide[moves]
    speed = float((slips[moves] * way).sum(-1).median().abs())
    is_one_way = (slide_now * way).sum().abs() > _ONE_WAY * slide_now.norm(dim=-1).sum()
    if speed < _SLOW_SLIDE * size or not is_one_way:
        return clip

    was, legs = (float(v.norm(dim=-1).mean()) for v in (root, stride))
    if was > _MOST_TOO_FAST * legs and speed > _FAST_SLIDE * size:
        raise ClipError(
            f"whatever is on the ground slides at {speed:.1f} m/s. Check the unit of its root's "
            "position, its up axis and its quaternion order. To take it as it is, use "
            "ground_clips=False or --no-ground"
        )
    # What is under a body that rolls or is dragged moves too, so that shows no gait.
    is_upright = rotations.to_matrix(clip.root_quat)[:, 2, 2].min() > _UPRIGHT
    is_gait = is_upright or was < _ON_THE_SPOT * legs
    if not is_gait or was > _MOST_TOO_FAST * legs or speed < _WRONG_SHARE * legs:
        return clip
    _log.info(
        "%s: its root moved at %.2f m/s, and now travels as its legs do, at %.2f m/s",
        clip.name,
        was,
        legs,
    )
    times = torch.arange(len(points) - 1) + 0.5
    steps = resampled(slide, torch.arange(len(slide)) + span / 2, times).double() / clip.fps
    return replace(clip, root_pos=clip.root_pos - pad(steps.cumsum(0), (0, 1, 1, 0)).float())


def _steady(velocity: Tensor, known: Tensor, clip: Clip) -> Tensor:
    """Return the slow part of a velocity [frames, 2], from its values in the `known` frames."""
    edges, frames = "wrap" if clip.loop else "reflect", torch.arange(len(known))
    width = min(2 * round(_MEDIAN_SECONDS * clip.fps / 2) + 1, int(known.sum()))
    typical = ndimage.median_filter(velocity[known].numpy(), (width, 1), mode=edges)
    filled = resampled(torch.from_numpy(typical), frames[known], frames).numpy()
    return torch.from_numpy(
        ndimage.gaussian_filter1d(filled, _FILTER_SECONDS * clip.fps, 0, mode=edges)
    )

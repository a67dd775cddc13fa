"""Makes a clip's root travel as far as its legs walk."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import normalize, pad

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.smoothing import resampled
from amp_isaac.mocap.support import above_local_floor, clip_poses, size_of, speed_span
from amp_isaac.motion.clip import Clip

_log = logging.getLogger(__name__)
_SHORTEST = 0.4  # seconds: a shorter clip shows no gait
_MEDIAN_SECONDS = 1.0  # on the ground: a stride, which outlasts a heel's strike and a toe's push
_FILTER_SECONDS = 0.2
_FLIGHT_HEIGHT = 0.06  # of the root's height: a body that is higher above the floor is in the air
_CONTACT_MARGIN = 0.02  # of the root's height above the lowest point: any such point may carry it
_MOVING_SHARE = 0.25  # of the frames on the ground, in which a clip must move to be judged
_ONE_WAY = 0.8  # of the slide, which must lie along the travel and keep its sense
_SHORTEST_WALK = 0.25  # of the root's height: the distance to cover while on the ground
_GAIT_TILT = math.radians(35)  # from its mean, within which the root of a gait stays
# Speeds in m/s for each metre of the root's height. Pinning the feet removes a slower slide.
_SLOW_SLIDE, _FAST_SLIDE = 0.15, 1.2
_WRONG_SHARE = 0.15  # of the legs' speed, by which the root's must differ from it
_MOST_TOO_FAST = 2.0  # times the legs' speed. A faster root does not walk: it glides.


class _Gait(NamedTuple):
    """Horizontal velocities [steps, 2] at about 30 Hz, and what they were measured on."""

    times: Tensor  # [steps]: in frames of the clip
    is_down: Tensor  # [steps]: whether the body is on the ground
    slip: Tensor  # of the point that it stands on
    slide: Tensor  # the slow part of that
    root: Tensor  # the slow part of the root's
    legs: Tensor  # what the root's would be with no slide


def restore_travel(clip: Clip, character: Character) -> Clip:
    """Give the root the speed of the legs, if whatever is on the ground keeps sliding one way.

    That mends a clip that walks on the spot or on a treadmill, and one whose root was scaled apart
    from its legs. A clip that glides much faster than its legs move is refused.
    """
    if clip.duration < _SHORTEST:
        return clip
    gait, size = _gait_of(clip, character), size_of(character)
    speed = _sliding_speed(gait, size, clip.duration)
    was, legs = (float(velocity.norm(dim=-1).mean()) for velocity in (gait.root, gait.legs))
    glides = was > _MOST_TOO_FAST * legs
    if glides and speed > _FAST_SLIDE * size:
        raise ClipError(
            f"whatever is on the ground slides at {speed:.1f} m/s. Check the unit of its root's "
            "position, its up axis and its quaternion order. To take it as it is, use "
            "ground_clips=False or --no-ground"
        )
    # A body that rolls or falls has no gait, and what is under it moves for other reasons.
    upward = rotations.to_matrix(clip.root_quat)[:, 2]
    tumbles = (upward @ normalize(upward.mean(0), dim=0)).min() < math.cos(_GAIT_TILT)
    if glides or tumbles or speed < max(_SLOW_SLIDE * size, _WRONG_SHARE * legs):
        return clip
    _log.info(
        "%s: its root moved at %.2f m/s, and now travels as its legs do, at %.2f m/s",
        clip.name,
        was,
        legs,
    )
    slide = resampled(gait.slide, gait.times, torch.arange(len(clip.root_pos) - 1) + 0.5)
    slid = pad(slide.double().cumsum(0) / clip.fps, (0, 1, 1, 0))
    return replace(clip, root_pos=clip.root_pos - slid.float())


def _gait_of(clip: Clip, character: Character) -> _Gait:
    span, size = speed_span(clip.fps, len(clip.root_pos)), size_of(character)
    sampled, rate = clip.cut(slice(None, None, span)), clip.fps / span
    points = ball_bottoms(character, *clip_poses(sampled, character))
    heights, velocities = (points[1:, :, 2] + points[:-1, :, 2]) / 2, points.diff(dim=0) * rate
    lowest, steps = heights.amin(-1), torch.arange(len(heights))
    is_down = above_local_floor(lowest, rate) < _FLIGHT_HEIGHT * size
    is_high = heights > lowest[:, None] + _CONTACT_MARGIN * size
    support = velocities[..., :2].norm(dim=-1).masked_fill(is_high, torch.inf).argmin(-1)
    slip, edges = velocities[steps, support, :2], "wrap" if clip.loop else "reflect"

    def steady(velocity: Tensor, known: Tensor) -> Tensor:
        width = min(2 * round(_MEDIAN_SECONDS * rate / 2) + 1, len(known))
        typical = ndimage.median_filter(velocity[known].numpy(), (width, 1), mode=edges)
        filled = resampled(torch.from_numpy(typical), known, steps).numpy()
        even = ndimage.gaussian_filter1d(filled, _FILTER_SECONDS * rate, 0, mode=edges)
        return torch.from_numpy(even)

    slide = steady(slip, steps[is_down])
    root = steady(sampled.root_pos[:, :2].diff(dim=0) * rate, steps)
    return _Gait((steps + 0.5) * span, is_down, slip, slide, root, root - slide)


def _sliding_speed(gait: _Gait, size: float, duration: float) -> float:
    """Return how fast the clip slides along its way, or 0 if it does not do so throughout.

    A wrong travel is a fault of the whole file. So it shows wherever the clip moves, and in one
    sense, unlike the feet of a dancer who shuffles to and fro.
    """
    legs_lead = gait.legs.norm(dim=-1) > gait.root.norm(dim=-1)
    way = torch.where(legs_lead[:, None], gait.legs, gait.root)
    moves = gait.is_down & (way.norm(dim=-1) > _SLOW_SLIDE * size)
    distance = way[moves].norm(dim=-1).sum() * duration / len(way)
    if moves.sum() < _MOVING_SHARE * gait.is_down.sum() or distance < _SHORTEST_WALK * size:
        return 0.0
    way, slide = normalize(way[moves], dim=-1), gait.slide[moves]
    is_one_way = (slide * way).sum().abs() > _ONE_WAY * slide.norm(dim=-1).sum()
    return float((gait.slip[moves] * way).sum(-1).median().abs()) if is_one_way else 0.0

"""Finds the ground under a clip, and any higher level that it climbs to or comes down from."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac.character.kinematics import centre_of_mass
from amp_isaac.character.model import Character
from amp_isaac.mocap.repair.feet import feet_of
from amp_isaac.mocap.smoothing import smoothed
from amp_isaac.mocap.support import GRAVITY, size_of

# The share of frames whose lowest point ends up at or below the ground.
# It is low enough to miss the flight of a run, and high enough to ignore a toe that dips.
_GROUND_QUANTILE = 0.4
_LEAST_CLIMB = 0.12  # of the root's height: a low step, and more than a capture's floor drifts
_LEAST_STAY = 0.2  # seconds of standing that show a level
_STILL = 0.3  # m/s: the vertical speed of a foot that stands
_FLAT = math.radians(25)  # the tilt of a sole that stands
_LOWEST_MARGIN = 0.03  # metres by which another point may be below a foot that stands
_FILTER_SECONDS = 0.05


class Levels(NamedTuple):
    """The heights at which a clip stands."""

    ground: float
    climb: float  # from the lowest level to the highest, or 0 if there is only one
    is_raised: Tensor  # [frames]: whether it is above the ground, on something else


def levels_of(
    character: Character, pos: Tensor, quat: Tensor, lowest: Tensor, fps: float
) -> Levels:
    """Find the levels from the bodies' poses, and the height of their lowest point [frames].

    A clip stands where a foot is its lowest point, flat and still, and it is not in free fall.
    """
    centre = smoothed(centre_of_mass(character, pos, quat)[:, 2], _FILTER_SECONDS * fps)
    is_held_up = _rate(_rate(centre, fps), fps) > -GRAVITY / 2
    stands = torch.zeros_like(is_held_up)
    for foot in feet_of(character):
        height = foot.lowest(pos[:, foot.body], quat[:, foot.body])
        is_flat = foot.tilt(quat[:, foot.body]) < (_FLAT if foot.has_sole else math.inf)
        is_still = _rate(smoothed(height, fps / 60), fps).abs() < _STILL
        stands |= is_held_up & is_flat & is_still & (height < lowest + _LOWEST_MARGIN)

    heights, stay = lowest[stands].sort().values, math.ceil(_LEAST_STAY * fps)
    least = _LEAST_CLIMB * size_of(character)
    if len(heights) < 2 * stay or heights[-stay] - heights[stay - 1] < least:
        return Levels(float(lowest.quantile(_GROUND_QUANTILE)), 0.0, torch.zeros_like(stands))
    ground = float(heights[heights < heights[stay - 1] + least / 4].quantile(_GROUND_QUANTILE))
    # A frame in the air counts as raised if the stances on both sides of it are.
    order = stands.cumsum(0)
    is_high = lowest[stands] > ground + least / 2
    before, after = ((order - back).clamp(0, len(is_high) - 1) for back in (1, stands.long()))
    return Levels(ground, float(heights[-stay]) - ground, is_high[before] & is_high[after])


def _rate(values: Tensor, fps: float) -> Tensor:
    return torch.gradient(values, dim=0)[0] * fps

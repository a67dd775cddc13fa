"""Makes a clip one that the character can be put into. Each repair says what it changed."""

from __future__ import annotations

import logging
import math
from dataclasses import replace

import torch

from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.motion.clip import Clip

_log = logging.getLogger(__name__)
# Low enough to miss the flight of a run, and high enough to ignore a toe that dips.
_GROUND_QUANTILE = 0.4
_MAX_SHIFT = 2.0  # metres
_OUT_OF_RANGE, _FAR_OUT_OF_RANGE = math.radians(5), math.radians(30)


def put_on_ground(clip: Clip, character: Character) -> Clip:
    """Shift the whole clip up or down, so that its collision shapes stand on the ground."""
    poses = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)
    lowest = ball_bottoms(character, *poses)[..., 2].amin(-1)
    shift = -float(lowest.quantile(_GROUND_QUANTILE))
    if abs(shift) > _MAX_SHIFT:
        raise ClipError(
            f"{clip.name}: it is {abs(shift):.1f} m from the ground. Is it in metres, with z up?"
        )
    if abs(shift) >= 0.01:
        _log.info("%s: moved %+.1f cm to stand on the ground", clip.name, 100 * shift)
    return replace(clip, root_pos=clip.root_pos + torch.tensor([0, 0, shift]))


def fit_joint_ranges(clip: Clip, character: Character) -> Clip:
    """Clamp the joints to their ranges, and refuse a clip that is mostly far outside one.

    A joint that would fit with the other sign is left as it is. Clamped, it would be a stiff joint
    that trains without complaint, and the fault would stay hidden.
    """
    clamped = clip.joint_pos.clamp(*character.joint_range.T)
    excess = (clip.joint_pos - clamped).abs()
    joint = int(excess.amax(0).argmax())
    name, worst = character.joint_names[joint], math.degrees(excess.max())
    if (excess > _FAR_OUT_OF_RANGE).any(-1).float().mean() > 0.5:
        raise ClipError(
            f"most frames are far outside the joint ranges of {character.name} ({name} by "
            f"{worst:.0f} degrees). Are its angles in radians, and made for this character?"
        )
    reversed_excess = (clip.joint_pos + (-clip.joint_pos).clamp(*character.joint_range.T)).abs()
    flipped = (excess.median(0).values > _OUT_OF_RANGE) & (
        reversed_excess.mean(0) < excess.mean(0) / 4
    )
    for index in flipped.nonzero()[:, 0].tolist():
        _log.warning(
            "%s: %s bends past its limit in most frames, which no policy can copy. "
            "Is its sign flipped?",
            clip.name,
            character.joint_names[index],
        )
    excess, clamped = excess * ~flipped, torch.where(flipped, clip.joint_pos, clamped)
    if excess.max() >= _OUT_OF_RANGE:
        name, worst = character.joint_names[excess.amax(0).argmax()], math.degrees(excess.max())
        _log.info("%s: clamped to the joint ranges, %s by %.0f degrees", clip.name, name, worst)
    return replace(clip, joint_pos=clamped)

"""The repairs that make a clip fit for a character to start from. Each logs what it changed."""

from __future__ import annotations

import logging
import math
from dataclasses import replace

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.repair.feet import pin_feet
from amp_isaac.mocap.repair.levels import levels_of
from amp_isaac.mocap.repair.travel import restore_travel
from amp_isaac.mocap.support import clip_poses
from amp_isaac.motion.clip import Clip

_log = logging.getLogger(__name__)
_MAX_SHIFT = 2.0  # metres
_MAX_CALIBRATION_FRAMES = 3  # that differ from each other. Any number may repeat the first.
_HELD = 0.05  # of the skeleton's size: how far a joint strays in a pose that is held
_SEAM_SECONDS = 0.3  # blended on either side of a loop's seam
_OUT_OF_RANGE, _FAR_OUT_OF_RANGE = math.radians(5), math.radians(30)


def repaired(clip: Clip, character: Character, ground: bool, pin: bool) -> Clip:
    """Apply the repairs in order: joint ranges, travel, grounding, the loop's seam and the feet.

    Args:
        clip: A clip of the character's joints.
        character: The character that is to perform it.
        ground: Whether to put it on the ground. If not, it keeps its height and `pin` is ignored.
        pin: Whether to restore its travel and pin its feet.
    """
    clip = fit_joint_ranges(clip, character)
    clip = restore_travel(clip, character) if ground and pin else clip
    captured = put_on_ground(clip, character) if ground else clip
    clip = close_seam(captured) if clip.loop else captured
    is_in_range = torch.equal(clip.joint_pos, clip.joint_pos.clamp(*character.joint_range.T))
    return plant_feet(clip, captured, character) if ground and pin and is_in_range else clip


def calibration_frames(pos: Tensor, name: str) -> int:
    """Count the frames before a jump at the very start, such as those of a T-pose that is held.

    `pos` holds the joints' positions [frames, joints, 3], and `name` is for the log.
    """
    shapes = pos - pos.mean(1, keepdim=True)
    size = (pos[-1] - pos[-1].median(0).values).norm(dim=-1).median()
    has_left = (shapes - shapes[0]).norm(dim=-1).amax(-1) > _HELD * size
    first = max(0, int(has_left.int().argmax()) - 1)  # the last frame of the first pose
    start = pos[first : first + _MAX_CALIBRATION_FRAMES + 6]
    steps = (start - start.median(1, keepdim=True).values).diff(dim=0).norm(dim=-1).amax(-1)
    for count in range(min(_MAX_CALIBRATION_FRAMES, len(steps) - 2), 0, -1):
        if steps[count - 1] > max(0.4 * size, 3 * steps[count:].max()):
            _log.info("%s: dropped %d calibration frame(s) from the start", name, first + count)
            return first + count
    return 0


def close_seam(clip: Clip) -> Clip:
    """Bend both ends of a loop until they meet in one pose."""
    count = len(clip.root_pos)
    ramp = max(1, min((count - 1) / 2, _SEAM_SECONDS * clip.fps))
    near_start = (1 - torch.arange(count) / ramp).clamp(min=0).square()
    share = (near_start.flip(0) - near_start)[:, None] / 2
    gap, drop = clip.joint_pos[0] - clip.joint_pos[-1], clip.root_pos[0] - clip.root_pos[-1]
    wanted = rotations.multiply(rotations.from_yaw(clip.turn().float()), clip.root_quat[0])
    turn = rotations.difference(clip.root_quat[-1], wanted)
    worst = max(gap.abs().max(), turn.norm())
    if worst >= _OUT_OF_RANGE:
        _log.info("%s: closed a seam of %.0f degrees in the loop", clip.name, math.degrees(worst))
    low, high = clip.joint_pos.aminmax(dim=0)
    return replace(
        clip,
        root_pos=clip.root_pos + share * drop * torch.tensor([0, 0, 1]),
        root_quat=rotations.multiply(rotations.from_rotation_vector(share * turn), clip.root_quat),
        joint_pos=(clip.joint_pos + share * gap).clamp(low, high),
    )


def plant_feet(clip: Clip, captured: Clip, character: Character) -> Clip:
    """Pin the feet as `pin_feet` does, and log how far they moved."""
    pinned, feet = pin_feet(clip, captured, character), character.roles.get("foot", [])
    before, after = (clip_poses(c, character)[0][:, [0, *feet]] for c in (clip, pinned))
    moved = float((after - before).norm(dim=-1).max())
    if moved >= 0.005:
        _log.info(
            "%s: moved feet by up to %.1f cm, to pin them to the ground", clip.name, 100 * moved
        )
    return replace(pinned, weight=clip.weight)


def put_on_ground(clip: Clip, character: Character) -> Clip:
    """Shift the whole clip up or down, so that it stands on the ground at its lowest level."""
    poses = clip_poses(clip, character)
    lowest = ball_bottoms(character, *poses)[..., 2].amin(-1)
    levels = levels_of(character, *poses, lowest, clip.fps)
    if clip.loop and levels.is_raised[0] != levels.is_raised[-1]:
        raise ClipError(
            f"it climbs by {levels.climb:.2f} m and ends at another height than it starts, so it "
            "cannot loop. Use motion_loop=False or --no-loop"
        )
    shift = -levels.ground
    if abs(shift) > _MAX_SHIFT:
        raise ClipError(f"it is {abs(shift):.1f} m from the ground. Is it in metres, with z up?")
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

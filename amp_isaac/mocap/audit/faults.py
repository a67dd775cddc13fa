"""Measures the faults of a clip on a character. docs/retargeting.md defines the figures."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms
from amp_isaac.character.model import Character
from amp_isaac.mocap.audit.torques import torque_ratios
from amp_isaac.mocap.repair.feet import feet_of
from amp_isaac.mocap.repair.levels import levels_of
from amp_isaac.mocap.retarget.correspondence import Correspondence
from amp_isaac.mocap.retarget.hinges import MAX_SPEED
from amp_isaac.mocap.support import clip_poses, runs_of, speed_span
from amp_isaac.motion.clip import Clip

# Each figure's name in words, the value past which it is a fault, and its unit.
LIMITS = {
    "floating_m": ("floating", 0.02, "m"),
    "sinking_m": ("sinking", 0.01, "m"),
    "climbing_m": ("climbing", 0.0, "m"),
    "skating_mps": ("skating", 0.05, "m/s"),
    "sliding_s": ("sliding along", 0.0, "s"),
    "joint_limit_excess_deg": ("past a joint limit", 5.0, "deg"),
    "off_source_deg": ("off its source's pose", 30.0, "deg"),
    "jumps": ("jumps between frames", 0, ""),
    "over_torque_share": ("past a torque limit", 0.1, "of frames"),
}
_ROOT_SPEED, _ROOT_SPIN = 15.0, 30.0  # m/s and rad/s that no body reaches
_CONTACT_HEIGHT = 0.01  # metres: a foot below it touches the ground
# A body slides along while all of it that is this low moves this fast, for this long.
_SLIDE_HEIGHT, _SLIDE_SPEED, _SLIDE_SECONDS = 0.03, 0.3, 0.4
_LISTED = 5  # stretches of frames, or names, in the place of a fault


def find_faults(
    clip: Clip, character: Character, first_frame: int = 0, source: Correspondence | None = None
) -> tuple[dict[str, float], dict[str, str]]:
    """Return the figure for each key of `LIMITS`, and where it is: the frames, joint or bones.

    Args:
        clip: The clip to measure.
        character: The character that is to perform it.
        first_frame: The number that the clip's first frame has in its file.
        source: How the clip was retargeted, if it was.
    """
    pos, quat = clip_poses(clip, character)
    bottoms, feet = ball_bottoms(character, pos, quat), feet_of(character)
    heights = bottoms[..., 2]
    lowest = heights.amin(-1)
    levels = levels_of(character, pos, quat, lowest, clip.fps)
    on_feet = torch.isin(character.ball_body, torch.tensor([foot.body for foot in feet]))
    sunk = -(heights[:, on_feet] if feet else heights).amin(-1)
    skating, skates = _skating(bottoms, character, clip.fps)
    slides = _sliding(bottoms, clip.fps)

    excess = (clip.joint_pos - clip.joint_pos.clamp(*character.joint_range.T)).abs()
    overbent = int(excess.amax(0).argmax())
    errors = source.bone_errors(pos, quat).rad2deg() if source else torch.zeros(len(pos), 0)
    strays = errors > LIMITS["off_source_deg"][1]
    bones = [
        bone.body for bone, is_off in zip(source.bones if source else [], strays.T) if is_off.any()
    ]
    jumps, ratios = _jumps(clip), torque_ratios(clip, character)

    def frames(mask: Tensor, *names: str) -> str:
        return ", ".join([*names[:_LISTED], _frames_text(mask, first_frame)]) if mask.any() else ""

    figures = {
        "floating_m": max(0.0, levels.ground if levels.climb else float(lowest.quantile(0.25))),
        "sinking_m": max(0.0, float(sunk.max())),
        "climbing_m": levels.climb,
        "skating_mps": skating,
        "sliding_s": float(slides.sum()) / clip.fps,
        "joint_limit_excess_deg": math.degrees(excess.max()),
        "off_source_deg": float(errors.max()) if errors.numel() else 0.0,
        "jumps": int(jumps.sum()),
        "over_torque_share": float((ratios > 1).any(-1).float().mean()),
    }
    places = {
        "sinking_m": frames(sunk > LIMITS["sinking_m"][1]),
        "climbing_m": frames(levels.is_raised),
        "skating_mps": frames(skates),
        "sliding_s": frames(slides),
        "joint_limit_excess_deg": frames(
            excess[:, overbent].rad2deg() > LIMITS["joint_limit_excess_deg"][1],
            character.joint_names[overbent],
        ),
        "off_source_deg": frames(strays.any(-1), *(character.body_names[b] for b in bones)),
        "jumps": frames(jumps),
        "over_torque_share": character.joint_names[int(ratios.quantile(0.95, 0).argmax())],
    }
    return figures, places


def _skating(bottoms: Tensor, character: Character, fps: float) -> tuple[float, Tensor]:
    """Return the median speed of the feet that touch the ground, and the frames where one skates.

    The slowest point of such a foot is the one that it stands on.
    """
    heights, speeds = bottoms[..., 2], bottoms[..., :2].diff(dim=0).norm(dim=-1) * fps
    touches = torch.maximum(heights[1:], heights[:-1]) < _CONTACT_HEIGHT
    slips, skates = [torch.zeros(0)], torch.zeros(len(bottoms), dtype=torch.bool)
    for foot in feet_of(character):
        own = character.ball_body == foot.body
        speed, is_down = speeds[:, own].amin(-1), touches[:, own].any(-1)
        slips.append(speed[is_down])
        skates[1:] |= is_down & (speed > LIMITS["skating_mps"][1])
    slip = torch.cat(slips)
    return float(slip.median()) if len(slip) else 0.0, skates


def _sliding(bottoms: Tensor, fps: float) -> Tensor:
    """Mark the long stretches of frames in which nothing that is on the ground stands still."""
    span, slides = speed_span(fps, len(bottoms)), torch.zeros(len(bottoms), dtype=torch.bool)
    speeds = (bottoms[span:] - bottoms[:-span])[..., :2].norm(dim=-1) * fps / span
    is_low = torch.maximum(bottoms[span:, :, 2], bottoms[:-span, :, 2]) < _SLIDE_HEIGHT
    for run in runs_of(is_low.any(-1) & ((speeds > _SLIDE_SPEED) | ~is_low).all(-1)):
        slides[run.start : run.stop + span] = run.stop - run.start >= _SLIDE_SECONDS * fps
    return slides


def _jumps(clip: Clip) -> Tensor:
    """Mark the frames that no body could reach from the one before."""
    spin = rotations.difference(clip.root_quat[:-1], clip.root_quat[1:]).norm(dim=-1)
    steps = [
        clip.joint_pos.diff(dim=0).abs().amax(-1) / (0.99 * MAX_SPEED),
        clip.root_pos.diff(dim=0).norm(dim=-1) / _ROOT_SPEED,
        spin / _ROOT_SPIN,
    ]
    return torch.cat([torch.tensor([False]), torch.stack(steps).amax(0) * clip.fps > 1])


def _frames_text(mask: Tensor, first_frame: int) -> str:
    """Name the true frames, as in "frames 3, 10-14". Of many stretches, the longest are named."""
    runs = runs_of(mask)
    longest = sorted(runs, key=lambda run: run.start - run.stop)[:_LISTED]
    spans = sorted((first_frame + run.start, first_frame + run.stop - 1) for run in longest)
    text = ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in spans)
    more = f" and {len(runs) - _LISTED} more" if len(runs) > _LISTED else ""
    return f"frame{'s' * (int(mask.sum()) > 1)} {text}{more}"

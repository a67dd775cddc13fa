"""The figures by which a policy is judged. docs/evaluation.md defines them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Dict, Optional

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms, body_poses, centre_of_mass
from amp_isaac.character.model import Character
from amp_isaac.evaluation.coverage import coverage_by_clip, total_coverage
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.evaluation.footfalls import footfalls
from amp_isaac.evaluation.pose_error import pose_error
from amp_isaac.evaluation.resemblance import resemblance
from amp_isaac.motion.clip import Clip
from amp_isaac.state import Coordinates

EPISODES = 32
_IN_PLACE = 0.1  # m/s
_GOING = 0.3  # m/s
_BEARING_LOAD = 0.1  # of the character's weight
_HEADLINE = (
    "survival",
    "clip_coverage",
    "pose_error_m",
    "joint_error_deg",
    "speed_ratio",
    "task_return",
    "success",
    "style_match",
)

Metrics = Dict[str, Optional[float]]


def measure(
    episodes: Episodes, character: Character, clips: Sequence[Clip], has_goal: bool
) -> Metrics:
    """Return every metric of some episodes. One that does not apply is None."""
    level = episodes.levelled()
    alive, reached = episodes.alive, episodes.succeeded
    up = rotations.rotate(episodes.coordinates.root_quat, torch.tensor([0.0, 0.0, 1.0]))
    earned = float(((episodes.task_reward * alive).sum(0) / episodes.planned_steps).mean())
    return {
        "survival": float(episodes.survived.float().mean()),
        "clip_coverage": total_coverage(coverage_by_clip(episodes, character, clips)),
        **_against_clip(level, character, clips),
        **_against_frames(episodes, clips),
        "task_return": earned if has_goal else None,
        "success": None if reached is None else float((reached & alive).any(0).float().mean()),
        **_against_command(episodes, character),
        "turn_error_radps": _turn_error(episodes),
        "target_step_rad": _target_step(episodes),
        **footfalls(episodes, character),
        **resemblance(level, character, clips),
        "hand_raised_share": _hand_raised(episodes, character),
        "flight_share": _mean((episodes.ground_force <= 0).all(-1), alive),
        "inverted_share": _mean(up[..., 2] < 0, alive),
        "foot_slip_mps": _foot_slip(episodes, character),
        "foot_sink_m": _foot_sink(episodes, character),
        "over_torque_share": _mean(episodes.over_torque, alive),
    }


def headline(metrics: Metrics) -> str:
    shown = (name for name in _HEADLINE if metrics.get(name) is not None)
    return ", ".join(f"{name} {metrics[name]:.3f}" for name in shown)


def score(metrics: Metrics) -> float:
    """Return the one number by which policies are ranked. Higher is better.

    It is the task's return if there is a goal. Otherwise it is the coverage of the clips, which
    is 0 for standing still, less a share for the pose error if there is just one clip.
    """
    if metrics["task_return"] is not None:
        return metrics["task_return"]
    return (metrics["clip_coverage"] or 0.0) * max(0.0, 1 - (metrics["pose_error_m"] or 0.0))


def _mean(values: Tensor, mask: Tensor) -> float | None:
    return float(values[mask].float().mean()) if mask.any() else None


def _forward_speed(coordinates: Coordinates) -> Tensor:
    heading = rotations.yaw(coordinates.root_quat)
    return (
        coordinates.root_vel[..., 0] * heading.cos() + coordinates.root_vel[..., 1] * heading.sin()
    )


def _against_clip(episodes: Episodes, character: Character, clips: Sequence[Clip]) -> Metrics:
    if len(clips) > 1:
        return {"pose_error_m": None, "median_pose_error_m": None, "speed_ratio": None}
    clip, errors, period = clips[0], [], 1 / episodes.control_hz
    for episode, start in enumerate(episodes.start_time.tolist()):
        left = max(1, int((clip.duration - start) * episodes.control_hz + 1e-3))
        planned = int(episodes.planned_steps[episode])
        steps = planned if clip.loop else min(planned, left)
        c = clip.sample(start + torch.arange(1, steps + 1) * period)
        reference, _ = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
        played = episodes.body_pos[episodes.alive[:, episode], episode]
        errors.append(pose_error(played, reference, planned))
    speed = _mean(_forward_speed(episodes.coordinates), episodes.alive)
    whole = clip.sample(torch.arange(0, clip.duration, period / 4))
    clip_speed = float(_forward_speed(whole).mean())
    return {
        "pose_error_m": sum(errors) / len(errors),
        "median_pose_error_m": float(torch.tensor(errors).quantile(0.5)),
        "speed_ratio": None if speed is None or abs(clip_speed) < _IN_PLACE else speed / clip_speed,
    }


def _against_frames(episodes: Episodes, clips: Sequence[Clip]) -> Metrics:
    """Compare each step of a tracking policy with the clip's frame for that very moment."""
    if not episodes.is_tracked:
        return {"joint_error_deg": None, "path_error_m": None}
    played, alive = episodes.coordinates, episodes.alive
    times = episodes.start_time + torch.arange(1, len(alive) + 1)[:, None] / episodes.control_hz
    joints, path = torch.zeros(2, *alive.shape)
    for index in episodes.start_clip.unique().tolist():
        own = episodes.start_clip == index
        wanted = clips[index].sample(times[:, own])
        joints[:, own] = (played.joint_pos[:, own] - wanted.joint_pos).abs().mean(-1).rad2deg()
        path[:, own] = (played.root_pos[:, own] - wanted.root_pos)[..., :2].norm(dim=-1)
    return {"joint_error_deg": _mean(joints, alive), "path_error_m": _mean(path, alive)}


def _against_command(episodes: Episodes, character: Character) -> Metrics:
    if episodes.command is None:
        return dict.fromkeys(["distance_m", "speed_error_mps", "cost_of_transport"])
    moves = centre_of_mass(character, episodes.body_pos, episodes.body_quat)[..., :2].diff(dim=0)
    command, alive = episodes.command[1:], episodes.alive[1:]
    along = (moves * torch.nn.functional.normalize(command, dim=-1)).sum(-1)
    going = alive & (command.norm(dim=-1) > _GOING)
    carried = float(moves.norm(dim=-1)[going].sum() * 9.81 * character.body_mass.sum())
    return {
        "distance_m": float(along[alive].sum()) / alive.shape[1],
        "speed_error_mps": _rate_error(moves, command, alive, episodes.control_hz),
        "cost_of_transport": float(episodes.work[1:][going].sum()) / carried if carried else None,
    }


def _rate_error(changes: Tensor, command: Tensor, alive: Tensor, hz: int) -> float | None:
    """Return the mean gap between a rate and its command, each averaged over a second.

    Args:
        changes: [steps, episodes, any], in each step. `command` is the same shape, for a second.
    """
    if len(changes) < hz:
        return None
    gap = (changes * hz - command).unfold(0, hz, 1).mean(-1)
    return _mean(gap.norm(dim=-1), alive[hz - 1 :])


def _turn_error(episodes: Episodes) -> float | None:
    if episodes.turn_command is None:
        return None
    turns = rotations.yaw(episodes.coordinates.root_quat).diff(dim=0)
    turns = (turns[..., None] + math.pi) % math.tau - math.pi
    command = episodes.turn_command[1:, :, None]
    return _rate_error(turns, command, episodes.alive[1:], episodes.control_hz)


def _target_step(episodes: Episodes) -> float | None:
    if episodes.targets is None:
        return None
    return _mean(episodes.targets.diff(dim=0).abs().mean(-1), episodes.alive[1:])


def _hand_raised(episodes: Episodes, character: Character) -> float | None:
    hands, heads = (character.roles.get(role, []) for role in ("hand", "head"))
    own = torch.isin(character.ball_body, torch.tensor(heads, dtype=torch.long))
    if not hands or not own.any():
        return None
    bottoms = ball_bottoms(character, episodes.body_pos, episodes.body_quat)[..., 2]
    top = (bottoms + 2 * character.ball_radius)[..., own].amax(-1)
    return _mean(episodes.body_pos[:, :, hands, 2].amax(-1) > top, episodes.alive)


def _foot_sink(episodes: Episodes, character: Character) -> float | None:
    """Return the deepest that a foot is in flat ground, at the end of any control step."""
    feet = torch.tensor(character.roles.get("foot", []), dtype=torch.long)
    bottoms = ball_bottoms(character, episodes.body_pos, episodes.body_quat)[..., 2]
    heights = bottoms[episodes.alive][:, torch.isin(character.ball_body, feet)]
    return max(0.0, -float(heights.min())) if heights.numel() and episodes.level is None else None


def _foot_slip(episodes: Episodes, character: Character) -> float | None:
    """Return the mean horizontal speed of the contact point of a loaded foot.

    That point is the one that stays lowest across a step, with the foot loaded at both its ends.
    """
    points = ball_bottoms(character, episodes.body_pos, episodes.body_quat)
    loaded = episodes.ground_force > _BEARING_LOAD * 9.81 * character.body_mass.sum()
    speeds, bearing = [], []
    for foot in character.roles.get("foot", []):
        own = points[:, :, character.ball_body == foot]
        if own.shape[2]:
            lowest = (own[1:, ..., 2] + own[:-1, ..., 2]).argmin(-1, keepdim=True)
            speeds.append(own[..., :2].diff(dim=0).norm(dim=-1).gather(-1, lowest)[..., 0])
            bearing.append(loaded[1:, :, foot] & loaded[:-1, :, foot] & episodes.alive[1:])
    if not speeds:
        return None
    return _mean(torch.stack(speeds) * episodes.control_hz, torch.stack(bearing))

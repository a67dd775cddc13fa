"""Foot contact detection and foot-skate clean-up: holds planted feet still on the ground."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character import ik
from amp_isaac.character.kinematics import pose_at_origin
from amp_isaac.character.model import Character
from amp_isaac.mocap.smoothing import smoothed
from amp_isaac.mocap.support import clip_poses, runs_of, size_of, speed_span
from amp_isaac.motion.clip import Clip

_Z = torch.tensor([0.0, 0.0, 1.0])
_FADE_SECONDS = 0.2  # over which a correction eases in before a stance, and out after it
_FLAT_TILT = 0.35  # radians: a planted foot that tilts less is laid flat
_ROLLING_TILT = 0.6  # radians: a foot that strays further from its mean tilt is rolling over
# A point is planted while it is this low and slow, for this long. The margins are wide: a foot
# that is still in the source is not quite so on another skeleton.
_PLANTED_HEIGHT = 0.05  # metres
_PLANTED_SPEED = 0.3  # m/s
_PLANTED_SECONDS = 0.08
_SOLE_THICKNESS = 0.005  # metres above the foot's lowest point that count as its sole
_MIN_SOLE_LENGTH = 0.04  # metres. A shorter foot is all toe.
_TOE_LENGTH = 0.01  # metres
_ALLOWED_SINKING = 0.003  # metres


class Foot:
    """One foot of a character, with the sole and toe that its collision shapes give.

    Its methods take the foot's world positions `pos` [frames, 3] and rotations `quat` [frames, 4].
    A foot with no sole, such as a ball, is all toe.
    """

    def __init__(self, character: Character, body: int) -> None:
        self.body, own = body, character.ball_body == body
        self._centres, self._radii = character.ball_centre[own], character.ball_radius[own]
        self._standing = pose_at_origin(character, character.standing)[1][body]
        offsets = rotations.rotate(self._standing, self._centres)
        heights = offsets[:, 2] - self._radii
        sole = heights < heights.min() + _SOLE_THICKNESS
        forward = offsets[:, 0]
        self.has_sole = bool(forward[sole].max() - forward[sole].min() > _MIN_SOLE_LENGTH)
        self.toe = self._centres[sole & (forward > forward[sole].max() - _TOE_LENGTH)].mean(0)

    def lowest(self, pos: Tensor, quat: Tensor) -> Tensor:
        """Return the height of the foot's lowest point: [frames]."""
        upward = rotations.to_matrix(quat)[:, 2]  # in the foot's frame
        return pos[:, 2] + (upward @ self._centres.T - self._radii).amin(-1)

    def tilt(self, quat: Tensor) -> Tensor:
        """Return the angle between the foot's sole and the ground: [frames]."""
        upward = rotations.to_matrix(quat)[:, 2] @ rotations.to_matrix(self._standing)[2]
        return upward.clamp(-1, 1).acos()

    def planted(self, pos: Tensor, quat: Tensor, fps: float) -> Tensor:
        """Return masks [2, frames] of when the ankle is planted, and when the toe is."""
        toe, is_low = (
            pos + rotations.rotate(quat, self.toe),
            self.lowest(pos, quat) < _PLANTED_HEIGHT,
        )
        toe_is_low = toe[:, 2] < self._radii.max() + _PLANTED_HEIGHT
        ankle = _still(pos, is_low & self.has_sole, fps)
        return torch.stack([ankle, _still(toe, is_low & toe_is_low, fps)])

    def pinned(self, pos: Tensor, quat: Tensor, fps: float, known: Tensor) -> tuple[Tensor, Tensor]:
        """Return the foot's poses with no slip where it is planted, and never below the ground.

        `known` [2, frames] marks further frames that count as planted.
        """
        ankle, toe = known | self.planted(pos, quat, fps)
        turned = quat.clone()
        for run in runs_of(ankle):
            turned[run] = self._settled(quat[run], toe[run])
        turn = _faded(rotations.difference(quat, turned), ankle, fps)
        quat = rotations.multiply(rotations.from_rotation_vector(turn), quat)

        # In a stance, the foot moves only by turning about whichever point is planted.
        moves = -rotations.rotate(quat, self.toe).diff(dim=0) * ~(ankle[1:] & ankle[:-1])[:, None]
        path, shift = torch.cat([0 * moves[:1], moves]).cumsum(0) - pos, torch.zeros_like(pos)
        for run in runs_of(ankle | toe):
            shift[run] = path[run] - path[run].mean(0)
        shift[:, 2] = -self.lowest(pos, quat)
        pos = pos + _faded(shift, ankle | toe, fps)
        return pos - self.lowest(pos, quat).clamp(max=0)[:, None] * _Z, quat

    def _settled(self, quat: Tensor, toe_is_planted: Tensor) -> Tensor:
        """Give a stance one tilt, and a heading that turns only while the toe moves."""
        turn = rotations.multiply(quat, rotations.inverse(self._standing))
        yaw = torch.tensor(np.unwrap(rotations.yaw(turn).numpy()), dtype=torch.float32)
        tilt = rotations.to_rotation_vector(rotations.multiply(rotations.from_yaw(-yaw), turn))
        mean = tilt.mean(0)
        if (tilt - mean).norm(dim=-1).max() > _ROLLING_TILT:
            return quat  # it rolls over, as in getting up
        steps = yaw.diff() * ~(toe_is_planted[1:] & toe_is_planted[:-1])
        heading = torch.cat([yaw[:1], steps]).cumsum(0)
        heading = rotations.from_yaw(heading + (yaw - heading).mean())
        level = rotations.from_rotation_vector(mean * (mean.norm() > _FLAT_TILT))
        return rotations.multiply(heading, rotations.multiply(level, self._standing))


@functools.lru_cache(ik.CHARACTERS_KEPT)
def feet_of(character: Character) -> list[Foot]:
    """List the character's feet that have collision shapes."""
    bodies = character.roles.get("foot", [])
    return [Foot(character, body) for body in bodies if (character.ball_body == body).any()]


def pin_feet(clip: Clip, captured: Clip, character: Character) -> Clip:
    """Hold planted feet still, and move the legs and the root by inverse kinematics to match.

    `captured` is the clip before its seam was closed, which may have set planted feet moving.
    """
    pos, quat = clip_poses(captured, character)
    known = [f.planted(pos[:, f.body], quat[:, f.body], clip.fps) for f in feet_of(character)]
    if not clip.loop:
        return _pin(clip, character, known)
    # A stance may span the seam, so the middle one of three cycles is kept.
    cycle = len(clip.root_pos) - 1
    c = clip.sample(torch.arange(-cycle, 2 * cycle + 1, dtype=torch.float64) / clip.fps)
    tiled = Clip(clip.name, clip.fps, False, c.root_pos, c.root_quat, c.joint_pos)
    known = [masks[:, torch.arange(3 * cycle + 1) % cycle] for masks in known]
    return replace(_pin(tiled, character, known).cut(slice(cycle, 2 * cycle + 1)), loop=True)


def _pin(clip: Clip, character: Character, known: list[Tensor]) -> Clip:
    pose, size = ik.Pose(clip.root_pos, clip.root_quat, clip.joint_pos), size_of(character)
    pos, quat = clip_poses(pose, character)
    feet, root = feet_of(character), ik.Point(0, torch.zeros(3))
    goals = [ik.position(root, clip.root_pos, 3 / size), *ik.orientation(0, clip.root_quat, 2)]
    for foot, masks in zip(feet, known):
        at, turn = foot.pinned(pos[:, foot.body], quat[:, foot.body], clip.fps, masks)
        if foot.has_sole:
            goals.append(ik.position(ik.Point(foot.body, torch.zeros(3)), at, 30 / size))
            goals += ik.orientation(foot.body, turn, 2)
        else:
            toe = at + rotations.rotate(turn, foot.toe)
            goals.append(ik.position(ik.Point(foot.body, foot.toe), toe, 30 / size))
    solver, bent = ik.Solver(character, goals), ik.off_the_limits(character, clip.joint_pos, 0.1)
    pose = solver.solve(pose._replace(joint_pos=bent), clip.joint_pos, 0.25, 6)
    # A nearly straight knee answers a small change with a large one, which would be a jolt.
    even = clip.joint_pos + smoothed(pose.joint_pos - clip.joint_pos, clip.fps / 20)
    pose = solver.solve(pose._replace(joint_pos=even), even, 0.5, 8)
    # Where a joint limit kept a foot in the ground, the whole body rises.
    pos, quat = clip_poses(pose, character)
    depths = [-foot.lowest(pos[:, foot.body], quat[:, foot.body]) for foot in feet]
    rise = (torch.stack([0 * pos[:, 0, 0], *depths]).amax(0) - _ALLOWED_SINKING).clamp(min=0)
    return replace(clip, **pose._replace(root_pos=pose.root_pos + rise[:, None] * _Z)._asdict())


def _still(points: Tensor, is_low: Tensor, fps: float) -> Tensor:
    """Mark the frames in which a point [frames, 3] is low and slow for long enough."""
    span = speed_span(fps, len(points))
    slow = (points[span:] - points[:-span]).norm(dim=-1) * fps / span < _PLANTED_SPEED
    slow = slow & is_low[span:] & is_low[:-span]
    mask = torch.zeros(len(points), dtype=torch.bool)
    for run in runs_of(slow):
        if (run.stop - run.start + span) / fps >= _PLANTED_SECONDS:
            mask[run.start : run.stop + span] = True
    return mask


def _faded(values: Tensor, known: Tensor, fps: float) -> Tensor:
    """Keep `values` [frames, 3] where known, and ease to zero or to the next known ones."""
    frames = torch.arange(len(known), dtype=torch.float64)
    before = torch.where(known, frames, -torch.inf).cummax(0).values
    after = torch.where(known, frames, torch.inf).flip(0).cummin(0).values.flip(0)
    width, total = (after - before).clamp(1, max(1, _FADE_SECONDS * fps)), torch.zeros_like(values)
    for edge in (before, after):
        near = (1 - (frames - edge).abs() / width).clamp(min=0).float()[:, None]
        total += near * near * (3 - 2 * near) * values[edge.clamp(0, len(known) - 1).long()]
    return torch.where(known[:, None], values, total)

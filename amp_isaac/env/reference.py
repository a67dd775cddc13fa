"""What the clips give to training: windows of features, and states to start from."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.character.model import Character
from amp_isaac.env.features import GRAVITY_UP, ROOT_HEIGHT, features
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.library import MotionLibrary
from amp_isaac.motion.styles import groups_of
from amp_isaac.state import Coordinates

_CHUNK = 16384  # rows at a time, which bounds the memory that long clips need
_TOUCH_HEIGHT = 0.02  # metres
_FLOOR_WORK_HEIGHT = 0.1
# A character is falling once its root is this much lower, or leans this much more, than any clip's.
_FALLING_HEIGHT_SHARE, _FALLING_LEAN = 0.8, 0.6  # radians


class Reference:
    """Tables on one device, with a row for each of the library's."""

    def __init__(
        self, clips: Sequence[Clip], character: Character, window: int, device: torch.device
    ) -> None:
        self.groups = groups_of(clips, character)
        self.library = MotionLibrary(clips, window, device)
        self._choices = [self.library.among(group.clips) for group in self.groups]
        self.character = character = character.to(device)
        described, lifts, lowest = [], [], []
        for rows in self.library.states.split(_CHUNK):
            c = Coordinates.unpack(rows)
            pos, quat = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
            described.append(features(c, pos[:, character.key_bodies]))
            heights = ball_bottoms(character, pos, quat)[..., 2]
            lifts.append((-heights.amin(-1, keepdim=True)).clamp(min=0))
            lowest.append(torch.stack([heights + lifts[-1], heights]).amin(1))
        self.features = torch.cat(described)  # [rows, features]
        self._lift, self._joint_range = torch.cat(lifts), character.joint_range
        self.ground_bodies = _ground_bodies(character, *torch.stack(lowest).amin(0))
        self._lowest = _FALLING_HEIGHT_SHARE * self.features[:, ROOT_HEIGHT].min()
        lean = (-self.features[:, GRAVITY_UP].max()).clamp(-1, 1).acos() + _FALLING_LEAN
        self._steepest = torch.where(lean < torch.pi, -lean.cos(), torch.inf)

    def is_falling(self, described: Tensor) -> Tensor:
        """[...], for features [..., features]."""
        too_low = described[..., ROOT_HEIGHT] < self._lowest
        return too_low | (described[..., GRAVITY_UP] > self._steepest)

    def sample_windows(
        self, count: int, group: int = 0, generator: torch.Generator | None = None
    ) -> Tensor:
        """[count, window, features]."""
        return self.features_at(self.library.sample_windows(count, generator, self._choices[group]))

    def features_at(self, rows: Tensor) -> Tensor:
        return embedding(rows, self.features)  # quicker than indexing

    def start_states(self, rows: Tensor) -> Coordinates:
        """The states of `rows`: over the origin, within the joint ranges and out of the ground."""
        start = Coordinates.unpack(self.library.states.index_select(0, rows))
        start.root_pos[:, :2].zero_()
        start.root_pos[:, 2:].add_(self._lift[rows])
        start.joint_pos.clamp_(*self._joint_range.T)
        return start

    def mean_pose(self) -> Tensor:
        """Joint angles [joints], averaged over the clips' time."""
        return Coordinates.unpack(self.library.states).joint_pos.mean(0)


def _ground_bodies(character: Character, lifted: Tensor, captured: Tensor) -> list[int]:
    """The bodies that some clip puts on the ground, given each collision ball's lowest height.

    Where more than the feet touch, the actor's shape differs enough from the character's that
    whatever comes near the ground counts.
    """
    bodies: list[int] = character.ball_body[lifted < _TOUCH_HEIGHT].unique().tolist()
    feet = character.roles.get("foot", [])
    shins = [character.body_parent[foot] for foot in feet if not character.joints_of(foot)]
    if set(bodies) - {*feet, *shins}:  # a fixed toe is a part of its shin
        bodies = character.ball_body[captured < _FLOOR_WORK_HEIGHT].unique().tolist()
    return bodies

"""What the clips give to training: windows of features, and states to start from."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from amp_isaac.character.kinematics import ball_bottoms, body_poses, standing_height
from amp_isaac.character.model import Character
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.features import features
from amp_isaac.motion.library import MotionLibrary
from amp_isaac.motion.styles import groups_of, style_names
from amp_isaac.state import Coordinates

_CHUNK = 16384  # rows at a time, which bounds the memory that long clips need
_TOUCH_HEIGHT = 0.02  # metres
_FLOOR_WORK_HEIGHT = 0.1


class Reference:
    """The reference motion on one device, as tables with a row for each of the library's.

    Attributes:
        groups: The clips of each prior.
        features: [rows, features].
        style_of_row: [rows], the index of each row's style.
        ground_bodies: The bodies that some clip puts on the ground.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        character: Character,
        window: int,
        control_hz: int,
        device: torch.device,
    ) -> None:
        self.groups = groups_of(clips, character)
        self.library = MotionLibrary(clips, window, control_hz, device)
        self._distributions = [self.library.distribution(group.clips) for group in self.groups]
        names, clip_of_row = style_names(clips), self.library.clip_of_row
        styles = [names.index(clip.style) if clip.style else 0 for clip in clips]
        self.style_of_row = clip_of_row.new_tensor(styles)[clip_of_row]
        self.character = character = character.to(device)
        described, lifts, lowest = [], [], []
        for rows in self.library.states.split(_CHUNK):
            c = Coordinates.unpack(rows)
            pos, quat = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
            described.append(features(c, pos[:, character.key_bodies]))
            heights = ball_bottoms(character, pos, quat)[..., 2]
            lifts.append((-heights.amin(-1, keepdim=True)).clamp(min=0))
            lowest.append(torch.stack([heights + lifts[-1], heights]).amin(1))
        self.features = torch.cat(described)
        self._lift, self._joint_range = torch.cat(lifts), character.joint_range
        self.ground_bodies = _ground_bodies(character, *torch.stack(lowest).amin(0))

    def sample_windows(
        self, count: int, group: int = 0, generator: torch.Generator | None = None
    ) -> Tensor:
        """Draw windows [count, window, features] from the clips of a group."""
        rows = self.library.sample_windows(count, generator, self._distributions[group])
        return self.features_at(rows)

    def features_at(self, rows: Tensor) -> Tensor:
        return embedding(rows, self.features)  # quicker than indexing

    def start_states(self, rows: Tensor) -> Coordinates:
        """Return the states of `rows`: over the origin, within joint ranges, above ground."""
        start = Coordinates.unpack(self.library.states.index_select(0, rows))
        start.root_pos[:, :2].zero_()
        start.root_pos[:, 2:].add_(self._lift[rows])
        start.joint_pos.clamp_(*self._joint_range.T)
        return start

    def standing(self) -> tuple[Coordinates, Tensor, int]:
        """Return the state at rest in the standing pose, its features, and the row most like it."""
        character = self.character
        state = Coordinates.unpack(torch.zeros_like(self.library.states[0]))
        state.root_pos[2], state.root_quat[0] = standing_height(character), 1
        state.joint_pos.copy_(character.standing)
        pos, _ = body_poses(character, state.root_pos, state.root_quat, state.joint_pos)
        described = features(state, pos[character.key_bodies])
        rows = self.library.starts()
        return state, described, int(rows[(self.features[rows] - described).norm(dim=-1).argmin()])

    def mean_pose(self) -> Tensor:
        """Return the joint angles [joints], averaged over the clips' time."""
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

"""DeepMimic's baseline (Peng et al. 2018): follow one clip in time, given its phase."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses
from amp_isaac.errors import ConfigError
from amp_isaac.motion.library import ROWS_PER_STEP
from amp_isaac.state import Coordinates, State
from amp_isaac.tasks.base import Task, TaskContext

# The weight and the sharpness of each term, whose error is a sum of squares.
_TERMS = {"pose": (0.65, 2.0), "velocity": (0.1, 0.01), "ends": (0.15, 40.0), "root": (0.1, 10.0)}


def tracking_reward(errors: dict[str, Tensor]) -> Tensor:
    terms = [weight * torch.exp(-sharp * errors[name]) for name, (weight, sharp) in _TERMS.items()]
    return torch.stack(terms).sum(0)


class Track(Task):
    """Motion tracking with a phase input and a hand-made reward.

    Errors are in the heading frame, as the policy sees neither its place nor its heading.
    """

    saved = ("row",)
    default_weights = (1.0, 0.0)
    goal_names = ("phase (cosine)", "phase (sine)")

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        library, character = context.library, context.character
        if len(library.clips) > 1:
            raise ConfigError(f"task=track follows one clip, and motion has {len(library.clips)}")
        self._clip, self._later = library.clips[0], library.later(ROWS_PER_STEP)
        self._ends = torch.tensor(character.key_bodies, dtype=torch.long, device=context.device)
        c = Coordinates.unpack(library.states)
        body_pos, _ = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
        self._wanted = self._describe(c, body_pos)
        self.row = context.zeros().long()

    def reward(self, state: State) -> Tensor:
        row, shown = self._later[self.row], self._describe(state.coordinates, state.body_pos)
        gaps = {name: shown[name] - self._wanted[name].index_select(0, row) for name in shown}
        return tracking_reward({name: gap.square().sum(-1) for name, gap in gaps.items()})

    def observe(self, state: State) -> Tensor:
        """Return the phase as a point on a circle, or on half of one if the clip does not loop."""
        phase = (self.context.library.times[self.row] / self._clip.duration).float()
        angle = phase * (math.tau if self._clip.loop else math.pi)
        return torch.stack([angle.cos(), angle.sin()], -1)

    def reset(self, mask: Tensor, state: State) -> None:
        self.row = torch.where(mask, self.context.start_row, self.row)

    def advance(self, state: State) -> None:
        self.row = self._later[self.row]

    def _describe(self, c: Coordinates, body_pos: Tensor) -> dict[str, Tensor]:
        unturn = rotations.from_yaw(-rotations.yaw(c.root_quat))
        tilt = rotations.to_matrix(c.root_quat)[:, 2]
        ends = body_pos.index_select(1, self._ends) - c.root_pos[:, None]
        drift = 0.3 * rotations.rotate(unturn, c.root_vel)  # where it will be in 0.3 s
        return {
            "pose": torch.cat([c.joint_pos, tilt], -1),
            "velocity": c.joint_vel,
            "ends": rotations.rotate(unturn[:, None], ends).flatten(1),
            "root": torch.cat([c.root_pos[:, 2:], drift], -1),
        }


TASK = Track

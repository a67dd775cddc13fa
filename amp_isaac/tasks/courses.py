"""What the tasks that cross rough ground share: the course, its curriculum and the height scan."""

from __future__ import annotations

import random
from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses
from amp_isaac.errors import ConfigError
from amp_isaac.state import Coordinates, State
from amp_isaac.tasks.base import Demands, Task, TaskContext
from amp_isaac.tasks.heading import Heading, heading_reward
from amp_isaac.tasks.targets import in_heading_frame
from amp_isaac.world.terrain import FLOOR, Block, Terrain

SCAN = 100  # heights
_SCAN_FROM, _SCAN_TO = -0.5, 10.0  # metres ahead of the root
_AIM = 3.0  # metres ahead, on the middle line
_TRAINING_SEED, _EVALUATION_SEED = 1, 2
# An environment moves on to harder ground after an episode that covers this many seconds of
# travel, or half of the time limit if that is less.
_PASS_SECONDS = 5.0
_HARDER, _EASIER = 0.2, 0.1  # shares of the training course


class Course(Task):
    """The base of tasks that cross one row of blocks, with a terrain curriculum.

    The first part of the row rises from flat to full difficulty, the next stays there, and the
    last, from another seed, is for evaluation alone.
    """

    saved: ClassVar[tuple[str, ...]] = ("stage", "_start_place", "_place")
    observes_a_way = True
    goal_names = (
        *Heading.goal_names,
        "left of the middle [m]",
        *(f"ground height {index} [m]" for index in range(SCAN)),
    )
    speed: ClassVar[float]
    width: ClassVar[float]
    counts: ClassVar[tuple[int, int, int]]  # of the blocks in each part
    foothold: ClassVar[tuple[float, float]]  # where a start's lowest foot is, as shares of a block

    @staticmethod
    @abstractmethod
    def following(last: Block, difficulty: float, draws: random.Random) -> Block:
        """Return the next block. At a `difficulty` of 0 the ground is flat."""

    @classmethod
    def terrain(cls) -> Terrain:
        rising, hard, unseen = cls.counts
        blocks, draws = [Block(0, 3, 0)], random.Random(_TRAINING_SEED)
        for index in range(1, rising + hard + unseen):
            draws = random.Random(_EVALUATION_SEED) if index == rising + hard else draws
            blocks.append(cls.following(blocks[-1], min(1, index / rising), draws))
        return Terrain(blocks, cls.width)

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        character, device = context.character, context.device
        if not character.roles.get("foot"):
            raise ConfigError(f"this task needs feet, and {character.name} has no role `foot`")
        c = Coordinates.unpack(context.library.states)
        self._unturn = rotations.from_yaw(-rotations.yaw(c.root_quat))
        facing = rotations.multiply(self._unturn, c.root_quat)
        feet = body_poses(character, 0 * c.root_pos, facing, c.joint_pos)[0][
            :, character.roles["foot"]
        ]
        self._foot_ahead = feet[..., 0].gather(1, feet[..., 2].argmin(1, keepdim=True))[:, 0]
        assert context.terrain
        self._terrain = context.terrain
        blocks, seen = self._terrain.blocks, sum(self.counts[:2])
        part = blocks[:seen] if context.training else blocks[seen:]
        # Episodes end with their part: training's never see the last, and the others have room.
        self._finish = part[-1].end - (_SCAN_TO if context.training else 0)
        room = self.speed * (_PASS_SECONDS if context.training else 1.2 * self.episode_seconds)
        self._starts = torch.tensor([b for b in part if b.end + room < self._finish], device=device)
        shares = torch.linspace(0, 1, SCAN + 1, device=device)  # denser near the feet
        self._scan = _SCAN_FROM + (_SCAN_TO - _SCAN_FROM) * (0.35 * shares + 0.65 * shares**3)
        self.stage, self._start_place, self._place = (
            context.zeros(),
            context.zeros(),
            context.zeros(),
        )

    def arrange(self, mask: Tensor, start: Coordinates) -> None:
        """Turn each start to face along the course, and put its lowest foot on a block."""
        uniform = self.context.uniform
        share = uniform()
        if self.context.training:
            seconds = min(_PASS_SECONDS, self.context.episode_seconds / 2)
            passed = self._place - self._start_place > self.speed * seconds
            stage = self.stage + mask * torch.where(passed, _HARDER, -_EASIER)
            self.stage = stage.clamp(0, 1)
            share = self.stage * share.sqrt().lerp(torch.ones_like(share), 0.25)
        first, last, top = self._starts[(share * (len(self._starts) - 1e-3)).long()].T
        unturn, ahead = (x[self.context.start_row] for x in (self._unturn, self._foot_ahead))
        start.root_quat.copy_(rotations.multiply(unturn, start.root_quat))
        for vector in (start.root_vel, start.root_ang_vel):
            vector.copy_(rotations.rotate(unturn, vector))
        start.root_pos[:, 0] += first.lerp(last, uniform(*self.foothold)) - ahead
        start.root_pos[:, 2] += top

    def reset(self, mask: Tensor, state: State) -> None:
        self._place = self.context.centre(state)[:, 0]
        self._start_place = torch.where(mask, self._place, self._start_place)

    def reward(self, state: State) -> Tensor:
        speed = (self.context.centre(state)[:, 0] - self._place) / self.context.control_period
        return heading_reward(speed, torch.full_like(speed, self.speed))

    def advance(self, state: State) -> None:
        self._place = self.context.centre(state)[:, 0]

    def observe(self, state: State) -> Tensor:
        root = state.coordinates.root_pos
        aim = in_heading_frame(normalize(pad(-root[:, 1:2], (1, 0), value=_AIM), dim=-1), state)
        heights = self._terrain.mean_heights(root[:, :1] + self._scan)
        heights = (heights - self._terrain.level(root)[:, None]).clamp(min=FLOOR)
        return torch.cat([pad(aim, (0, 1), value=self.speed), root[:, 1:2], heights], -1)

    def failed(self, state: State) -> Tensor:
        """Return which characters have stepped into the pit."""
        return state.body_pos[..., 2].amin(-1) < 0.3 * FLOOR

    def finished(self, state: State) -> Tensor:
        return self._place > self._finish

    def demands(self) -> Demands:
        return Demands(self.speed, self.speed, turn_rate=0)

    def command(self) -> Tensor:
        return pad(self.context.zeros(1) + self.speed, (0, 1))

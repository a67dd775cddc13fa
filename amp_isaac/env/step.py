"""One control step, as the reward, observation and termination terms see it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.errors import ConfigError
from amp_isaac.motion.features import joint_features
from amp_isaac.state import State
from amp_isaac.tasks import Task


@dataclass(frozen=True)
class Step:
    """What a term is a function of. Read its tensors, and do not change them.

    At the start of an episode there has been no step yet. Both actions are then the joint angles,
    and `previous_features` are the clip's.
    """

    character: Character
    task: Task
    seconds: float  # the control period
    state: State  # after the step
    previous_body_pos: Tensor  # [envs, bodies, 3]: before the step
    features: Tensor  # [envs, features]: after the step
    previous_features: Tensor  # [envs, features]
    action: Tensor  # [envs, joints]: the PD targets in radians
    previous_action: Tensor  # [envs, joints]
    goal: Tensor  # [envs, any]: as the policy sees it after the step
    style: Tensor  # [envs]: the index of the style that is asked for
    physics: Tensor  # [envs, any]: each world's randomised parameters, as in `Variation.packed`

    @property
    def joint_pos(self) -> Tensor:
        """The joint angles [envs, joints] after the step."""
        return joint_features(self.features, len(self.character.joint_names))[0]

    @property
    def joint_vel(self) -> Tensor:
        """The joint velocities [envs, joints] after the step."""
        return joint_features(self.features, len(self.character.joint_names))[1]


Term = Callable[[Step], Tensor]


def check_shape(name: str, result: object, envs: int, dimensions: int) -> None:
    """Refuse a term's result unless it is a tensor [envs] or, with two dimensions, [envs, any]."""
    if not isinstance(result, Tensor):
        raise ConfigError(f"{name} returns {type(result).__name__}, not a tensor")
    if result.dim() != dimensions or len(result) != envs:
        wanted = "[envs]" if dimensions == 1 else "[envs, any]"
        raise ConfigError(f"{name} has the shape {tuple(result.shape)}, not {wanted}")

"""The built-in reward terms. `rewards.NAME=WEIGHT` turns on the public function of that name.

Each is a penalty: it returns a cost [envs] of zero or more, and takes a negative weight.
"""

from __future__ import annotations

from torch import Tensor

from amp_isaac.env.step import Step
from amp_isaac.errors import ConfigError
from amp_isaac.motion.features import joint_features

_LIMIT_MARGIN = 0.05  # the share of a joint's range, at each end, that `joint_limits` penalises


def action_rate(step: Step) -> Tensor:
    """Penalise quick changes of the PD targets, which shake a real robot.

    Returns the squared change since the previous control step, summed over joints, in rad².
    """
    return (step.action - step.previous_action).square().sum(-1)


def joint_acceleration(step: Step) -> Tensor:
    """Penalise jerky motion: the squared acceleration, summed over joints, in rad²/s⁴."""
    _, before = joint_features(step.previous_features, len(step.character.joint_names))
    return ((step.joint_vel - before) / step.seconds).square().sum(-1)


def joint_limits(step: Step) -> Tensor:
    """Penalise joints that near their stops.

    Returns how far each joint is outside the middle 90% of its range, summed, in radians.
    """
    low, high = step.character.joint_range.T
    margin = (_LIMIT_MARGIN * (high - low)).nan_to_num(posinf=0)
    return (step.joint_pos - step.joint_pos.clamp(low + margin, high - margin)).abs().sum(-1)


def torque(step: Step) -> Tensor:
    """Penalise effort, which heats motors: the mean squared torque, summed, in N²m²."""
    return step.state.joint_torque.square().mean(1).sum(-1)


def energy(step: Step) -> Tensor:
    """Penalise mechanical power, whether a drive pushes or brakes: summed over joints, in watts."""
    before, _ = joint_features(step.previous_features, len(step.character.joint_names))
    velocity = (step.joint_pos - before) / step.seconds
    return (step.state.joint_torque.abs().mean(1) * velocity.abs()).sum(-1)


def foot_slip(step: Step) -> Tensor:
    """Penalise feet that slide: the squared horizontal speed of those on the ground, in m²/s²."""
    feet = step.character.roles.get("foot")
    if not feet:
        raise ConfigError(f"rewards.foot_slip: {step.character.name} has no role `foot`")
    velocity = (step.state.body_pos - step.previous_body_pos)[..., :2] / step.seconds
    slip = velocity.square().sum(-1) * (step.state.ground_force > 0)
    return sum((slip[:, foot] for foot in feet[1:]), slip[:, feet[0]])


def stand_still(step: Step) -> Tensor:
    """Penalise leaving the standing pose while the command is to stand.

    Returns each joint's distance from the character's standing pose, summed, in radians.
    """
    return (step.joint_pos - step.character.standing).abs().sum(-1) * _stands(step, "stand_still")


def fidgeting(step: Step) -> Tensor:
    """Penalise any motion while the command is to stand: the joints' speeds, summed, in rad/s."""
    return step.joint_vel.abs().sum(-1) * _stands(step, "fidgeting")


def _stands(step: Step, term: str) -> Tensor:
    asked = step.task.asks_to_stand(step.goal)
    if asked is None:
        raise ConfigError(f"rewards.{term} needs a task with a command, such as task=velocity")
    return asked

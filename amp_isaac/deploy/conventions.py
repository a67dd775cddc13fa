"""The names by which the files of each format are written and read."""

from __future__ import annotations

from pathlib import Path

CONTROLLERS = ("unitree", "mjlab")  # what a policy can be exported for
# The fields of a `Reading` that make one frame of `actor_inputs=onboard`, in order.
ONBOARD_FRAME = ("gravity", "spin", "joint_pos", "joint_vel", "last_action")
# The terms of a graph for a controller, in order: the field of a `Reading` that each holds, and
# what Unitree and mjlab call it. Both measure the joint angles from the default pose.
UNITREE_TERMS = {
    "spin": "base_ang_vel",
    "gravity": "projected_gravity",
    "command": "velocity_commands",
    "joint_pos": "joint_pos_rel",
    "joint_vel": "joint_vel_rel",
    "last_action": "last_action",
}
MJLAB_TERMS = {
    "spin": "base_ang_vel",
    "gravity": "projected_gravity",
    "command": "command",
    "joint_pos": "joint_pos",
    "joint_vel": "joint_vel",
    "last_action": "actions",
}
PLAIN_INPUT, PLAIN_OUTPUT = "observation", "joint_targets"
CONTROLLER_INPUT, CONTROLLER_OUTPUT = "obs", "actions"
UNITREE_NETWORK = Path("exported", "policy.onnx")
UNITREE_SETTINGS = Path("params", "deploy.yaml")
UNITREE_COMMANDS = ("lin_vel_x", "lin_vel_y", "ang_vel_z")


def term_width(field: str, joints: int) -> int:
    """Return how many numbers one of a `Reading`'s vectors has."""
    return 3 if field in ("gravity", "spin", "command") else joints

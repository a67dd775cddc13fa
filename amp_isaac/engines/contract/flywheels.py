"""Checks of motor curves, and of randomisation by link and by joint, on a slab with flywheels.

The ground holds the slab still, so a wheel's torque is its inertia times its acceleration.
"""

from __future__ import annotations

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.engines.contract.rig import (
    GRAVITY,
    SLAB_HEIGHT,
    WHEEL_INERTIA,
    WORLDS,
    Rig,
    at_rest,
    expect,
    near,
)
from amp_isaac.state import State

_FAR = 50.0  # radians: a target this far away saturates a drive


def the_ground_carries_the_payload_and_each_links_mass(rig: Rig) -> None:
    carried = _settle(rig).ground_force.sum(-1) / GRAVITY
    near(carried, rig.worlds.masses(rig.character).sum(-1), 0.3, "the mass that the ground carries")


def each_link_has_its_own_inertia(rig: Rig) -> None:
    torque, _ = _drive(rig, speed=0, error=_FAR)
    near(torque / rig.character.torque_limit, 1, 0.06, "inertia times acceleration, over torque")


def each_joint_has_its_own_gains(rig: Rig) -> None:
    """Measure the stiffness on wheels that start at rest, and the damping on wheels that turn."""
    character = rig.character
    for speed, error in ((0.0, 0.15), (2.0, 0.0)):
        torque, state = _drive(rig, speed, error)
        turned = state.coordinates.joint_pos
        mean_angle = turned / 2 - (state.coordinates.joint_vel - speed) * rig.period / 12
        pull = character.stiffness * (error - mean_angle) - character.damping * turned / rig.period
        near(torque / pull / rig.worlds.gain, 1, 0.1, "the gain, over that of the joint's world")


def a_spinning_body_turns_about_its_shifted_centre_of_mass(rig: Rig) -> None:
    """In flight, the true centre of mass falls at g, and any other point circles round it."""
    masses = rig.worlds.masses(rig.character)[..., None]
    centres = rig.character.body_com + rig.worlds.centre_shift
    for spin in ([5.0, 0, 0], [0, 0, 5.0]):
        start = at_rest(rig.character, WORLDS, 5)
        start.root_ang_vel.copy_(torch.tensor(spin))
        states = rig.put(start), rig.step(rig.rest), rig.step(rig.rest)
        first, second, third = (
            (masses * (s.body_pos + rotations.rotate(s.body_quat, centres))).sum(1) / masses.sum(1)
            for s in states
        )
        acceleration = (third - 2 * second + first) / rig.period**2
        near(acceleration, torch.tensor([0, 0, -GRAVITY]), 0.2, "the centre of mass's acceleration")
        a, b = (state.coordinates for state in states[:2])
        moved, mean = (b.root_pos - a.root_pos) / rig.period, (a.root_vel + b.root_vel) / 2
        near(moved[:, :2], mean[:, :2], 0.03, "the level velocity of the root's origin")


def a_shifted_centre_of_mass_leaves_the_shapes_in_place(rig: Rig) -> None:
    near(_settle(rig).coordinates.root_pos[:, 2], SLAB_HEIGHT, 0.003, "the slab's height")


def a_motors_torque_falls_with_its_speed(rig: Rig) -> None:
    """The worlds are below the curve, halfway down it, past its end, and braking from there."""
    speeds, shares = torch.tensor([[2.0], [8], [14], [-14]]), torch.tensor([1, 0.5, 0, 1])
    wanted = torch.stack([shares, torch.ones(WORLDS)], -1)
    for way in (1, -1):
        torque, state = _drive(rig, way * speeds, way * _FAR)
        for what, values in (("measured", torque), ("reported", state.joint_torque.mean(1))):
            share = way * values / rig.character.torque_limit
            near(share, wanted, 0.06, f"the {what} share of the torque limit")


def a_motor_stops_gaining_speed_at_its_limit(rig: Rig) -> None:
    start, limit = at_rest(rig.character, WORLDS, SLAB_HEIGHT), rig.character.speed_limit[0]
    start.joint_vel[:] = limit - 1
    rig.put(start)
    curved, plain = rig.hold(rig.rest + _FAR, seconds=1).coordinates.joint_vel.T
    near(curved, limit - 0.2, 0.2, "the speed of the motor with a curve")
    expect(plain > 1.5 * limit, "the motor without a curve goes on")


def _settle(rig: Rig) -> State:
    rig.put(at_rest(rig.character, WORLDS, SLAB_HEIGHT))
    return rig.hold(rig.rest, seconds=1 / 3)


def _drive(rig: Rig, speed: Tensor | float, error: float) -> tuple[Tensor, State]:
    """Drive the wheels for one control step, from this speed and this far from their targets.

    Returns the mean torques [envs, joints] that their motion shows, and the state afterwards.
    """
    start = _settle(rig).coordinates
    start.joint_pos[:], start.joint_vel[:] = 0, speed
    rig.put(start)
    state = rig.step(rig.rest + error)
    inertia = WHEEL_INERTIA * rig.worlds.mass_factor[:, 1:]
    return inertia * (state.coordinates.joint_vel - speed) / rig.period, state

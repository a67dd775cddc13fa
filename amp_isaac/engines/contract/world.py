"""Checks of domain randomisation, friction, terrain and props."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from amp_isaac import rotations
from amp_isaac.character.kinematics import centre_of_mass
from amp_isaac.engines.contract.rig import (
    GRAVITY,
    SLED_FRICTIONS,
    STANDING_HEIGHT,
    WORLDS,
    Rig,
    at_rest,
    expect,
    near,
)
from amp_isaac.state import Coordinates
from amp_isaac.world.props import POSITION, ROTATION, SPIN, VELOCITY
from amp_isaac.world.terrain import FLOOR


def each_world_has_its_own_mass(rig: Rig) -> None:
    rig.put(at_rest(rig.character, WORLDS, STANDING_HEIGHT))
    carried = rig.hold(rig.rest, seconds=1 / 3).ground_force.sum(-1) / GRAVITY
    near(carried, rig.worlds.masses(rig.character).sum(-1), 0.8, "the mass that the ground carries")


def each_world_has_its_own_gains(rig: Rig) -> None:
    """Measure the gains from the motion: the weight of a level arm bends a weaker drive further."""
    start, joint = at_rest(rig.character, WORLDS, STANDING_HEIGHT), rig.character.joint_names.index
    left, right = joint("left_shoulder_x"), joint("right_shoulder_x")
    start.joint_pos[:, left], start.joint_pos[:, right] = math.pi / 2, -math.pi / 2
    rig.put(start)
    state = rig.hold(start.joint_pos, seconds=0.5)
    sag = math.pi / 2 - state.coordinates.joint_pos[:, left]
    torque = sag * rig.engine.scene.stiffness(WORLDS)[:, left]
    near(torque / torque.mean(), 1, 0.05, "sag times stiffness")
    near(state.joint_torque[:, -1, left] / torque, 1, 0.1, "the reported torque")


def each_world_has_its_own_friction(rig: Rig) -> None:
    start = at_rest(rig.character, WORLDS, 0.12)
    start.root_quat.copy_(rotations.from_rotation_vector(torch.tensor([0, -math.pi / 2, 0])))
    friction = rig.worlds.friction
    near(_sliding_friction(rig, start) / friction, 1, 0.15, "friction, from the length of a slide")


def each_shape_slides_with_its_own_friction(rig: Rig) -> None:
    """Two sleds slide on a shape with a friction below 1, and two upside down on one above 1."""
    start = at_rest(rig.character, WORLDS, 0.05)
    start.root_quat[2:] = rotations.from_rotation_vector(torch.tensor([math.pi, 0, 0]))
    friction = torch.tensor(SLED_FRICTIONS).repeat_interleave(2)
    near(_sliding_friction(rig, start) / friction, 1, 0.15, "friction, from the length of a slide")


def blocks_carry_the_character_and_gaps_do_not(rig: Rig) -> None:
    """Stand on the low block, on the high one, in the gap between them, and beside them."""
    start, tops = (
        at_rest(rig.character, WORLDS, STANDING_HEIGHT),
        torch.tensor([0, 0.3, FLOOR, FLOOR]),
    )
    start.root_pos.add_(torch.tensor([[2, 0, 0], [8, 0, 0.3], [5, 0, -0.98], [2, 2, -0.98]]))
    rig.put(start, props=_balls(rig, [12, 0, 0.5]))
    state, feet = rig.hold(rig.rest, seconds=0.4), rig.character.roles["foot"]
    near(state.coordinates.root_pos[:, 2] - tops, STANDING_HEIGHT, 0.02, "the root's height")
    carried = state.ground_force[:, feet].sum(-1) / (GRAVITY * rig.character.body_mass.sum())
    near(carried, 1, 0.1, "the share of the weight on the feet")


def props_are_set_and_read_in_the_world_frame(rig: Rig) -> None:
    props = torch.randn(rig.engine.state.props.shape)
    props[..., 2] = 10 + 2 * torch.arange(props.shape[1])
    props[..., ROTATION] = normalize(props[..., ROTATION], dim=-1)
    start = at_rest(rig.character, WORLDS, 30)
    near(rig.put(start, props=props).props, props, 1e-5, "the props that were set")
    near(rig.put(start).props, props, 1e-5, "the props that were left")
    later = rig.step(rig.rest).props
    moved = (later - props)[..., POSITION] / rig.period
    turned = rotations.difference(props[..., ROTATION], later[..., ROTATION]) / rig.period
    near(moved, (later + props)[..., VELOCITY] / 2, 0.1, "a prop's velocity")
    near(turned, (later + props)[..., SPIN] / 2, 0.03, "a prop's spin")


def a_ball_rolls_on_a_block_and_slows(rig: Rig) -> None:
    props, (ball,) = _balls(rig, [7, 0, 0.5]), rig.engine.scene.props
    props[..., VELOCITY.start] = 2
    rig.put(at_rest(rig.character, WORLDS, 30), props=props)
    later = rig.hold(rig.rest, seconds=1).props
    speed = later[..., VELOCITY.start]
    near(later[..., 2], 0.5, 0.01, "the ball's height")
    near(later[..., SPIN.start + 1] * ball.radius, speed, 0.05, "the speed of its rim")
    near(speed, 2 * 5 / 7 * math.exp(-ball.damping), 0.05, "its speed, after a slide and a second")


def the_character_and_a_ball_collide(rig: Rig) -> None:
    start, props = at_rest(rig.character, WORLDS, STANDING_HEIGHT), _balls(rig, [2.5, 0, 1.2])
    start.root_pos[:, 0], props[..., VELOCITY.start] = 2, -3
    rig.put(start, props=props)
    state = rig.hold(rig.rest, seconds=1 / 6)
    expect(state.props[..., VELOCITY.start] > -0.5, "the ball is stopped")
    expect((state.ground_force > 0).sum(-1) == 2, "it is not taken for the ground")


def set_state_heals_a_prop_and_leaves_other_worlds_alone(rig: Rig) -> None:
    start, sound = at_rest(rig.character, WORLDS, STANDING_HEIGHT), _balls(rig, [2, 0, 0.2])
    poisoned = sound.clone()
    poisoned[1, :, VELOCITY] = torch.nan
    rig.put(start, props=poisoned)
    before = rig.step(rig.rest, times=2)
    expect(before.broken == (torch.arange(WORLDS) == 1), "only the world with NaN is broken")
    after = rig.put(start, only=1, props=sound + 1.0 * (torch.arange(WORLDS) != 1)[:, None, None])
    expect(
        torch.equal(before.props[[0, 2, 3]], after.props[[0, 2, 3]]), "other props are untouched"
    )
    expect(~rig.step(rig.rest, times=2).broken, "no world is broken")


def _balls(rig: Rig, place: list[float]) -> Tensor:
    """Return the state of balls at rest, in a row from `place` to its left: [envs, props, 13]."""
    props = torch.zeros(rig.engine.state.props.shape)
    props[..., POSITION], props[..., ROTATION.start] = torch.tensor(place), 1
    props[..., 1] += torch.arange(props.shape[1])
    return props


def _sliding_friction(rig: Rig, start: Coordinates) -> Tensor:
    """Let the character settle, shove it along x, and return the friction that stops it: [envs]."""
    speed = 3
    rig.put(start)
    lying = rig.hold(rig.rest, seconds=2 / 3)
    lying.coordinates.root_vel[:, 0] = speed
    rig.put(lying.coordinates)
    ends = (rig.hold(rig.rest, seconds=2), lying)
    last, first = (centre_of_mass(rig.character, s.body_pos, s.body_quat)[:, 0] for s in ends)
    friction: Tensor = speed**2 / (2 * GRAVITY * (last - first))
    return friction

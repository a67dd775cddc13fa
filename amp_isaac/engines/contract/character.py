"""Checks of a character on flat ground."""

from __future__ import annotations

import mujoco
import torch

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses, centre_of_mass
from amp_isaac.character.model import Character, compile_model
from amp_isaac.engines.contract.rig import (
    GRAVITY,
    STANDING_HEIGHT,
    WORLDS,
    Rig,
    at_rest,
    expect,
    near,
    random_coordinates,
)
from amp_isaac.state import State


def _poses_match(character: Character, state: State) -> None:
    c = state.coordinates
    pos, quat = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
    near(state.body_pos, pos, 1e-4, "body positions")
    near(rotations.difference(state.body_quat, quat), 0, 1e-4, "body rotations")


def body_poses_equal_the_shared_kinematics(rig: Rig) -> None:
    start = random_coordinates(rig.character, WORLDS)
    state = rig.put(start)
    near(state.coordinates.pack(), start.pack(), 1e-5, "the state that was set")
    _poses_match(rig.character, state)
    state = rig.step(random_coordinates(rig.character, WORLDS).joint_pos)
    expect((state.coordinates.joint_pos - start.joint_pos).abs().max() > 0.02, "joints move")
    _poses_match(rig.character, state)


def each_joint_goes_to_its_own_target(rig: Rig) -> None:
    character, start = rig.character, at_rest(rig.character, WORLDS, 20)
    # A pose with the limbs clear of each other, and a different angle in every joint.
    middle = character.joint_range.clamp(-2, 2).mean(-1)
    start.joint_pos.copy_(middle + 0.1 * torch.rand(WORLDS, len(middle)))
    rig.put(start)
    near(rig.step(start.joint_pos).coordinates.joint_pos, start.joint_pos, 0.005, "held angles")
    targets = middle + 0.1 * torch.rand(WORLDS, len(middle))
    near(rig.hold(targets, seconds=0.5).coordinates.joint_pos, targets, 0.005, "reached angles")


def joint_speeds_and_torques_keep_their_order(rig: Rig) -> None:
    """Throw the neck, which no other joint has to follow, and then drive the waist."""
    neck, waist = map(rig.character.joint_names.index, ("neck_y", "waist_y"))
    start = at_rest(rig.character, WORLDS, 20)
    start.joint_vel[:, neck] = 5
    rig.put(start)
    thrown = rig.step(rig.rest)
    expect(thrown.coordinates.joint_pos.argmax(-1) == neck, "the thrown joint moves most")
    rig.put(at_rest(rig.character, WORLDS, 20))
    driven = rig.step(rig.rest - 0.3 * (torch.arange(rig.rest.shape[1]) == waist))
    expect(driven.joint_torque[:, 0].argmin(-1) == waist, "the driven joint has the most torque")
    expect(driven.coordinates.joint_vel.argmin(-1) == waist, "the driven joint is the fastest")


def root_velocities_are_those_of_its_origin_in_the_world_frame(rig: Rig) -> None:
    start = random_coordinates(rig.character, WORLDS)
    start.root_ang_vel.copy_(torch.tensor([2.0, -3.0, 1.5]))
    start.joint_vel.zero_()
    a, b = rig.put(start).coordinates, rig.step(start.joint_pos).coordinates
    moved = (b.root_pos - a.root_pos) / rig.period
    turned = rotations.difference(a.root_quat, b.root_quat) / rig.period
    near(moved, (a.root_vel + b.root_vel) / 2, 0.03, "root velocity")
    near(turned, (a.root_ang_vel + b.root_ang_vel) / 2, 0.03, "root angular velocity")


def a_free_character_falls_at_g(rig: Rig) -> None:
    states = [rig.put(at_rest(rig.character, WORLDS, 5)), rig.step(rig.rest), rig.step(rig.rest)]
    z0, z1, z2 = (centre_of_mass(rig.character, s.body_pos, s.body_quat)[:, 2] for s in states)
    near((z2 - 2 * z1 + z0) / rig.period**2, -GRAVITY, 0.02, "acceleration")
    expect(states[-1].ground_force == 0, "nothing touches the ground")


def the_ground_carries_the_weight_on_the_feet(rig: Rig) -> None:
    rig.put(at_rest(rig.character, WORLDS, STANDING_HEIGHT))
    force, feet = rig.hold(rig.rest, seconds=1 / 3).ground_force, rig.character.roles["foot"]
    near(force[:, feet] / (GRAVITY * rig.character.body_mass.sum()), 0.5, 0.025, "share of weight")
    near(force.sum(-1), force[:, feet].sum(-1), 1e-3, "force on the other bodies")


def a_fallen_character_has_room_for_its_contacts(rig: Rig) -> None:
    start = at_rest(rig.character, WORLDS, 0.2)
    quarter_turns = torch.tensor([[0, 1.0, 0], [0, -1, 0], [1, 0, 0], [-1, 0, 0]]) * torch.pi / 2
    start.root_quat.copy_(rotations.from_rotation_vector(quarter_turns))
    rig.put(start)
    state = rig.hold(rig.rest, seconds=1)
    expect(~state.broken, "no world breaks")
    expect((state.ground_force > 0).sum(-1) >= 3, "several bodies touch the ground")


def limbs_collide_with_each_other(rig: Rig) -> None:
    left, right = (rig.character.joint_names.index(f"{s}_hip_x") for s in ("left", "right"))
    targets = rig.rest.clone()
    targets[:, left], targets[:, right] = -0.2, 0.2  # would cross the legs
    start = at_rest(rig.character, WORLDS, 10)
    start.root_quat.copy_(rotations.from_rotation_vector(torch.tensor([1.0, 0, 0])))
    rig.put(start)
    state = rig.hold(targets, seconds=2 / 3)
    angles = state.coordinates.joint_pos
    expect(angles[:, right] - angles[:, left] < 0.25, "the legs stop each other")
    expect(state.ground_force == 0, "self-contact is not taken for the ground")


def joints_stop_at_their_limits(rig: Rig) -> None:
    for limit, beyond in zip(rig.character.joint_range[1], (-0.02, 0.02)):
        start = at_rest(rig.character, WORLDS, 10)
        start.joint_pos[:, 1] = limit - 5 * beyond
        rig.put(start)
        state = rig.hold(start.joint_pos + torch.tensor([0, 10 * beyond]), seconds=0.2)
        near(state.coordinates.joint_pos[:, 1], limit, 0.02, "the angle at the limit")


def torque_limits_hold_under_wild_targets(rig: Rig) -> None:
    rig.put(at_rest(rig.character, WORLDS, 20))
    states = [rig.step(torch.randn(rig.rest.shape)) for _ in range(rig.engine.settings.control_hz)]
    torque = torch.stack([state.joint_torque for state in states]).abs()
    expect(~states[-1].broken, "no world breaks")
    share = (torque > 1.05 * rig.character.torque_limit).float().mean()
    expect(share < 0.02, f"under 2% of joint-steps pass the limit, not {share:.1%}")


def a_saturated_drive_accelerates_its_load_at_the_limit(rig: Rig) -> None:
    """Compare the joint's motion with that in plain MuJoCo when the limit torque is applied."""
    rig.put(at_rest(rig.character, WORLDS, 10))
    state = rig.step(rig.rest + torch.tensor([0.0, 50.0]))
    model = compile_model(rig.character.source)
    model.opt.timestep = 1 / rig.engine.settings.physics_hz
    model.dof_damping[-2], model.jnt_stiffness[-2], model.qpos_spring[-2] = 5, 100, model.qpos0[-2]
    data = mujoco.MjData(model)
    data.qfrc_applied[-1] = 30
    mujoco.mj_step(model, data, rig.engine.settings.substeps)
    near(state.coordinates.joint_vel[:, 1] / data.qvel[-1], 1, 0.1, "share of the true speed")
    near(state.joint_torque[..., 1].mean(), 30, 3, "reported torque")


def state_stays_at_fixed_addresses(rig: Rig) -> None:
    addresses = [tensor.data_ptr() for tensor in rig.engine.state.tensors()]
    rig.put(random_coordinates(rig.character, WORLDS))
    rig.step(rig.rest)
    expect([t.data_ptr() for t in rig.engine.state.tensors()] == addresses, "no tensor moves")


def set_state_heals_nan_and_leaves_other_worlds_bit_for_bit(rig: Rig) -> None:
    poisoned, standing = (at_rest(rig.character, WORLDS, 0.88) for _ in range(2))
    poisoned.joint_vel[1] = torch.nan
    rig.put(poisoned)
    before = rig.step(rig.rest, times=2)
    expect(before.broken == (torch.arange(WORLDS) == 1), "only the world with NaN is broken")
    after = rig.put(standing, only=1)
    for old, new in zip(before.tensors(), after.tensors()):
        expect(torch.equal(old[[0, 2, 3]], new[[0, 2, 3]]), "the other worlds are untouched")
    cleared = (after.broken, after.ground_force[1], after.joint_torque[1])
    expect(not any(tensor.any() for tensor in cleared), "the last step is forgotten")
    healed = rig.step(rig.rest, times=2)
    expect(~healed.broken, "no world is broken")
    again, first = healed.coordinates.pack()[1], before.coordinates.pack()[0]
    near(again, first, 2e-3, "the healed world, against another from the same start")

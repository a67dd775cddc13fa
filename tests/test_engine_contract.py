"""What every engine must do. A new engine's module is picked up without being named here."""

import mujoco
import pytest
import torch
from helpers import ENGINES, at_rest, lopsided, make_engine, random_coordinates
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses, centre_of_mass
from amp_isaac.state import Coordinates, State
from amp_isaac.world.scene import CONTROL_PERIOD

ENVS = 4
pytestmark = pytest.mark.parametrize("name", ENGINES)


def tensors(state):
    return [*state.coordinates.tensors(), *list(vars(state).values())[1:]]


def seen(engine):
    """A copy of the state, on the CPU."""
    copies = [tensor.cpu().clone() for tensor in tensors(engine.state)]
    return State(Coordinates(*copies[:6]), *copies[6:])


def put(engine, coordinates, mask=None):
    device = engine.settings.device
    mask = torch.ones(ENVS, dtype=torch.bool) if mask is None else torch.tensor(mask)
    engine.set_state(mask.to(device), coordinates.map(lambda x: x.to(device)))
    return seen(engine)


def step(engine, targets, times=1):
    for _ in range(times):
        engine.step(targets.to(engine.settings.device))
    return seen(engine)


def assert_poses_match(character, state):
    c = state.coordinates
    pos, quat = body_poses(character, c.root_pos, c.root_quat, c.joint_pos)
    assert_close(state.body_pos, pos, atol=1e-4, rtol=0)
    assert rotations.difference(state.body_quat, quat).norm(dim=-1).max() < 1e-4


@pytest.mark.parametrize("body", ["humanoid", "lopsided"])
def test_body_poses_equal_the_shared_kinematics(name, body, humanoid):
    character = humanoid if body == "humanoid" else lopsided()
    engine, start = make_engine(character, name), random_coordinates(character, ENVS)
    state = put(engine, start)
    assert_close(state.coordinates.pack(), start.pack(), atol=1e-5, rtol=1e-5)
    assert_poses_match(character, state)
    state = step(engine, random_coordinates(character, ENVS).joint_pos)
    assert (state.coordinates.joint_pos - start.joint_pos).abs().max() > 0.02
    assert_poses_match(character, state)


def test_root_velocities_are_those_of_its_origin_in_the_world_frame(name):
    character = lopsided()
    engine, start = (
        make_engine(character, name, physics_hz=480),
        random_coordinates(character, ENVS),
    )
    start.root_ang_vel.copy_(torch.tensor([2.0, -3.0, 1.5]))
    start.joint_vel.zero_()
    a, b = put(engine, start).coordinates, step(engine, start.joint_pos).coordinates
    moved = (b.root_pos - a.root_pos) / CONTROL_PERIOD
    turned = rotations.difference(a.root_quat, b.root_quat) / CONTROL_PERIOD
    assert_close(moved, (a.root_vel + b.root_vel) / 2, atol=0.03, rtol=0)
    assert_close(turned, (a.root_ang_vel + b.root_ang_vel) / 2, atol=0.03, rtol=0)


def test_a_free_character_falls_at_g(name, humanoid):
    engine, targets = make_engine(humanoid, name), torch.zeros(ENVS, 28)
    states = [put(engine, at_rest(humanoid, ENVS, 5)), step(engine, targets), step(engine, targets)]
    z0, z1, z2 = (centre_of_mass(humanoid, s.body_pos, s.body_quat)[:, 2] for s in states)
    assert_close(
        (z2 - 2 * z1 + z0) / CONTROL_PERIOD**2, torch.full((ENVS,), -9.81), atol=0.02, rtol=0
    )
    assert not states[-1].ground_force.any()


def test_set_state_heals_nan_and_leaves_the_other_worlds_bit_for_bit(name, humanoid):
    engine, targets = make_engine(humanoid, name), torch.zeros(ENVS, 28)
    poisoned, standing = at_rest(humanoid, ENVS, 0.88), at_rest(humanoid, ENVS, 0.88)
    poisoned.joint_vel[1] = torch.nan
    put(engine, poisoned)
    before = step(engine, targets, times=2)
    assert before.broken.tolist() == [False, True, False, False]

    after = put(engine, standing, [False, True, False, False])
    for old, new in zip(tensors(before), tensors(after)):
        assert torch.equal(old[[0, 2, 3]], new[[0, 2, 3]])
    assert not after.broken.any()
    assert not after.ground_force[1].any()
    assert not after.joint_torque[1].any()

    # The healed world now does what its neighbours did from the same start.
    healed = step(engine, targets, times=2)
    assert not healed.broken.any()
    assert_close(healed.coordinates.pack()[1], before.coordinates.pack()[0], atol=2e-3, rtol=0)


def test_the_ground_carries_the_weight_on_the_feet(name, humanoid):
    engine = make_engine(humanoid, name)
    put(engine, at_rest(humanoid, ENVS, 0.882))
    force = step(engine, torch.zeros(ENVS, 28), times=10).ground_force
    weight = 9.81 * humanoid.body_mass.sum()
    assert_close(force[:, humanoid.roles["foot"]], (weight / 2).expand(ENVS, 2), atol=0, rtol=0.05)
    assert_close(force.sum(-1), force[:, humanoid.roles["foot"]].sum(-1))


def test_a_fallen_character_has_room_for_its_contacts(name, humanoid):
    engine, start = make_engine(humanoid, name), at_rest(humanoid, ENVS, 0.2)
    quarter_turns = torch.tensor([[0, 1.0, 0], [0, -1, 0], [1, 0, 0], [-1, 0, 0]]) * torch.pi / 2
    start.root_quat.copy_(rotations.from_rotation_vector(quarter_turns))
    put(engine, start)
    state = step(engine, torch.zeros(ENVS, 28), times=30)
    assert not state.broken.any()
    assert ((state.ground_force > 0).sum(-1) >= 3).all()


def test_limbs_collide_with_each_other(name, humanoid):
    engine, targets = make_engine(humanoid, name), torch.zeros(ENVS, 28)
    left, right = (humanoid.joint_names.index(f"{side}_hip_x") for side in ("left", "right"))
    targets[:, left], targets[:, right] = -0.2, 0.2  # would cross the legs
    put(engine, at_rest(humanoid, ENVS, 10))
    state = step(engine, targets, times=20)
    assert (
        state.coordinates.joint_pos[:, right] - state.coordinates.joint_pos[:, left] < 0.25
    ).all()
    assert not state.ground_force.any()


def test_torque_limits_hold_under_wild_targets(name, humanoid):
    engine, ratios = make_engine(humanoid, name), []
    put(engine, at_rest(humanoid, ENVS, 20))
    for _ in range(30):
        state = step(engine, torch.randn(ENVS, 28))
        ratios.append(state.joint_torque.abs() / humanoid.torque_limit)
    assert not state.broken.any()
    assert (torch.stack(ratios) > 1.05).float().mean() < 0.02


def test_a_saturated_drive_accelerates_its_load_at_the_limit(name):
    """Judged from the motion, not from the torque that the engine reports."""
    character = lopsided()
    engine, start = make_engine(character, name, physics_hz=3840), at_rest(character, ENVS, 10)
    start.joint_pos.copy_(character.joint_rest)
    put(engine, start)
    state = step(engine, character.joint_rest + torch.tensor([0.0, 50.0]).expand(ENVS, 2))

    model = mujoco.MjModel.from_xml_string(character.source.mjcf)
    model.opt.timestep = 1 / 3840
    data = mujoco.MjData(model)
    data.qfrc_applied[-1] = 30
    model.dof_damping[-2], model.jnt_stiffness[-2] = 10, 100
    model.qpos_spring[-2] = model.qpos0[-2]
    mujoco.mj_step(model, data, 128)
    speed = state.coordinates.joint_vel[:, 1]
    assert_close(speed, torch.full((ENVS,), float(data.qvel[-1])), atol=0, rtol=0.1)
    assert speed.min() > 10  # well past limit / damping, where a naive clamp would hold it
    assert_close(state.joint_torque[..., 1].mean(), torch.tensor(30.0), atol=0, rtol=0.1)


def test_state_stays_at_fixed_addresses(name, humanoid):
    engine = make_engine(humanoid, name)
    addresses = [tensor.data_ptr() for tensor in tensors(engine.state)]
    put(engine, random_coordinates(humanoid, ENVS))
    step(engine, torch.zeros(ENVS, 28))
    assert [tensor.data_ptr() for tensor in tensors(engine.state)] == addresses
    engine.close()

"""Clips as functions of time, and the library that draws windows from them."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, sway_clip
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.errors import ClipError
from amp_isaac.mocap.repair import steps as repair
from amp_isaac.mocap.retarget.hinges import stacked_angles
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.library import MotionLibrary
from amp_isaac.state import Coordinates


def test_velocities_are_the_derivatives_of_the_motion(humanoid):
    times = torch.tensor([0.3, 1.0, 1.57])
    c, slope = sway_clip(humanoid, 120.0).sample(times), math.pi * torch.cos(math.pi * times)
    assert_close(
        c.root_vel[:, :2], torch.stack([0.5 + 0 * slope, 0.05 * slope], -1), atol=1e-3, rtol=0
    )
    assert_close(
        c.root_ang_vel, slope[:, None] * torch.tensor([0.03, 0.05, 0.2]), atol=2e-3, rtol=0
    )
    assert_close(c.joint_vel[:, 0], 0.08 * slope, atol=1e-3, rtol=0)


def test_velocities_are_whole_at_both_ends_of_a_clip(humanoid):
    c = sway_clip(humanoid).sample(torch.tensor([0.0, 2.0]))
    assert_close(c.root_vel[:, 0], torch.tensor([0.5, 0.5]))


def test_a_loop_travels_on(humanoid):
    times = torch.tensor([-0.4, 0.0, 1.99, 2.0, 7.3])
    looped = sway_clip(humanoid, loop=True).sample(times)
    long = sway_clip(humanoid, seconds=12).sample(times + 2)
    long.root_pos[:, 0] -= 1
    assert_close(looped.pack(), long.pack(), atol=1e-4, rtol=0)


def test_a_turning_loop_goes_round_its_circle():
    def on_circle(t):
        return torch.stack([t.sin(), 1 - t.cos(), 1 + 0 * t], -1), rotations.from_yaw(t)

    clip = Clip("turn", 60.0, True, *on_circle(torch.arange(61) / 60), torch.zeros(61, 1))
    times = torch.tensor([-0.5, 0.995, 1.0, 4.25, 9.5])
    c, (pos, quat) = clip.sample(times), on_circle(times)
    assert_close(c.root_pos, pos, atol=1e-3, rtol=0)
    assert rotations.difference(c.root_quat, quat).abs().max() < 1e-3
    assert_close(c.root_ang_vel[:, 2], torch.ones(5), atol=1e-3, rtol=0)


def test_clips_are_drawn_by_weight_in_complete_windows(humanoid):
    short = replace(sway_clip(humanoid, seconds=0.2, speed=1), weight=3)
    library = MotionLibrary([short, sway_clip(humanoid, speed=2)], 4, 30, CPU)
    rows = library.sample_windows(20000)
    speed = Coordinates.unpack(library.states[rows]).root_vel[..., 0].round()
    assert (speed == speed[:, :1]).all()
    assert (speed == 1).float().mean() == pytest.approx(0.75, abs=0.01)
    times = library.times[rows]
    assert_close(times.diff(), torch.full((20000, 3), 1 / 30, dtype=torch.float64))
    assert (times[speed == 1].min(), times[speed == 1].max()) == pytest.approx((0, 0.2))


def test_a_clip_shorter_than_the_window_is_refused(humanoid):
    with pytest.raises(ClipError, match="too short for a window of 8"):
        MotionLibrary([sway_clip(humanoid, seconds=0.2)], 8, 30, CPU)


def test_grounding_puts_the_collision_shapes_on_the_ground(humanoid):
    clip = sway_clip(humanoid)
    clip.root_pos[:, 2] += 0.3
    clip = repair.put_on_ground(clip, humanoid)
    poses = body_poses(humanoid, clip.root_pos, clip.root_quat, clip.joint_pos)
    assert ball_bottoms(humanoid, *poses)[..., 2].amin(-1).median().abs() < 0.005


AXES = np.eye(3)[[0, 2, 1]]
LIMITS = np.radians([[-20, 160], [-88, 88], [-160, 160]])


def test_hinge_angles_are_recovered_anywhere_in_range():
    angles = np.linspace(LIMITS[:, 0], LIMITS[:, 1], 50) * 0.99
    assert_close(stacked_angles(Rotation.from_euler("XZY", angles), AXES, LIMITS, 30), angles)


def test_a_full_arm_circle_unwinds_without_a_jump():
    circle = np.linspace(0, -2 * np.pi, 121)[:, None] * [0, 0, 1]
    angles = stacked_angles(Rotation.from_euler("XZY", circle), AXES, LIMITS, 60)
    assert np.abs(np.diff(angles, axis=0)).max() * 60 <= 40.01
    assert_close(angles[:40], circle[:40])
    assert_close(angles[-40:], circle[-40:] + np.array([0, 0, 2 * np.pi]))

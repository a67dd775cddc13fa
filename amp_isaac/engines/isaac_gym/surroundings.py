"""Builds the ground, the terrain and the props in Isaac Gym."""

from __future__ import annotations

import itertools
import math

import numpy as np
from isaacgym import gymapi

from amp_isaac.world.props import Ball
from amp_isaac.world.scene import Scene
from amp_isaac.world.terrain import FLOOR

MAX_SPIN = 100.0  # rad/s
_SPACING = 3.0  # metres. Worlds never collide, but PhysX pays for each pair that overlaps.
_WORLDS_IN_A_LANE = 64  # of terrain, which is repeated side by side
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
# The top and the sides of a box, anticlockwise as seen from outside.
_FACES = np.array([[1, 5, 7, 3], [0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6]])


def ground_friction(scene: Scene, own_frictions: list[list[float]]) -> float:
    """Choose the ground's friction: the least that any shape should have against it.

    PhysX takes the mean of two shapes' frictions, so with more, some shape would need a negative
    one. `own_frictions` are those of the model's shapes, by body.
    """
    character = scene.randomisation.friction or itertools.chain(*own_frictions)
    return min([*character, *(ball.friction for ball in scene.props)])


def shape_friction(wanted: float, ground: float) -> float:
    """Return the friction that a shape needs for its mean with the ground's to be `wanted`."""
    return max(0.0, 2 * wanted - ground)


def world_origins(scene: Scene, count: int) -> np.ndarray:
    """Return where each world's origin is in the sim [count, 3]: on a grid, or in terrain lanes."""
    number = np.arange(count)
    if scene.terrain:
        pitch = scene.terrain.width + 2 * _SPACING
        return np.outer(number // _WORLDS_IN_A_LANE, [0, pitch, 0])
    columns = math.ceil(math.sqrt(count))
    return _SPACING * np.stack([number % columns, number // columns, 0 * number], -1)


def add_ground(
    gym: gymapi.Gym, sim: gymapi.Sim, scene: Scene, friction: float, origins: np.ndarray
) -> None:
    """Add the ground plane, and one triangle mesh with any terrain at each of the `origins`."""
    plane = gymapi.PlaneParams()
    plane.normal, plane.distance = gymapi.Vec3(0.0, 0.0, 1.0), -FLOOR if scene.terrain else 0.0
    plane.static_friction = plane.dynamic_friction = friction
    plane.restitution = 0.0
    gym.add_ground(sim, plane)
    if scene.terrain:
        centres, halves = scene.terrain.boxes().numpy().transpose(1, 0, 2)[:, :, None]
        lanes = np.unique(origins, axis=0)[:, None, None]
        vertices = np.concatenate(lanes + centres + halves * _CORNERS).astype(np.float32)
        firsts = len(_CORNERS) * np.arange(len(vertices))[:, None, None]
        triangles = (firsts + _FACES[:, [0, 1, 2, 0, 2, 3]]).astype(np.uint32)
        mesh = gymapi.TriangleMeshParams()
        mesh.nb_vertices, mesh.nb_triangles = vertices.size // 3, triangles.size // 3
        mesh.static_friction = mesh.dynamic_friction = friction
        mesh.restitution = 0.0
        gym.add_triangle_mesh(sim, vertices.ravel(), triangles.ravel(), mesh)


def ball_asset(gym: gymapi.Gym, sim: gymapi.Sim, ball: Ball) -> gymapi.Asset:
    """Create a sphere with the ball's radius, mass and damping."""
    options = gymapi.AssetOptions()
    options.density = ball.mass / (4 / 3 * math.pi * ball.radius**3)
    options.linear_damping = options.angular_damping = ball.damping
    options.max_angular_velocity = MAX_SPIN
    return gym.create_sphere(sim, ball.radius, options)

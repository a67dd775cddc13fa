"""Builds the Isaac Gym simulation, in its required order: sim, ground, asset, actors, prepare."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch
from isaacgym import gymapi

from amp_isaac.character.model import compile_model
from amp_isaac.engines.base import EngineSettings
from amp_isaac.engines.isaac_gym import asset as mjcf
from amp_isaac.engines.isaac_gym import surroundings
from amp_isaac.engines.isaac_gym.inertias import Inertias
from amp_isaac.errors import EngineError
from amp_isaac.world.props import COLOUR, Ball
from amp_isaac.world.scene import Scene

CONTACT_OFFSET = 0.02  # metres: shapes this close are in contact
_TGS_SOLVER = 1  # PhysX's temporal Gauss-Seidel solver


def succeed(result: object, call: str) -> None:
    """Raise an error if `call` failed, which Isaac Gym reports by returning False or None."""
    if not result:
        raise EngineError(f"Isaac Gym's {call} failed; its own message is above")


def sim_params(settings: EngineSettings) -> gymapi.SimParams:
    """Return the time step, gravity, pipeline and PhysX solver settings."""
    params = gymapi.SimParams()
    params.dt, params.substeps = 1 / settings.physics_hz, 1
    params.up_axis, params.gravity = gymapi.UP_AXIS_Z, gymapi.Vec3(0.0, 0.0, -9.81)
    params.use_gpu_pipeline = params.physx.use_gpu = settings.device.type == "cuda"
    physx = params.physx
    physx.num_threads = settings.threads
    physx.solver_type = _TGS_SOLVER
    physx.num_position_iterations, physx.num_velocity_iterations = 4, 0
    physx.contact_offset, physx.rest_offset = CONTACT_OFFSET, 0.0
    physx.bounce_threshold_velocity, physx.max_depenetration_velocity = 0.2, 10.0
    physx.contact_collection = gymapi.CC_LAST_SUBSTEP
    # Room for every character to lie on the ground at once.
    physx.max_gpu_contact_pairs = max(2**20, 2048 * settings.num_envs)
    physx.default_buffer_size_multiplier = 5.0
    return params


class Simulation:
    """An Isaac Gym sim with one env per world. An env holds the character's actor, then the props'.

    Attributes:
        dof_of_joint: Isaac Gym's index for each of the character's joints.
        link_of_body: Isaac Gym's index for each of the character's bodies.
        origins: Where each world's origin is in the sim's frame: [envs, 3].
        worlds: The physics of each world.
    """

    def __init__(self, scene: Scene, settings: EngineSettings) -> None:
        character, self._scene = scene.character, scene
        self._character, self._graphics = character, settings.graphics
        model = compile_model(character.source)
        text, self._filters = mjcf.write_mjcf(character, model), mjcf.collision_filters(model)
        self._own_frictions = mjcf.frictions(model)
        self._ground_friction = surroundings.ground_friction(scene, self._own_frictions)

        self.gym: gymapi.Gym = gymapi.acquire_gym()
        index = settings.device.index or 0
        graphics = index if settings.graphics else -1
        self.sim = self.gym.create_sim(index, graphics, gymapi.SIM_PHYSX, sim_params(settings))
        succeed(self.sim is not None, "create_sim")
        grid = surroundings.world_origins(scene, settings.num_envs)
        surroundings.add_ground(self.gym, self.sim, scene, self._ground_friction, grid)
        asset = self._load_asset(text)
        balls = [surroundings.ball_asset(self.gym, self.sim, ball) for ball in scene.props]

        # Isaac Gym's order of joints and bodies is not the file's, so they are bound by name.
        dofs, links = (
            self.gym.get_asset_dof_names(asset),
            self.gym.get_asset_rigid_body_names(asset),
        )
        missing = {*character.joint_names} - {*dofs} | {*character.body_names} - {*links}
        if missing or len(dofs) != len(character.joint_names):
            raise EngineError(
                f"Isaac Gym changed the character's joints or bodies: {sorted(missing)}"
            )
        self.dof_of_joint = [dofs.index(name) for name in character.joint_names]
        self.link_of_body = [links.index(name) for name in character.body_names]

        columns = math.ceil(math.sqrt(settings.num_envs))
        self.origins = torch.tensor(grid, dtype=torch.float32, device=settings.device)
        drives, self.envs = self._drive_properties(asset, model), []
        self.worlds = worlds = scene.variation(settings.num_envs)
        inertias = Inertias(character, model, worlds, self.link_of_body)
        frictions, gains = worlds.friction.tolist(), worlds.gain.numpy()
        for index, (origin, friction, gain) in enumerate(zip(grid, frictions, gains)):
            # An env has no size, so that its frame is the sim's. We spread the actors ourselves.
            zero, own = gymapi.Vec3(0.0, 0.0, 0.0), drives.copy()
            env = self.gym.create_env(self.sim, zero, zero, columns)
            self.envs.append(env)
            own["stiffness"][self.dof_of_joint] *= gain
            own["damping"][self.dof_of_joint] *= gain
            actor = self._add_actor(index, origin, asset, own, friction, model)
            if inertias.need_setting:
                bodies = self.gym.get_actor_rigid_body_properties(env, actor)
                inertias.write(bodies, index)
                changed = self.gym.set_actor_rigid_body_properties(env, actor, bodies, False)
                succeed(changed, "set_actor_rigid_body_properties")
            if not index:
                inertias.check(self.gym.get_actor_rigid_body_properties(env, actor), index)
            for place, (ball, shape) in enumerate(zip(scene.props, balls)):
                self._add_ball(index, origin + np.array([2 + place, 0, 1]), ball, shape)
        succeed(self.gym.prepare_sim(self.sim), "prepare_sim")

    def _load_asset(self, text: str) -> gymapi.Asset:
        options = gymapi.AssetOptions()
        options.angular_damping, options.linear_damping = 0.01, 0.0
        options.max_angular_velocity = surroundings.MAX_SPIN
        options.collapse_fixed_joints = False  # a welded hand is still one of our bodies
        options.use_physx_armature = options.enable_gyroscopic_forces = True
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "character.xml").write_text(text, encoding="utf-8")
            asset = self.gym.load_asset(self.sim, folder, "character.xml", options)
        succeed(asset is not None, "load_asset")
        return asset

    def _drive_properties(self, asset: gymapi.Asset, model: mujoco.MjModel) -> Any:
        """Return the PD gains, limits and armature of every joint, in Isaac Gym's order."""
        character, properties = self._character, self.gym.get_asset_dof_properties(asset)
        # Isaac Gym's angles are zero where the model is drawn.
        limits = (character.joint_range - character.joint_rest[:, None]).numpy()
        values = {
            "driveMode": int(gymapi.DOF_MODE_POS),
            "stiffness": character.stiffness.numpy(),
            "damping": character.damping.numpy(),
            "effort": character.torque_limit.numpy(),
            "armature": model.dof_armature[6:],
            "friction": 0.0,
            "velocity": surroundings.MAX_SPIN,
            "hasLimits": np.isfinite(limits[:, 0]),
            "lower": np.nan_to_num(limits[:, 0]),
            "upper": np.nan_to_num(limits[:, 1]),
        }
        for field, value in values.items():
            properties[field][self.dof_of_joint] = value
        return properties

    def _add_actor(
        self,
        index: int,
        origin: np.ndarray,
        asset: gymapi.Asset,
        drives: Any,
        friction: float,
        model: mujoco.MjModel,
    ) -> int:
        """Add the character to the env `index`. `friction` applies only if it is randomised."""
        gym, env, pose = self.gym, self.envs[index], gymapi.Transform()
        pose.p = gymapi.Vec3(float(origin[0]), float(origin[1]), float(model.qpos0[2]))
        # Its own collision group keeps the others out, and filter 0 turns self-collision on.
        actor: int = gym.create_actor(env, asset, pose, "character", index, 0, 0)
        succeed(gym.set_actor_dof_properties(env, actor, drives), "set_actor_dof_properties")
        succeed(gym.enable_actor_dof_force_sensors(env, actor), "enable_actor_dof_force_sensors")

        shapes = gym.get_actor_rigid_shape_properties(env, actor)
        spans = gym.get_actor_rigid_body_shape_indices(env, actor)
        for body, link in enumerate(self.link_of_body):
            start, count, own = spans[link].start, spans[link].count, self._own_frictions[body]
            if count != len(own):
                name = self._character.body_names[body]
                raise EngineError(f"Isaac Gym loaded {name} with {count} shapes, not {len(own)}")
            for shape, own_friction in zip(shapes[start : start + count], own):
                wanted = friction if self._scene.randomisation.friction else own_friction
                shape.filter, shape.restitution = self._filters[body], 0.0
                shape.friction = surroundings.shape_friction(wanted, self._ground_friction)
            if self._graphics:
                tint = gymapi.Vec3(*mjcf.colour(model, body))
                gym.set_rigid_body_color(env, actor, link, gymapi.MESH_VISUAL, tint)
        succeed(
            gym.set_actor_rigid_shape_properties(env, actor, shapes),
            "set_actor_rigid_shape_properties",
        )
        return actor

    def _add_ball(self, index: int, place: np.ndarray, ball: Ball, asset: gymapi.Asset) -> None:
        gym, env, pose = self.gym, self.envs[index], gymapi.Transform()
        pose.p = gymapi.Vec3(*place.tolist())
        actor = gym.create_actor(env, asset, pose, "ball", index, 0, 0)
        (shape,) = shapes = gym.get_actor_rigid_shape_properties(env, actor)
        shape.friction = surroundings.shape_friction(ball.friction, self._ground_friction)
        shape.restitution = 0.0
        succeed(gym.set_actor_rigid_shape_properties(env, actor, shapes), "shape setter")
        if self._graphics:
            gym.set_rigid_body_color(env, actor, 0, gymapi.MESH_VISUAL, gymapi.Vec3(*COLOUR))

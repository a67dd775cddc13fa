"""Steps Isaac Gym, and converts between its conventions and ours.

A row of its root and body tensors holds a position, an xyzw quaternion, the velocity of the centre
of mass and the angular velocity. All are in the frame of the whole sim, not of one env.
"""

from __future__ import annotations

import torch
from isaacgym import gymapi, gymtorch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.kinematics import ball_bottoms, body_poses
from amp_isaac.engines.base import Engine, EngineSettings
from amp_isaac.engines.isaac_gym.motors import MotorCurves
from amp_isaac.engines.isaac_gym.simulation import CONTACT_OFFSET, Simulation, succeed
from amp_isaac.state import Coordinates, State
from amp_isaac.world.props import POSITION, ROTATION
from amp_isaac.world.scene import Scene

_TOUCHING = 0.002  # metres above the ground
_LEAST_FORCE = 1.0  # newtons, for a body that touches terrain


class IsaacGymEngine(Engine):
    """The engine that runs on Isaac Gym's PhysX, through the tensor API."""

    devices = ("cuda", "cpu")
    default_num_envs = 4096
    least_physics_hz = 120
    one_per_process = True
    needs_display = True

    def __init__(self, scene: Scene, settings: EngineSettings) -> None:
        super().__init__(scene, settings)
        envs, device = settings.num_envs, settings.device
        self._character = character = scene.character.to(device)
        self.simulation = simulation = Simulation(scene, settings)
        self._terrain = scene.terrain and scene.terrain.to(device)
        gym, sim = simulation.gym, simulation.sim
        self._dof_of_joint = torch.tensor(simulation.dof_of_joint, device=device)
        self._joint_of_dof = self._dof_of_joint.argsort()
        self._link_of_body = torch.tensor(simulation.link_of_body, device=device)
        self._root_centre = character.body_com[0] + simulation.worlds.centre_shift[:, 0].to(device)
        self._curves = None
        if scene.character.speed_limit.isfinite().any():
            self._curves = MotorCurves(scene, settings, self._joint_of_dof)

        def wrap(tensor: gymapi.Tensor, *shape: int) -> Tensor:
            wrapped: Tensor = gymtorch.wrap_tensor(tensor)
            return wrapped.view(envs, *shape)

        self._actors = wrap(gym.acquire_actor_root_state_tensor(sim), -1, 13)
        self._roots, self._props = self._actors[:, 0], self._actors[:, 1:]
        self._dofs = wrap(gym.acquire_dof_state_tensor(sim), -1, 2)
        self._links = wrap(gym.acquire_rigid_body_state_tensor(sim), -1, 13)
        self._contacts = wrap(gym.acquire_net_contact_force_tensor(sim), -1, 3)
        self._torques = wrap(gym.acquire_dof_force_tensor(sim), -1)
        # Isaac Gym reads what a setter is given as late as the next `simulate`, so we hold it.
        self._targets = torch.zeros_like(self._torques)
        self._reset_ids = self._character_ids = torch.zeros(0, dtype=torch.int32, device=device)
        self._queued = torch.zeros(envs, dtype=torch.bool, device=device)
        self._closed = False

        bodies, joints = len(character.body_names), len(character.joint_names)
        self.state = State.zeros(envs, bodies, joints, len(scene.props), settings.substeps, device)
        self._refresh()
        self._read_state()

    def step(self, joint_targets: Tensor) -> None:
        gym, sim = self.simulation.gym, self.simulation.sim
        self._send_resets()
        targets = self._to_dofs(joint_targets - self._character.joint_rest)
        for substep in range(self.settings.substeps):
            if self._curves:
                if substep:  # Before the first, the tensor is fresh and holds any resets.
                    gym.refresh_dof_state_tensor(sim)
                self._send_targets(self._curves.clip(targets, self._dofs))
            elif not substep:
                self._send_targets(targets)
            gym.simulate(sim)
            if self.settings.device.type == "cpu":
                gym.fetch_results(sim, True)
            gym.refresh_dof_force_tensor(sim)
            self.state.joint_torque[:, substep] = self._to_joints(self._torques)
        self._refresh()
        self._read_state()

    def bare_step(self) -> None:
        gym, sim = self.simulation.gym, self.simulation.sim
        self._send_resets()
        for _ in range(self.settings.substeps):
            gym.simulate(sim)
            gym.fetch_results(sim, True)
        self._refresh()  # a setter may follow

    def set_state(
        self, mask: Tensor, coordinates: Coordinates, props: Tensor | None = None
    ) -> None:
        """Update `state` now, and queue the reset for the next step.

        Each of Isaac Gym's setters may be called only once between two steps. Its body poses stay
        stale until it next simulates, so these come from our own forward kinematics.
        """
        c, state = coordinates, self.state
        poses = body_poses(self._character, c.root_pos, c.root_quat, c.joint_pos)
        olds = (*state.coordinates.tensors(), state.body_pos, state.body_quat)
        for old, new in zip(olds, (*c.tensors(), *poses)):
            old.copy_(torch.where(_rows(mask, old), new, old))
        if props is not None:
            state.props.copy_(torch.where(_rows(mask, props), props, state.props))
        for old in (state.ground_force, state.joint_torque, state.broken):
            old.masked_fill_(_rows(mask, old), 0)
        self._queued |= mask

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.simulation.gym.destroy_sim(self.simulation.sim)

    def _to_dofs(self, values: Tensor) -> Tensor:
        """Reorder [envs, joints] from the character's order to Isaac Gym's."""
        return values.index_select(1, self._joint_of_dof)

    def _to_joints(self, values: Tensor) -> Tensor:
        """Reorder [envs, joints] from Isaac Gym's order to the character's."""
        return values.index_select(1, self._dof_of_joint)

    def _swing(self, root_quat: Tensor, root_ang_vel: Tensor) -> Tensor:
        """Return the velocity of the root's centre of mass relative to its origin: [envs, 3]."""
        lever = rotations.rotate(root_quat, self._root_centre)
        return torch.cross(root_ang_vel, lever, dim=-1)

    def _refresh(self) -> None:
        gym, sim = self.simulation.gym, self.simulation.sim
        gym.refresh_actor_root_state_tensor(sim)
        gym.refresh_dof_state_tensor(sim)
        gym.refresh_rigid_body_state_tensor(sim)
        gym.refresh_net_contact_force_tensor(sim)

    def _read_state(self) -> None:
        """Convert Isaac Gym's refreshed tensors into `state`."""
        character, state, c = self._character, self.state, self.state.coordinates
        origins = self.simulation.origins
        c.root_pos.copy_(self._roots[:, :3] - origins)
        c.root_quat.copy_(self._roots[:, 3:7].roll(1, -1))
        c.root_ang_vel.copy_(self._roots[:, 10:])
        c.root_vel.copy_(self._roots[:, 7:10] - self._swing(c.root_quat, c.root_ang_vel))
        c.joint_pos.copy_(self._to_joints(self._dofs[..., 0]) + character.joint_rest)
        c.joint_vel.copy_(self._to_joints(self._dofs[..., 1]))
        state.props.copy_(self._props)
        state.props[..., POSITION] -= origins[:, None]
        state.props[..., ROTATION] = self._props[..., ROTATION].roll(1, -1)
        state.broken.copy_(~self.snapshot().isfinite().all(-1))

        links = self._links.index_select(1, self._link_of_body)
        state.body_quat.copy_(links[..., 3:7].roll(1, -1))
        to_origin = rotations.rotate(state.body_quat, character.links.body_origin)
        state.body_pos.copy_(links[..., :3] - origins[:, None] + to_origin)

        # A body's net contact force includes self-collision, so it counts as the ground's only
        # while the body is at the ground.
        heights = self._clearances(ball_bottoms(character, state.body_pos, state.body_quat))
        upward = self._contacts[..., 2].index_select(1, self._link_of_body).clamp(min=0)
        state.ground_force.copy_(upward * self._has_any(heights < CONTACT_OFFSET))
        if self._terrain:  # On a GPU, PhysX may report no force for a contact with a mesh.
            state.ground_force.clamp_(min=_LEAST_FORCE * self._has_any(heights < _TOUCHING))

    def _has_any(self, of_balls: Tensor) -> Tensor:
        """Return for which bodies [envs, bodies] any collision ball [envs, balls] is true."""
        counts = torch.zeros_like(self.state.ground_force)
        return counts.index_add_(1, self._character.ball_body, of_balls.float()) > 0

    def _clearances(self, points: Tensor) -> Tensor:
        """Return the height of each of `points` [..., 3] above the ground.

        Gaps in terrain are bridged, since a limb on a block's edge has its lowest point over a gap.
        """
        if self._terrain is None:
            return points[..., 2]
        return points[..., 2] - self._terrain.level(points)

    def _send_targets(self, targets: Tensor) -> None:
        gym, sim = self.simulation.gym, self.simulation.sim
        held = gymtorch.unwrap_tensor(self._targets.copy_(targets))
        succeed(gym.set_dof_position_target_tensor(sim, held), "set_dof_position_target_tensor")

    def _send_resets(self) -> None:
        """Send the queued resets to Isaac Gym.

        Its setters need their count, which is the only value that a step reads from the device.
        """
        worlds, each = self._queued.nonzero(), self._actors.shape[1]
        if not len(worlds):
            return
        actors = (worlds * each + torch.arange(each, device=worlds.device)).int()
        self._reset_ids, self._character_ids = actors.flatten(), actors[:, 0].contiguous()
        self._queued.zero_()
        # Whole tensors go to the setters, which read only the indexed actors' rows.
        c, gym, sim = self.state.coordinates, self.simulation.gym, self.simulation.sim
        self._roots[:, :3] = c.root_pos + self.simulation.origins
        self._roots[:, 3:7] = c.root_quat.roll(-1, -1)
        self._roots[:, 7:10] = c.root_vel + self._swing(c.root_quat, c.root_ang_vel)
        self._roots[:, 10:] = c.root_ang_vel
        self._dofs[..., 0] = self._to_dofs(c.joint_pos - self._character.joint_rest)
        self._dofs[..., 1] = self._to_dofs(c.joint_vel)
        self._props.copy_(self.state.props)
        self._props[..., POSITION] += self.simulation.origins[:, None]
        self._props[..., ROTATION] = self.state.props[..., ROTATION].roll(-1, -1)
        for setter, rows, ids in (
            (gym.set_actor_root_state_tensor_indexed, self._actors.view(-1, 13), self._reset_ids),
            (gym.set_dof_state_tensor_indexed, self._dofs.view(-1, 2), self._character_ids),
        ):
            given = gymtorch.unwrap_tensor(rows), gymtorch.unwrap_tensor(ids)
            succeed(setter(sim, *given, len(ids)), "state setter")


def _rows(mask: Tensor, like: Tensor) -> Tensor:
    """Reshape `mask` [envs] so that it broadcasts over the rows of `like`."""
    return mask.view(-1, *[1] * (like.dim() - 1))

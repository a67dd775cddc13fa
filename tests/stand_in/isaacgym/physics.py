"""The stand-in's dynamics: one MuJoCo model, stepped through each env's state in turn."""

from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from isaacgym import insist

DOF_PROPERTIES = np.dtype(
    [("hasLimits", "?"), ("lower", "f4"), ("upper", "f4"), ("driveMode", "i4")]
    + [
        (name, "f4")
        for name in ("velocity", "effort", "stiffness", "damping", "friction", "armature")
    ]
)
XYZW, WXYZ = [1, 2, 3, 0], [3, 0, 1, 2]


class Asset:
    """A loaded MJCF file, with its bodies, joints and shapes listed in Isaac Gym's order."""

    def __init__(self, path):
        self.xml = ElementTree.parse(path).getroot()
        self.model = model = mujoco.MjModel.from_xml_path(path)
        insist(model.body_jntnum.max() <= 1, "several hinges on one body load as a spherical joint")
        insist(not model.jnt_pos.any(), "the importer moves a link's frame to its joint")
        insist(not model.qpos0[7:].any(), "the importer ignores a joint's `ref`")
        insist(
            all(body.find("inertial") is not None for body in self.xml.iter("body")),
            "a link needs mass",
        )
        insist(
            not any("quat" in inertial.attrib for inertial in self.xml.iter("inertial")),
            "the importer ignores the axes of an inertia",
        )

        def depth_first(body):  # siblings by name, not in the file's order
            below = [b for b in range(2, model.nbody) if model.body_parentid[b] == body]
            below.sort(key=lambda b: model.body(b).name)
            return [body, *(b for child in below for b in depth_first(child))]

        self.bodies = np.array(depth_first(1))  # MuJoCo's index of each of Isaac Gym's bodies
        self.joints = np.array(
            [model.body_jntadr[b] for b in self.bodies[1:] if model.body_jntnum[b]]
        )
        self.shapes = [np.flatnonzero(model.geom_bodyid == body) for body in self.bodies]


class Worlds:
    """The state of every env. Tensors go in and out in Isaac Gym's order and conventions."""

    def __init__(self, sim, filters):
        asset, params, drives = (
            sim.envs[0].asset,
            sim.params,
            np.stack([e.drives for e in sim.envs]),
        )
        self.asset, self.period = asset, params.dt
        self.model = model = self._compile(sim, asset, filters)
        model.opt.timestep, model.opt.gravity = params.dt, list(params.gravity)
        self.data = mujoco.MjData(model)
        self.qadr, self.vadr = model.jnt_qposadr[asset.joints], model.jnt_dofadr[asset.joints]
        self.kp, self.kd, self.effort = (
            drives[name].astype(float) for name in ("stiffness", "damping", "effort")
        )
        # Nothing shows that a joint which was loaded without limits can be given any.
        model.jnt_limited[asset.joints] &= drives[0]["hasLimits"]
        model.jnt_range[asset.joints] = np.stack([drives[0]["lower"], drives[0]["upper"]], -1)
        # An implicit drive is an explicit one that acts on this much more inertia.
        self.drive_inertia = params.dt * (self.kd + params.dt * self.kp)
        self.armature = drives["armature"] + self.drive_inertia
        model.dof_armature[self.vadr] = self.armature[0]
        mujoco.mj_setConst(model, self.data)

        # Each actor's free joint.
        free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        self.free_q = model.jnt_qposadr[free, None] + np.arange(7)
        self.free_v = model.jnt_dofadr[free, None] + np.arange(6)
        self.link_centres = np.array([env.centres for env in sim.envs])
        self.centres = np.tile(model.body_ipos[model.jnt_bodyid[free]], (len(sim.envs), 1, 1))
        self.centres[:, 0] = self.link_centres[:, 0]
        # Each of these shortcuts assumes that the centres of mass stay where they were compiled.
        model.body_sameframe[:] = model.geom_sameframe[:] = 0
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        # In PhysX, a shape on the ground has the mean of their two frictions. MuJoCo takes the
        # larger, so here the shape has that mean and the ground has none.
        own = np.array([[s.friction for a in env.actors for s in a.shapes] for env in sim.envs])
        geoms = np.concatenate([np.flatnonzero(model.geom_bodyid == b) for b in self._all_bodies()])
        self.frictions = np.zeros((len(sim.envs), model.ngeom))
        self.frictions[:, geoms] = (own + sim.ground.static_friction) / 2
        self.masses = [env.masses for env in sim.envs]
        tensors = np.array([env.inertias for env in sim.envs])
        traces = np.trace(tensors, axis1=-2, axis2=-1)
        factors = traces / traces[0]
        insist(
            np.allclose(tensors, factors[..., None, None] * tensors[0], atol=1e-6),
            "the stand-in models inertias that differ between envs only by a factor",
        )
        self.moments = factors[..., None] * model.body_inertia[asset.bodies]

        count = len(sim.envs)
        self.qpos, self.qvel = np.tile(model.qpos0, (count, 1)), np.zeros((count, model.nv))
        self.qpos[:, self.free_q[:, :3]] = [[a.position for a in env.actors] for env in sim.envs]
        self.qacc, self.contacts = np.zeros_like(self.qvel), np.zeros((count, model.nbody, 3))
        self.targets, self.torques = np.zeros((2, count, len(asset.joints)))
        self.simulated_qpos = (
            self.qpos.copy()
        )  # body states come from this, so a reset leaves them stale

    @staticmethod
    def _compile(sim, asset, filters):
        """Build the MuJoCo model of one env, with PhysX's rule for self-collision.

        Only neighbouring links, and shapes that share a filter bit, do not collide.
        """
        root, model = ElementTree.fromstring(ElementTree.tostring(asset.xml)), asset.model
        world, add = root.find("worldbody"), ElementTree.SubElement
        for body, tensor in zip(asset.bodies, sim.envs[0].inertias):
            inertial = root.find(f".//body[@name='{model.body(body).name}']/inertial")
            del inertial.attrib["diaginertia"]
            entries = tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
            inertial.set("fullinertia", " ".join(map(str, entries)))
        add(world, "geom", type="plane", size="0 0 1", pos=f"0 0 {-sim.ground.distance}")
        for corners in sim.boxes:
            centre, half = (" ".join(map(str, x)) for x in (corners.mean(0), corners.std(0)))
            add(world, "geom", type="box", pos=centre, size=half)
        for actor in sim.envs[0].actors[1:]:
            ball, body = actor.asset, add(world, "body")
            add(body, "freejoint")
            add(body, "geom", size=str(ball.radius), density=str(ball.options.density))
        ElementTree.SubElement(
            ElementTree.SubElement(root, "option"), "flag", filterparent="disable"
        )
        contact = ElementTree.SubElement(root, "contact")
        masks = dict(zip(np.concatenate(asset.shapes), filters))
        for a, (body_a, shapes_a) in enumerate(zip(asset.bodies, asset.shapes)):
            for body_b, shapes_b in zip(asset.bodies[a + 1 :], asset.shapes[a + 1 :]):
                spared = all(masks[i] & masks[j] for i in shapes_a for j in shapes_b)
                if spared or model.body_parentid[body_b] == body_a:
                    names = {"body1": model.body(body_a).name, "body2": model.body(body_b).name}
                    ElementTree.SubElement(contact, "exclude", names)
        whole = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))
        for body, actor in enumerate(sim.envs[0].actors[1:], model.nbody):
            options, first = actor.asset.options, whole.body_dofadr[body]
            whole.dof_damping[first : first + 3] = options.linear_damping * whole.body_mass[body]
            whole.dof_damping[first + 3 : first + 6] = (
                options.angular_damping * whole.body_inertia[body]
            )
        return whole

    def simulate(self):
        model, data = self.model, self.data
        angle, speed = self.qpos[:, self.qadr], self.qvel[:, self.vadr]
        wanted = self.kp * (self.targets - angle - self.period * speed) - self.kd * speed
        forces = np.zeros_like(self.qvel)
        forces[:, self.vadr] = wanted.clip(-self.effort, self.effort)
        sound = (np.abs(np.concatenate([self.qpos, self.qvel, forces], -1)) < 1e6).all(-1)
        self.qpos[~sound] = self.qvel[~sound] = np.nan  # PhysX does not restart a world
        qpos, qvel, start, applied = data.qpos, data.qvel, data.qacc_warmstart, data.qfrc_applied
        qacc, external = data.qacc, data.cfrc_ext[:, 3:]
        for env in np.flatnonzero(sound):
            qpos[:], qvel[:], start[:], applied[:] = (
                self.qpos[env],
                self.qvel[env],
                self.qacc[env],
                forces[env],
            )
            model.geom_friction[:, 0] = self.frictions[env]
            model.body_mass[self.asset.bodies] = self.masses[env]
            model.body_ipos[self.asset.bodies] = self.link_centres[env]
            model.body_inertia[self.asset.bodies] = self.moments[env]
            model.dof_armature[self.vadr] = self.armature[env]
            mujoco.mj_step(model, data)
            mujoco.mj_rnePostConstraint(model, data)
            self.qpos[env], self.qvel[env], self.qacc[env], self.contacts[env] = (
                qpos,
                qvel,
                qacc,
                external,
            )
        self.torques = forces[:, self.vadr] - self.drive_inertia * self.qacc[:, self.vadr]
        self.simulated_qpos = self.qpos.copy()

    def root_states(self):
        qpos, qvel = (
            self.qpos[:, self.free_q].reshape(-1, 7),
            self.qvel[:, self.free_v].reshape(-1, 6),
        )
        turn = _rotation(qpos[:, 3:][:, XYZW])
        spin, lever = (
            turn.apply(qvel[:, 3:]),
            turn.apply(self.centres.reshape(-1, 3)),
        )
        at_centre = qvel[:, :3] + np.cross(spin, lever)
        return np.concatenate([qpos[:, :3], qpos[:, 3:][:, XYZW], at_centre, spin], -1)

    def set_root_states(self, actors, rows):
        rows, (envs, own) = rows.astype(float), np.divmod(actors, self.centres.shape[1])
        turn = _rotation(rows[:, 3:7])
        at_origin = rows[:, 7:10] - np.cross(rows[:, 10:], turn.apply(self.centres[envs, own]))
        self.qpos[envs[:, None], self.free_q[own]] = np.hstack([rows[:, :3], rows[:, 3:7][:, WXYZ]])
        self.qvel[envs[:, None], self.free_v[own]] = np.hstack(
            [at_origin, turn.inv().apply(rows[:, 10:])]
        )
        self.qacc[envs] = 0

    def dof_states(self):
        return np.stack([self.qpos[:, self.qadr], self.qvel[:, self.vadr]], -1)

    def set_dof_states(self, envs, rows):
        self.qpos[envs[:, None], self.qadr], self.qvel[envs[:, None], self.vadr] = (
            rows[..., 0],
            rows[..., 1],
        )

    def body_states(self):
        """Return each body's pose. Velocities are not modelled, so they are NaN."""
        pos, quat = (
            np.empty((len(self.qpos), self.model.nbody, 3)),
            np.empty((len(self.qpos), self.model.nbody, 4)),
        )
        for env, qpos in enumerate(self.simulated_qpos):
            self.data.qpos[:] = qpos
            mujoco.mj_kinematics(self.model, self.data)
            pos[env], quat[env] = self.data.xpos, self.data.xquat
        rows = np.concatenate([pos, quat[..., XYZW], np.full((*pos.shape[:2], 6), np.nan)], -1)
        return rows[:, self._all_bodies()]

    def contact_forces(self):
        """Return the net contact force on each body, self-collision included."""
        return self.contacts[:, self._all_bodies()]

    def _all_bodies(self):
        return [*self.asset.bodies, *range(self.asset.model.nbody, self.model.nbody)]

    def dof_forces(self):
        return self.torques


def _rotation(xyzw):
    return Rotation.from_quat(np.nan_to_num(xyzw, nan=1.0))

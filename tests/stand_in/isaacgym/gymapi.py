"""The calls that the adapter uses, with Isaac Gym's defaults and its rules on their order."""

import collections
import copy
import os
from dataclasses import astuple, dataclass, field
from types import SimpleNamespace

import numpy as np

from isaacgym import insist

SIM_PHYSX, UP_AXIS_Y, UP_AXIS_Z, DOF_MODE_POS, CC_LAST_SUBSTEP, MESH_VISUAL = 0, 0, 1, 1, 1, 2
KEY_SPACE, KEY_F, KEY_ESCAPE = "space", "f", "escape"
KEY_G, KEY_H, KEY_P, KEY_R = "g", "h", "p", "r"
KEY_UP, KEY_DOWN, KEY_LEFT, KEY_RIGHT, KEY_ENTER = "up", "down", "left", "right", "enter"
FRAME = [
    "query_viewer_has_closed",
    "query_viewer_action_events",
    "fetch_results",
    "step_graphics",
    "draw_viewer",
]


@dataclass
class Vec3:
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0

    def __iter__(self):
        return iter(astuple(self))


def _record(**defaults):
    """Make a class with these attributes and no others."""

    def __init__(self):
        for name, value in defaults.items():
            setattr(self, name, copy.deepcopy(value))

    return type("Record", (), {"__slots__": tuple(defaults), "__init__": __init__})


PhysXParams = _record(
    use_gpu=False,
    num_threads=4,
    solver_type=1,
    num_position_iterations=4,
    num_velocity_iterations=1,
    contact_offset=0.02,
    rest_offset=0.001,
    bounce_threshold_velocity=0.2,
    max_depenetration_velocity=100.0,
    contact_collection=2,
    max_gpu_contact_pairs=2**20,
    default_buffer_size_multiplier=2.0,
)
SimParams = _record(
    dt=1 / 60,
    substeps=2,
    up_axis=UP_AXIS_Y,
    gravity=Vec3(0, -9.8, 0),
    use_gpu_pipeline=False,
    physx=PhysXParams(),
)
PlaneParams = _record(
    normal=Vec3(0, 1, 0), distance=0.0, static_friction=1.0, dynamic_friction=1.0, restitution=0.0
)
TriangleMeshParams = _record(
    nb_vertices=0, nb_triangles=0, static_friction=1.0, dynamic_friction=1.0, restitution=0.0
)
AssetOptions = _record(
    density=1000.0,
    angular_damping=0.5,
    linear_damping=0.0,
    max_angular_velocity=64.0,
    collapse_fixed_joints=False,
    use_physx_armature=True,
    enable_gyroscopic_forces=True,
)
Transform = _record(p=Vec3())
Mat33 = _record(x=None, y=None, z=None)
CameraProperties = _record()
RigidShapeProperties = _record(filter=0, friction=1.0, restitution=0.0)


@dataclass
class Tensor:
    array: object = None
    read: object = None
    wrapped: bool = False


@dataclass
class Sim:
    compute_device: int
    graphics_device: int
    params: object
    stage: str = "created"  # then ground, asset, envs, prepared and destroyed
    envs: list = field(default_factory=list)
    buffers: dict = field(default_factory=dict)
    queued: dict = field(default_factory=dict)  # the setters called since the last `simulate`
    stale: set = field(default_factory=set)  # the buffers not refreshed since then
    fetched: bool = True
    ground: object = None
    boxes: object = ()
    worlds: object = None
    viewer: object = None


class Gym:
    def __init__(self):
        self.sim, self.calls = None, collections.Counter()
        # A test scripts the viewer: {frame number: a key, or "close"}.
        self.script = {}

    def __getattribute__(self, name):
        """Count the calls, and refuse any on a destroyed sim."""
        found = object.__getattribute__(self, name)
        if name in vars(Gym) and not name.startswith("_"):
            self.calls[name] += 1
            insist(self.sim is None or self.sim.stage != "destroyed", f"{name} after destroy_sim")
            if name in FRAME and self.sim.viewer:
                self.sim.viewer.calls.append(name)
        return found

    def _advance(self, after, stage):
        insist(self.sim.stage in after, f"out of order: {stage} after {self.sim.stage}")
        self.sim.stage = stage

    def create_sim(self, compute_device, graphics_device, type, params):
        insist(self.sim is None, "one sim per process")
        insist(
            params.up_axis == UP_AXIS_Z and params.gravity.z < 0 == params.gravity.y,
            "set z up and gravity",
        )
        insist(params.use_gpu_pipeline == params.physx.use_gpu, "the GPU needs both of its flags")
        insist(params.substeps == 1, "the stand-in does not model substeps")
        insist(graphics_device == -1 or os.environ.get("DISPLAY"), "headless is graphics device -1")
        os.write(1, b"Physics Engine: the stand-in\n")
        self.sim = Sim(compute_device, graphics_device, params)
        return self.sim

    def destroy_sim(self, sim):
        insist(sim.viewer is None or sim.viewer.destroyed, "destroy the viewer first")
        sim.stage = "destroyed"

    def add_ground(self, sim, params):
        self._advance(["created"], "ground")
        insist(tuple(params.normal) == (0, 0, 1), "the ground's normal is y unless it is set")
        sim.ground = params

    def add_triangle_mesh(self, sim, vertices, triangles, params):
        """Add terrain. The stand-in models only a mesh of boxes, each of 8 vertices."""
        self._advance(["ground"], "ground")
        insist((vertices.dtype, triangles.dtype) == (np.float32, np.uint32), "a mesh's types")
        sizes = (3 * params.nb_vertices,), (3 * params.nb_triangles,)
        insist((vertices.shape, triangles.shape) == sizes, "a mesh is flat, and counted")
        insist(params.static_friction == sim.ground.static_friction, "one friction is modelled")
        sim.boxes = vertices.reshape(-1, 8, 3).astype(float)
        a, b, c = vertices.reshape(-1, 3)[triangles.reshape(-1, 3).T]
        outward = a - sim.boxes.mean(1)[triangles[::3] // 8]
        insist(((np.cross(b - a, c - a) * outward).sum(-1) > 0).all(), "a triangle has one side")

    def create_sphere(self, sim, radius, options):
        self._advance(["ground", "asset"], "asset")
        return SimpleNamespace(radius=radius, options=options, shapes=[[0]])

    def load_asset(self, sim, rootpath, filename, options):
        from isaacgym import physics

        self._advance(["ground"], "asset")
        insist(options.angular_damping <= 0.01, "the default angular damping slows every limb")
        insist(options.max_angular_velocity > 64, "raise the cap on angular speed")
        return physics.Asset(os.path.join(rootpath, filename))

    def get_asset_dof_names(self, asset):
        return [asset.model.joint(joint).name for joint in asset.joints]

    def get_asset_rigid_body_names(self, asset):
        return [asset.model.body(body).name for body in asset.bodies]

    def get_asset_dof_properties(self, asset):
        """Return NaN for the drives, since what an importer leaves there cannot be relied on."""
        from isaacgym import physics

        properties = np.zeros(len(asset.joints), physics.DOF_PROPERTIES)
        for name in ("stiffness", "damping", "effort", "armature"):
            properties[name] = np.nan
        return properties

    def create_env(self, sim, lower, upper, per_row):
        self._advance(["asset", "envs"], "envs")
        insist(
            tuple(lower) == tuple(upper), "the stand-in does not model the frames of spaced envs"
        )
        sim.envs.append(SimpleNamespace(actors=[], drives=None, sensors=False))
        return sim.envs[-1]

    def create_actor(self, env, asset, pose, name, group=-1, filter=-1, segmentationId=0):
        self._advance(["envs"], "envs")
        insist(env is self.sim.envs[-1], "fill each env before making the next")
        insist(group == len(self.sim.envs) - 1, "the collision group is the env's index")
        insist(hasattr(asset, "radius") == bool(env.actors), "a character, then any balls")
        shapes = [RigidShapeProperties() for _ in range(sum(map(len, asset.shapes)))]
        for shape in shapes:
            shape.filter = 1 if filter else 0
        env.actors.append(SimpleNamespace(asset=asset, position=tuple(pose.p), shapes=shapes))
        if len(env.actors) == 1:
            env.asset, env.masses = asset, asset.model.body_mass[asset.bodies]
            env.centres = asset.model.body_ipos[asset.bodies]
            env.inertias = asset.model.body_inertia[asset.bodies, None] * np.eye(3)
        return len(env.actors) - 1

    def set_actor_dof_properties(self, env, actor, properties):
        insist((properties["driveMode"] == DOF_MODE_POS).all(), "set the drive mode")
        for name in ("stiffness", "damping", "effort", "armature"):
            insist(np.isfinite(properties[name]).all(), f"set {name} explicitly")
        env.drives = properties.copy()
        return True

    def enable_actor_dof_force_sensors(self, env, actor):
        env.sensors = True
        return True

    def get_actor_rigid_body_shape_indices(self, env, actor):
        counts = [len(shapes) for shapes in env.asset.shapes]
        return [SimpleNamespace(start=sum(counts[:i]), count=n) for i, n in enumerate(counts)]

    def get_actor_rigid_shape_properties(self, env, actor):
        return copy.deepcopy(env.actors[actor].shapes)

    def set_actor_rigid_shape_properties(self, env, actor, shapes):
        insist(len(shapes) == len(env.actors[actor].shapes), "give every shape")
        insist(all(shape.friction >= 0 for shape in shapes), "friction is not negative")
        env.actors[actor].shapes = shapes
        return True

    def get_actor_rigid_body_properties(self, env, actor):
        tensors = [
            SimpleNamespace(**{axis: Vec3(*row) for axis, row in zip("xyz", rows)})
            for rows in env.inertias.tolist()
        ]
        return [
            SimpleNamespace(mass=m, com=Vec3(*c), inertia=i)
            for m, c, i in zip(env.masses, env.centres, tensors)
        ]

    def set_actor_rigid_body_properties(self, env, actor, props, recomputeInertia=False):
        insist(not recomputeInertia, "the inertias are the model's own")
        env.masses = np.array([body.mass for body in props])
        env.centres = np.array([(body.com.x, body.com.y, body.com.z) for body in props])
        rows = [(body.inertia.x, body.inertia.y, body.inertia.z) for body in props]
        env.inertias = np.array([[(r.x, r.y, r.z) for r in tensor] for tensor in rows])
        return True

    def set_rigid_body_color(self, env, actor, body, mesh, colour):
        insist(self.sim.graphics_device >= 0, "there are no graphics to colour")

    def prepare_sim(self, sim):
        from isaacgym import physics

        self._advance(["envs"], "prepared")
        insist(all(env.drives is not None for env in sim.envs), "set each actor's drives")
        crowd = collections.Counter(env.actors[0].position for env in sim.envs)
        insist(max(crowd.values()) <= 128, "so many actors in one spot overflow PhysX's pairs")
        filters = {tuple(shape.filter for shape in env.actors[0].shapes) for env in sim.envs}
        insist(len(filters) == 1, "the stand-in models the same filters in every env")
        sim.worlds = physics.Worlds(sim, *filters)
        return True

    def _acquire(self, name, *width):
        self._advance(["prepared"], "prepared")
        insist(name not in self.sim.buffers, "acquire each tensor once")
        values = getattr(self.sim.worlds, name)().reshape(-1, *width)
        self.sim.buffers[name] = np.full(values.shape, np.nan, np.float32)  # until it is refreshed
        return Tensor(self.sim.buffers[name])

    def _refresh(self, name):
        sim = self.sim
        insist(sim.fetched or sim.params.use_gpu_pipeline, "the CPU pipeline needs fetch_results")
        insist(not sim.queued, "refresh after `simulate`, and before any setter")
        sim.buffers[name][:] = getattr(sim.worlds, name)().reshape(sim.buffers[name].shape)
        sim.stale.discard(name)
        return True

    def acquire_actor_root_state_tensor(self, sim):
        return self._acquire("root_states", 13)

    def acquire_dof_state_tensor(self, sim):
        return self._acquire("dof_states", 2)

    def acquire_rigid_body_state_tensor(self, sim):
        return self._acquire("body_states", 13)

    def acquire_net_contact_force_tensor(self, sim):
        return self._acquire("contact_forces", 3)

    def acquire_dof_force_tensor(self, sim):
        insist(all(env.sensors for env in sim.envs), "enable the DOF force sensors")
        return self._acquire("dof_forces")

    def refresh_actor_root_state_tensor(self, sim):
        return self._refresh("root_states")

    def refresh_dof_state_tensor(self, sim):
        return self._refresh("dof_states")

    def refresh_rigid_body_state_tensor(self, sim):
        return self._refresh("body_states")

    def refresh_net_contact_force_tensor(self, sim):
        return self._refresh("contact_forces")

    def refresh_dof_force_tensor(self, sim):
        return self._refresh("dof_forces")

    def _queue(self, name, like, tensor, indices=None, count=None):
        """Queue a setter's tensors, which are read at the next `simulate`, as on the GPU."""
        sim = self.sim
        insist(name not in sim.queued, "call each setter at most once between `simulate` calls")
        insist(name not in sim.stale, "refresh before a setter")
        insist(tensor.read().dtype == np.float32, "state is float32")
        insist(tensor.read().size == like.size, "give a setter the whole tensor")
        if indices is not None:
            ids = indices.read()
            insist(ids.dtype == np.int32, "actor indices are int32")
            insist(
                ids.shape == (count,) and count > 0, "the count is that of the indices, and not 0"
            )
            each = len(sim.envs[0].actors)
            insist(0 <= ids.min() <= ids.max() < each * len(sim.envs), "actor indices are sim-wide")
            insist(name == "root_states" or not (ids % each).any(), "a ball has no DOFs")
        sim.queued[name] = (tensor, indices)
        return True

    def set_actor_root_state_tensor_indexed(self, sim, tensor, indices, count):
        return self._queue("root_states", sim.buffers["root_states"], tensor, indices, count)

    def set_dof_state_tensor_indexed(self, sim, tensor, indices, count):
        return self._queue("dof_states", sim.buffers["dof_states"], tensor, indices, count)

    def set_dof_position_target_tensor(self, sim, tensor):
        return self._queue("targets", sim.worlds.targets, tensor)

    def simulate(self, sim):
        self._advance(["prepared"], "prepared")
        insist(sim.fetched or sim.params.use_gpu_pipeline, "the CPU pipeline needs fetch_results")
        worlds, envs = sim.worlds, len(sim.envs)
        for name, (tensor, indices) in sim.queued.items():
            if indices is None:
                worlds.targets[:] = tensor.read().reshape(envs, -1)
            elif name == "root_states":
                worlds.set_root_states(
                    indices.read(), tensor.read().reshape(-1, 13)[indices.read()]
                )
            else:
                owners = indices.read() // len(sim.envs[0].actors)
                worlds.set_dof_states(owners, tensor.read().reshape(envs, -1, 2)[owners])
        worlds.simulate()
        sim.queued, sim.stale, sim.fetched = {}, set(sim.buffers), False

    def fetch_results(self, sim, wait):
        sim.fetched = wait

    def create_viewer(self, sim, camera):
        insist(sim.graphics_device >= 0, "a viewer needs a graphics device")
        sim.viewer = SimpleNamespace(
            keys={}, calls=[], frames=[], lines=[], eye=None, target=None, destroyed=False
        )
        return sim.viewer

    def destroy_viewer(self, viewer):
        insist(not viewer.destroyed, "destroy the viewer once")
        viewer.destroyed = True

    def subscribe_viewer_keyboard_event(self, viewer, key, action):
        viewer.keys[key] = action

    def query_viewer_has_closed(self, viewer):
        viewer.calls = FRAME[:1]
        return self.script.get(len(viewer.frames)) == "close"

    def query_viewer_action_events(self, viewer):
        """Return the press and then the release of the key that is scripted for this frame."""
        action = viewer.keys.get(self.script.get(len(viewer.frames)))
        return [SimpleNamespace(action=action, value=value) for value in (1.0, 0.0) if action]

    def viewer_camera_look_at(self, viewer, env, eye, target):
        viewer.eye, viewer.target = eye, target

    def get_viewer_camera_transform(self, viewer, env):
        return SimpleNamespace(p=viewer.eye)

    def clear_lines(self, viewer):
        viewer.lines = []

    def add_lines(self, viewer, env, count, vertices, colours):
        insist(vertices.dtype == colours.dtype == np.float32, "lines are float32")
        insist(
            (vertices.size, colours.size) == (6 * count, 3 * count),
            "a line is 6 floats and a colour 3",
        )
        viewer.lines = [*viewer.lines, *vertices.reshape(count, 6)]

    def step_graphics(self, sim):
        insist(sim.fetched, "fetch results before stepping the graphics")

    def draw_viewer(self, viewer, sim, render_collision):
        insist(not viewer.destroyed, "the viewer is destroyed")
        insist(viewer.calls == FRAME, f"a frame is {FRAME}, not {viewer.calls}")
        root = sim.worlds.simulated_qpos[0, :3].copy()
        viewer.frames.append(
            SimpleNamespace(root=root, eye=viewer.eye, target=viewer.target, lines=viewer.lines)
        )

    def sync_frame_time(self, sim):
        insist(False, "sync_frame_time holds the simulation to real time")


_gym = Gym()


def acquire_gym():
    return _gym


def new_process():
    """For tests: forget the sim, as if another process had started."""
    global _gym
    _gym = Gym()
    return _gym

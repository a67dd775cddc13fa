"""MuJoCo Warp: thousands of worlds on a GPU, sharing memory with torch.

After construction Warp only ever launches two captured graphs, on torch's current stream, so a
step neither copies state nor waits for the device.
"""
# Warp reads the annotations of kernels when it compiles them, so they are not postponed here.

import functools
import logging
from typing import Any, Callable, Optional

from torch import Tensor

from amp_isaac.capture.cuda_graphs import without_collection
from amp_isaac.engines.base import Engine, EngineSettings
from amp_isaac.errors import EngineError
from amp_isaac.state import Coordinates, State
from amp_isaac.world.drives import CATCH_UP, Drives
from amp_isaac.world.mujoco_model import physics_model, varied_fields
from amp_isaac.world.scene import Scene

try:
    import mujoco_warp as mjw
    import warp as wp
except ModuleNotFoundError as error:
    raise EngineError(
        "engine=mujoco_warp needs the [gpu] extra: pip install mujoco-warp. Or use engine=mujoco"
    ) from error

_SOLVER_ITERATIONS = 20
_CONTACTS_PER_BODY = 3  # room for a character that lies on the ground, with its limbs crossed
_ROWS_PER_CONTACT = 4
# The overflows that break a world. Stopping at the solver's iteration limit does not.
_FAULTS = int(
    mjw.OverflowType.ALL & ~(mjw.OverflowType.ITERATIONS | mjw.OverflowType.LS_ITERATIONS)
)


@wp.kernel
def _clip_targets(
    targets: wp.array2d[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    reach: wp.array2d[float],
    at_rest: wp.array[float],
    fading: wp.array[float],
    lag: wp.array[float],
    coast: float,
    anticipation: float,
    drift: wp.array2d[float],
    ctrl: wp.array2d[float],
    pull: wp.array2d[float],
    speed_before: wp.array2d[float],
) -> None:
    """Clip each PD target to the torque that its motor has. See `amp_isaac.world.drives`."""
    world, joint = wp.tid()
    speed = qvel[world, 6 + joint]
    neutral = qpos[world, 7 + joint] + lag[joint] * speed
    centre, expected = neutral + anticipation * coast * speed, anticipation * drift[world, joint]
    lost = fading[joint] * speed
    below = reach[world, joint] * wp.clamp(at_rest[joint] + lost, 0.0, 1.0)
    above = reach[world, joint] * wp.clamp(at_rest[joint] - lost, 0.0, 1.0)
    low = centre - wp.max(below - wp.max(expected, CATCH_UP * expected), 0.0)
    high = centre + wp.max(above + wp.min(expected, CATCH_UP * expected), 0.0)
    clipped = wp.clamp(targets[world, joint], low, high)
    ctrl[world, joint] = clipped
    pull[world, joint] = clipped - neutral - coast * speed
    speed_before[world, joint] = speed


@wp.kernel
def _read_torque(
    pull: wp.array2d[float],
    speed_before: wp.array2d[float],
    qvel: wp.array2d[float],
    stiffness: wp.array2d[float],
    yielding: wp.array[float],
    drift: wp.array2d[float],
    torque: wp.array2d[float],
) -> None:
    """Compute the drift of the step that has been taken, and with it the applied torque."""
    world, joint = wp.tid()
    drifted = yielding[joint] * (qvel[world, 6 + joint] - speed_before[world, joint])
    drift[world, joint] = drifted
    torque[world, joint] = stiffness[world, joint] * (pull[world, joint] - drifted)


@wp.func
def _root_quat(rows: wp.array2d[float], world: int) -> wp.quat:
    return wp.quat(rows[world, 4], rows[world, 5], rows[world, 6], rows[world, 3])


@wp.kernel
def _read_root(
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    overflow: wp.array[int],
    root_ang_vel: wp.array[wp.vec3],
    broken: wp.array[wp.bool],
) -> None:
    """Rotate the root's angular velocity from its own frame to the world's, and flag overflows."""
    world = wp.tid()
    spin = wp.vec3(qvel[world, 3], qvel[world, 4], qvel[world, 5])
    root_ang_vel[world] = wp.quat_rotate(_root_quat(qpos, world), spin)
    broken[world] = (overflow[world] & _FAULTS) != 0


@wp.kernel
def _write_state(
    mask: wp.array[wp.bool],
    packed: wp.array2d[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    torque: wp.array3d[float],
) -> None:
    """Write packed coordinates into the worlds in `mask`, and clear their torques."""
    world = wp.tid()
    if not mask[world]:
        return
    nq = 7 + torque.shape[2]
    for i in range(nq):
        qpos[world, i] = packed[world, i]
    for i in range(nq - 1):
        qvel[world, i] = packed[world, nq + i]
    spin = wp.vec3(qvel[world, 3], qvel[world, 4], qvel[world, 5])
    spin = wp.quat_rotate_inv(_root_quat(packed, world), spin)
    for i in range(3):
        qvel[world, 3 + i] = spin[i]
    for substep in range(torque.shape[0]):
        for joint in range(torque.shape[2]):
            torque[substep, world, joint] = 0.0


@wp.func
def _prop_quat(props: wp.array3d[float], world: int, prop: int) -> wp.quat:
    row = props[world, prop]
    return wp.quat(row[4], row[5], row[6], row[3])


@wp.kernel
def _read_props(
    joints: int, qpos: wp.array2d[float], qvel: wp.array2d[float], props: wp.array3d[float]
) -> None:
    """Copy each prop's state out of MuJoCo, with its spin rotated to the world frame."""
    world, prop = wp.tid()
    q, v = joints + 7 * (prop + 1), joints + 6 * (prop + 1)
    for i in range(7):
        props[world, prop, i] = qpos[world, q + i]
    spin = wp.vec3(qvel[world, v + 3], qvel[world, v + 4], qvel[world, v + 5])
    spin = wp.quat_rotate(_prop_quat(props, world, prop), spin)
    for i in range(3):
        props[world, prop, 7 + i] = qvel[world, v + i]
        props[world, prop, 10 + i] = spin[i]


@wp.kernel
def _write_props(
    mask: wp.array[wp.bool],
    joints: int,
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    props: wp.array3d[float],
) -> None:
    """Copy each prop's state into the worlds in `mask`, with its spin rotated to its own frame."""
    world, prop = wp.tid()
    if not mask[world]:
        return
    q, v = joints + 7 * (prop + 1), joints + 6 * (prop + 1)
    for i in range(7):
        qpos[world, q + i] = props[world, prop, i]
    spin = wp.vec3(props[world, prop, 10], props[world, prop, 11], props[world, prop, 12])
    spin = wp.quat_rotate_inv(_prop_quat(props, world, prop), spin)
    for i in range(3):
        qvel[world, v + i] = props[world, prop, 7 + i]
        qvel[world, v + 3 + i] = spin[i]


class WarpEngine(Engine):
    """The GPU engine, whose `state` is made of torch views of Warp's arrays."""

    devices = ("cuda", "cpu")
    default_num_envs = 4096

    def __init__(self, scene: Scene, settings: EngineSettings) -> None:
        super().__init__(scene, settings)
        wp.config.log_level = wp.LOG_WARNING
        wp.init()
        _announce_start()
        character, envs = scene.character, settings.num_envs
        bodies, joints = len(character.body_names), len(character.joint_names)
        contacts = _CONTACTS_PER_BODY * (bodies + len(scene.props)) * (2 if scene.terrain else 1)
        model = physics_model(scene, settings.physics_hz, settings.integrator)
        model.opt.iterations = _SOLVER_ITERATIONS  # every world waits for the slowest

        with wp.ScopedDevice(str(settings.device)):
            varied = varied_fields(model, scene, envs)
            self._model = mjw.put_model(model, batch_sizes=dict.fromkeys(varied, envs))
            for name, values in varied.items():
                getattr(self._model, name).assign(values.astype("float32"))
            self._model.opt.warn_overflow = False  # reported through `state.broken`
            if settings.device.type == "cuda":  # before CUDA 12.4, a graph cannot hold a loop
                self._model.opt.graph_conditional = wp.is_conditional_graph_supported()
            self._data = mjw.make_data(
                model, envs, nconmax=contacts, njmax=_ROWS_PER_CONTACT * contacts + joints
            )
            self._drives = drives = Drives.of(scene, envs, settings.physics_hz, settings.integrator)
            self._stiffness, self._reach, self._lag, self._yielding = (
                wp.array(values, dtype=float)
                for values in (drives.stiffness, drives.reach, drives.lag, drives.yielding)
            )
            self._curve = [wp.array(x, dtype=float) for x in (drives.at_rest, drives.fading)]
            self._targets, self._drift, self._pull, self._speed_before = (
                wp.zeros((envs, joints), dtype=float) for _ in range(4)
            )
            self._mask = wp.ones(envs, dtype=wp.bool)
            self._packed = wp.array(
                [[*model.qpos0[: 7 + joints], *[0.0] * (6 + joints)]] * envs, dtype=float
            )
            self._props = wp.zeros((envs, len(scene.props), 13), dtype=float)
            self._torque = wp.zeros((settings.substeps, envs, joints), dtype=float)
            self._root_ang_vel = wp.zeros(envs, dtype=wp.vec3)
            self._broken = wp.zeros(envs, dtype=wp.bool)
            self._launch_step()  # compiles and loads the kernels, which a capture may not do
            self._launch_reset()
            self._step_graph = _capture(self._launch_step)
            self._reset_graph = _capture(self._launch_reset)
            self._bare_graph: Any = None
            wp.synchronize_device()

        self._inputs = [wp.to_torch(array) for array in (self._targets, self._mask, self._packed)]
        qpos, qvel = wp.to_torch(self._data.qpos), wp.to_torch(self._data.qvel)
        self.state = State(
            coordinates=Coordinates(
                root_pos=qpos[:, :3],
                root_quat=qpos[:, 3:7],
                joint_pos=qpos[:, 7 : 7 + joints],
                root_vel=qvel[:, :3],
                root_ang_vel=wp.to_torch(self._root_ang_vel),
                joint_vel=qvel[:, 6 : 6 + joints],
            ),
            body_pos=wp.to_torch(self._data.xpos)[:, 1 : 1 + bodies],
            body_quat=wp.to_torch(self._data.xquat)[:, 1 : 1 + bodies],
            props=wp.to_torch(self._props),
            ground_force=wp.to_torch(self._data.sensordata)[:, 2::3],
            joint_torque=wp.to_torch(self._torque).transpose(0, 1),
            broken=wp.to_torch(self._broken),
        )

    def step(self, joint_targets: Tensor) -> None:
        self._inputs[0].copy_(joint_targets)
        self._replay(self._step_graph)

    def bare_step(self) -> None:
        if self._bare_graph is None:
            with wp.ScopedDevice(str(self.settings.device)):
                self._bare_graph = _capture(functools.partial(mjw.step, self._model, self._data))
        for _ in range(self.settings.substeps):
            self._replay(self._bare_graph)

    def set_state(
        self, mask: Tensor, coordinates: Coordinates, props: Optional[Tensor] = None
    ) -> None:
        self._inputs[1].copy_(mask)
        self._inputs[2].copy_(coordinates.pack())
        if props is not None:  # the graph restores the rows outside the mask
            self.state.props.copy_(props)
        self._replay(self._reset_graph)

    def close(self) -> None:
        wp.synchronize_device(str(self.settings.device))
        for name in ("_step_graph", "_reset_graph", "_bare_graph", "_data"):
            vars(self).pop(name, None)

    def _replay(self, graph: Callable[[Any], None]) -> None:
        """Launch a captured graph on torch's current stream."""
        device = self.settings.device
        with wp.ScopedDevice(str(device)):  # torch's default stream means that of the current GPU
            graph(wp.stream_from_torch(device) if device.type == "cuda" else None)

    def _launch_step(self) -> None:
        data, shape = self._data, self._targets.shape
        noted = [self._pull, self._speed_before]
        drives = self._drives
        clipping = [self._reach, *self._curve, self._lag, drives.coast, drives.anticipation]
        before = [self._targets, data.qpos, data.qvel, *clipping, self._drift, data.ctrl, *noted]
        after = [*noted, data.qvel, self._stiffness, self._yielding, self._drift]
        self._drift.zero_()
        for substep in range(self.settings.substeps):
            wp.launch(_clip_targets, shape, before)
            mjw.step(self._model, data)
            wp.launch(_read_torque, shape, [*after, self._torque[substep]])
        self._launch_read()

    def _launch_reset(self) -> None:
        data = self._data
        mjw.reset_data(self._model, data, self._mask)  # also clears the solver's warm start
        arrays = [self._mask, self._packed, data.qpos, data.qvel, self._torque]
        wp.launch(_write_state, data.nworld, arrays)
        self._launch_for_props(_write_props, self._mask)
        self._launch_read()

    def _launch_read(self) -> None:
        data = self._data
        mjw.kinematics(self._model, data)  # body poses are stale after a step and after a reset
        arrays = [data.qpos, data.qvel, data.overflow, self._root_ang_vel, self._broken]
        wp.launch(_read_root, data.nworld, arrays)
        self._launch_for_props(_read_props)

    def _launch_for_props(self, kernel: Any, *first: Any) -> None:
        if self.scene.props:
            rest = [self._targets.shape[1], self._data.qpos, self._data.qvel, self._props]
            wp.launch(kernel, self._props.shape[:2], [*first, *rest])


@functools.lru_cache
def _announce_start() -> None:
    logging.getLogger(__name__).info("Starting Warp. The first time, it compiles for some minutes.")


def _capture(launch: Callable[[], None]) -> Callable[[Any], None]:
    """Return a function that launches the same kernels on a stream, as one graph if it can."""
    device = wp.get_device()
    if device.is_cuda and not wp.is_mempool_enabled(device):  # A graph could then not allocate.
        return functools.partial(_launch_on, launch)
    with without_collection(), wp.ScopedCapture() as capture:
        launch()
    return lambda stream: wp.capture_launch(capture.graph, stream)


def _launch_on(launch: Callable[[], None], stream: Any) -> None:
    with wp.ScopedStream(stream):
        launch()


ENGINE = WarpEngine

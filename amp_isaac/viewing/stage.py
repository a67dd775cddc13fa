"""The scene as it is drawn: a lit floor, the character, its goal's markers and a ghost."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np
import torch
from torch import Tensor

from amp_isaac.character.kinematics import pose_at_origin, standing_height
from amp_isaac.character.model import Character
from amp_isaac.env.environment import Environment
from amp_isaac.errors import ViewerError
from amp_isaac.state import Coordinates
from amp_isaac.viewing.meshes import dress
from amp_isaac.world.scene import GROUND, Scene

WIDTH, HEIGHT = 640, 480
_RED = [0.85, 0.15, 0.2, 1]
GHOST_RGBA = (0.15, 0.8, 0.35, 0.35)
_GHOST = "amp_isaac_ghost_"  # begins the names of its bodies
_OUT_OF_SIGHT = -1e4  # the height of a ghost that is not shown
_NO_FOG = 1e4  # MuJoCo's window turns fog on with the ghost's key, so it begins this far away.
_ACROSS_THE_VIEW = torch.tensor([0.906, 0.423, 0.0])
_BLOCKS = ([0.72, 0.66, 0.55, 1], [0.64, 0.58, 0.48, 1])


@dataclass(frozen=True)
class Frame:
    """One character at one moment, on the CPU."""

    coordinates: Coordinates
    markers: Tensor  # [markers, 3]
    props: Tensor = field(default_factory=lambda: torch.zeros(0, 13))
    ghost: Coordinates | None = None  # the clip's pose
    status: dict[str, str] = field(default_factory=dict)  # texts to show, by their labels

    @staticmethod
    def of(env: Environment) -> Frame:
        """Return a copy of the first environment as it is now, with no ghost and no status."""
        state = env.engine.state
        parts = state.coordinates.pack(), env.task.markers(state), state.props
        packed, markers, props = (x[0].to("cpu", copy=True) for x in parts)
        return Frame(Coordinates.unpack(packed), markers, props)


def root_height(env: Environment) -> float:
    """Return the highest that the clips take the root, which sets a camera's scale."""
    return max(0.25, float(env.reference.library.states[:, 2].max()))


def size_of(character: Character) -> float:
    """Return the height or, for a long character, the length that a camera must take in."""
    half_length = float(pose_at_origin(character, character.standing)[0][:, 0].abs().max())
    return max(standing_height(character), 1.4 * half_length + 0.2)


def beside(size: float) -> Tensor:
    """Return the way [3] from a character of this size to a second figure, left of it in view."""
    return -1.3 * size * _ACROSS_THE_VIEW


def require_stage() -> None:
    if sys.version_info < (3, 11):
        raise ViewerError(
            "videos and the browser viewer need Python 3.11 or later. Take the checkpoint there"
        )


class Stage:
    def __init__(
        self,
        scene: Scene,
        height: float,
        markers: int = 0,
        bones: Sequence[tuple[int, int, float]] = (),
        aside: Tensor | None = None,
        ghost: bool = False,
    ) -> None:
        """A frame's markers are drawn as balls, or as `bones`: two markers, and a length.

        `height` sets the camera's scale. It looks at a point `aside` from the character. Only
        with `ghost` can it draw a frame's ghost.
        """
        require_stage()
        spec = scene.mujoco_spec()
        _decorate(spec)
        dress(spec, scene.character)
        if ghost:
            _add_ghost(spec, scene)
        shapes = [(mujoco.mjtGeom.mjGEOM_SPHERE, [0.04, 0, 0])] * markers
        shapes += [(mujoco.mjtGeom.mjGEOM_CAPSULE, [height / 50, b[2] / 2, 0]) for b in bones]
        for kind, size in shapes:
            marker = spec.worldbody.add_body(mocap=True)
            marker.add_geom(type=kind, size=size, rgba=_RED, contype=0, conaffinity=0)
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.height, self._bones = height, [list(bone[:2]) for bone in bones]
        bodies = range(self.model.nbody)
        self.ghost_bodies = [i for i in bodies if self.model.body(i).name.startswith(_GHOST)]
        self._aside = np.zeros(2) if aside is None else aside[:2].numpy()

    @staticmethod
    def of(env: Environment, ghost: bool = False) -> Stage:
        markers = env.task.markers(env.engine.state).shape[1]
        scene, height = env.engine.scene, root_height(env)
        if ghost:  # There must be room for it beside a long character too.
            height = max(height, size_of(scene.character))
        return Stage(scene, height, markers, ghost=ghost)

    def pose(self, frame: Frame) -> None:
        parts = [_qpos(frame.coordinates), frame.props[:, :7].flatten()]
        if self.ghost_bodies:
            parts.append(_qpos(frame.ghost or frame.coordinates))
            if frame.ghost is None:
                parts[-1][2] = _OUT_OF_SIGHT
        self.data.qpos[:] = torch.cat(parts).numpy()
        markers = frame.markers.double().numpy()
        self.data.mocap_pos[:] = markers[self._bones].mean(1) if self._bones else markers
        for quat, (start, end) in zip(self.data.mocap_quat, self._bones):
            mujoco.mju_quatZ2Vec(quat, markers[end] - markers[start])
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)

    def aim(self, camera: mujoco.MjvCamera) -> None:
        """Look at the character from ahead and to its right."""
        camera.distance, camera.azimuth, camera.elevation = 3.3 * self.height, 115, -12
        camera.lookat[:] = [0, 0, 0.9 * self.height]
        self.follow(camera)

    def follow(self, camera: mujoco.MjvCamera) -> None:
        camera.lookat[:2] = self.data.subtree_com[1, :2] + self._aside


def _qpos(c: Coordinates) -> Tensor:
    return torch.cat([c.root_pos, c.root_quat, c.joint_pos])


def _add_ghost(spec: mujoco.MjSpec, scene: Scene) -> None:
    """Add a see-through copy of the character, whose joints come after the props'."""
    copy = Scene(scene.character).mujoco_spec()
    for index, body in enumerate(copy.bodies[1:]):
        body.name = body.name or str(index)
    for geom in copy.geoms:
        geom.material, geom.rgba = "", [*GHOST_RGBA[:3], GHOST_RGBA[3] * (geom.rgba[3] > 0)]
    for extra in [*copy.lights, *copy.cameras]:
        copy.delete(extra)
    spec.worldbody.add_frame().attach_body(copy.worldbody.first_body(), _GHOST, "")
    dress(spec, scene.character, _GHOST, GHOST_RGBA)


def _decorate(spec: mujoco.MjSpec) -> None:
    sky, tile = np.array([0.86, 0.9, 0.95]), np.array([0.8, 0.83, 0.87])
    spec.add_texture(
        name="amp_isaac_sky",
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
        rgb1=sky,
        rgb2=sky,
        width=8,
        height=48,
    )
    spec.add_texture(
        name=GROUND,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=tile,
        rgb2=0.88 * tile,
        width=256,
        height=256,
    )
    material = spec.add_material(name=GROUND, texuniform=True, texrepeat=[1, 1], specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = GROUND
    spec.geom(GROUND).material = GROUND
    for index, block in enumerate(spec.worldbody.geoms[1:]):
        block.rgba = _BLOCKS[index % 2]
    if len(spec.worldbody.geoms) > 1:  # or the terrain's length would set the scale of the view
        spec.stat.extent = 2
    spec.worldbody.first_body().add_light(
        mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM,
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        pos=[1, -1.5, 4],
        dir=[-1, 1.5, -4],
        diffuse=[0.55, 0.55, 0.55],
    )
    spec.visual.headlight.ambient = [0.3, 0.3, 0.3]
    spec.visual.map.fogstart, spec.visual.map.fogend = _NO_FOG, 2 * _NO_FOG
    spec.visual.map.shadowclip = 1.5
    spec.visual.quality.shadowsize = 1024
    spec.visual.global_.offwidth, spec.visual.global_.offheight = WIDTH, HEIGHT

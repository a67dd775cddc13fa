"""Isaac Gym's own viewer. It draws every environment, and its camera follows the first."""

from __future__ import annotations

import logging
from collections.abc import Mapping

import numpy as np
from isaacgym import gymapi

from amp_isaac.character.kinematics import body_poses
from amp_isaac.character.model import Character
from amp_isaac.engines.isaac_gym.simulation import Simulation
from amp_isaac.errors import ViewerError
from amp_isaac.state import Coordinates
from amp_isaac.viewing.controls import KEYS, Controlled
from amp_isaac.viewing.stage import GHOST_RGBA, Frame

_log = logging.getLogger(__name__)
_CROSS = 0.05 * np.stack([-np.eye(3), np.eye(3)], 1)  # three lines through a marker
_RED = (0.85, 0.15, 0.2)
_OWN_CONTROLS = {
    "follow": ("F", "free the camera, or follow again"),
    "status": ("H", "print the clip, the style and the command"),
    "quit": ("Escape", "quit"),
}


class IsaacGymViewer(Controlled):
    """It can draw no text, so it names its controls and gives its status in the terminal."""

    def __init__(
        self,
        simulation: Simulation,
        character: Character,
        root_height: float,
        controls: Mapping[str, str],
    ) -> None:
        super().__init__(controls)
        self._character = character
        self._gym, self._sim, self._env = simulation.gym, simulation.sim, simulation.envs[0]
        self._viewer = self._gym.create_viewer(self._sim, gymapi.CameraProperties())
        if self._viewer is None:
            raise ViewerError(
                "Isaac Gym could not open its viewer. Check Vulkan, or add --headless"
            )
        bound = {**{name: (KEYS[name], does) for name, does in controls.items()}, **_OWN_CONTROLS}
        for name, (key, _) in bound.items():
            code = getattr(gymapi, f"KEY_{key.upper()}")
            self._gym.subscribe_viewer_keyboard_event(self._viewer, code, name)
        _log.info("Keys:%s", "".join(f"\n  {key:7}{does}" for key, does in bound.values()))
        self._following, self._quit = True, False
        self._target = np.array([0, 0, 0.9 * root_height])
        self._look(self._target + root_height * np.array([1.5, -3.2, 0.7]))

    def show(self, frame: Frame) -> bool:
        gym, viewer = self._gym, self._viewer
        self._quit |= gym.query_viewer_has_closed(viewer)
        if self._quit:
            return False
        for event in gym.query_viewer_action_events(viewer):
            if event.value > 0:  # a release is an event too
                self._following ^= event.action == "follow"
                self._quit |= event.action == "quit"
                if event.action == "status":
                    _log.info("%s", ". ".join(f"{k}: {text}" for k, text in frame.status.items()))
                self.press(event.action)
        if self._following:
            self._follow(frame.coordinates.root_pos.numpy())
        gym.clear_lines(viewer)
        self._draw(frame.markers.numpy()[:, None, None] + _CROSS, _RED)
        if frame.ghost and self.shows_ghost:
            self._draw(self._bones(frame.ghost), GHOST_RGBA[:3])
        gym.fetch_results(self._sim, True)
        gym.step_graphics(self._sim)
        gym.draw_viewer(viewer, self._sim, True)
        return not self._quit

    def close(self) -> None:
        self._gym.destroy_viewer(self._viewer)

    def _draw(self, ends: np.ndarray, colour: tuple[float, ...]) -> None:
        """Draw lines between pairs of points [..., 2, 3]."""
        lines = ends.reshape(-1, 6).astype(np.float32)
        if len(lines):
            colours = np.tile(np.array(colour, np.float32), (len(lines), 1))
            self._gym.add_lines(self._viewer, self._env, len(lines), lines, colours)

    def _bones(self, c: Coordinates) -> np.ndarray:
        """Return a stick figure, as the places [bodies - 1, 2, 3] of each body and its parent."""
        pos = body_poses(self._character, c.root_pos, c.root_quat, c.joint_pos)[0].numpy()
        return np.stack([pos[1:], pos[self._character.body_parent[1:]]], 1)

    def _follow(self, root_pos: np.ndarray) -> None:
        """Move with the character along the ground, from wherever the user has put the camera."""
        shift = (root_pos - self._target) * [1, 1, 0]
        eye = self._gym.get_viewer_camera_transform(self._viewer, self._env).p
        self._target = self._target + shift
        self._look(np.array([eye.x, eye.y, eye.z]) + shift)

    def _look(self, eye: np.ndarray) -> None:
        points = (gymapi.Vec3(*point.tolist()) for point in (eye, self._target))
        self._gym.viewer_camera_look_at(self._viewer, self._env, *points)

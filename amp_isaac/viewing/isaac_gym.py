"""Isaac Gym's own viewer. It draws every environment, and its camera follows the first."""

from __future__ import annotations

from collections import deque

import numpy as np
from isaacgym import gymapi

from amp_isaac.engines.isaac_gym.simulation import Simulation
from amp_isaac.errors import ViewerError
from amp_isaac.viewing.stage import Frame
from amp_isaac.viewing.steering import KEYS

_CROSS = 0.05 * np.stack([-np.eye(3), np.eye(3)], 1)  # three lines through a marker
_RED = [0.85, 0.15, 0.2]


class IsaacGymViewer:
    """Space pauses, F frees or binds the camera, and Escape quits."""

    def __init__(self, simulation: Simulation, root_height: float) -> None:
        self._gym, self._sim, self._env = simulation.gym, simulation.sim, simulation.envs[0]
        self._viewer = self._gym.create_viewer(self._sim, gymapi.CameraProperties())
        if self._viewer is None:
            raise ViewerError(
                "Isaac Gym could not open its viewer. Check Vulkan, or add --headless"
            )
        keys = {"pause": gymapi.KEY_SPACE, "follow": gymapi.KEY_F, "quit": gymapi.KEY_ESCAPE}
        arrows = (gymapi.KEY_UP, gymapi.KEY_DOWN, gymapi.KEY_LEFT, gymapi.KEY_RIGHT)
        keys.update(zip(KEYS, (*arrows, gymapi.KEY_ENTER)))
        self.keys: deque[str] = deque()
        for action, key in keys.items():
            self._gym.subscribe_viewer_keyboard_event(self._viewer, key, action)
        self.paused, self._following, self._quit = False, True, False
        self._target = np.array([0, 0, 0.9 * root_height])
        self._look(self._target + root_height * np.array([1.5, -3.2, 0.7]))

    def show(self, frame: Frame) -> bool:
        gym, viewer = self._gym, self._viewer
        self._quit |= gym.query_viewer_has_closed(viewer)
        if self._quit:
            return False
        for event in gym.query_viewer_action_events(viewer):
            if event.value > 0:  # a release is an event too
                self.paused ^= event.action == "pause"
                self._following ^= event.action == "follow"
                self._quit |= event.action == "quit"
                if event.action in KEYS:
                    self.keys.append(event.action)
        if self._following:
            self._follow(frame.coordinates.root_pos.numpy())
        gym.clear_lines(viewer)
        lines = (frame.markers.numpy()[:, None, None] + _CROSS).reshape(-1, 6).astype(np.float32)
        if len(lines):
            colours = np.tile(np.array(_RED, np.float32), (len(lines), 1))
            gym.add_lines(viewer, self._env, len(lines), lines, colours)
        gym.fetch_results(self._sim, True)
        gym.step_graphics(self._sim)
        gym.draw_viewer(viewer, self._sim, True)
        return not self._quit

    def close(self) -> None:
        self._gym.destroy_viewer(self._viewer)

    def _follow(self, root_pos: np.ndarray) -> None:
        """Move with the character along the ground, from wherever the user has put the camera."""
        shift = (root_pos - self._target) * [1, 1, 0]
        eye = self._gym.get_viewer_camera_transform(self._viewer, self._env).p
        self._target = self._target + shift
        self._look(np.array([eye.x, eye.y, eye.z]) + shift)

    def _look(self, eye: np.ndarray) -> None:
        points = (gymapi.Vec3(*point.tolist()) for point in (eye, self._target))
        self._gym.viewer_camera_look_at(self._viewer, self._env, *points)

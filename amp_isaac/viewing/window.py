"""MuJoCo's own window."""

from __future__ import annotations

import threading
from collections import deque

import mujoco.viewer

from amp_isaac.viewing.stage import Frame, Stage

_SPACE = 32
_KEYS = {265: "up", 264: "down", 263: "left", 262: "right", 257: "enter"}  # GLFW's codes


class WindowViewer:
    def __init__(self, stage: Stage) -> None:
        self.paused, self._stage = False, stage
        self.keys: deque[str] = deque()
        earlier = set(threading.enumerate())
        self._window = mujoco.viewer.launch_passive(
            stage.model,
            stage.data,
            key_callback=self._on_key,
            show_left_ui=False,
            show_right_ui=False,
        )
        self._threads = set(threading.enumerate()) - earlier
        with self._window.lock():
            stage.aim(self._window.cam)

    def show(self, frame: Frame) -> bool:
        if not self._window.is_running():
            return False
        with self._window.lock():
            self._stage.pose(frame)
            self._stage.follow(self._window.cam)
        self._window.sync()
        return True

    def close(self) -> None:
        self._window.close()
        for thread in self._threads:  # a process that exits while the window still draws crashes
            thread.join(timeout=30)

    def _on_key(self, key: int) -> None:
        self.paused ^= key == _SPACE
        if key in _KEYS:
            self.keys.append(_KEYS[key])

"""MuJoCo's own window."""

from __future__ import annotations

import threading
from collections.abc import Mapping

import glfw
import mujoco.viewer

from amp_isaac.viewing.controls import KEYS, Controlled
from amp_isaac.viewing.stage import Frame, Stage

_CONTROL_OF_CODE = {getattr(glfw, f"KEY_{key.upper()}"): name for name, key in KEYS.items()}


class WindowViewer(Controlled):
    """It shows the status at the top left, and its controls at the bottom left."""

    def __init__(self, stage: Stage, controls: Mapping[str, str]) -> None:
        super().__init__(controls)
        self._stage = stage
        self._status: dict[str, str] | None = None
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
            self._stage.pose(self.visible(frame))
            self._stage.follow(self._window.cam)
        if frame.status != self._status:
            self._write(frame.status)
        self._window.sync()
        return True

    def close(self) -> None:
        self._window.close()
        for thread in self._threads:  # a process that exits while the window still draws crashes
            thread.join(timeout=30)

    def _write(self, status: dict[str, str]) -> None:
        self._status, corners = status, mujoco.mjtGridPos
        keys = {KEYS[name]: does for name, does in self.controls.items()}
        tables = [(corners.mjGRID_TOPLEFT, status), (corners.mjGRID_BOTTOMLEFT, keys)]
        self._window.set_texts(
            [
                (mujoco.mjtFont.mjFONT_NORMAL, corner, "\n".join(table), "\n".join(table.values()))
                for corner, table in tables
                if table
            ]
        )

    def _on_key(self, code: int) -> None:
        if code in _CONTROL_OF_CODE:
            self.press(_CONTROL_OF_CODE[code])

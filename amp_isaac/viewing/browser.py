"""A viewer in the browser, for machines with no display. It listens on loopback only."""

from __future__ import annotations

import contextlib
import io
import logging
from collections import deque
from typing import Any

import viser
from mjviser.scene import ViserMujocoScene

from amp_isaac.viewing.stage import Frame, Stage
from amp_isaac.viewing.steering import KEYS

_log = logging.getLogger(__name__)
_HOST = "127.0.0.1"
_HOTKEYS: dict[str, Any] = dict(zip(KEYS, ["I", "K", "J", "L", "enter"]))  # arrows move its camera


class BrowserViewer:
    def __init__(self, stage: Stage, port: int = 8080) -> None:
        """It takes the next free port if `port` is in use."""
        self._stage = stage
        with contextlib.redirect_stdout(io.StringIO()):
            self._server = viser.ViserServer(_HOST, port, label="amp_isaac", verbose=False)
        # The share button would open a tunnel from a public host to this server.
        self._server.gui.configure_theme(show_share_button=False, show_logo=False)
        self._pause = self._server.gui.add_checkbox("Pause", False)
        self.keys: deque[str] = deque()
        self.buttons = self._server.gui.add_button_group("Steer", list(KEYS))
        self.buttons.on_click(lambda _: self.keys.append(self.buttons.value))
        for key, hotkey in _HOTKEYS.items():
            self._bind(key, hotkey)
        self._scene = ViserMujocoScene(self._server, stage.model, num_envs=1)
        self._scene.camera_tracking_enabled = True
        self._scene.create_scene_gui(camera_distance=3.3 * stage.height, camera_elevation=12)
        self.port = self._server.get_port()
        _log.info("Watch at http://%s:%d (Ctrl-C stops).", _HOST, self.port)

    @property
    def paused(self) -> bool:
        return self._pause.value

    def show(self, frame: Frame) -> bool:
        self._stage.pose(frame)
        self._scene.update_from_mjdata(self._stage.data)
        return True

    def close(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            self._server.stop()

    def _bind(self, key: str, hotkey: Any) -> None:
        command = self._server.gui.add_command(f"Steer: {key}", hotkey=hotkey)
        command.on_trigger(lambda _: self.keys.append(key))

"""A viewer in the browser, for machines with no display. It listens on loopback only."""

from __future__ import annotations

import contextlib
import html
import io
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import viser
from mjviser.conversions import merge_geoms
from mjviser.scene import ViserMujocoScene

from amp_isaac.character.importer.visuals import DRAWN_GROUPS
from amp_isaac.viewing.controls import KEYS, Controlled
from amp_isaac.viewing.stage import GHOST_RGBA, Frame, Stage

_log = logging.getLogger(__name__)
_HOST = "127.0.0.1"
_KEYS = {**KEYS, "up": "I", "down": "K", "left": "J", "right": "L"}  # The arrows move its camera.
_STATUS_STYLE = "padding: 0 0.75em 0.75em; font-size: 0.85em"


class BrowserViewer(Controlled):
    """Its panel has the status, and a button for each control that names its key."""

    def __init__(self, stage: Stage, controls: Mapping[str, str], port: int = 8080) -> None:
        """It takes the next free port if `port` is in use."""
        super().__init__(controls)
        self._stage = stage
        with contextlib.redirect_stdout(io.StringIO()):
            self._server = viser.ViserServer(_HOST, port, label="amp_isaac", verbose=False)
        # The share button would open a tunnel from a public host to this server.
        self._server.gui.configure_theme(show_share_button=False, show_logo=False)
        self._status = self._server.gui.add_html("")
        for name, does in controls.items():
            self._bind(name, does)
        ghost_shapes = self._take_ghost_shapes()
        self._scene = ViserMujocoScene(self._server, stage.model, num_envs=1)
        self._ghost = {body: self._add_ghost(body, mesh) for body, mesh in ghost_shapes.items()}
        self._scene.camera_tracking_enabled = True
        self._scene.create_scene_gui(camera_distance=3.3 * stage.height, camera_elevation=12)
        self.port = self._server.get_port()
        _log.info("Watch at http://%s:%d (Ctrl-C stops).", _HOST, self.port)

    def show(self, frame: Frame) -> bool:
        data = self._stage.data
        self._stage.pose(self.visible(frame))
        self._scene.update_from_mjdata(data)
        with self._server.atomic():
            for body, handle in self._ghost.items():
                handle.position, handle.wxyz = data.xpos[body].copy(), data.xquat[body].copy()
        lines = (f"<b>{label}:</b> {html.escape(text)}" for label, text in frame.status.items())
        self._status.content = f"<div style='{_STATUS_STYLE}'>{'<br>'.join(lines)}</div>"
        return True

    def close(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            self._server.stop()

    def _bind(self, name: str, does: str) -> None:
        key, label = _KEYS[name], does.capitalize()
        hotkey: Any = key if len(key) == 1 else key.lower()
        self._server.gui.add_button(f"{label} ({key})").on_click(lambda _: self.press(name))
        self._server.gui.add_command(label, hotkey=hotkey).on_trigger(lambda _: self.press(name))

    def _take_ghost_shapes(self) -> dict[int, Any]:
        """Return the ghost's meshes by body, and hide them from mjviser, which draws solids."""
        model, meshes = self._stage.model, {}
        is_drawn = (model.geom_group < DRAWN_GROUPS) & (model.geom_rgba[:, 3] > 0)
        for body in self._stage.ghost_bodies:
            geoms = np.flatnonzero(is_drawn & (model.geom_bodyid == body)).tolist()
            if geoms:
                meshes[body] = merge_geoms(model, geoms)
                model.geom_rgba[geoms, 3] = 0
        return meshes

    def _add_ghost(self, body: int, mesh: Any) -> viser.MeshHandle:
        return self._server.scene.add_mesh_simple(
            f"{self._scene.fixed_bodies_frame.name}/ghost/{body}",  # so in the world's frame
            mesh.vertices,
            mesh.faces,
            color=GHOST_RGBA[:3],
            opacity=GHOST_RGBA[3],
            cast_shadow=False,
        )

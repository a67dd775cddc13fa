"""Watching an environment as it runs."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Protocol

import torch

from amp_isaac.env.direction.director import Director
from amp_isaac.env.environment import Environment
from amp_isaac.evaluation.episodes import Policy
from amp_isaac.viewing.controls import WATCHING
from amp_isaac.viewing.display import can_open_window
from amp_isaac.viewing.ghost import ghost_of
from amp_isaac.viewing.stage import Frame, Stage, root_height
from amp_isaac.viewing.steering import playing_controls, push, steer


class Viewer(Protocol):
    keys: deque[str]  # the controls that the user has pressed, and `play` is to act on

    @property
    def paused(self) -> bool: ...

    def show(self, frame: Frame) -> bool:
        """Draw a frame. False once the user has closed the viewer."""

    def close(self) -> None: ...


def open_viewer(env: Environment, browser: bool = False, is_playing: bool = False) -> Viewer:
    """Open the engine's own viewer, else a window where one can open, else the browser.

    Args:
        is_playing: `play` is to act on its keys. Otherwise it has only those that a viewer handles.
    """
    controls = {**WATCHING, "ghost": "hide or show the clip"}
    controls.update(playing_controls(env) if is_playing else {})
    simulation = getattr(env.engine.simulator, "simulation", None)
    if simulation is not None and not browser:
        from amp_isaac.viewing.isaac_gym import IsaacGymViewer

        return IsaacGymViewer(simulation, env.engine.scene.character, root_height(env), controls)
    return open_stage(Stage.of(env, ghost=True), browser, controls)


def open_stage(stage: Stage, browser: bool, controls: Mapping[str, str] = WATCHING) -> Viewer:
    if browser or not can_open_window():
        from amp_isaac.viewing.browser import BrowserViewer

        return BrowserViewer(stage, controls)
    from amp_isaac.viewing.window import WindowViewer

    return WindowViewer(stage, controls)


def current_frame(env: Environment) -> Frame:
    """Return a copy of the first environment as it is now, with its ghost and its status."""
    frame, names = Frame.of(env), env.styles.names
    ghost = ghost_of(env, frame.coordinates)
    status = {
        "Clip": ghost.caption,
        "Style": names[int(env.styles.style[0])] if len(names) > 1 else None,
        "Command": env.task.describe_command(env.engine.state),
    }
    return replace(frame, ghost=ghost.pose, status={k: text for k, text in status.items() if text})


@torch.no_grad()
def play(
    env: Environment,
    policy: Policy,
    viewer: Viewer,
    seconds: float,
    director: Director | None = None,
) -> None:
    """Show one episode of the first environment after another, and act on the viewer's keys."""
    leader = director or Director(env)

    def frames() -> Iterator[Frame]:
        leader.reset()
        while True:
            yield current_frame(env)
            keys = [viewer.keys.popleft() for _ in range(len(viewer.keys))]
            for key in keys:
                if key == "push":
                    push(env)
                elif key != "reset" and steer(env, key):
                    leader.stand_down()
            if "reset" in keys or leader.step(policy).done[0] or leader.has_arrived:
                leader.reset()

    show(frames(), viewer, seconds, env.control_hz)


def show(frames: Iterator[Frame], viewer: Viewer, seconds: float, fps: int) -> None:
    """Show frames in real time, for `seconds` of the viewer's time or until it is closed."""
    frame, shown, due = next(frames), 0, time.perf_counter()
    while shown / fps < seconds and viewer.show(frame):
        if not viewer.paused:
            frame = next(frames)
        shown += 1
        due = max(due + 1 / fps, time.perf_counter())
        time.sleep(max(0, due - time.perf_counter()))

"""Watching an environment as it runs."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from typing import Protocol

import torch

from amp_isaac.env.direction.director import Director
from amp_isaac.env.environment import Environment
from amp_isaac.evaluation.episodes import Policy
from amp_isaac.state import Coordinates
from amp_isaac.viewing.display import can_open_window
from amp_isaac.viewing.stage import Frame, Stage, root_height
from amp_isaac.viewing.steering import explain, steer


class Viewer(Protocol):
    keys: deque[str]  # of `steering.KEYS`, as the user presses them

    @property
    def paused(self) -> bool: ...

    def show(self, frame: Frame) -> bool:
        """Draw a frame. False once the user has closed the viewer."""

    def close(self) -> None: ...


def open_viewer(env: Environment, browser: bool = False) -> Viewer:
    """Open the engine's own viewer, else a window where one can open, else the browser."""
    simulation = getattr(env.engine.simulator, "simulation", None)
    if simulation is not None and not browser:
        from amp_isaac.viewing.isaac_gym import IsaacGymViewer

        return IsaacGymViewer(simulation, root_height(env))
    return open_stage(Stage.of(env), browser)


def open_stage(stage: Stage, browser: bool) -> Viewer:
    if browser or not can_open_window():
        from amp_isaac.viewing.browser import BrowserViewer

        return BrowserViewer(stage)
    from amp_isaac.viewing.window import WindowViewer

    return WindowViewer(stage)


def current_frame(env: Environment) -> Frame:
    """Return a copy of the first environment as it is now."""
    state = env.engine.state
    parts = state.coordinates.pack(), env.task.markers(state), state.props
    packed, markers, props = (x[0].to("cpu", copy=True) for x in parts)
    return Frame(Coordinates.unpack(packed), markers, props)


@torch.no_grad()
def play(
    env: Environment,
    policy: Policy,
    viewer: Viewer,
    seconds: float,
    director: Director | None = None,
) -> None:
    """Show one episode of the first environment after another."""
    leader = director or Director(env)

    def frames() -> Iterator[Frame]:
        leader.reset()
        while True:
            yield current_frame(env)
            while viewer.keys:
                steer(env, viewer.keys.popleft())
            if env.advance(policy(leader.cue())).done[0]:
                leader.reset()

    explain(env)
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

"""One directed episode, played to its end and kept frame by frame."""

from __future__ import annotations

import math
from pathlib import Path

import torch

from amp_isaac.env.direction.director import Director, is_tracking
from amp_isaac.env.environment import Environment
from amp_isaac.evaluation.episodes import Policy
from amp_isaac.evaluation.recording import ROUNDING, Recording
from amp_isaac.progress import progress
from amp_isaac.state import Coordinates
from amp_isaac.viewing import live, video
from amp_isaac.viewing.stage import Frame, Stage


class Performance:
    """What a policy did in the first environment, in an episode of at most `seconds`.

    Args:
        ghost: Whether its video is to show the clip too.

    Attributes:
        take: Where a tracker started. None for any other policy.
        has_failed: Whether the episode ended in a step that failed, which is not kept.
    """

    def __init__(
        self, env: Environment, policy: Policy, director: Director, seconds: float, ghost: bool
    ) -> None:
        self._env, self._planned_seconds = env, seconds
        self._has_ghost = ghost
        self.take = director.start if is_tracking(env.task) else None
        self.has_failed = False
        env.remove_time_limit()
        director.reset()
        self._frames = [self._frame()]
        # The library's nearest row may be a few milliseconds from the frame that was asked for.
        began = float(env.reference.library.times[env.start_rows[0, -1]])
        self._lead = self.take.seconds - began if self.take else 0.0
        self._steps = max(1, math.ceil((self._lead + seconds) * env.control_hz - ROUNDING))
        self._play(policy, director)

    @property
    def seconds(self) -> float:
        """How long the episode lasted."""
        return (len(self._frames) - 1) / self._env.control_hz

    def recording(self, name: str) -> Recording:
        states = Coordinates.unpack(torch.stack([f.coordinates.pack() for f in self._frames]))
        props, env = torch.stack([frame.props for frame in self._frames]), self._env
        played = Recording.of(name, float(env.control_hz), states, props, env.engine.scene)
        if self.take:
            return played.in_frames_of(self.take, self._lead, self._planned_seconds)
        return played

    def write_video(self, path: Path) -> None:
        """Render a frame for each control step."""
        stage, frames = Stage.of(self._env, self._has_ghost), self._frames[: self._steps]
        video.write_frames(path, stage, frames, self._env.control_hz, len(frames))

    def _frame(self) -> Frame:
        return live.current_frame(self._env) if self._has_ghost else Frame.of(self._env)

    @torch.no_grad()
    def _play(self, policy: Policy, director: Director) -> None:
        with progress("Simulating", self._steps, "steps") as advance:
            for _ in range(self._steps):
                transition = director.step(policy)
                if transition.failed[0]:
                    self.has_failed = True
                    return
                self._frames.append(self._frame())
                # A take's last row may come just before its last frame, so a tracker goes on.
                if director.has_arrived or (transition.timed_out[0] and not self.take):
                    return
                advance()

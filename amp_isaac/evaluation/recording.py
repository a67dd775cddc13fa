"""Turns what a policy did into a clip, to be written to a file or trained on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.env.direction.start import Start
from amp_isaac.errors import ClipError
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.motion.clip import Clip
from amp_isaac.state import Coordinates
from amp_isaac.world.props import POSITION, ROTATION
from amp_isaac.world.scene import Scene

_CYCLE_SECONDS = (0.4, 4.0)
_PREVIEW_SECONDS = 10
_MAX_SEAM = 0.1  # radians, root mean square over the joints
_MAX_CLIMB = 0.05  # metres, of the root in one cycle
_SEAM_PER_SECOND = 0.005  # what a longer cycle must gain, so that two strides do not beat one
ROUNDING = 1e-3  # of a frame or a step, when seconds are counted in those


@dataclass(frozen=True)
class Recording:
    """One episode in the world's coordinates, from its start state on, as a writer needs it.

    Attributes:
        props: [frames, props, 7], each prop's position and rotation in each frame of `clip`.
        scene: The character, the props' shapes and the terrain.
        start: For a tracker, the take and the second of it at which `clip` begins. `clip` then has
            the take's frame rate, and lines up with it frame for frame.
    """

    clip: Clip
    props: Tensor
    scene: Scene
    start: Start | None = None

    @staticmethod
    def of(name: str, fps: float, states: Coordinates, props: Tensor, scene: Scene) -> Recording:
        """Make a recording of the states [frames, ...] of the character and the props."""
        try:
            clip = Clip(name, fps, False, states.root_pos, states.root_quat, states.joint_pos)
        except ClipError as error:
            raise ClipError(f"the recording is too short: {error}") from error
        return Recording(clip, props[..., : ROTATION.stop], scene)

    def in_frames_of(self, start: Start, lead: float, seconds: float) -> Recording:
        """Return the recording at the frames of its take, for at most `seconds` from `start`.

        Args:
            lead: The seconds by which the simulation began before `start`.
        """
        fps, seconds = start.clip.fps, min(seconds, self.clip.duration - lead)
        times = lead + torch.arange(math.floor(seconds * fps + ROUNDING) + 1).double() / fps
        props = self.props.new_empty(len(times), *self.props.shape[1:])
        for prop, poses in enumerate(self.props.unbind(1)):
            moving = replace(self.clip, root_pos=poses[:, POSITION], root_quat=poses[:, ROTATION])
            props[:, prop] = moving.sample(times).pack()[:, : ROTATION.stop]
        resampled = Recording.of(self.clip.name, fps, self.clip.sample(times), props, self.scene)
        return replace(resampled, start=start)

    def looped(self) -> Recording:
        """Return its `one_cycle`. That begins at the origin, so it has no props and no terrain."""
        clip = one_cycle(self.clip)
        no_props = self.props[: len(clip.root_pos), :0]
        return Recording(clip, no_props, Scene(self.scene.character))


def episode_beside_clip(episodes: Episodes, clips: Sequence[Clip]) -> dict[str, Any]:
    """Return the start of the first episode and its clip, as packed coordinates for a report."""
    steps = _PREVIEW_SECONDS * episodes.control_hz
    played = episodes.levelled().coordinates.pack()[episodes.alive[:, 0], 0][:steps]
    clip = clips[int(episodes.start_clip[0])]
    times = episodes.start_time[0] + torch.arange(1, steps + 1) / episodes.control_hz
    if not clip.loop:
        times %= clip.duration
    return {"policy": played.clone(), "clip": clip.sample(times).pack(), "clip_name": clip.name}


def one_cycle(clip: Clip) -> Clip:
    """Return the stretch that best ends as it began, as a loop from the origin along x."""
    c = clip.sample(torch.arange(len(clip.root_pos)) / clip.fps)
    state = torch.cat([c.joint_pos, 0.1 * c.joint_vel], -1)
    shortest, longest = (round(seconds * clip.fps) for seconds in _CYCLE_SECONDS)
    options = []
    for length in range(shortest, min(longest + 1, len(state))):
        seams = (state[length:] - state[:-length]).square().mean(-1).sqrt()
        climbs = (c.root_pos[length:, 2] - c.root_pos[:-length, 2]).abs() > _MAX_CLIMB
        seam, first = seams.masked_fill(climbs, math.inf).min(0)
        if seam <= _MAX_SEAM:
            options.append((float(seam) + _SEAM_PER_SECOND * length / clip.fps, int(first), length))
    if not options:
        raise ClipError("the motion does not repeat. Record for longer, or leave out --loop")
    _, start, length = min(options)
    frames = slice(start, start + length + 1)
    pos = clip.root_pos[frames] - clip.root_pos[start] * torch.tensor([1, 1, 0])
    turn = rotations.from_yaw(-rotations.yaw(clip.root_quat[start]))
    return replace(
        clip,
        loop=True,
        root_pos=rotations.rotate(turn, pos),
        root_quat=rotations.multiply(turn, clip.root_quat[frames]),
        joint_pos=clip.joint_pos[frames],
    )

"""The ghost: the clip's pose, drawn together with the character that is to move like it."""

from __future__ import annotations

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.env.direction.director import is_tracking
from amp_isaac.env.direction.start import frame_at
from amp_isaac.env.environment import Environment
from amp_isaac.env.placing import Place, placed
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.library import MotionLibrary
from amp_isaac.state import Coordinates
from amp_isaac.tasks.targets import in_heading_frame
from amp_isaac.viewing.stage import beside, size_of

_VELOCITIES: WeakKeyDictionary[MotionLibrary, Tensor] = WeakKeyDictionary()  # [clips, 3] for each


class Ghost(NamedTuple):
    pose: Coordinates
    caption: str


def ghost_of(env: Environment, character: Coordinates) -> Ghost:
    """Return the ghost of the first environment, whose character is in the state `character`.

    A tracker's is in its clip's own time and place. Any other plays a clip over and over beside
    the character, and faces the same way if a goal turns that.
    """
    library, row = env.reference.library, env.start_rows[0, -1]
    index = int(library.clip_of_row[row])
    clip = library.clips[index]
    seconds = (library.times[row] + env.elapsed()[0]).cpu()
    if is_tracking(env.task):
        return Ghost(clip.sample(seconds), f"{clip.name}, frame {frame_at(clip, float(seconds))}")
    clip = library.clips[_fitting_clip(env, index)]
    pose = clip.sample(seconds if clip.loop else seconds % clip.duration)
    x, y, _ = (character.root_pos + beside(size_of(env.engine.scene.character))).tolist()
    heading = rotations.yaw((character if env.task.has_goal else pose).root_quat)
    pose = placed(pose, Place(x, y, float(heading)))
    if terrain := env.engine.scene.terrain:
        pose.root_pos[2] += terrain.level(character.root_pos)
    return Ghost(pose, clip.name)


def _fitting_clip(env: Environment, started_in: int) -> int:
    """Choose a clip of the style that is asked for: the nearest to any commanded speed.

    Without such a command, it is the clip that the episode started in for as long as that fits.
    """
    library, style = env.reference.library, env.styles.names[int(env.styles.style[0])]
    clips = library.clips
    fitting = [i for i, c in enumerate(clips) if (c.style or style) == style and not c.joints]
    command = env.task.command()
    if command is None or not fitting:
        return started_in if started_in in fitting or not fitting else fitting[0]
    ahead, left = in_heading_frame(command, env.engine.state)[0].tolist()
    wanted = torch.tensor([math.copysign(math.hypot(ahead, left), ahead), 0, 0])
    if library not in _VELOCITIES:
        _VELOCITIES[library] = torch.stack([_mean_velocity(clip) for clip in clips])
    return fitting[int((_VELOCITIES[library][fitting] - wanted).norm(dim=-1).argmin())]


def _mean_velocity(clip: Clip) -> Tensor:
    """Return a clip's mean velocity [3], in the heading frame of its first frame."""
    unturn = rotations.from_yaw(-rotations.yaw(clip.root_quat[0]))
    return rotations.rotate(unturn, clip.root_pos[-1] - clip.root_pos[0]) / clip.duration

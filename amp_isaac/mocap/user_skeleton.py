"""Writes a character's motion on the skeleton of a user's own file."""

from __future__ import annotations

import logging
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap import formats
from amp_isaac.mocap.formats import bvh, containers, validation
from amp_isaac.mocap.load import Imported, import_take, mapping_of
from amp_isaac.mocap.notes import taking_notes
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.repair.steps import calibration_frames, put_on_ground
from amp_isaac.mocap.retarget.correspondence import Correspondence
from amp_isaac.mocap.retarget.inverse import on_take, still_frame
from amp_isaac.mocap.sets import entries_of
from amp_isaac.mocap.take import UNITS, Take
from amp_isaac.motion.clip import Clip
from amp_isaac.world.scene import Scene

_log = logging.getLogger(__name__)
SKELETON_SUFFIXES = (".bvh", ".glb")
_UPRIGHT_ANIMATION = re.compile("walk|idle|stand", re.IGNORECASE)
_PROBES = 32  # frames by which a clip is looked for in a take
# Within these, a clip is a part of a take. Repair changes the joints by far less.
_SAME_ANGLES, _SAME_PLACE = math.radians(3), 0.3  # on average, and metres in its first frame
_SIZE_RATIO = 1.8  # by which an actor's size may differ from the character's, and still show a unit
_ROUNDING = 1e-3  # of a frame


@dataclass(frozen=True)
class Followed:
    """The clip that a recording kept to, and the second of that at which it begins."""

    clip: Clip
    seconds: float = 0.0


class UserSkeleton:
    """The skeleton of a motion file, to write a character's motion on.

    Args:
        source: A motion file, or a set of one motion, which can give it a mapping and an animation.
        character: The character whose motion is to be written.
        options: The mapping and the animation, unless a set gives them.
        ground: Whether the character's clips are put on the ground.

    Raises:
        ClipError: The file cannot be read, or holds no skeleton.
    """

    def __init__(
        self, source: str, character: Character, options: ClipOptions, ground: bool = True
    ) -> None:
        entry, *others = entries_of(source, options)
        if others or entry.found_in:
            raise ClipError(f"--skeleton takes one file, and {source} stands for a data set")
        self._path, self._character, self._ground = entry.path, character, ground
        self._mapping, self._bvh = mapping_of(entry.options), None
        if entry.path.suffix.lower() in bvh.SUFFIXES:
            self._bvh = bvh.load(entry.path, self._mapping.fps)
        with containers.reading(entry.path):
            self._take = self._bvh.take() if self._bvh else self._read()

    def write(
        self,
        path: Path,
        clip: Clip,
        scene: Scene,
        props: Tensor | None = None,
        followed: Followed | None = None,
    ) -> None:
        """Write a clip on the skeleton, at the file's frame rate, as a .bvh or a .glb.

        If it `followed` the file's own motion, the joints that it does not move do as they did in
        the same frames. Otherwise they hold one pose. A .glb also holds the terrain of the `scene`,
        and its `props` [frames, props, 7].
        """
        with containers.reading(self._path), taking_notes():
            imported, is_same = self._import(followed.clip if followed else None)
            match = self._grounded(imported)
            times = self._times(clip)
            validation.check_take_size(len(times), self._take.fps, len(self._take.skeleton.names))
        if followed and is_same:
            frames = round(followed.seconds * self._take.fps) + torch.arange(len(times))
            last = len(match.take.pos) - 1
            frames = frames % last if followed.clip.loop else frames.clamp(max=last)
            first = imported.first_frame + int(frames[0])
        else:
            frames, first = torch.full((len(times),), still_frame(match)), 0
            _log.info("The joints of %s that are not simulated hold still.", self._path.name)
        take = on_take(_sampled(clip, times, match), self._character, match, match.take.cut(frames))

        if path.suffix.lower() == ".glb":
            poses = (
                torch.zeros(len(times), 0, 7) if props is None else _props_at(props, clip, times)
            )
            self._write_glb(path, take, match, first / take.fps, scene, poses)
            return
        if self._bvh:
            first -= self._write_rows(path, take, match, imported.first_frame + frames, first)
        else:
            bvh.write_take(path, take.scaled(self._unit(match)))
        if first:
            _log.info("%s begins at frame %d of %s.", path.name, first, self._path.name)

    def _read(self) -> Take:
        """Read the file's take. Any animation shows the skeleton, and an upright one does best."""
        mapping = self._mapping
        if mapping.animation is None:
            names = sorted(formats.animations(self._path), key=_is_not_upright)
            mapping = replace(mapping, animation=names[0] if names else None)
        motion = formats.read(self._path, self._character, mapping).motion
        if not isinstance(motion, Take):
            raise ClipError(
                "it holds joint angles and no skeleton, so it cannot be the --skeleton. "
                "Give a BVH, FBX, glTF, SMPL or poselib file, or leave the option out"
            )
        return replace(motion, fps=float(mapping.fps or motion.fps), loop=False)

    def _import(self, followed: Clip | None) -> tuple[Imported, bool]:
        """Retarget the frames that `followed` was made from or, if there are none, the whole take.

        Returns whether there are such frames too. They are found by their poses, so the file may
        have been renamed, or the clip saved by `motion import`.
        """
        if followed is None or not math.isclose(followed.fps, self._take.fps, rel_tol=_ROUNDING):
            return self._import_frames(None), False
        part = self._part_like(followed, followed.first_frame)
        if part:
            return part, True
        whole = self._import_frames(None)
        if len(followed.root_pos) <= len(whole.fitted.clip.root_pos):
            first = whole.first_frame + _likeliest_start(followed, whole.fitted.clip)
            part = self._part_like(followed, first)
        return part or whole, part is not None

    def _part_like(self, clip: Clip, first: int) -> Imported | None:
        """Retarget as many frames as `clip` has, from `first` on, if those are its motion."""
        try:
            part = self._import_frames([first, first + len(clip.root_pos) - 1])
        except ClipError:  # The frames that a clip was made from can be imported.
            return None
        return part if _is_same(clip, part.fitted.clip) else None

    def _import_frames(self, frames: list[int] | None) -> Imported:
        options = ClipOptions(frames)
        return import_take(self._take, self._path.stem, self._character, options, self._mapping)

    def _grounded(self, imported: Imported) -> Correspondence:
        """Return the correspondence, with the shift that puts the take on the ground added."""
        match, clip = imported.fitted.correspondence, imported.fitted.clip
        grounded = put_on_ground(clip, self._character) if self._ground else clip
        return replace(match, shift=match.shift + grounded.root_pos[0] - clip.root_pos[0])

    def _times(self, clip: Clip) -> Tensor:
        """Return the seconds of a clip that fall on the file's frames. A loop stays whole."""
        steps = clip.duration * self._take.fps
        if clip.loop:
            return torch.linspace(0, clip.duration, max(round(steps), 1) + 1, dtype=torch.float64)
        return torch.arange(max(int(steps + _ROUNDING), 1) + 1).double() / self._take.fps

    def _write_rows(
        self, path: Path, take: Take, match: Correspondence, frames: Tensor, first: int
    ) -> int:
        """Write the source's BVH with new poses in its `frames`, of which the first is `first`.

        Calibration frames just before that are kept, so that the frames keep their numbers. Returns
        their count.
        """
        assert self._bvh
        with containers.reading(self._path), taking_notes():
            posed = replace(self._bvh, rows=self._bvh.rows[frames.numpy()])
            posed = posed.posed(take.turned(rotations.inverse(match.turn)))
            kept = first if first == calibration_frames(self._take.pos, "") else 0
        replace(posed, rows=np.vstack([self._bvh.rows[:kept], posed.rows])).save(path)
        return kept

    def _write_glb(
        self,
        path: Path,
        take: Take,
        match: Correspondence,
        start: float,
        scene: Scene,
        props: Tensor,
    ) -> None:
        from amp_isaac.mocap.glb import scenes

        unit = self._unit(match)
        scale, pelvis = unit / match.scale, take.skeleton.fork(list(match.joints.values()))
        origin = -scale * match.shift
        scenes.write_skeleton(path, take.scaled(unit), pelvis, start, scene, props, origin, scale)

    def _unit(self, match: Correspondence) -> float:
        """Return the file's unit in metres: as stated, a usual one, or to the character's size."""
        if self._take.unit:
            return self._take.unit
        unit = min(UNITS, key=lambda unit: abs(math.log(unit / match.scale)))
        return unit if 1 / _SIZE_RATIO < unit / match.scale < _SIZE_RATIO else match.scale


def _is_not_upright(animation: str) -> bool:
    return not _UPRIGHT_ANIMATION.search(animation)


def _is_same(clip: Clip, other: Clip) -> bool:
    """Whether two clips are one motion, of which only one need be repaired."""
    return (
        clip.joint_pos.shape == other.joint_pos.shape
        and float((clip.joint_pos - other.joint_pos).abs().mean()) < _SAME_ANGLES
        and float((clip.root_pos - other.root_pos)[0, :2].norm()) < _SAME_PLACE
    )


def _likeliest_start(part: Clip, whole: Clip) -> int:
    """Return the frame of `whole` from which it is most like `part`. A tie goes by the place."""
    count = len(whole.root_pos) - len(part.root_pos) + 1
    probes = torch.linspace(0, len(part.root_pos) - 1, _PROBES).long().tolist()
    angles = sum((whole.joint_pos[at : at + count] - part.joint_pos[at]).abs() for at in probes)
    places = (whole.root_pos[:count] - part.root_pos[0])[:, :2].norm(dim=-1) > _SAME_PLACE
    return int((torch.as_tensor(angles).mean(-1) / _PROBES + _SAME_ANGLES * places).argmin())


def _sampled(clip: Clip, times: Tensor, match: Correspondence) -> Clip:
    c = clip.sample(times)
    return Clip(clip.name, match.take.fps, False, c.root_pos, c.root_quat, c.joint_pos)


def _props_at(props: Tensor, clip: Clip, times: Tensor) -> Tensor:
    """Interpolate the props' poses, which are in the frames of `clip`, at `times`."""
    frames = (times * clip.fps).float().clamp(max=len(props) - 1)
    before = frames.long().clamp(max=len(props) - 2)
    share, now, later = (frames - before)[:, None, None], props[before], props[before + 1]
    pos, quat = now[..., :3].lerp(later[..., :3], share), now[..., 3:]
    return torch.cat([pos, rotations.slerp(quat, later[..., 3:], share)], -1)

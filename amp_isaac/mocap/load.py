"""From motion files to clips that are ready to train on: read, cut, retarget and repair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from amp_isaac import files
from amp_isaac.character import mirror
from amp_isaac.character.limbs import limbs_of
from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap import formats
from amp_isaac.mocap.formats import containers, native
from amp_isaac.mocap.options import ClipOptions, Mapping, load_mapping
from amp_isaac.mocap.repair import steps as repair
from amp_isaac.mocap.retarget.solve import Retargeted, retarget
from amp_isaac.mocap.sets import entries_of
from amp_isaac.mocap.take import Take, take_of, take_of_limbs
from amp_isaac.motion.clip import Clip

_AS_IT_IS = ClipOptions()


@dataclass(frozen=True)
class Imported:
    """A file on a character, before repair."""

    fitted: Retargeted
    weight: float | None  # if the file gives one
    is_finished: bool  # it is our own clip of this character, whose feet are left as they are


def load_clips(
    motion: str, character: Character, ground: bool = True, options: ClipOptions = _AS_IT_IS
) -> list[Clip]:
    """Load a named clip, a file, a folder or a set. `mirror` adds each clip's mirror image."""
    if f"{character.name}_{motion}" in files.bundled(files.MOTIONS, ".npz"):
        motion = f"{character.name}_{motion}"  # so `walk` is each bundled character's own
    entries, repaired, weights = entries_of(motion, options), [], []
    for entry in entries:
        imported = import_file(entry.path, character, entry.options)
        with containers.reading(entry.path):
            pin = not imported.is_finished
            repaired.append(repair.repaired(imported.fitted.clip, character, ground, pin))
        weights.append(entry.weight or imported.weight)
    clips = []
    for entry, clip, weight in zip(entries, repaired, weights):
        copies = [clip, mirrored(clip, character)] if entry.options.mirror else [clip]
        share = (weight if weight and all(weights) else clip.duration) / len(copies)
        clips += [replace(c, weight=share, style=entry.style, joints=entry.joints) for c in copies]
    return clips


def import_file(path: Path, character: Character, options: ClipOptions = _AS_IT_IS) -> Imported:
    mapping, name = load_mapping(options.mapping), path.stem
    owner = load_character(mapping.character) if mapping.character else character
    with containers.reading(path):
        motion = formats.read(path, owner, mapping)
        is_finished = isinstance(motion, Clip) and motion.name == native.NAME and owner is character
        if isinstance(motion, Clip) and owner is not character:
            motion = take_of_limbs(motion, owner, limbs_of(owner))
        # A part of a cycle does not close.
        loop = motion.loop and not options.frames if options.loop is None else options.loop
        motion = replace(motion, fps=float(mapping.fps or motion.fps), loop=loop)
        if isinstance(motion, Take):
            frames = _frames(motion, name, options, mapping)
            rest = mapping.rest_frame
            upright = None if rest is None else motion.quat[rest]
            take = replace(motion.cut(frames), upright=upright)
            return Imported(retarget(take, name, character, mapping), motion.weight, False)
        take = take_of(motion, character)
        frames = _frames(take, name, options, mapping)
        clip = replace(motion.cut(frames), name=name)
        return Imported(
            Retargeted(clip, take.pos[frames], take.skeleton.parents), None, is_finished
        )


def mirrored(clip: Clip, character: Character) -> Clip:
    return replace(
        clip,
        name=f"{clip.name} mirrored",
        root_pos=clip.root_pos * mirror.POINT,
        root_quat=clip.root_quat * mirror.QUATERNION,
        joint_pos=mirror.mirrored_joints(character, clip.joint_pos),
    )


def _frames(take: Take, name: str, options: ClipOptions, mapping: Mapping) -> slice:
    count = len(take.pos)
    first, last = options.frames or (0, count - 1)
    if max(last, mapping.rest_frame or 0) >= count:
        asked = max(last, mapping.rest_frame or 0)
        raise ClipError(f"it has no frame {asked}: its frames are 0 to {count - 1}")
    return slice(first + repair.calibration_frames(take.pos[first : last + 1], name), last + 1)

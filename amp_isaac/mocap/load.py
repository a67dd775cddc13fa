"""The one pipeline from motion files to clips: find, read, cut, retarget, repair, audit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from amp_isaac import files
from amp_isaac.character import mirror
from amp_isaac.character.limbs import limbs_of
from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap import formats, summary
from amp_isaac.mocap.audit.faults import find_faults
from amp_isaac.mocap.cache import ClipCache
from amp_isaac.mocap.data_set import DataSet, load_data_set
from amp_isaac.mocap.formats import containers
from amp_isaac.mocap.formats.mapping import MappingFile, load_mapping
from amp_isaac.mocap.loaded import Audit, Loaded
from amp_isaac.mocap.options import ClipOptions, Treatment
from amp_isaac.mocap.repair.steps import calibration_frames, repaired
from amp_isaac.mocap.retarget.solve import Retargeted, as_it_is, retarget
from amp_isaac.mocap.sets import Entry, entries_of
from amp_isaac.mocap.take import Take, take_of, take_of_limbs
from amp_isaac.motion.clip import Clip

_NO_OPTIONS = ClipOptions()


@dataclass(frozen=True)
class Imported:
    """A motion file fitted to a character, before repair."""

    fitted: Retargeted
    weight: float | None  # the sampling weight, if the file gives one
    is_finished: bool  # whether it is our own clip of this character, whose feet are left alone
    first_frame: int  # the file's number of the clip's first frame


def load_clips(
    motion: str, character: Character, ground: bool = True, options: ClipOptions = _NO_OPTIONS
) -> list[Clip]:
    """Load the reference clips that `motion` names, repaired and with their sampling weights.

    Args:
        motion: A bundled name, a glob, or the path of a file, a folder or a set.
        character: The character to fit the clips to.
        ground: Whether to put the clips on the ground and pin their feet.
        options: The options for every file to which a set does not give its own. With `mirror`,
            each clip is followed by its mirror image, and the two share its weight.

    Raises:
        ClipError: It lists every file that cannot be used.
    """
    data_set = load_entries(find_entries(motion, character, options), character, Treatment(ground))
    if data_set.bad:
        summary.log_notes(DataSet(data_set.bad))
        data_set.require_all()
    summary.log_for_training(data_set)
    weights = [entry.weight or loaded.weight for entry, loaded in data_set.clips]
    clips = []
    for (entry, loaded), weight in zip(data_set.clips, weights):
        # Subfolders often repeat their files' names.
        subfolder = entry.label[: -len(entry.path.name)]
        clip = replace(
            loaded.clip, name=subfolder + loaded.clip.name, first_frame=loaded.first_frame
        )
        copies = [clip, mirrored(clip, character)] if entry.options.mirror else [clip]
        share = (weight if weight and all(weights) else clip.duration) / len(copies)
        clips += [replace(c, weight=share, style=entry.style, joints=entry.joints) for c in copies]
    return clips


def find_entries(motion: str, character: Character, options: ClipOptions) -> list[Entry]:
    """List the files that `motion` names for this character.

    A bundled character's own clips need no prefix: for `trex`, `walk` means `trex_walk`.
    """
    own_name = f"{character.name}_{motion}"
    is_own = own_name in files.bundled(files.MOTIONS, ".npz")
    return entries_of(own_name if is_own else motion, options, character.joint_names)


def load_entries(entries: list[Entry], character: Character, treatment: Treatment) -> DataSet:
    """Run `load_entry` on each file that is not cached, in parallel. It logs nothing."""
    load = partial(_load_repaired, character, treatment)
    return load_data_set(entries, load, ClipCache(character, treatment, entries))


def load_entry(entry: Entry, character: Character, treatment: Treatment) -> tuple[Imported, Loaded]:
    """Import, repair and audit one file, and return it both before and after the repair.

    Mirroring is left to the caller.
    """
    imported = import_file(entry.path, character, entry.options)
    fitted, first = imported.fitted.clip, imported.first_frame
    pin = treatment.always_pin or not imported.is_finished

    def audit(clip: Clip) -> Audit:
        return Audit(*find_faults(clip, character, first, imported.fitted.correspondence))

    with containers.reading(entry.path):
        clip = repaired(fitted, character, treatment.ground, pin)
        before = audit(fitted) if treatment.audit_unrepaired else None
        loaded = Loaded(clip, imported.weight, imported.is_finished, first, audit(clip), before)
    return imported, loaded


def _load_repaired(character: Character, treatment: Treatment, entry: Entry) -> Loaded:
    return load_entry(entry, character, treatment)[1]


def import_file(path: Path, character: Character, options: ClipOptions = _NO_OPTIONS) -> Imported:
    """Read a motion file, cut it to the chosen frames and retarget it to the character."""
    mapping = mapping_of(options)
    name = f"{path.stem} {mapping.animation}" if mapping.animation else path.stem
    owner = load_character(mapping.character) if mapping.character else character
    with containers.reading(path):
        motion, is_finished = formats.read(path, owner, mapping)
        if isinstance(motion, Clip) and owner is not character:
            motion = take_of_limbs(motion, owner, limbs_of(owner))
        # A part of a cycle does not close, so it loops only if the user says so.
        loop = motion.loop and not options.frames if options.loop is None else options.loop
        motion = replace(motion, fps=float(mapping.fps or motion.fps), loop=loop)
        if isinstance(motion, Take):
            return import_take(motion, name, character, options, mapping)
        take = take_of(motion, character)
        frames = _frames_to_keep(take, name, options, mapping)
        clip = replace(motion.cut(frames), name=name)
        fitted = as_it_is(clip, take.cut(frames), character)
        return Imported(fitted, weight=None, is_finished=is_finished, first_frame=frames.start)


def mapping_of(options: ClipOptions) -> MappingFile:
    """Load the options' mapping file. An animation that they name replaces its own."""
    mapping = load_mapping(options.mapping)
    return replace(mapping, animation=options.animation or mapping.animation)


def import_take(
    take: Take, name: str, character: Character, options: ClipOptions, mapping: MappingFile
) -> Imported:
    """Cut a file's take to the chosen frames, and retarget it to the character."""
    frames = _frames_to_keep(take, name, options, mapping)
    upright = None if mapping.rest_frame is None else take.quat[mapping.rest_frame]
    fitted = retarget(replace(take.cut(frames), upright=upright), name, character, mapping)
    return Imported(fitted, take.weight, is_finished=False, first_frame=frames.start)


def mirrored(clip: Clip, character: Character) -> Clip:
    """Return the clip with left and right swapped."""
    return replace(
        clip,
        name=f"{clip.name} mirrored",
        root_pos=clip.root_pos * mirror.POINT,
        root_quat=clip.root_quat * mirror.QUATERNION,
        joint_pos=mirror.mirrored_joints(character, clip.joint_pos),
    )


def _frames_to_keep(take: Take, name: str, options: ClipOptions, mapping: MappingFile) -> slice:
    """Return the frames that the user chose, less any calibration frames at their start."""
    count = len(take.pos)
    first, last = options.frames or (0, count - 1)
    if max(last, mapping.rest_frame or 0) >= count:
        asked = max(last, mapping.rest_frame or 0)
        raise ClipError(f"it has no frame {asked}: its frames are 0 to {count - 1}")
    return slice(first + calibration_frames(take.pos[first : last + 1], name), last + 1)

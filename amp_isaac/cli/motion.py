"""The commands `motion import`, `motion check` and `motion view`, which load as training does."""

from __future__ import annotations

import json
import logging
import math
import os
from argparse import Namespace
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path
from typing import Any

from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import ClipError, require
from amp_isaac.files import new_output
from amp_isaac.mocap import output_folder, summary
from amp_isaac.mocap.audit.faults import LIMITS
from amp_isaac.mocap.data_set import DataSet
from amp_isaac.mocap.formats.writers import CLIP_SUFFIXES, write_clip
from amp_isaac.mocap.load import find_entries, load_entries, load_entry, mirrored
from amp_isaac.mocap.loaded import Loaded, figure_text
from amp_isaac.mocap.options import ClipOptions, Treatment
from amp_isaac.mocap.sets import Entry, entries_among
from amp_isaac.motion.clip import Clip
from amp_isaac.progress import progress
from amp_isaac.world.scene import Scene

_log = logging.getLogger(__name__)
_FOOT_FAULTS = {"sinking_m", "skating_mps"}  # those that pinning the feet repairs


def convert(options: Namespace) -> None:
    """Run `motion import`: retarget and repair one file or a data set, and write the clips."""
    character = load_character(options.character)
    entries = _entries_of(options, character, options.mirror)
    # Training takes a written clip as finished, so this is the place to finish a recording.
    treatment = Treatment(not options.no_ground, always_pin=True)
    output = Path(os.path.expanduser(options.output))
    is_file = output.suffix.lower() in CLIP_SUFFIXES or (
        output.suffix and not _is_data_set(entries)
    )
    if output.is_dir() or not is_file:
        _convert_all(entries, character, treatment, output, options.force)
        return
    path = new_output(output, CLIP_SUFFIXES, options.force)
    data_set = load_entries(entries, character, treatment)
    summary.log_notes(data_set)
    entry, loaded = _only(data_set, "give a folder as --output")
    summary.log_faults(loaded)
    clip = _write(path, entry, loaded, character)
    _log.info("Wrote %s: %d frames, %.1f s", path, len(clip.root_pos), clip.duration)


def check(options: Namespace) -> None:
    """Run `motion check`: print the faults of one clip or of a data set."""
    character = load_character(options.character)
    entries = _entries_of(options, character)
    is_table = not _is_data_set(entries)
    treatment = Treatment(not options.no_ground, audit_unrepaired=is_table or options.json)
    data_set = load_entries(entries, character, treatment)
    summary.log_notes(data_set)
    if is_table:
        data_set.require_all()
        ((_, loaded),) = data_set.clips
        print(
            json.dumps(_figures(loaded)) if options.json else _table(loaded, character, treatment)
        )
        return
    if options.json:
        clips = [{"file": str(entry.path), **_figures(own)} for entry, own in data_set.clips]
        bad = [{"file": str(each.entry.path), "error": str(each.error)} for each in data_set.bad]
        side_files = [str(entry.path) for entry in data_set.side_files]
        print(json.dumps({"clips": clips, "bad_files": bad, "side_files": side_files}))
    else:
        print(*summary.fault_lines(data_set), summary.totals(data_set), sep="\n", flush=True)
    data_set.require_all()


def view(options: Namespace) -> None:
    """Run `motion view`: show the clip that training uses beside its source's skeleton."""
    from amp_isaac.viewing import (
        comparison,
        live,
        video,
    )  # The other commands start sooner without.

    path = options.output and new_output(options.output, video.ENCODINGS, options.force)
    if path:
        video.check_rendering()
    character, treatment = load_character(options.character), Treatment(not options.no_ground)
    entries = _entries_of(options, character)
    if _is_data_set(entries):
        entries = [_only(load_entries(entries, character, treatment), "give one at a time")[0]]
    with progress(f"Importing {entries[0].path.name}"):  # The cache does not hold the source.
        imported, loaded = load_entry(entries[0], character, treatment)
    summary.log_faults(loaded)
    stage, frames = comparison.beside_source(
        loaded.clip, imported.fitted, character, options.seconds
    )
    if path:
        count = math.ceil(min(loaded.clip.duration, options.seconds) * comparison.FPS)
        video.write_frames(path, stage, frames, comparison.FPS, count)
        _log.info("Wrote %s", path)
        return
    with closing(live.open_stage(stage, options.browser)) as viewer, suppress(KeyboardInterrupt):
        live.show(cycle(frames), viewer, options.seconds, comparison.FPS)


def _entries_of(options: Namespace, character: Character, mirror: bool = False) -> list[Entry]:
    """Find the files that the command is about, as training would find them."""
    own = ClipOptions(options.frames, options.loop, mirror, options.mapping, options.animation)
    first, *more = options.files
    return entries_among(options.files, own) if more else find_entries(first, character, own)


def _is_data_set(entries: list[Entry]) -> bool:
    return len(entries) > 1 or entries[0].found_in is not None


def _only(data_set: DataSet, remedy: str) -> tuple[Entry, Loaded]:
    """Return the one clip of a load that must have no more."""
    data_set.require_all()
    if len(data_set.clips) > 1:
        raise ClipError(f"there are {len(data_set.clips)} clips, so {remedy}")
    return data_set.clips[0]


def _convert_all(
    entries: list[Entry], character: Character, treatment: Treatment, folder: Path, force: bool
) -> None:
    """Write every good clip into a folder, and only then refuse the bad files."""
    require(folder.is_dir() or not folder.exists(), "--output", folder, "a folder")
    entries = output_folder.without_earlier_output(entries, folder)
    data_set = load_entries(entries, character, treatment)
    paths = output_folder.output_paths(data_set, folder, force)
    with progress("Writing", len(paths), "files") as advance:
        for path, (entry, loaded) in zip(paths, data_set.clips):
            _write(path, entry, loaded, character)
            advance()
    summary.log_notes(data_set)
    for line in summary.fault_lines(data_set):
        _log.warning("%s", line)
    _log.info("Wrote to %s: %s", folder, summary.totals(data_set))
    data_set.require_all()


def _write(path: Path, entry: Entry, loaded: Loaded, character: Character) -> Clip:
    clip = mirrored(loaded.clip, character) if entry.options.mirror else loaded.clip
    write_clip(path, clip, Scene(character))
    return clip


def _figures(loaded: Loaded) -> dict[str, Any]:
    """Return what `motion check --json` says of a clip."""
    clip, before, after = loaded.clip, loaded.unrepaired, loaded.audit
    assert before
    return {
        "frames": len(clip.root_pos),
        "first_frame": loaded.first_frame,
        "fps": clip.fps,
        "seconds": clip.duration,
        "loop": clip.loop,
        **before.figures,
        **{f"repaired_{key}": value for key, value in after.figures.items()},
        "faults": ", ".join(before.faults),
        "repaired_faults": ", ".join(after.faults),
        "repaired_places": {key: after.places[key] for key in after.faults if key in after.places},
    }


def _table(loaded: Loaded, character: Character, treatment: Treatment) -> str:
    """Lay out a clip's figures as the file has it, and as training uses it."""
    clip, before, after = loaded.clip, loaded.unrepaired, loaded.audit
    assert before
    lines = [
        f"{clip.name} on {character.name}: {len(clip.root_pos)} frames, {clip.duration:.1f} s",
        f"{'':32}{'as it is':10}{'repaired':10}",
    ]
    for key, (words, _, unit) in LIMITS.items():
        cells = (figure_text(a.figures[key]) + " !" * (key in a.faults) for a in (before, after))
        place = next((a.places.get(key, "") for a in (after, before) if key in a.faults), "")
        label = f"{words} ({unit})" if unit else words
        lines.append(f"{label:32}{''.join(f'{cell:10}' for cell in cells)}{place}".rstrip())
    left = ", ".join(LIMITS[key][0] for key in after.faults)
    lines.append(f"Left after repair: {left}." if left else "No fault is left after repair.")
    if loaded.is_finished and treatment.ground and _FOOT_FAULTS & set(after.faults):
        lines.append(
            "Training leaves the feet of our own .npz as they are. `motion import` pins them."
        )
    return "\n".join(lines)

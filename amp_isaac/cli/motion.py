"""The commands `motion import`, `motion check` and `motion view`, which load as training does."""

from __future__ import annotations

import json
import logging
from argparse import Namespace
from contextlib import closing, suppress
from itertools import cycle

from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import ClipError
from amp_isaac.files import new_output
from amp_isaac.mocap.audit.faults import LIMITS
from amp_isaac.mocap.formats.writers import WRITERS
from amp_isaac.mocap.load import Treatment, find_entries, load_entry, mirrored, warn_of_faults
from amp_isaac.mocap.loaded import figure_text
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.sets import Entry
from amp_isaac.viewing import comparison, live, video

_log = logging.getLogger(__name__)
_FOOT_FAULTS = {"sinking_m", "skating_mps"}  # those that pinning the feet repairs


def convert(options: Namespace) -> None:
    """Run `motion import`: retarget and repair one file, and write the clip."""
    path = new_output(options.output, WRITERS, options.force)
    character = load_character(options.character)
    entry = _entry_of(options, character, options.mirror)
    # Training takes the written clip as finished, so this is the place to finish a recording.
    _, loaded = load_entry(entry, character, Treatment(not options.no_ground, always_pin=True))
    warn_of_faults(loaded)
    clip = mirrored(loaded.clip, character) if entry.options.mirror else loaded.clip
    WRITERS[path.suffix.lower()](path, clip, character)
    _log.info("Wrote %s: %d frames, %.1f s", path, len(clip.root_pos), clip.duration)


def check(options: Namespace) -> None:
    """Run `motion check`: print a clip's faults as the file has it, and as training uses it."""
    character = load_character(options.character)
    treatment = Treatment(not options.no_ground, audit_unrepaired=True)
    _, loaded = load_entry(_entry_of(options, character), character, treatment)
    assert loaded.unrepaired
    clip, faults = loaded.clip, (loaded.unrepaired.faults, loaded.audit.faults)
    before, was_at = loaded.unrepaired.figures, loaded.unrepaired.places
    after, is_at = loaded.audit.figures, loaded.audit.places
    if options.json:
        about = {
            "frames": len(clip.root_pos),
            "fps": clip.fps,
            "seconds": clip.duration,
            "loop": clip.loop,
        }
        repaired = {f"repaired_{key}": value for key, value in after.items()}
        verdict = {"faults": ", ".join(faults[0]), "repaired_faults": ", ".join(faults[1])}
        print(json.dumps({**about, **before, **repaired, **verdict}))
        return
    print(f"{clip.name} on {character.name}: {len(clip.root_pos)} frames, {clip.duration:.1f} s")
    print(f"{'':32}{'as it is':10}{'repaired':10}")
    for key, (words, _, unit) in LIMITS.items():
        cells = (
            f"{figure_text(x[key])}{' !' * (key in bad)}" for x, bad in zip((before, after), faults)
        )
        place = (is_at if key in faults[1] else was_at if key in faults[0] else {}).get(key, "")
        label = f"{words} ({unit})" if unit else words
        print(f"{label:32}{''.join(f'{cell:10}' for cell in cells)}{place}".rstrip())
    left = ", ".join(LIMITS[key][0] for key in faults[1])
    print(f"Left after repair: {left}." if left else "No fault is left after repair.")
    if loaded.is_finished and not options.no_ground and _FOOT_FAULTS & set(faults[1]):
        print("Training leaves the feet of our own .npz as they are. `motion import` pins them.")


def view(options: Namespace) -> None:
    """Run `motion view`: show the clip that training uses beside its source's skeleton."""
    path = options.output and new_output(options.output, video.ENCODINGS, options.force)
    if path:
        video.check_rendering()
    character = load_character(options.character)
    entry = _entry_of(options, character)
    imported, loaded = load_entry(entry, character, Treatment(not options.no_ground))
    warn_of_faults(loaded)
    stage, frames = comparison.beside_source(
        loaded.clip, imported.fitted, character, options.seconds
    )
    if path:
        video.write_frames(path, stage, frames, comparison.FPS)
        _log.info("Wrote %s", path)
        return
    with closing(live.open_stage(stage, options.browser)) as viewer, suppress(KeyboardInterrupt):
        live.show(cycle(frames), viewer, options.seconds, comparison.FPS)


def _entry_of(options: Namespace, character: Character, mirror: bool = False) -> Entry:
    """Find the one file that the command is about, as training would find it."""
    clip_options = ClipOptions(
        options.frames, options.loop, mirror, options.mapping, options.animation
    )
    entries = find_entries(options.file, character, clip_options)
    if len(entries) > 1:
        raise ClipError(f"{options.file}: it holds {len(entries)} clips. Give one at a time")
    return entries[0]

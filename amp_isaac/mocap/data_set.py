"""Runs the pipeline on any number of files: from the cache, in parallel, and past bad files."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Callable

from amp_isaac.errors import ClipError, UserError
from amp_isaac.mocap import formats
from amp_isaac.mocap.cache import ClipCache
from amp_isaac.mocap.loaded import Loaded
from amp_isaac.mocap.notes import Note, taking_notes
from amp_isaac.mocap.sets import Entry
from amp_isaac.mocap.side_files import is_side_file
from amp_isaac.mocap.workers import map_in_parallel
from amp_isaac.progress import progress

Load = Callable[[Entry], Loaded]


@dataclass(frozen=True)
class Outcome:
    """What became of one file: its clip, or an error. A side file has neither."""

    entry: Entry
    loaded: Loaded | None = None
    error: UserError | None = None
    notes: list[Note] = field(default_factory=list)
    was_cached: bool = False


@dataclass(frozen=True)
class DataSet:
    """The outcome of each file of a load, in the order of its entries."""

    outcomes: list[Outcome]

    @property
    def clips(self) -> list[tuple[Entry, Loaded]]:
        return [(outcome.entry, outcome.loaded) for outcome in self.outcomes if outcome.loaded]

    @property
    def bad(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error]

    @property
    def side_files(self) -> list[Entry]:
        return [o.entry for o in self.outcomes if not (o.loaded or o.error)]

    def require_all(self) -> None:
        """Raise one error that lists every bad file, if there is any."""
        errors = [outcome.error for outcome in self.outcomes if outcome.error]
        if len(errors) == 1:
            raise errors[0]
        if errors:
            count = len(errors) + len(self.clips)
            lines = "".join(f"\n  {error}" for error in errors)
            raise ClipError(f"{len(errors)} of {count} motion files cannot be used:{lines}")


def load_data_set(entries: list[Entry], load: Load, cache: ClipCache) -> DataSet:
    """Run `load`, which must pickle, on each entry that is not in the cache."""
    outcomes, known = [Outcome(entry) for entry in entries], formats.suffixes()
    order = [i for i, e in enumerate(entries) if not e.found_in or e.path.suffix.lower() in known]
    order.sort(key=lambda index: -_size(entries[index]))
    jobs = [entries[index] for index in order]
    what = f"Importing {jobs[0].path.name}" if len(jobs) == 1 else "Importing"
    with progress(what, len(jobs) if len(jobs) > 1 else None, "files") as advance:
        done = map_in_parallel(partial(_outcome, load, cache), jobs, _crashed, advance)
    for index, outcome in zip(order, done):
        outcomes[index] = outcome
    if any(outcome.loaded and not outcome.was_cached for outcome in done):
        cache.prune()
    data_set = DataSet(outcomes)
    if not (data_set.clips or data_set.bad):
        raise _no_clips(entries, load)
    return data_set


def _outcome(load: Load, cache: ClipCache, entry: Entry) -> Outcome:
    key = cache.key(entry)
    cached = cache.get(key) if key else None
    if cached:
        return Outcome(entry, cached[0], notes=cached[1], was_cached=True)
    try:
        with taking_notes() as notes:
            loaded = load(entry)
    except UserError as error:
        is_side = entry.found_in and is_side_file(entry.path)
        return Outcome(entry) if is_side else Outcome(entry, error=error, notes=notes)
    if key and key == cache.key(entry):  # The file may have been saved again meanwhile.
        cache.put(key, loaded, notes)
    return Outcome(entry, loaded, notes=notes)


def _crashed(entry: Entry) -> Outcome:
    cause = "the process that was importing it died, perhaps for lack of memory"
    return Outcome(entry, error=ClipError(f"{entry.path}: {cause}"))


def _size(entry: Entry) -> int:
    with suppress(OSError):
        return entry.path.stat().st_size
    return 0


def _no_clips(entries: list[Entry], load: Load) -> ClipError:
    """Make the error for a search with only side files. It says why one of them is no clip."""
    ((suffix, _),) = Counter(entry.path.suffix for entry in entries).most_common(1)
    example = next(entry for entry in entries if entry.path.suffix == suffix)
    message = f"{example.found_in}: the folder has no motion files"
    try:
        load(example)
    except UserError as error:
        message += f". For one, {error}"
    return ClipError(message)

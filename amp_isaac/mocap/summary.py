"""Says what a load found: all of it for a few files, and a line of each kind for many."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from amp_isaac.mocap.audit.faults import LIMITS
from amp_isaac.mocap.data_set import DataSet, Outcome
from amp_isaac.mocap.loaded import Loaded
from amp_isaac.mocap.notes import Note

_log = logging.getLogger(__name__)
FEW = 3  # So many files are reported in full, and so many are named in a line about more.


def log_for_training(data_set: DataSet) -> None:
    """Log the notes and the faults in a few lines, however many files there are."""
    clips = data_set.clips
    log_notes(data_set, every_warning=False)
    if len(clips) <= FEW:
        for entry, loaded in clips:
            log_faults(loaded, entry.label if len(clips) > 1 else None)
    elif any(loaded.audit.faults for _, loaded in clips):
        lines = "".join(f"\n  {line}" for line in _faults_by_kind(data_set))
        _log.warning("Left after repair (`amp-isaac motion check` lists all):%s", lines)
    if len(clips) > FEW or data_set.side_files:
        _log.info("%s", totals(data_set))


def log_faults(loaded: Loaded, label: str | None = None) -> None:
    if loaded.audit.faults:
        _log.warning("%s", _fault_line(label or loaded.clip.name, loaded))


def log_notes(data_set: DataSet, every_warning: bool = True) -> None:
    """Log what the pipeline said. Of many files, notes that are alike share a line.

    Args:
        every_warning: Whether each warning keeps a line of its own even then.
    """
    outcomes = [outcome for outcome in data_set.outcomes if outcome.loaded or outcome.error]
    if len(outcomes) == 1:
        for note in outcomes[0].notes:
            _log.log(note.level, "%s", note.text)
        return
    groups: dict[object, list[tuple[Outcome, Note]]] = {}
    for index, outcome in enumerate(outcomes):
        for note in outcome.notes if outcome.loaded else []:
            stands_alone = len(outcomes) <= FEW or (every_warning and note.level > logging.INFO)
            key = (index, note.text) if stands_alone else note.template
            groups.setdefault(key, []).append((outcome, note))
    for (outcome, note), *others in groups.values():
        assert outcome.loaded
        prefix = f"{outcome.loaded.clip.name}: "
        text = note.text[len(prefix) :] if note.text.startswith(prefix) else note.text
        labels = [*dict.fromkeys(other.entry.label for other, _ in others if other is not outcome)]
        named = _some(labels) if note.level > logging.INFO else _counted(len(labels), "more file")
        alike = f" (and likewise {named})" if labels else ""
        _log.log(note.level, "%s: %s%s", outcome.entry.label, text, alike)


def fault_lines(data_set: DataSet) -> list[str]:
    """Return a line for each clip that has faults left."""
    return [_fault_line(e.label, loaded) for e, loaded in data_set.clips if loaded.audit.faults]


def totals(data_set: DataSet) -> str:
    """Count the clips, their faults, the bad files and the side files, in one line."""
    clips, side_files = data_set.clips, [entry.label for entry in data_set.side_files]
    seconds = sum(loaded.clip.duration for _, loaded in clips)
    cached = sum(outcome.was_cached for outcome in data_set.outcomes)
    faulty = sum(bool(loaded.audit.faults) for _, loaded in clips)
    text = f"{_counted(len(clips), 'clip')}, {seconds:.1f} s in all"
    text += f" ({cached} from the cache)" if cached else ""
    text += f", {faulty or 'none'} with faults left after repair."
    text += f" {_counted(len(data_set.bad), 'file')} cannot be used." if data_set.bad else ""
    if side_files:
        text += f" Passed over {_counted(len(side_files), 'side file')}: {_some(side_files)}."
    return text


def _fault_line(label: str, loaded: Loaded) -> str:
    return f"{label}: left after repair: {loaded.audit.describe()}"


def _faults_by_kind(data_set: DataSet) -> list[str]:
    """Return a line for each kind of fault, which names the clips where it is worst."""
    lines = []
    for key, (words, *_) in LIMITS.items():
        audits = [(e.label, own.audit) for e, own in data_set.clips if key in own.audit.faults]
        audits.sort(key=lambda pair: -pair[1].figures[key])
        if audits:
            worst = _some([f"{label} {audit.size_and_place(key)}" for label, audit in audits])
            lines.append(f"{words}, in {_counted(len(audits), 'clip')}: {worst}")
    return lines


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:FEW]) + (f" and {len(names) - FEW} more" if len(names) > FEW else "")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"

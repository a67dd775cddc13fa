"""Resolves the value of `motion=` to a list of files, each with its weight and options."""

from __future__ import annotations

import importlib.util
import math
import os
import re
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from amp_isaac import files
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import containers, suffixes
from amp_isaac.mocap.options import ClipOptions

_DEEPMIMIC = "deepmimic/"
_EXTRA = "pybullet_data"
_OPTIONS = [option.name for option in fields(ClipOptions)]
_IGNORED_NAMES = re.compile(r"\.|readme|licen[sc]e", re.IGNORECASE)
_JSON_SET = re.compile(r'"motions"\s*:', re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """One motion file to load, with what a set says about it."""

    path: Path
    options: ClipOptions
    weight: float | None = None
    style: str = ""  # in a set whose styles are switched
    joints: tuple[str, ...] = ()  # name patterns, if it is the motion of only these joints


def entries_of(motion: str, options: ClipOptions) -> list[Entry]:
    """List the files of a bundled name, a file, a folder or a set.

    `options` apply to every file, unless a set gives one its own.
    """
    path = _locate(motion, Path())
    if path.is_dir():
        found = [p for p in sorted(path.iterdir()) if p.suffix.lower() in suffixes()]
        found = [p for p in found if not _IGNORED_NAMES.match(p.name) and not _is_set(p)]
        if not found:
            raise ClipError(f"{path}: the folder has no {', '.join(suffixes())} files")
        return [Entry(file, options) for file in found]
    if not _is_set(path):
        return [Entry(path, options)]
    with containers.reading(path):
        return _read_set(path, options)


def needs_extra(motion: str) -> bool:
    """Whether a bundled name leads to any clip that is not the project's own."""
    return any(entry.path.parent != files.MOTIONS for entry in entries_of(motion, ClipOptions()))


def has_extra() -> bool:
    """Whether the `[mocap]` extra, which brings DeepMimic's clips, is installed."""
    return importlib.util.find_spec(_EXTRA) is not None


def _is_set(path: Path) -> bool:
    if path.suffix.lower() in (".txt", ".json"):
        with path.open(encoding="utf-8", errors="ignore") as file:
            return bool(_JSON_SET.search(file.read(4096)))
    return path.suffix.lower() in (".yaml", ".yml")


def _read_set(path: Path, options: ClipOptions) -> list[Entry]:
    load = containers.load_yaml if path.suffix.lower() in (".yaml", ".yml") else containers.load
    listed = _lower_keys(load(path)).get("motions")
    if not isinstance(listed, list) or not all(
        isinstance(_lower_keys(item).get("file"), str) for item in listed
    ):
        raise ClipError("a set must read `motions: [{file: ..., weight: ...}]`")
    if not listed:
        raise ClipError("the set lists no motions")
    entries = [_entry(_lower_keys(item), path.parent, options) for item in listed]
    weights = [entry.weight for entry in entries if entry.weight is not None]
    if weights and len(weights) != len(entries):
        raise ClipError("give every motion a weight, or none of them")
    if weights and not (all(0 <= weight < math.inf for weight in weights) and any(weights)):
        raise ClipError(f"weights must be zero or more, and not all zero: {weights}")
    return [entry for entry in entries if entry.weight != 0]


def _lower_keys(data: Any) -> dict[str, Any]:
    return {str(k).lower(): v for k, v in data.items()} if isinstance(data, dict) else {}


def _entry(item: dict[str, Any], folder: Path, options: ClipOptions) -> Entry:
    name, weight = item.pop("file").replace("\\", "/"), item.pop("weight", None)
    style, joints = item.pop("style", ""), item.pop("joints", [])
    if not isinstance(style, str):
        raise ClipError(f"`style` must be a name, not {style!r}. Put it in quotes")
    if not isinstance(joints, list) or not all(isinstance(joint, str) for joint in joints):
        raise ClipError('`joints` must be a list of names or patterns, such as ["left_hip_*"]')
    unknown = set(item) - set(_OPTIONS)
    if unknown:
        keys = ", ".join(["file", "weight", "style", "joints", *_OPTIONS])
        raise ClipError(f"unknown key {min(unknown)!r}. An entry's keys are {keys}")
    if item.get("mapping"):
        item["mapping"] = str(folder / os.path.expanduser(item["mapping"]))
    # DeepMimic's and MimicKit's sets name their files from the top of the repository.
    base = next((up for up in (folder, *folder.absolute().parents) if (up / name).exists()), folder)
    own = replace(options, **item)
    return Entry(_locate(name, base), own, weight and float(weight), style, tuple(joints))


def _locate(motion: str, base: Path) -> Path:
    """Find a motion: by a bundled name, else as a path from `base`, else in the `[mocap]` extra."""
    known = {**files.bundled(files.MOTIONS, ".npz"), **files.bundled(files.MOTIONS, ".yaml")}
    path = base / os.path.expanduser(motion)
    if motion in known:
        return known[motion]
    if motion and path.exists():
        return path
    if motion.startswith(_DEEPMIMIC):
        return _deepmimic_clip(motion)
    raise ClipError(
        f"{path}: no such file or folder. Clips with names: {', '.join(known)}, {_DEEPMIMIC}<name>"
    )


def _deepmimic_clip(motion: str) -> Path:
    package = importlib.util.find_spec(_EXTRA)
    if package is None or package.origin is None:
        raise ClipError(f"motion={motion} needs the [mocap] extra: pip install pybullet")
    folder = Path(package.origin).parent / "data" / "motions"
    known = {p.stem.split("_", 1)[1]: p for p in sorted(folder.glob("humanoid3d_*.txt"))}
    known.update({f"walker/{p.stem}": p for p in sorted(folder.glob("walker/*.txt"))})
    name = motion[len(_DEEPMIMIC) :]
    if name not in known:
        raise ClipError(f"motion={motion} is unknown. After {_DEEPMIMIC}, type: {', '.join(known)}")
    return known[name]

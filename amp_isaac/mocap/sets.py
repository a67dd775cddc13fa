"""Resolves the value of `motion=` to a list of files, each with its weight and options."""

from __future__ import annotations

import glob
import importlib.util
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path

from amp_isaac import files
from amp_isaac.errors import ClipError
from amp_isaac.mocap import search
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.yaml_file import Value, read_yaml

_DEEPMIMIC = "deepmimic/"
_EXTRA = "pybullet_data"
_OPTIONS = [option.name for option in fields(ClipOptions)]
_ENTRY_KEYS = ["file", "weight", "style", "joints", *_OPTIONS]
_YAML_SUFFIXES = (".yaml", ".yml")
_JSON_SET = re.compile(r'"motions"\s*:', re.IGNORECASE)
_LAYOUT = "a set must read `motions: [{file: ..., weight: ...}]`"


@dataclass(frozen=True)
class Entry:
    """One motion file to load, with what a set says about it."""

    path: Path
    options: ClipOptions
    weight: float | None = None
    style: str = ""  # in a set whose styles are switched
    joints: tuple[str, ...] = ()  # name patterns, if it is the motion of only these joints
    found_in: Path | None = None  # the folder that was searched, if the user did not name the file

    @property
    def label(self) -> str:
        """The file's path from the folder that was searched, or else its name."""
        return self.path.relative_to(self.found_in or self.path.parent).as_posix()


def entries_of(
    motion: str, options: ClipOptions, joint_names: Sequence[str] | None = None
) -> list[Entry]:
    """List the files of a bundled name, a file, a folder, a glob or a set.

    Args:
        motion: The name, path or glob.
        options: They apply to every file, unless a set gives one its own.
        joint_names: The character's, which a set's `joints` must match if they are given.
    """
    entries = _files_of(motion, Path(), options)
    if entries[0].found_in or not is_set(entries[0].path):
        return entries
    return _read_set(entries[0].path, options, joint_names)


def entries_among(motions: Sequence[str], options: ClipOptions) -> list[Entry]:
    """List the files of several arguments as those of one search, since a shell expands a glob."""
    paths, folders = [], []
    for motion in motions:
        if os.path.isdir(motion):  # It may be empty.
            paths += search.files_in(Path(motion))
            folders.append(Path(motion))
        else:
            entries = _files_of(motion, Path(), options)
            paths += [entry.path for entry in entries]
            folders.append(entries[0].found_in or entries[0].path.parent)
    if not paths:
        raise ClipError(f"{', '.join(motions)}: the folders have no files")
    top = Path(os.path.commonpath([os.path.abspath(folder) for folder in folders]))
    unique = dict.fromkeys(Path(os.path.abspath(path)) for path in paths)
    return [Entry(path, options, found_in=top) for path in unique]


def needs_extra(motion: str) -> bool:
    """Whether a bundled name leads to any clip that is not the project's own."""
    return any(
        files.MOTIONS not in entry.path.parents for entry in entries_of(motion, ClipOptions())
    )


def has_extra() -> bool:
    """Whether the `[mocap]` extra, which brings DeepMimic's clips, is installed."""
    return importlib.util.find_spec(_EXTRA) is not None


def is_set(path: Path) -> bool:
    if path.suffix.lower() in (".txt", ".json"):
        with path.open(encoding="utf-8", errors="ignore") as file:
            return bool(_JSON_SET.search(file.read(4096)))
    return path.suffix.lower() in _YAML_SUFFIXES


def _read_set(path: Path, options: ClipOptions, joint_names: Sequence[str] | None) -> list[Entry]:
    top = read_yaml(path, ClipError, is_json=path.suffix.lower() not in _YAML_SUFFIXES)
    if not (isinstance(top.content, dict) and top.content):
        raise top.error(_LAYOUT)
    stated = top.mapping(["motions", *_OPTIONS])
    if not isinstance(stated.get("motions", top).content, list):
        raise stated.get("motions", top).error(_LAYOUT)
    items, options = stated["motions"].items(), _with_options(options, stated)
    if not items:
        raise stated["motions"].error("the set lists no motions")
    listed = [(item, _entries(item, options, joint_names)) for item in items]
    for item, (entry, *_) in listed:
        if (entry.weight is None) != (listed[0][1][0].weight is None):
            raise item.error("give every motion a weight, or none of them")
    kept = [entry for _, entries in listed for entry in entries if entry.weight != 0]
    if not kept:
        raise stated["motions"].error("the weights must not all be zero")
    return kept


def _entries(item: Value, options: ClipOptions, joint_names: Sequence[str] | None) -> list[Entry]:
    """List the files of one item of a set, which may name a folder or a glob."""
    if not isinstance(item.content, dict):
        raise item.error(_LAYOUT)
    stated = {k: v for k, v in item.mapping(_ENTRY_KEYS).items() if v.content is not None}
    if "file" not in stated:
        raise item.error("the motion has no `file`")
    weight = stated["weight"].number() if "weight" in stated else None
    if weight is not None and not 0 <= weight < math.inf:
        raise stated["weight"].error(f"weights must be zero or more, not {weight}")
    style = stated.get("style")
    if style and not isinstance(style.content, str):
        raise style.wrong("a name. Put it in quotes")
    patterns = stated["joints"].items() if "joints" in stated else []
    for pattern in patterns:
        if joint_names and not any(fnmatchcase(joint, pattern.name()) for joint in joint_names):
            known = ", ".join(joint_names)[:300]
            raise pattern.error(f"no joint matches {pattern.name()!r}. There are: {known}")
    name, folder = stated["file"].name().replace("\\", "/"), item.path.parent
    # DeepMimic's and MimicKit's sets name their files from the top of the repository.
    base = next((up for up in (folder, *folder.absolute().parents) if (up / name).exists()), folder)
    options = _with_options(options, item.mapping(_ENTRY_KEYS))
    with stated["file"].blamed():
        entries = _files_of(name, base, options)
    joints = tuple(pattern.name() for pattern in patterns)
    return [
        replace(e, weight=weight, style=style.name() if style else "", joints=joints)
        for e in entries
    ]


def _with_options(options: ClipOptions, stated: dict[str, Value]) -> ClipOptions:
    """Lay the options that a set states over `options`."""
    for key in filter(stated.__contains__, _OPTIONS):
        value = stated[key]
        data = value.data()
        if data is not None and key == "animation":
            data = value.name()
        if data is not None and key == "mapping":
            data = str(value.path.parent / os.path.expanduser(value.name()))
        with value.blamed():
            options = replace(options, **{key: data})
    return options


def _files_of(motion: str, base: Path, options: ClipOptions) -> list[Entry]:
    """Find a bundled name, else a path from `base`, else a clip of the extra, else a glob."""
    known = {**files.bundled(files.MOTIONS, ".npz"), **files.bundled(files.MOTIONS, ".yaml")}
    expanded = os.path.expanduser(motion)
    path = base / expanded
    if motion in known:
        return [Entry(known[motion], options)]
    if motion and path.is_dir():
        found = search.files_in(path)
        if not found:
            raise ClipError(f"{path}: the folder has no files")
        return [Entry(file, options, found_in=path) for file in found]
    if motion and path.exists():
        return [Entry(path, options)]
    if glob.has_magic(motion):
        pattern = str(Path(glob.escape(str(base)), expanded))
        found = search.files_matching(pattern)
        if not found:
            raise ClipError(f"{path}: no file has this name or matches it")
        return [Entry(file, options, found_in=search.fixed_part(pattern)) for file in found]
    if motion.startswith(_DEEPMIMIC):
        return [Entry(_deepmimic_clip(motion), options)]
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

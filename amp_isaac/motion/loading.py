"""From what a user types after `motion=` to clips that are ready to train on."""

from __future__ import annotations

import importlib.util
import math
import os
from dataclasses import replace
from pathlib import Path

import yaml

from amp_isaac import files
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError, one_line
from amp_isaac.motion import repair
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.formats import readers

_DEEPMIMIC = "deepmimic/"
_SET_SUFFIXES = (".yaml", ".yml")


def load_clips(motion: str, character: Character, ground: bool = True) -> list[Clip]:
    """Load a named clip, a file, a folder or a set. Weights default to durations."""
    path = _locate(motion, Path())
    entries: list[tuple[Path, float | None]] = [(path, None)]
    if path.is_dir():
        found = [p for p in sorted(path.iterdir()) if p.suffix.lower() in readers()]
        entries = [(p, None) for p in found if not p.name.startswith(".")]
        if not entries:
            raise ClipError(f"{path}: the folder has no {', '.join(readers())} files")
    elif path.suffix.lower() in _SET_SUFFIXES:
        entries = _read_set(path)
    clips = []
    for file, weight in entries:
        clip = read_clip(file, character)
        clip = repair.put_on_ground(clip, character) if ground else clip
        clips.append(replace(clip, weight=clip.duration if weight is None else weight))
    return clips


def read_clip(path: Path, character: Character) -> Clip:
    read = readers().get(path.suffix.lower())
    if read is None:
        raise ClipError(f"{path}: unknown kind of clip. The kinds are {', '.join(readers())}")
    if path.stat().st_size == 0:
        raise ClipError(f"{path}: the file is empty")
    try:
        return repair.fit_joint_ranges(read(path, character), character)
    except ClipError as error:
        raise ClipError(f"{path}: {error}") from error
    except Exception as error:  # json, zipfile and pickle each fail in many ways on damaged input
        raise ClipError(
            f"{path}: the file is truncated, damaged or not a clip ({one_line(error)})"
        ) from error


def _locate(motion: str, base: Path) -> Path:
    """A bundled name, else a path from `base`, else a clip of the `[mocap]` extra."""
    known = files.bundled(files.MOTIONS, ".npz")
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
    package = importlib.util.find_spec("pybullet_data")
    if package is None or package.origin is None:
        raise ClipError(f"motion={motion} needs the [mocap] extra: pip install pybullet")
    folder = Path(package.origin).parent / "data" / "motions"
    known = {p.stem.split("_", 1)[1]: p for p in sorted(folder.glob("humanoid3d_*.txt"))}
    known.update({f"walker/{p.stem}": p for p in sorted(folder.glob("walker/*.txt"))})
    name = motion[len(_DEEPMIMIC) :]
    if name not in known:
        raise ClipError(f"motion={motion} is unknown. After {_DEEPMIMIC}, type: {', '.join(known)}")
    return known[name]


def _read_set(path: Path) -> list[tuple[Path, float | None]]:
    try:
        entries = yaml.safe_load(path.read_bytes())["motions"]
        names = [str(entry["file"]) for entry in entries]
        weights = [float(entry["weight"]) for entry in entries if "weight" in entry]
        unknown = {str(key) for entry in entries for key in entry} - {"file", "weight"}
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise ClipError(
            f"{path}: a set must read `motions: [{{file: ..., weight: ...}}]` ({one_line(error)})"
        ) from error
    if unknown:
        raise ClipError(f"{path}: unknown key {min(unknown)!r}. An entry has a file and a weight")
    if not names:
        raise ClipError(f"{path}: the set lists no motions")
    if not weights:
        return [(_locate(name, path.parent), None) for name in names]
    if len(weights) != len(names):
        raise ClipError(f"{path}: give every motion a weight, or none of them")
    if not (all(0 <= weight < math.inf for weight in weights) and any(weights)):
        raise ClipError(f"{path}: weights must be zero or more, and not all zero: {weights}")
    return [(_locate(name, path.parent), weight) for name, weight in zip(names, weights) if weight]

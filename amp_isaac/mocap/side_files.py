"""Tells a data set's side files, such as labels and body shapes, from its damaged clips."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from amp_isaac import files
from amp_isaac.mocap import formats
from amp_isaac.mocap.formats import containers
from amp_isaac.mocap.sets import is_set

_TEXT_SUFFIXES, _ARRAY_SUFFIXES = (".txt", ".json", ".csv"), (".npz", ".npy", ".pkl")
_DOCUMENT = re.compile(r"readme|licen[sc]e", re.IGNORECASE)
_LEAST_WIDTH = 7  # values in a frame: a root's position and rotation, and a joint
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan", re.IGNORECASE)
_JSON_START = re.compile(r'\{|\[\s*(["\[\]{]|[-+\d.eE]+\s*,)')
_START_BYTES = 1 << 16


def is_side_file(path: Path) -> bool:
    """Whether a file that no reader takes was never a clip.

    Such a file opens whole, and has neither the keys of a format nor a table that could be frames.
    """
    suffix = path.suffix.lower()
    if suffix not in _TEXT_SUFFIXES + _ARRAY_SUFFIXES:
        return False
    try:
        if _DOCUMENT.match(path.name) or is_set(path):
            return True
        files.refuse_lfs_pointer(path)
        if not 0 < path.stat().st_size <= containers.MAX_FILE_MB << 20:
            return False
        if suffix in _TEXT_SUFFIXES:
            with path.open("rb") as file:
                start = file.read(_START_BYTES)
            start_text = start.decode(json.detect_encoding(start), "ignore").strip()
            if suffix == ".csv" or not _JSON_START.match(start_text):
                return not any(map(_is_row_of_numbers, start_text.splitlines()))
        content = _content(path)
        return not _has_formats_keys(content, suffix) and not _holds_frames(content)
    except Exception:  # It does not open, so it may be a damaged clip.
        return False


def _is_row_of_numbers(line: str) -> bool:
    rest, count = _NUMBER.subn("", line)
    return count >= _LEAST_WIDTH and not any(map(str.isalpha, rest))


def _content(path: Path) -> Any:
    if path.suffix.lower() in _TEXT_SUFFIXES:
        return json.loads(path.read_bytes())
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except ValueError:  # It holds objects, as poselib's do.
            pass
    return containers.load(path)


def _has_formats_keys(content: Any, suffix: str) -> bool:
    """Whether it has most of the keys of some format."""
    keys = {str(key).lower() for key in content} if isinstance(content, dict) else set()
    wanted = [reader.KEYS for reader in formats.readers() if suffix in reader.SUFFIXES]
    return any(2 * sum(bool(keys & set(k.split("|"))) for k in own) > len(own) for own in wanted)


def _holds_frames(content: Any) -> bool:
    if isinstance(content, np.ndarray):
        return content.ndim > 1 and len(content) > 1 and content[0].size >= _LEAST_WIDTH
    if isinstance(content, dict):
        return any(map(_holds_frames, content.values()))
    if not isinstance(content, (list, tuple)):
        return False
    if len(content) > 1 and isinstance(content[0], (list, tuple)):
        first = np.array(content[0], dtype=object)
        if first.size >= _LEAST_WIDTH and isinstance(first.flat[0], (int, float)):
            return True
    return any(map(_holds_frames, content))

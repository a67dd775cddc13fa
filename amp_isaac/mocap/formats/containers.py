"""Opens motion files as plain data, within size limits and without running any code."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from amp_isaac.errors import ClipError, one_line
from amp_isaac.mocap.formats import pickles

MAX_FILE_MB = 1024
MAX_YAML_MB = 2


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any error raised inside as a `ClipError` that names the file."""
    try:
        yield
    except ClipError as error:
        raise ClipError(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise ClipError(f"{path}: it is not UTF-8 text. Save it as UTF-8") from error
    except RecursionError as error:
        raise ClipError(f"{path}: its brackets are nested too deeply") from error
    except OSError as error:
        raise ClipError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # json, zipfile and pickle each fail in many ways on damaged input
        raise ClipError(
            f"{path}: the file is truncated, damaged or not a clip ({one_line(error)})"
        ) from error


def load(path: Path) -> dict[str, Any]:
    """Open a motion file, and return its data by top-level key, in lower case.

    A file of plain text has the one key `text`.
    """
    _check_size(path.stat().st_size, MAX_FILE_MB)
    data = _LOADERS[path.suffix.lower()](path)
    if not isinstance(data, dict):
        raise ClipError("it holds a plain array, with no names for its parts")
    return {str(key).lower(): value for key, value in data.items()}


def load_yaml(path: Path) -> Any:
    if path.stat().st_size:
        _check_size(path.stat().st_size, MAX_YAML_MB)
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ClipError(f"it is not valid YAML: {one_line(error)}") from error


def _check_size(size: int, limit_mb: int) -> None:
    if size == 0:
        raise ClipError("the file is empty")
    if size > limit_mb << 20:
        raise ClipError(f"it holds {size >> 20} MB, past the limit of {limit_mb} MB")


def _npz(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(info.file_size for info in archive.infolist()), MAX_FILE_MB)
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _npy(path: Path) -> Any:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        return pickles.load_data(file) if dtype.hasobject and shape == () else None


def _pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickles.load_data(file)


def _text(path: Path) -> Any:
    return {"text": path.read_text("utf-8-sig")}


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


_LOADERS = {
    ".npz": _npz,
    ".npy": _npy,
    ".pkl": _pickle,
    ".txt": _json,
    ".json": _json,
    ".bvh": _text,
    ".csv": _text,
}

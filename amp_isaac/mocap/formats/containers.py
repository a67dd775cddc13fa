"""Opens motion files as plain data, within size limits and without running any code."""

from __future__ import annotations

import bz2
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from amp_isaac import files
from amp_isaac.errors import ClipError, UserError, one_line
from amp_isaac.mocap.formats import pickles

MAX_FILE_MB = 1024
_CHUNK = 1 << 22  # bytes that are unpacked at a time
_WEB_PAGE = (b"<!doctype html", b"<html")
# joblib's ways to compress, by a file's first bytes.
_UNPACKERS: dict[tuple[bytes, ...], Any] = {
    (b"\x78", b"\x1f\x8b"): lambda: zlib.decompressobj(zlib.MAX_WBITS | 32),  # zlib or gzip
    (b"BZh",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ", b"\x5d\x00\x00"): lzma.LZMADecompressor,
}
_LZ4 = b"\x04\x22\x4d\x18"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any error raised inside as a `ClipError` that names the file."""
    try:
        yield
    except UserError as error:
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

    A file that is not a set of named values has the one key `file`, which holds its path. A part of
    a `.npz` that would run code is replaced by the `ClipError` that says so.
    """
    check_file(path)
    suffix = path.suffix.lower()
    data = _LOADERS[suffix](path) if suffix in _LOADERS else {"file": path}
    if not isinstance(data, dict):
        raise ClipError("it holds a plain array, with no names for its parts")
    # A pickled dict of dicts lists clips, whose names keep their case.
    is_listing = suffix == ".pkl" and all(isinstance(value, dict) for value in data.values())
    return {str(key) if is_listing else str(key).lower(): value for key, value in data.items()}


def check_file(path: Path) -> None:
    """Refuse a file that is empty, too large, or only stands in for the one that was meant."""
    _check_size(path.stat().st_size, MAX_FILE_MB)
    files.refuse_lfs_pointer(path)
    with path.open("rb") as file:
        if file.read(256).lstrip().lower().startswith(_WEB_PAGE):
            raise ClipError("it is a web page, not the file that it shows. Download the raw file")


def _check_size(size: int, limit_mb: int) -> None:
    if size == 0:
        raise ClipError("the file is empty")
    if size > limit_mb << 20:
        raise ClipError(f"it holds {size >> 20} MB, past the limit of {limit_mb} MB")


def _npz(path: Path) -> Any:
    data: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(info.file_size for info in archive.infolist()), MAX_FILE_MB)
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            key = name[: -len(".npy")]
            with archive.open(name) as file:
                try:
                    data[key] = _array(file)
                except ClipError as error:  # AMASS has such parts, which no reader needs
                    data[key] = error
    return data


def _npy(path: Path) -> Any:
    with path.open("rb") as file:
        return _array(file)


def _array(file: IO[bytes]) -> Any:
    """Read NumPy's file of one array. An array of objects goes through our own unpickler."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    if is_first_version and np.lib.format.read_array_header_1_0(file)[2].hasobject:
        return pickles.load_data(file.read())
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _pickle(path: Path) -> Any:
    data = path.read_bytes()
    if data.startswith(_LZ4):
        raise ClipError("it is compressed with LZ4. Save it again with joblib's default, or zlib")
    for starts, unpacker in _UNPACKERS.items():
        if data.startswith(starts):
            size = 0
            for chunk in _unpacked(data, unpacker()):  # a first pass, which keeps nothing
                size += len(chunk)
                if size > MAX_FILE_MB << 20:
                    raise ClipError(f"it unpacks to more than the limit of {MAX_FILE_MB} MB")
            return pickles.load_data(b"".join(_unpacked(data, unpacker())))
    return pickles.load_data(data)


def _unpacked(data: bytes, unpacker: Any) -> Iterator[bytes]:
    while not unpacker.eof:
        chunk = unpacker.decompress(data, _CHUNK)
        if not (chunk or unpacker.eof):
            raise EOFError("its compressed data ends early")
        yield chunk
        data = getattr(unpacker, "unconsumed_tail", b"")  # the others keep their own input


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


_LOADERS = {".npz": _npz, ".npy": _npy, ".pkl": _pickle, ".txt": _json, ".json": _json}

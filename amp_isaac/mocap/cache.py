"""The cache of imported clips. An entry is named by a hash of all that its clip depends on.

Entries are tensors and plain data with checksums, so reading one runs no code. One that cannot be
read or written only costs an import.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import mujoco
import numpy as np
import platformdirs
import scipy
import torch

from amp_isaac import files, tensor_file
from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import CheckpointError, ClipError
from amp_isaac.mocap.formats import containers
from amp_isaac.mocap.formats.mapping import load_mapping
from amp_isaac.mocap.loaded import Audit, Loaded
from amp_isaac.mocap.notes import Note
from amp_isaac.mocap.options import Treatment
from amp_isaac.mocap.sets import Entry
from amp_isaac.motion.clip import Clip

FOLDER_VARIABLE = "AMP_ISAAC_CACHE"
MAX_MB = 2048
_ENTRY_NAME = re.compile(rf"({re.escape(files.SCRATCH_PREFIX)}\d+-)?[0-9a-f]{{64}}\.clip")
_CHUNK_BYTES = 1 << 20
_GLB_HEADER_BYTES = 20


def _digest(paths: list[Path], *facts: object) -> str:
    """Hash the contents of files, and the `repr` of some facts."""
    digest = hashlib.sha256(repr(facts).encode())
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
            digest.update(b"%d" % file.tell())
    return digest.hexdigest()


def _code_version() -> str:
    """Hash the importing code, the bundled characters and the numerical libraries' versions."""
    patterns = ("*.py", "mocap/**/*.py", "character/*.py", "motion/*.py")
    code = [path for pattern in patterns for path in sorted(files.PACKAGE.glob(pattern))]
    versions = [str(library.__version__) for library in (mujoco, np, scipy, torch)]
    return _digest([*code, *sorted(files.CHARACTERS.glob("*.*"))], versions)


CODE_VERSION = _code_version()  # Taken now, since the files may be edited while this process runs.


def folder() -> Path:
    own = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("amp_isaac", False)
    return Path(own).expanduser().absolute() / "clips"


class ClipCache:
    """The cache as one load sees it: for one character, one treatment and these files' options.

    Raises:
        UserError: A mapping file, or the character that it names, cannot be used.
    """

    def __init__(self, character: Character, treatment: Treatment, entries: list[Entry]) -> None:
        self._folder, self._needs_unrepaired = folder(), treatment.audit_unrepaired
        shared = CODE_VERSION, character.source, replace(treatment, audit_unrepaired=False)
        mappings = dict.fromkeys(entry.options.mapping for entry in entries)
        self._settings = {name: _digest([], shared, _mapping_facts(name)) for name in mappings}

    def key(self, entry: Entry) -> str | None:
        """Return the name of a file's entry. A file that the readers will not open has none."""
        options = replace(entry.options, mirror=False, mapping=None)
        try:
            paths = [_readable(entry.path), *map(_readable, _linked_files(entry.path))]
            # The clip and its notes bear the file's name.
            return _digest(paths, entry.path.name, options, self._settings[entry.options.mapping])
        except (AttributeError, OSError, RecursionError, TypeError, ValueError):
            return None

    def get(self, key: str) -> tuple[Loaded, list[Note]] | None:
        path = self._folder / f"{key}.clip"
        try:
            data = tensor_file.read(path)
            stored_key, notes = data.pop("key"), [Note(*note) for note in data.pop("notes")]
            audits = {name: data[name] and Audit(**data[name]) for name in ("audit", "unrepaired")}
            loaded = Loaded(**{**data, **audits, "clip": Clip(**data["clip"])})
        except (AttributeError, CheckpointError, ClipError, LookupError, TypeError):
            return None
        if stored_key != key or (self._needs_unrepaired and not loaded.unrepaired):
            return None
        with suppress(OSError):
            os.utime(path)  # `prune` goes by the last use.
        return loaded, notes

    def put(self, key: str, loaded: Loaded, notes: list[Note]) -> None:
        data = {
            **vars(loaded),
            "clip": vars(loaded.clip),
            "audit": vars(loaded.audit),
            "unrepaired": loaded.unrepaired and vars(loaded.unrepaired),
            "notes": [tuple(note) for note in notes],
            "key": key,
        }
        with suppress(OSError):
            tensor_file.write(self._folder / f"{key}.clip", data)

    def prune(self) -> None:
        """Delete the entries that were used longest ago, until the rest fit in `MAX_MB`."""
        stats = {}
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):  # Another process may be pruning too.
                    if _ENTRY_NAME.fullmatch(path.name):
                        stats[path] = path.stat()
        size = 0
        for path in sorted(stats, key=lambda path: -stats[path].st_mtime_ns):
            size += stats[path].st_size
            if size > MAX_MB * 2**20:
                with suppress(OSError):
                    path.unlink()


def _readable(path: Path) -> Path:
    if not path.is_file() or path.stat().st_size > containers.MAX_FILE_MB << 20:
        raise OSError(f"{path} is no regular file within the size limit")
    return path


def _linked_files(path: Path) -> list[Path]:
    """List the other files that hold a motion file's data. Only glTF has any: its buffers."""
    if path.suffix.lower() not in (".gltf", ".glb"):
        return []
    with path.open("rb") as file:
        head = file.read(_GLB_HEADER_BYTES)  # It ends with the length and the type of the JSON.
        is_binary = head.startswith(b"glTF")
        text = file.read(int.from_bytes(head[-8:-4], "little")) if is_binary else head + file.read()
    links = [buffer.get("uri") for buffer in json.loads(text).get("buffers", [])]
    return [path.parent / unquote(link) for link in links if link and not link.startswith("data:")]


def _mapping_facts(name: str | None) -> tuple[object, ...]:
    """Return what a mapping file says, with the whole of any character that it names."""
    mapping = load_mapping(name)
    owner = mapping.character and load_character(mapping.character).source
    return replace(mapping, character=None), owner

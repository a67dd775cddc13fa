"""FBX scenes with named animations, binary or ASCII. A child process opens them with ufbx."""

from __future__ import annotations

import importlib.util
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import containers, fbx_process, rigs, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.take import Take

NAME, SUFFIXES, KEYS = "FBX", (".fbx",), ("file",)
MAX_SECONDS_TO_OPEN = 120
_BINARY = b"Kaydara FBX Binary"
_TAIL_BYTES = 4096


def animations(content: dict[str, Any]) -> list[str]:
    return validation.distinct_names(_ask(content["file"])["animations"])


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read one animation as a take of the bones, or of all nodes if there are no bones."""
    index = validation.chosen_animation(animations(content), mapping)
    scene = _ask(content["file"], str(index))
    nodes = []
    for node in scene["nodes"]:
        keys = {part: np.array(rows, dtype=float) for part, rows in node["keys"].items() if rows}
        tracks = {part: rigs.Track(rows[:, 0], rows[:, 1:]) for part, rows in keys.items()}
        nodes.append(rigs.Node(node["name"], node["parent"], node["is_bone"], node["rest"], tracks))
    start, end = scene["span"]
    span = (start, end) if end > start else (-np.inf, np.inf)
    take = rigs.take_of_scene(nodes, scene["up"], mapping, span, scene["fps"])
    return replace(take, unit=scene["unit"])


def _ends_early(path: Path) -> bool:
    """Whether an ASCII file stops inside a section. ufbx would read it, less some of its links."""
    with path.open("rb") as file:
        if file.read(len(_BINARY)) == _BINARY:
            return False
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return not re.sub(rb"(?m)^\s*;.*", b"", file.read()).rstrip(b" \t\r\n\0").endswith(b"}")


def _ask(path: Path, *animation: str) -> dict[str, Any]:
    """Run `fbx_process` on a file, and return its answer."""
    if importlib.util.find_spec("ufbx") is None:
        raise ClipError(
            "reading FBX, on Python 3.11 or later, needs the [formats] extra: pip install ufbx"
        )
    if _ends_early(path):
        raise ClipError("the file is truncated or not FBX: it does not end in a closing brace")
    limit = str(containers.MAX_FILE_MB)
    command = [sys.executable, fbx_process.__file__, str(path), limit, *animation]
    try:
        child = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS_TO_OPEN)
    except subprocess.TimeoutExpired as error:
        raise ClipError(f"it takes past the limit of {MAX_SECONDS_TO_OPEN} s to open") from error
    if child.returncode:
        raise ClipError(
            f"the FBX library crashed on it (status {child.returncode}). Is it damaged?"
        )
    answer: dict[str, Any] = json.loads(child.stdout)
    if "error" in answer:
        raise ClipError(answer["error"])
    return answer

"""BVH files: a skeleton, then Euler angles in degrees. They state no unit and no up axis."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from amp_isaac import files, rotations
from amp_isaac.character.kinematics import pose_at_origin
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import containers, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.take import Skeleton, Take, take_of
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES, KEYS = "BVH", (".bvh",), ("file",)
_log = logging.getLogger(__name__)
MAX_DEPTH = 200
END_SITE = " end"  # after its joint's name
_HIERARCHY = re.compile(r"^[ \t]*ROOT\b|\bHIERARCHY\s+(?=ROOT\b)", re.IGNORECASE | re.MULTILINE)
_MOTION = re.compile(r"\bMOTION\s+Frames\s*:\s*(\S+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
_CHANNELS = [f"{axis}{kind}" for kind in ("position", "rotation") for axis in "xyz"]
_FILE_AXES = [1, 2, 0]  # of a file that we write: left, up and forward, in centimetres


@dataclass(frozen=True)
class BvhFile:
    """A parsed BVH file, with every number as it is written there.

    No unit or axis is converted: retargeting works those out, from the `take`.
    """

    hierarchy: str  # the text from HIERARCHY up to MOTION
    skeleton: Skeleton  # an end site is a joint, named after its parent and `END_SITE`
    channels: list[list[str]]  # of each joint, in lower case. Together they name the columns.
    rows: np.ndarray  # [frames, channels], with angles in degrees
    frame_time: float  # seconds

    def take(self) -> Take:
        """Work out the joints' world poses, in the file's own unit and axes."""
        count, columns = len(self.rows), iter(self.rows.T)
        turns: list[list[tuple[int, np.ndarray]]] = [[] for _ in self.channels]
        moves: dict[int, torch.Tensor] = {}
        for joint, own in enumerate(self.channels):
            for channel, column in zip(own, columns):
                axis = "xyz".index(channel[0])
                if channel.endswith("rotation"):
                    turns[joint].append((axis, column))
                # Some exporters leave a bone's position at zero.
                elif channel.endswith("position") and (not joint or column.any()):
                    if joint not in moves:
                        moves[joint] = self.skeleton.offsets[joint].repeat(count, 1)
                    moves[joint][:, axis] = torch.from_numpy(column)
        take = Take.from_local(
            self.skeleton, 1 / self.frame_time, False, _local(turns, count), moves
        )
        return replace(take, is_z_up=False)


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read a BVH file as a take, in the file's own unit and axes."""
    return _parse(content["file"], mapping.fps).take()


def load(path: Path) -> BvhFile:
    """Parse the BVH file at `path`. A `ClipError` names the file."""
    with containers.reading(path):
        containers.check_file(path)
        return _parse(path, None)


def _parse(path: Path, fps: float | None) -> BvhFile:
    """Parse a file. `fps`, if given, replaces its frame time."""
    text = path.read_text("utf-8-sig")
    start, motion = _HIERARCHY.search(text), _MOTION.search(text)
    if start is None or motion is None:
        lacks = "ROOT" if start is None else "MOTION, with Frames and Frame Time"
        raise ClipError(f"the file is truncated or not BVH: it has no {lacks}")
    hierarchy = text[start.start() : motion.start()]
    skeleton, channels = _hierarchy(m.group() for m in re.finditer(r"[{}]|[^\s{}]+", hierarchy))
    count, period = int(_number(motion[1])), 1 / fps if fps else _number(motion[2])
    if not period > 0:
        raise ClipError(f"its Frame Time is {motion[2]}, not a positive number of seconds")
    validation.check_take_size(count, 1 / period, len(channels))
    rows = _frames(text[motion.end() :], count, sum(map(len, channels)))
    return BvhFile(hierarchy, skeleton, channels, rows, period)


def _local(turns: list[list[tuple[int, np.ndarray]]], count: int) -> torch.Tensor:
    """Compose each joint's turns, an axis and degrees [count], into [count, joints, 4]."""
    local = np.zeros((4, len(turns), count), np.float32)
    local[0] = 1
    for joint, own in enumerate(turns):
        quat = local[:, joint]
        for axis, degrees in own:
            # A turn about one axis mixes w with that component, and the other two with each other.
            half = np.radians(degrees) / 2
            cos, sin = np.cos(half), np.sin(half)
            for a, b in ((0, axis + 1), ((axis + 2) % 3 + 1, (axis + 1) % 3 + 1)):
                quat[a], quat[b] = cos * quat[a] - sin * quat[b], cos * quat[b] + sin * quat[a]
    return torch.from_numpy(local.T.copy())


def _hierarchy(words: Iterator[str]) -> tuple[Skeleton, list[list[str]]]:
    """Parse the skeleton and each joint's channels. End sites become joints with no channels."""
    names: list[str] = []
    channels: list[list[str]] = []
    parents, offsets, opened = [], [], [-1]
    for word in words:
        key = word.lower()
        if key in ("root", "joint", "end"):
            if (key == "root") != (len(opened) == 1) or (key == "root" and names):
                raise ClipError("it must hold one skeleton, with every JOINT inside one ROOT")
            name = " ".join(iter(lambda: next(words, "{"), "{"))
            names.append(names[opened[-1]] + END_SITE if key == "end" else name)
            parents.append(opened[-1])
            offsets.append([0.0] * 3)
            channels.append([])
            opened.append(len(names) - 1)
            validation.check_joint_count(len(names))
            if len(opened) > MAX_DEPTH + 1:
                raise ClipError(f"its joints are nested past the limit of {MAX_DEPTH}")
        elif key == "offset" and len(opened) > 1:
            offsets[opened[-1]] = [_number(next(words, "")) for _ in range(3)]
        elif key == "channels" and len(opened) > 1:
            own = [next(words, "").lower() for _ in range(min(int(_number(next(words, ""))), 9))]
            if not set(own) <= {*_CHANNELS, "xscale", "yscale", "zscale"}:
                raise ClipError(f"{names[opened[-1]]} has unknown channels: {' '.join(own)[:80]}")
            channels[opened[-1]] = own
        elif key == "}" and len(opened) > 1:
            opened.pop()
        elif key != "hierarchy":
            raise ClipError(f"its hierarchy has a stray {word[:40]!r} after {names[-1]}")
    if len(opened) > 1:
        raise ClipError(f"its hierarchy lacks the closing brace of {names[opened[-1]]}")
    return Skeleton(names, parents, torch.tensor(offsets)), channels


def _number(word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = np.nan
    if not abs(value) < 1e9:
        raise ClipError(
            f"its header has {word[:40]!r} where a number, with a decimal point, belongs"
        )
    return value


def _frames(text: str, count: int, width: int) -> np.ndarray:
    """Parse the MOTION section into an array [count, width]."""
    lines = [line for line in text.strip("\x1a \n").split("\n") if line.strip()]
    if abs(len(lines) - count) > 1:  # exporters differ on whether the first frame counts
        cause = "the file is truncated" if len(lines) < count else "its header is wrong"
        raise ClipError(f"{cause}: `Frames:` says {count}, and {len(lines)} follow")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of no rows, which is refused below
            values = np.loadtxt(lines, np.float32, ndmin=2)
    except ValueError as error:
        for frame, line in enumerate(lines):
            if len(line.split()) != width:
                raise ClipError(
                    f"the file is truncated or damaged: frame {frame} has {len(line.split())} "
                    f"values for {width} channels"
                ) from error
        raise
    if len(lines) != count:
        _log.info("Its header says %d frames, and the %d that follow are read.", count, len(lines))
    return validation.frames_of("MOTION", values, width, dtype=np.float32)


def write(path: Path, clip: Clip, character: Character) -> None:
    """Write a clip as BVH, in centimetres with y up, as Blender expects.

    Each body is a joint, and the rest pose is the model's zero pose.
    """
    take, (_, rest_quat) = take_of(clip, character), pose_at_origin(character, character.joint_rest)
    parents, count = list(take.skeleton.parents), len(take.pos)
    above = rotations.inverse(take.quat[:, parents])
    local, moves = (
        rotations.multiply(above, take.quat),
        rotations.rotate(above, take.pos - take.pos[:, parents]),
    )
    local[:, 0], moves[:, 0] = take.quat[:, 0], take.pos[:, 0]
    lines, columns = ["HIERARCHY"], []

    def offset(vector: torch.Tensor) -> str:
        return "OFFSET " + " ".join(f"{value:.4f}" for value in 100 * vector[_FILE_AXES])

    def add(body: int, indent: str) -> None:
        rest, name = take.skeleton.offsets[body], "_".join(character.body_names[body].split())
        channels = ["Yrotation", "Xrotation", "Zrotation"]
        if not body or (moves[:, body] - rest).abs().max() > 1e-4:  # a hinge off the body's origin
            channels = ["Xposition", "Yposition", "Zposition", *channels]
            columns.append(100 * moves[:, body, _FILE_AXES].numpy())
        turn = Rotation.from_quat(local[:, body, [*(axis + 1 for axis in _FILE_AXES), 0]].numpy())
        columns.append(np.degrees(np.unwrap(turn.as_euler("YXZ"), axis=0)))
        inner = [offset(rest), f"CHANNELS {len(channels)} {' '.join(channels)}"]
        if body not in parents:
            tip = rotations.rotate(rest_quat[body], 2 * character.body_com[body])
            inner += ["End Site", "{", "\t" + offset(tip if tip.norm() > 0.01 else rest / 4), "}"]
        lines.extend([f"{indent}{'JOINT' if body else 'ROOT'} {name}", indent + "{"])
        lines.extend(f"{indent}\t{line}" for line in inner)
        for child in (child for child, parent in enumerate(parents) if parent == body):
            add(child, indent + "\t")
        lines.append(indent + "}")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # any of the solutions there will do
        add(0, "")
    header = "\n".join([*lines, "MOTION", f"Frames: {count}", f"Frame Time: {1 / clip.fps:.8f}"])
    with files.atomic_write(path) as scratch:
        np.savetxt(
            scratch, np.hstack(columns), "%.4f", header=header, comments="", encoding="utf-8"
        )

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
from amp_isaac.mocap.take import Y_UP, Skeleton, Take, take_of
from amp_isaac.motion.clip import Clip

NAME, SUFFIXES, KEYS = "BVH", (".bvh",), ("file",)
_log = logging.getLogger(__name__)
MAX_DEPTH = 200
END_SITE = " end"  # after its joint's name
_HIERARCHY = re.compile(r"^[ \t]*ROOT\b|\bHIERARCHY\s+(?=ROOT\b)", re.IGNORECASE | re.MULTILINE)
_MOTION = re.compile(r"\bMOTION\s+Frames\s*:\s*(\S+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
_CHANNELS = [f"{axis}{kind}" for kind in ("position", "rotation") for axis in "xyz"]
_CENTIMETRES = 100  # in a metre. They are the unit of a file whose hierarchy we write.
_LOST = 0.02  # of a skeleton's size: the most by which missing channels may put a joint off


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

    def posed(self, take: Take) -> BvhFile:
        """Return the file with the poses of `take`, which has its skeleton and as many frames.

        A joint that already sits or turns as in the take keeps those numbers.

        Raises:
            ClipError: A joint lacks the channels for its motion.
        """
        (moves, turns), (has_moved, has_turned) = take.local(), take.departures(self.take())
        rows, start = self.rows.copy(), 0
        for joint, own in enumerate(self.channels):
            values, start = rows[:, start : start + len(own)], start + len(own)
            places, hinges = (
                {"xyz".index(name[0]): at for at, name in enumerate(own) if name.endswith(kind)}
                for kind in ("position", "rotation")
            )
            if has_moved[joint]:
                values[:, list(places.values())] = moves[:, joint, list(places)].numpy()
            if has_turned[joint] and hinges:
                columns = list(hinges.values())
                values[:, columns] = _euler(turns[:, joint], list(hinges), values[0, columns])
        result, size = replace(self, rows=rows), self.skeleton.rest().norm(dim=-1).max()
        is_off = (result.take().pos - take.pos).norm(dim=-1).amax(0) > _LOST * size
        if is_off.any():
            raise ClipError(
                f"{self.skeleton.names[int(is_off.int().argmax())]} cannot follow the motion, as "
                "it or a joint above it has too few channels. Write a .glb instead"
            )
        return result

    def save(self, path: Path) -> None:
        _save(path, self.hierarchy, self.rows, self.frame_time)


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read a BVH file as a take, in the file's own unit and axes."""
    return _parse(content["file"], mapping.fps).take()


def load(path: Path, fps: float | None = None) -> BvhFile:
    """Parse the BVH file at `path`. A single pose counts as two frames.

    `fps`, if given, replaces its frame time. A `ClipError` names the file.
    """
    with containers.reading(path):
        containers.check_file(path)
        return _parse(path, fps, pose_suffices=True)


def _parse(path: Path, fps: float | None, pose_suffices: bool = False) -> BvhFile:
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
    frames = text[motion.end() :]
    if pose_suffices and count == 1:
        count, frames = 2, f"{frames}\n{frames}"
    validation.check_take_size(count, 1 / period, len(channels))
    rows = _frames(frames, count, sum(map(len, channels)))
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
    """Write a clip as `write_take` does.

    Each body is a joint, and the rest pose is the model's zero pose.
    """
    take, (_, rest_quat) = take_of(clip, character), pose_at_origin(character, character.joint_rest)
    write_take(path, take, rotations.rotate(rest_quat, 2 * character.body_com))


def write_take(path: Path, take: Take, tips: torch.Tensor | None = None) -> None:
    """Write a take in metres with z up as BVH, in centimetres with y up, as Blender expects.

    `tips` [joints, 3] gives the end sites. By default they carry on a quarter of the last bone.
    """
    ends = take.skeleton.offsets / 4
    if tips is not None:
        ends = torch.where(tips.norm(dim=-1, keepdim=True) > 0.01, tips, ends)
    ends = _CENTIMETRES * rotations.rotate(Y_UP, ends)
    take = take.turned(Y_UP).scaled(_CENTIMETRES)
    skeleton, (moves, turns) = take.skeleton, take.local()
    lines, columns = ["HIERARCHY"], []

    def offset(vector: torch.Tensor) -> str:
        return "OFFSET " + " ".join(f"{value:.4f}" for value in vector)

    def add(joint: int, indent: str) -> None:
        rest, name = skeleton.offsets[joint], "_".join(skeleton.names[joint].split())
        channels = ["Yrotation", "Xrotation", "Zrotation"]
        if not joint or (moves[:, joint] - rest).abs().max() > 0.01:
            channels = ["Xposition", "Yposition", "Zposition", *channels]
            columns.append(moves[:, joint].numpy())
        columns.append(_euler(turns[:, joint], [1, 0, 2], np.zeros(3)))
        inner = [offset(rest), f"CHANNELS {len(channels)} {' '.join(channels)}"]
        if joint not in skeleton.parents:
            inner += ["End Site", "{", "\t" + offset(ends[joint]), "}"]
        lines.extend([f"{indent}{'JOINT' if joint else 'ROOT'} {name}", indent + "{"])
        lines.extend(f"{indent}\t{line}" for line in inner)
        for child in (child for child, parent in enumerate(skeleton.parents) if parent == joint):
            add(child, indent + "\t")
        lines.append(indent + "}")

    add(0, "")
    _save(path, "\n".join([*lines, ""]), np.hstack(columns), round(1 / take.fps, 8))


def _save(path: Path, hierarchy: str, rows: np.ndarray, frame_time: float) -> None:
    period = np.format_float_positional(frame_time, trim="0")
    header = f"{hierarchy}MOTION\nFrames: {len(rows)}\nFrame Time: {period}"
    rows = rows.astype(float).round(6) + 0.0  # with no negative zero
    with files.atomic_write(path) as scratch:
        np.savetxt(scratch, rows, "%.7g", header=header, comments="", encoding="utf-8")


def _euler(quat: torch.Tensor, axes: list[int], near: np.ndarray) -> np.ndarray:
    """Return degrees [frames, axes] about up to three axes in turn, which make up `quat`.

    Of the many sets of such angles, each frame takes the nearest to the frame before, and the
    first frame the nearest to `near`. So a program that plays between the frames shows no flip.
    """
    order = "".join("XYZ"[axis] for axis in dict.fromkeys([*axes, 0, 1, 2]))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # any of the solutions there will do
        angles = Rotation.from_quat(quat[:, [1, 2, 3, 0]].numpy()).as_euler(order)
    angles = np.vstack([np.radians(np.pad(near, (0, 3 - len(axes)))), angles])
    twins = angles * [1, -1, 1] + np.pi
    stays, swaps = (np.cos(each[1:] - angles[:-1]).sum(-1) for each in (angles, twins))
    is_twin = np.cumsum(np.append(False, swaps > stays)) % 2 == 1
    angles = np.unwrap(np.where(is_twin[:, None], twins, angles), axis=0)
    return np.asarray(np.degrees(angles[1:, : len(axes)]))

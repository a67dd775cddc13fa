"""Turns a scene of animated nodes, as glTF and FBX hold one, into a take of its skeleton."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.spatial.transform import Rotation, Slerp

from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import validation
from amp_isaac.mocap.formats.mapping import AXES, MappingFile
from amp_isaac.mocap.take import Skeleton, Take

PARTS = {
    "translation": [0, 0, 0],
    "rotation": [0, 0, 0, 1],
    "scale": [1, 1, 1],
}  # and their defaults
_BAKED_FPS = 19.5  # Keys that come more often than this are frames.
_SAMPLING_FPS = 30.0  # for keys that are further apart
_FOOT = re.compile("foot|ankle|paw|hoof|toe", re.IGNORECASE)
_STANDING_COSINE = 0.7


@dataclass(frozen=True)
class Track:
    """The keys of one part of a node's transform."""

    times: np.ndarray  # [keys], in seconds
    values: np.ndarray  # [keys, 3], or xyzw quaternions [keys, 4]
    is_stepped: bool = False
    tangents: np.ndarray | None = None  # of a cubic spline, in and out: [keys, 2, 3 or 4]


@dataclass(frozen=True)
class Node:
    """A node of a scene. `rest` and `tracks` go by the names in `PARTS`, and may lack any."""

    name: str
    parent: int  # -1 at the top
    is_joint: bool
    rest: dict[str, list[float]]
    tracks: dict[str, Track] = field(default_factory=dict)


def take_of_scene(
    nodes: list[Node],
    up: str,
    mapping: MappingFile,
    span: tuple[float, float] = (-np.inf, np.inf),
    fps: float = 0.0,
) -> Take:
    """Sample a scene's skeleton at an even frame rate.

    Args:
        nodes: The whole scene, in any order. If none is a joint, all count as joints.
        up: The up axis that the file states, one of `AXES`. The take is turned to have z up, unless
            the mapping names another axis.
        mapping: What the user has stated.
        span: The seconds between which the animation plays. Keys outside them are left out.
        fps: The frame rate that the file states, if it does. Denser keys raise it.
    """
    nodes = _skeleton_nodes(nodes)
    times, fps = _frame_times(nodes, span, fps)
    turn = np.eye(3) if mapping.up else _upright(up)
    rest_pos, rest_turns = _world_poses(nodes, None, turn)
    pos, turns = _world_poses(nodes, times, turn)
    quat = [(now * rest.inv()).as_quat()[:, [3, 0, 1, 2]] for now, rest in zip(turns, rest_turns)]

    # The nodes above the skeleton only place it.
    parents = [node.parent for node in nodes]
    top = next(j for j, node in enumerate(nodes) if node.is_joint or parents.count(j) != 1)
    names, parents = [node.name for node in nodes[top:]], [above - top for above in parents[top:]]
    rest = rest_pos[0, top:]
    offsets = np.vstack([rest[:1], rest[1:] - rest[parents[1:]]])
    axes = np.vstack([own.as_quat() for own in rest_turns[top:]], dtype=np.float32)[:, [3, 0, 1, 2]]
    skeleton = Skeleton(names, parents, torch.from_numpy(offsets), torch.from_numpy(axes))
    quats = torch.from_numpy(np.stack(quat[top:], 1, dtype=np.float32))
    is_z_up = not mapping.up and _stands(names, rest)
    return Take(skeleton, fps, False, torch.from_numpy(pos[:, top:].copy()), quats, is_z_up)


def _skeleton_nodes(nodes: list[Node]) -> list[Node]:
    """Keep the joints and whatever is above them, depth first, below one new node for the scene."""
    joints = {j for j, node in enumerate(nodes) if node.is_joint} or set(range(len(nodes)))
    children: dict[int, list[int]] = {}
    kept = {-1}
    for joint in sorted(joints):
        while joint not in kept:
            kept.add(joint)
            children.setdefault(nodes[joint].parent, []).append(joint)
            joint = nodes[joint].parent
    validation.check_joint_count(len(kept) - 1)
    ordered, waiting = [Node("scene", -1, False, {})], [(j, 0) for j in children.get(-1, [])[::-1]]
    while waiting:
        index, parent = waiting.pop()
        waiting += [(child, len(ordered)) for child in children.get(index, [])[::-1]]
        node = nodes[index]
        ordered.append(Node(node.name, parent, index in joints, node.rest, node.tracks))
    if len(ordered) != len(kept):
        raise ClipError("the file is damaged: its nodes are each other's parents")
    return ordered


def _frame_times(
    nodes: list[Node], span: tuple[float, float], stated_fps: float
) -> tuple[np.ndarray, float]:
    """Return the times at which to sample the tracks, and their rate."""
    keys = []
    for node in nodes:
        for part, track in node.tracks.items():
            if track.values.shape != (len(track.times), len(PARTS[part])) or not (
                np.isfinite(track.times).all() and (np.diff(track.times) > 0).all()
            ):
                raise ClipError(f"the file is damaged: the keys of {node.name} are out of order")
            bad = np.argwhere(~(np.abs(track.values) < 1e9))
            if len(bad):
                raise ClipError(f"{node.name} has a non-finite value in frame {bad[0, 0]}")
            keys.append(track.times)
    if not keys:
        raise ClipError("its animation moves no joint of its skeleton")
    start, end = max(min(k[0] for k in keys), span[0]), min(max(k[-1] for k in keys), span[1])
    if not end > start:
        raise ClipError("its animation is a single pose, and a clip needs at least 2 frames")
    steps = np.diff(max(keys, key=len))
    usual = np.sort(steps)[len(steps) * 2 // 3]  # past the tiny steps that stand for a jump
    key_fps = 1 / steps[np.abs(steps - usual) < usual / 4].mean()
    fps = max(stated_fps, key_fps if key_fps > _BAKED_FPS else stated_fps or _SAMPLING_FPS)
    count = max(round((end - start) * fps), 1) + 1
    fps = round((count - 1) / (end - start), 3)
    validation.check_take_size(count, fps, len(nodes))
    return np.linspace(start, end, count), float(fps)


def _sampled(node: Node, part: str, times: np.ndarray | None) -> np.ndarray:
    """Return a part of a node's transform at `times`. It has one row if it is at rest."""
    track = node.tracks.get(part)
    if track is None or times is None:
        return np.array([node.rest.get(part, PARTS[part])], dtype=float)
    if ((track.values == track.values[0]).all() and track.tangents is None) or len(
        track.times
    ) == 1:
        return track.values[:1]
    times = times.clip(track.times[0], track.times[-1])
    if track.is_stepped:  # a frame that falls on a key, up to rounding, takes that key
        nudge = 1e-2 * np.diff(times).max()
        return track.values[np.searchsorted(track.times, times + nudge, "right") - 1]
    if track.tangents is not None:
        before = np.searchsorted(track.times, times, "right").clip(1, len(track.times) - 1) - 1
        length = np.diff(track.times)[before, None]
        share = (times - track.times[before])[:, None] / length
        rest = 1 - share
        leaving = (
            track.values[before] * (1 + 2 * share) + track.tangents[before, 1] * share * length
        )
        arriving = (
            track.values[before + 1] * (1 + 2 * rest)
            - track.tangents[before + 1, 0] * rest * length
        )
        return np.asarray(rest**2 * leaving + share**2 * arriving)
    if part == "rotation":
        return np.asarray(Slerp(track.times, Rotation.from_quat(track.values))(times).as_quat())
    return np.stack([np.interp(times, track.times, axis) for axis in track.values.T], -1)


def _world_poses(
    nodes: list[Node], times: np.ndarray | None, turn: np.ndarray
) -> tuple[np.ndarray, list[Rotation]]:
    """Return the nodes' positions [frames, nodes, 3] and rotations, or with no times the rest pose.

    `turn` is the matrix that turns the whole scene. Scales move the nodes below, and turn none.
    """
    count = 1 if times is None else len(times)
    pos = np.zeros((count, len(nodes), 3), np.float32)
    axes, turns = (
        {0: turn[None]},
        [Rotation.from_matrix(np.broadcast_to(turn, (count, 3, 3)).copy())],
    )
    last_child = {node.parent: index for index, node in enumerate(nodes)}
    for index, node in enumerate(nodes[1:], 1):
        move, quat, scale = (_sampled(node, part, times) for part in PARTS)
        above = axes.pop(node.parent) if last_child[node.parent] == index else axes[node.parent]
        pos[:, index] = pos[:, node.parent] + (above @ move[..., None])[..., 0]
        own = above @ (Rotation.from_quat(quat).as_matrix() * scale[:, None])
        if index in last_child:
            axes[index] = own
        turns.append(_rotation_of(own, count))
    if not (np.abs(pos) < 1e9).all():
        raise ClipError("the file is damaged: its nodes' transforms are not finite")
    return pos, turns


def _rotation_of(axes: np.ndarray, count: int) -> Rotation:
    """Return `count` rotations from matrices that may also scale, shear or mirror."""
    x, y = axes[..., 0], axes[..., 1]
    z = np.cross(x, y)
    frame = np.stack([x, np.cross(z, x), z], -1)
    lengths = np.linalg.norm(frame, axis=-2, keepdims=True)
    is_flat = (lengths == 0).any(-1, keepdims=True)  # a scale of zero hides a node
    frame = np.where(is_flat, np.eye(3), frame / np.where(is_flat, 1, lengths))
    return Rotation.from_quat(
        np.broadcast_to(Rotation.from_matrix(frame).as_quat(), (count, 4)).copy()
    )


def _upright(up: str) -> np.ndarray:
    """Return the matrix that takes the axis `up` to z. A y-up file faces its z, which becomes x."""
    upward = np.vstack([np.eye(3), -np.eye(3)])[AXES.index(up)]
    left = np.roll(np.abs(upward), -1)
    return np.stack([np.cross(left, upward), left, upward])


def _stands(names: list[str], rest: np.ndarray) -> bool:
    """Whether a rest pose [joints, 3] has its feet below, as it must if z is really up."""
    is_foot = np.array([bool(_FOOT.search(name)) for name in names])
    if is_foot.all() or not is_foot.any():
        return True
    rise = rest[~is_foot].mean(0) - rest[is_foot].mean(0)
    return bool(rise[2] > _STANDING_COSINE * np.linalg.norm(rise))

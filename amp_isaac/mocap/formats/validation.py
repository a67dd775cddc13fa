"""Validates the arrays and values in a motion file, for all readers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.motion.clip import check_timing

MAX_JOINTS = 1000
MAX_JOINT_FRAMES = 40_000_000  # joints times frames, whose poses take about a gigabyte
_MAX_LISTING = 2000  # characters of a message that list a file's animations
OTHER_ORDER = {"wxyz": "xyzw", "xyzw": "wxyz"}


def frames_of(
    name: str, values: ArrayLike, *shape: int, count: int | None = None, dtype: type = np.float64
) -> np.ndarray:
    """Return `values` as finite floats [frames, *shape], or refuse them by their `name`.

    If `count` is given, there must be that many frames.
    """
    array: np.ndarray = np.asarray(values, dtype=dtype)
    if len(array) < 2:
        raise ClipError(f"it has {len(array)} frames, and a clip needs at least 2")
    if array.shape[1:] != shape or count not in (None, len(array)):
        wanted = ", ".join(map(str, ("frames" if count is None else count, *shape)))
        raise ClipError(f"{name} has the shape {array.shape}, not ({wanted})")
    bad = np.argwhere(~(np.abs(array) < 1e9))
    if len(bad):
        raise ClipError(f"{name} has a non-finite value in frame {bad[0, 0]}")
    return array


def table_of(rows: Any, widths: dict[int, str] | None = None) -> np.ndarray:
    """Return rows of equal length as an array [frames, values].

    `widths` lists the lengths that are allowed, each with the name of the skeleton that has it.
    """
    width = len(rows[0]) if len(rows) else 0
    if len(rows) and widths is not None and width not in widths:
        known = " and ".join(f"{name}'s has {count}" for count, name in widths.items())
        raise ClipError(f"frame 0 has {width} values, where {known}")
    for index, row in enumerate(rows):
        if len(row) != width:
            raise ClipError(f"frame {index} has {len(row)} values, and the first has {width}")
    return frames_of("it", rows, width)


def choice(key: str, value: object, *valid: str) -> str:
    """Return `value` as lower-case text, or refuse it unless it is one of `valid`."""
    if str(value).lower() not in valid:
        raise ClipError(f"`{key}` is {str(value)[:40]!r}, not {' or '.join(valid)}")
    return str(value).lower()


def check_joint_count(count: int) -> None:
    if count > MAX_JOINTS:
        raise ClipError(f"its skeleton is past the limit of {MAX_JOINTS} joints")


def check_take_size(frames: int, fps: float, joints: int) -> None:
    """Refuse a take that is past a limit, before its poses are worked out."""
    check_timing(frames, fps)
    if frames * joints > MAX_JOINT_FRAMES:
        raise ClipError(
            f"its {frames:,} frames of {joints} joints are past the limit of "
            f"{MAX_JOINT_FRAMES:,} joints times frames"
        )


def distinct_names(names: Sequence[str | None]) -> list[str]:
    """Name the animations of a file. One with no name, or with an earlier one's, gets its place."""
    found: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        found[str(name) if name and name not in found else f"{name or 'animation'} {place}"] = None
    return list(found)


def chosen_animation(names: Sequence[str], mapping: MappingFile) -> int:
    """Return the index of the animation that the user names, or of the only one.

    Letter case may differ, and the rig's name in `Armature|Walk` may be left out.
    """
    if not names:
        raise ClipError("it holds no animation")
    wanted = mapping.animation
    if wanted is None and len(names) == 1:
        return 0
    if wanted in names:
        return names.index(wanted)
    near = [
        index
        for index, name in enumerate(names)
        if wanted is not None and wanted.lower() in (name.lower(), name.lower().split("|")[-1])
    ]
    if len(near) == 1:
        return near[0]
    cause = f"{len(names)} animations" if wanted is None else f"no animation called {wanted!r}"
    raise ClipError(
        f"it holds {cause}. Choose one with --animation, or motion_animation= in training: "
        + ", ".join(names)[:_MAX_LISTING]
    )


def as_wxyz(name: str, quats: np.ndarray, order: str) -> np.ndarray:
    """Convert quaternions [frames, ..., 4] from `order` to wxyz, and normalise them.

    Those in real files can be far from unit length.
    """
    length = np.linalg.norm(quats, axis=-1, keepdims=True)
    bad = np.argwhere(length < 1e-3)
    if len(bad):
        raise ClipError(f"{name} in frame {bad[0, 0]} is a quaternion of zero length")
    return quats[..., [order.index(part) for part in "wxyz"]] / length


def joint_quaternions(quats: np.ndarray, order: str, mapping: MappingFile) -> np.ndarray:
    """Convert local joint rotations [frames, joints, 4] to wxyz, and check their order.

    Most joints turn little, so in the right order w is their largest component.
    """
    read = as_wxyz("a rotation", quats, mapping.quaternion or order)
    other = as_wxyz("a rotation", quats, OTHER_ORDER[order])
    if (
        not mapping.quaternion
        and np.abs(other[:, 1:, 0]).mean() > 2 * np.abs(read[:, 1:, 0]).mean()
    ):
        raise wrong_order(order)
    return read


def wrong_order(order: str) -> ClipError:
    """Make the error for a file whose quaternions do not seem to be in its format's `order`."""
    other = OTHER_ORDER[order]
    return ClipError(
        f"its quaternions look like {other}, where {order} belongs. Say which they are in a "
        f"mapping file, as `quaternion: {other}`"
    )

"""SMPL poses, as in AMASS: a `.npz` of rotation vectors, for SMPL, SMPL-H or SMPL-X."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac import rotations
from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import skeletons, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.take import Take

NAME, SUFFIXES, KEYS = "SMPL", (".npz",), ("poses|pose_body|body_pose", "trans|transl")
_RATE_KEYS = ("mocap_framerate", "mocap_frame_rate", "frame_rate", "fps")
_WIDTHS = (66, 72, 156, 165)  # the body alone, SMPL, SMPL-H and SMPL-X
_BODY = [  # the first 22 joints of all three, with `*` for the left one and then the right
    name
    for part in (
        *("pelvis", "*_hip", "spine1", "*_knee", "spine2", "*_ankle", "spine3", "*_foot", "neck"),
        *("*_collar", "head", "*_shoulder", "*_elbow", "*_wrist"),
    )
    for name in dict.fromkeys(part.replace("*", side) for side in ("left", "right"))
]
_FORWARD_LEFT_UP = [2, 0, 1]  # of SMPL's own axes
_ON_THE_FLOOR = 0.3  # metres. It allows for the gap between SMPL's origin and its pelvis.


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read the body's joints as a take of a person of ordinary proportions, in the file's axes."""
    poses = _poses(content)
    trans = validation.frames_of("trans", _first(content, "trans", "transl"), 3, count=len(poses))
    fps = mapping.fps or _first(content, *_RATE_KEYS)
    if fps is None:
        raise ClipError("it has no mocap_framerate. Set `fps` in a mapping file")
    fps = np.asarray(fps).item()
    validation.check_take_size(len(poses), fps, len(_BODY))
    local = dict(zip(_BODY, poses[..., _FORWARD_LEFT_UP].swapaxes(0, 1)))
    # The root's rotation also takes SMPL's own axes to the world's.
    to_smpl = Rotation.from_matrix(np.eye(3)[:, _FORWARD_LEFT_UP])
    local["pelvis"] = (Rotation.from_rotvec(poses[:, 0]) * to_smpl).as_rotvec()
    take = skeletons.posed(skeletons.SMPL, fps, False, trans, local)
    return replace(take, is_z_up=not _may_stand_along_y(take))


def _first(content: dict[str, Any], *keys: str) -> Any:
    return next((content[key] for key in keys if key in content), None)


def _poses(content: dict[str, Any]) -> np.ndarray:
    """Return the rotation vectors of the body's joints, the root's first: [frames, 22, 3]."""
    parts = [content["poses"]] if "poses" in content else []
    parts = parts or [
        _first(content, "root_orient", "global_orient"),
        _first(content, "pose_body", "body_pose"),
    ]
    if parts[0] is None:
        raise ClipError("it is not a clip of SMPL: it lacks root_orient")
    poses = np.hstack([np.reshape(part, (len(part), -1)) for part in parts])
    if poses.shape[1] not in _WIDTHS:
        widths = ", ".join(map(str, _WIDTHS))
        raise ClipError(f"a pose has {poses.shape[1]} values, where SMPL's have one of {widths}")
    body = validation.frames_of("poses", poses[:, : 3 * len(_BODY)], 3 * len(_BODY))
    return body.reshape(len(body), -1, 3)


def _may_stand_along_y(take: Take) -> bool:
    """Whether the body lies along y, other than on a floor at z = 0.

    AMASS has z up. Pose estimators and motion generators mostly keep y up.
    """
    along = float(rotations.to_matrix(take.quat[:, 0])[:, 1, 2].mean())
    floor_y = (np.sign(along) * take.pos[..., 1]).amin(-1).median()
    floor_z = take.pos[..., 2].amin(-1).abs().quantile(0.9)
    return abs(along) > 0.7 and not floor_z < _ON_THE_FLOOR < floor_y.abs()

"""Well-known kinds of file that no reader takes, each with the way to convert it."""

from __future__ import annotations

from pathlib import Path

from amp_isaac.errors import ClipError

_BLENDER = "Open it in Blender, and export the animation as glTF or BVH"
_SOLVE = (
    "Fit a skeleton to them in the capture software or with MoSh++, and export FBX, BVH or SMPL"
)
_TABLE = "Save the root's position, its rotation and the joint angles as a .csv with a time column"
_KINDS = {
    ".asf .amc": (
        "Acclaim's ASF/AMC",
        "Convert the pair to BVH, as amc2bvh does. The CMU database is also published as BVH",
    ),
    ".c3d": ("C3D, which holds markers and no skeleton", _SOLVE),
    ".trc": ("TRC, which holds markers and no skeleton", _SOLVE),
    ".blend": ("a Blender project", _BLENDER),
    ".dae": ("COLLADA", "Open it in a 3D editor, and export the animation as glTF or FBX"),
    ".usd .usda .usdc .usdz": ("USD", _BLENDER),
    ".ma .mb": ("a Maya scene", "Export the animation from Maya as FBX"),
    ".max .bip": ("a file of 3ds Max", "Export the animation from 3ds Max as FBX"),
    ".anim": ("an animation of Unity or Maya", "Export it from there as FBX, with its skeleton"),
    ".uasset": ("an Unreal asset", "Export the animation from Unreal as FBX"),
    ".mvn .mvnx": ("an Xsens recording", "Export it from MVN as BVH or FBX"),
    ".tak": ("an OptiTrack take", "Export it from Motive as BVH or FBX"),
    ".pt .pth": ("a PyTorch file", "Save its tensors as the NumPy arrays of a .npz"),
    ".h5 .hdf5": ("HDF5", _TABLE),
    ".mat": ("a MATLAB file", _TABLE),
    ".bag .mcap .db3": ("a ROS recording", _TABLE),
    ".xlsx .xls .ods": ("a spreadsheet", "Save the sheet as a .csv"),
    ".zip .tar .gz .tgz .bz2 .xz .7z .rar": ("an archive", "Unpack it first"),
    ".mp4 .mov .avi .mkv .webm": (
        "a video",
        "Estimate SMPL poses from it with a pose estimator, and save those as a .npz",
    ),
}


def refusal(path: Path, known: list[str]) -> ClipError:
    """Make the error for a file whose suffix is not among the `known` ones."""
    for suffixes, (kind, remedy) in _KINDS.items():
        if path.suffix.lower() in suffixes.split():
            return ClipError(f"it is {kind}, and that cannot be read as a clip. {remedy}")
    return ClipError(f"unknown kind of clip. The kinds are {', '.join(known)}")

"""The formats that a clip can be saved in, by file suffix."""

from amp_isaac.mocap.formats import bvh, native

WRITERS = {".npz": native.write, ".bvh": bvh.write}

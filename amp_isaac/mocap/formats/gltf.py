"""glTF and GLB scenes with named animations: y up, metres, quaternions xyzw."""

from __future__ import annotations

import base64
import functools
import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from scipy.spatial.transform import Rotation

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError, UserError
from amp_isaac.mocap.formats import containers, rigs, validation
from amp_isaac.mocap.formats.mapping import MappingFile
from amp_isaac.mocap.take import Take

NAME, SUFFIXES, KEYS = "glTF", (".glb", ".gltf"), ("file",)
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
_MESHOPT = {"EXT_meshopt_compression", "KHR_meshopt_compression"}


def animations(content: dict[str, Any]) -> list[str]:
    return _Document(content["file"]).animation_names()


def read(content: dict[str, Any], character: Character, mapping: MappingFile) -> Take:
    """Read one animation as a take of the skins' joints, or of all nodes if there is no skin."""
    document = _Document(content["file"])
    index = validation.chosen_animation(document.animation_names(), mapping)
    scene, animation = document.json, document.json["animations"][index]
    joints = {joint for skin in scene.get("skins", []) for joint in skin["joints"]}
    listed = list(enumerate(scene["nodes"]))
    parents = {child: index for index, node in listed for child in node.get("children", [])}
    nodes = [
        rigs.Node(str(node.get("name", f"node {j}")), parents.get(j, -1), j in joints, _rest(node))
        for j, node in listed
    ]
    for channel in animation["channels"]:
        target = channel["target"]
        if "node" in target and target["path"] in rigs.PARTS:
            track = document.track(animation["samplers"][channel["sampler"]])
            nodes[target["node"]].tracks[target["path"]] = track
    return replace(rigs.take_of_scene(nodes, "y", mapping), unit=1.0)


def _rest(node: dict[str, Any]) -> dict[str, list[float]]:
    """Return a node's own transform, which it may give as one matrix."""
    if "matrix" not in node:
        return {part: node[part] for part in rigs.PARTS if part in node}
    matrix = np.reshape(node["matrix"], (4, 4)).T
    axes = matrix[:3, :3]
    scale = np.linalg.norm(axes, axis=0) * np.sign(np.linalg.det(axes))
    quat = Rotation.from_matrix(axes / scale if scale.all() else np.eye(3)).as_quat()
    return dict(zip(rigs.PARTS, (matrix[:3, 3].tolist(), quat.tolist(), scale.tolist())))


class _Document:
    """A file's JSON, and the arrays that it points to."""

    def __init__(self, path: Path) -> None:
        data, self._folder = path.read_bytes(), path.parent
        is_binary = path.suffix.lower() == ".glb"
        self.json, self._blob = _split(data) if is_binary else (json.loads(data), None)
        version = str(self.json["asset"]["version"])
        if not version.startswith("2"):
            raise ClipError(f"it is glTF {version[:10]}, and only 2 is read. Export it again")
        self._bytes_left = containers.MAX_FILE_MB << 20
        self._buffer = functools.lru_cache(None)(self._load_buffer)
        self._array = functools.lru_cache(None)(self._load_array)

    def animation_names(self) -> list[str]:
        return validation.distinct_names([a.get("name") for a in self.json.get("animations", [])])

    def track(self, sampler: dict[str, Any]) -> rigs.Track:
        times, values = self._array(sampler["input"])[:, 0], self._array(sampler["output"])
        kind = sampler.get("interpolation", "LINEAR")
        kept = np.diff(times, append=np.inf) != 0  # some converters repeat a key
        if kind == "CUBICSPLINE":  # each key lies between its two tangents
            triples = values.reshape(len(times), 3, -1)[kept]
            return rigs.Track(times[kept], triples[:, 1], tangents=triples[:, ::2])
        return rigs.Track(times[kept], values[kept], is_stepped=kind == "STEP")

    def _spend(self, size: int) -> None:
        """Count bytes that are about to be read. A small file can point to any number of them."""
        self._bytes_left -= max(size, 0)
        if self._bytes_left < 0:
            raise ClipError(f"it unpacks to more than the limit of {containers.MAX_FILE_MB} MB")

    def _load_array(self, index: int) -> np.ndarray:
        """Decode an accessor into floats [count, width]."""
        accessor = self.json["accessors"][index]
        dtype = np.dtype(_COMPONENTS[accessor["componentType"]])
        count, width = int(accessor["count"]), _WIDTHS[accessor["type"]]
        self._spend(count * width * np.dtype(float).itemsize)
        values = np.zeros((count, width))
        if "bufferView" in accessor:
            values[:] = self._view(accessor, dtype, count, width)
        if "sparse" in accessor:
            sparse = accessor["sparse"]
            kind = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            rows = self._view(sparse["indices"], kind, sparse["count"], 1)[:, 0]
            values[rows] = self._view(sparse["values"], dtype, sparse["count"], width)
        return (values / np.iinfo(dtype).max).clip(-1) if accessor.get("normalized") else values

    def _view(self, place: dict[str, Any], dtype: np.dtype, count: int, width: int) -> np.ndarray:
        view = self.json["bufferViews"][place["bufferView"]]
        if _MESHOPT & set(view.get("extensions", {})):
            raise ClipError("its animation is compressed with meshopt. Export it uncompressed")
        start, stride = view.get("byteOffset", 0), view.get("byteStride") or width * dtype.itemsize
        data = memoryview(self._buffer(view["buffer"]))[start : start + view["byteLength"]]
        offset = place.get("byteOffset", 0)
        if min(offset, stride) < 0 or (
            offset + (count - 1) * stride + width * dtype.itemsize > len(data)
        ):
            raise ClipError("the file is truncated or damaged: an array runs past its buffer")
        return np.ndarray((count, width), dtype, data, offset, (stride, dtype.itemsize))

    def _load_buffer(self, index: int) -> bytes:
        uri = self.json["buffers"][index].get("uri")
        if uri is None:
            return bytes(self._blob or b"")
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        name = Path(unquote(uri))
        if name.is_absolute() or ".." in name.parts or not (self._folder / name).is_file():
            raise ClipError(f"its data is in {unquote(uri)[:200]}, which is not in its folder")
        try:
            containers.check_file(self._folder / name)
        except UserError as error:
            raise ClipError(f"{name}: {error}") from error
        self._spend((self._folder / name).stat().st_size)
        return (self._folder / name).read_bytes()


def _split(data: bytes) -> tuple[Any, bytes | None]:
    """Split a GLB file into its JSON and its binary chunk."""
    import pygltflib  # It is slow to import, and most runs do not need it.

    class Plain(pygltflib.GLTF2):
        """It keeps the JSON as it is. Typed objects take seconds for a file of many animations."""

        @classmethod
        def from_json(cls, text: str, **_options: Any) -> Any:
            return cls(extras=json.loads(text))

    if not data.startswith(b"glTF") or int.from_bytes(data[8:12], "little") > len(data):
        raise ClipError("the file is truncated or not GLB")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of chunks that only other programs need
        document = Plain.load_from_bytes(data)
    return document.extras, document.binary_blob()

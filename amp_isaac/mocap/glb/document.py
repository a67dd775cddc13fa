"""A binary glTF file: a skeleton with a rigid skin, and rigid objects beside it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pygltflib as gltf
import torch
import trimesh
from torch import Tensor

from amp_isaac import files, rotations
from amp_isaac.mocap.glb.meshes import Shape
from amp_isaac.mocap.take import Y_UP, Take, in_parents

_COMPONENTS = {"<f4": gltf.FLOAT, "<u4": gltf.UNSIGNED_INT, "<u2": gltf.UNSIGNED_SHORT}
_KINDS = {1: gltf.SCALAR, 3: gltf.VEC3, 4: gltf.VEC4, 16: gltf.MAT4}
_TO_Y_UP = rotations.to_matrix(Y_UP).numpy().T
_XYZW = [1, 2, 3, 0]
_STILL = 1e-5  # metres by which a joint may stray from its offset and get no keys for that
_GAMMA = 2.2  # of sRGB. glTF's colours are linear.


class GlbFile:
    """A file that is being put together. It is given metres with z up, and holds y up."""

    def __init__(self, name: str) -> None:
        self._blob = bytearray()
        self._top = gltf.Scene(nodes=[])
        self._animation = gltf.Animation(name=name)
        self._file = gltf.GLTF2(scene=0, scenes=[self._top], animations=[self._animation])
        self._file.asset.generator = "amp_isaac"

    def add_skeleton(self, take: Take, shapes: Sequence[Shape], start: float = 0.0) -> None:
        """Add a take that begins at `start` seconds. Its shapes are at rest about the root."""
        take = take.turned(Y_UP)
        skeleton, first = take.skeleton, len(self._file.nodes)
        rest = skeleton.rest() + skeleton.offsets[0]
        axes = rotations.from_yaw(0 * rest[:, 0]) if skeleton.axes is None else skeleton.axes
        (offsets,), (rests,) = in_parents(skeleton.parents, rest[None], axes[None])
        moves, turns = in_parents(skeleton.parents, take.pos, rotations.multiply(take.quat, axes))
        times = self._times(len(moves), take.fps, start)
        for joint, name in enumerate(skeleton.names):
            node = self._add_node(
                first + skeleton.parents[joint] if joint else None,
                name=name,
                translation=offsets[joint].tolist(),
                rotation=_keys(rests[joint, None])[0].tolist(),
            )
            self._animate(node, "rotation", times, _keys(turns[:, joint]))
            if (moves[:, joint] - offsets[joint]).abs().max() > _STILL:
                self._animate(node, "translation", times, moves[:, joint].numpy())

        back, binds = rotations.inverse(axes), torch.eye(4).repeat(len(rest), 1, 1)
        binds[:, :3, :3], binds[:, :3, 3] = rotations.to_matrix(back), -rotations.rotate(back, rest)
        matrices = self._accessor(binds.mT.flatten(1).numpy())
        joints = list(range(first, len(self._file.nodes)))
        self._file.skins.append(gltf.Skin(joints=joints, inverseBindMatrices=matrices))
        mesh = self._add_mesh(shapes, skeleton.offsets[0].numpy())
        self._add_node(None, name="body", mesh=mesh, skin=len(self._file.skins) - 1)

    def add_object(
        self, name: str, shapes: Sequence[Shape], scale: float, pos: Tensor, quat: Tensor
    ) -> int:
        """Add a rigid object at one pose, and return its node."""
        (move,), (turn,) = _y_up(pos[None], quat[None])
        place = {"translation": move.tolist(), "rotation": turn.tolist(), "scale": [scale] * 3}
        return self._add_node(None, name=name, mesh=self._add_mesh(shapes), **place)

    def move(self, node: int, pos: Tensor, quat: Tensor, fps: float, start: float) -> None:
        """Animate an object by its poses in each frame."""
        times = self._times(len(pos), fps, start)
        for part, values in zip(("translation", "rotation"), _y_up(pos, quat)):
            self._animate(node, part, times, values)

    def save(self, path: Path) -> None:
        self._file.buffers = [gltf.Buffer(byteLength=len(self._blob))]
        self._file.set_binary_blob(bytes(self._blob))
        with files.atomic_write(path) as scratch:
            self._file.save_binary(scratch)

    def _add_node(self, parent: int | None, **values: Any) -> int:
        nodes = self._file.nodes
        (self._top.nodes if parent is None else nodes[parent].children).append(len(nodes))
        nodes.append(gltf.Node(**values))
        return len(nodes) - 1

    def _add_mesh(self, shapes: Sequence[Shape], root: np.ndarray | None = None) -> int:
        """Add a mesh with a part for each colour. Given its skeleton's `root` [3], it is a skin."""
        parts = []
        for colour in dict.fromkeys(shape.colour for shape in shapes):
            own = [shape for shape in shapes if shape.colour == colour]
            vertices, faces = trimesh.util.append_faces(
                [shape.mesh.vertices for shape in own], [shape.mesh.faces for shape in own]
            )
            vertices = vertices @ _TO_Y_UP + (0 if root is None else root)
            normals = np.vstack([shape.mesh.vertex_normals for shape in own]) @ _TO_Y_UP
            normals[~normals.any(-1), 1] = 1  # of a face with no area
            columns = {"POSITION": (vertices, "<f4"), "NORMAL": (normals, "<f4")}
            if root is not None:
                owners = np.concatenate([[s.joint] * len(s.mesh.vertices) for s in own])
                whole = np.tile([1, 0, 0, 0], (len(owners), 1))
                columns.update(JOINTS_0=(owners[:, None] * whole, "<u2"), WEIGHTS_0=(whole, "<f4"))
            attributes = {k: self._accessor(*v, gltf.ARRAY_BUFFER) for k, v in columns.items()}
            indices = self._accessor(faces.reshape(-1, 1), "<u4", gltf.ELEMENT_ARRAY_BUFFER)
            parts.append(
                gltf.Primitive(
                    attributes=gltf.Attributes(**attributes),
                    indices=indices,
                    material=self._add_material(colour),
                )
            )
        self._file.meshes.append(gltf.Mesh(primitives=parts))
        return len(self._file.meshes) - 1

    def _add_material(self, colour: Sequence[float]) -> int:
        linear = (np.clip(colour, 0, 1) ** [_GAMMA, _GAMMA, _GAMMA, 1]).tolist()
        surface = gltf.PbrMetallicRoughness(baseColorFactor=linear, metallicFactor=0)
        mode = gltf.BLEND if colour[3] < 1 else gltf.OPAQUE
        self._file.materials.append(gltf.Material(pbrMetallicRoughness=surface, alphaMode=mode))
        return len(self._file.materials) - 1

    def _times(self, count: int, fps: float, start: float) -> int:
        return self._accessor(start + np.arange(count)[:, None] / fps)

    def _animate(self, node: int, part: str, times: int, values: np.ndarray) -> None:
        samplers, target = (
            self._animation.samplers,
            gltf.AnimationChannelTarget(node=node, path=part),
        )
        self._animation.channels.append(gltf.AnimationChannel(sampler=len(samplers), target=target))
        samplers.append(gltf.AnimationSampler(input=times, output=self._accessor(values)))

    def _accessor(self, values: np.ndarray, dtype: str = "<f4", target: int | None = None) -> int:
        """Store an array [count, width], and return its index."""
        array, views = np.ascontiguousarray(values, dtype), self._file.bufferViews
        self._file.accessors.append(
            gltf.Accessor(
                bufferView=len(views),
                componentType=_COMPONENTS[dtype],
                count=len(array),
                type=_KINDS[array.shape[1]],
                min=array.min(0).tolist(),
                max=array.max(0).tolist(),
            )
        )
        place = {"byteOffset": len(self._blob), "byteLength": array.nbytes}
        views.append(gltf.BufferView(buffer=0, target=target, **place))
        self._blob += array.tobytes()
        return len(views) - 1


def _y_up(pos: Tensor, quat: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Convert an object's poses [frames, ...] to the file's axes."""
    turned = torch.cat([quat[:, :1], rotations.rotate(Y_UP, quat[:, 1:])], -1)
    return rotations.rotate(Y_UP, pos).numpy(), _keys(turned)


def _keys(quat: Tensor) -> np.ndarray:
    """Return rotations [frames, 4] as glTF's, each with the sign nearer to the one before."""
    keys = torch.nn.functional.normalize(quat[:, _XYZW], dim=-1).numpy()
    flips = np.cumsum(np.append(False, (keys[1:] * keys[:-1]).sum(-1) < 0))
    return np.asarray((keys * (-1) ** flips[:, None]).clip(-1, 1))

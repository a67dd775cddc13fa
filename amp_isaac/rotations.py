"""Unit quaternions, wxyz, as tensors whose leading dimensions broadcast."""

from __future__ import annotations

import functools

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import normalize


def _cross(a: Tensor, b: Tensor) -> Tensor:
    a, b = torch.broadcast_tensors(a, b)
    return torch.cross(a, b, dim=-1)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """The rotation `b` followed by `a`."""
    aw, av, bw, bv = a[..., :1], a[..., 1:], b[..., :1], b[..., 1:]
    w = aw * bw - (av * bv).sum(-1, keepdim=True)
    return torch.cat([w, aw * bv + bw * av + _cross(av, bv)], -1)


def inverse(q: Tensor) -> Tensor:
    return torch.cat([q[..., :1], -q[..., 1:]], -1)


def rotate(q: Tensor, v: Tensor) -> Tensor:
    """Turn vectors [..., 3] by `q`."""
    t = 2 * _cross(q[..., 1:], v)
    return v + q[..., :1] * t + _cross(q[..., 1:], t)


def to_matrix(q: Tensor) -> Tensor:
    """[..., 3, 3], with the turned axes as its columns."""
    products = (q.unsqueeze(-1) * q.unsqueeze(-2)).flatten(-2)
    make = matrix_terms if torch.compiler.is_compiling() else _kept_terms
    return (products @ make(q.device, q.dtype)).unflatten(-1, (3, 3))


def matrix_terms(device: torch.device, dtype: torch.dtype) -> Tensor:
    """[16, 9]: what each product of two of a quaternion's numbers adds to each matrix entry."""
    units = torch.eye(4, device=device, dtype=dtype)
    left, right, axes = units[:, None, None], units[None, :, None], units[None, None, 1:]
    return multiply(multiply(left, axes), inverse(right))[..., 1:].mT.reshape(16, 9)


_kept_terms = functools.lru_cache(None)(matrix_terms)


def from_rotation_vector(v: Tensor) -> Tensor:
    """The rotation about `v` [..., 3] by its length."""
    half = v.norm(dim=-1, keepdim=True) / 2
    return torch.cat([half.cos(), v / 2 * torch.sinc(half / torch.pi)], -1)


def to_rotation_vector(q: Tensor) -> Tensor:
    """Axis times angle [..., 3], the short way round."""
    q = torch.where(q[..., :1] < 0, -q, q)
    half = torch.atan2(q[..., 1:].norm(dim=-1, keepdim=True), q[..., :1])
    return 2 * q[..., 1:] / torch.sinc(half / torch.pi)


def difference(a: Tensor, b: Tensor) -> Tensor:
    """The world-frame rotation vector that carries `a` to `b`."""
    return to_rotation_vector(multiply(b, inverse(a)))


def slerp(a: Tensor, b: Tensor, share: Tensor) -> Tensor:
    """Move from `a` toward `b` by `share` [..., 1]."""
    return multiply(from_rotation_vector(share * difference(a, b)), a)


def from_yaw(angle: Tensor) -> Tensor:
    zero = torch.zeros_like(angle)
    return torch.stack([(angle / 2).cos(), zero, zero, (angle / 2).sin()], -1)


def from_axes(left: Tensor, up: Tensor) -> Tensor:
    """The rotation that takes z to `up` [..., 3], and y as near to `left` as that allows."""
    forward = _cross(left, up)
    axes = torch.stack(torch.broadcast_tensors(forward, _cross(up, forward), up), -1)
    quat = Rotation.from_matrix(normalize(axes, dim=-2).numpy()).as_quat()
    return torch.tensor(quat[..., [3, 0, 1, 2]], dtype=left.dtype)


def yaw(q: Tensor) -> Tensor:
    """The heading: the twist of `q` about z, which stays defined when x points up or down."""
    w, z = q[..., 0], q[..., 3]
    return torch.atan2(2 * w * z, w * w - z * z)

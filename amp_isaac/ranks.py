"""Keeps the processes of one run, its ranks, in step. For one process, it does nothing."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from amp_isaac.capture import outside
from amp_isaac.errors import UserError, one_line

RENDEZVOUS = "AMP_ISAAC_RENDEZVOUS"  # the variable that names a file to meet at, in place of a port
_PATIENCE = timedelta(minutes=10)  # for a rank that is silent. One that dies is noticed at once.


def launched(key: str, default: int) -> int:
    """Return one of the numbers that torchrun gives a process, such as `WORLD_SIZE`."""
    return int(os.environ.get(key, default))


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def index() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Be in the launch's group: NCCL carries tensors on a GPU, and gloo those on the CPU."""
    if launched("LOCAL_WORLD_SIZE", 0) == launched("WORLD_SIZE", 1):  # one machine
        for library in ("GLOO", "NCCL"):
            loopback = "lo0" if sys.platform == "darwin" else "lo"
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", loopback)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    try:
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        rank, size = launched("RANK", 0), launched("WORLD_SIZE", 1)
        dist.init_process_group(backend, os.environ.get(RENDEZVOUS), _PATIENCE, size, rank)
        yield
    except RuntimeError as error:
        text = str(error).lower()
        is_exchange = isinstance(error, dist.DistError) or "gloo" in text
        if not is_exchange or ("nccl" in text and "remote" not in text):  # NCCL has its own faults.
            raise
        raise UserError(
            f"rank {launched('RANK', 0)} lost contact with another rank, which has probably died. "
            f"Resume from the run's nn/last.pth ({one_line(error)[:160]})"
        ) from error
    finally:
        has_failed = sys.exc_info()[0] is not None  # NCCL would then wait for the other ranks.
        if dist.is_initialized() and not (has_failed and device.type == "cuda"):
            dist.destroy_process_group()


def average_(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in one exchange."""
    if count() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / count()
        outside(dist.all_reduce, flat, writes=[flat])
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors])):
            tensor.copy_(part.view_as(tensor))


def means(figures: Mapping[str, Tensor]) -> dict[str, float]:
    """Return each figure's mean over the ranks. The host waits for the device just once."""
    device = next(iter(figures.values())).device
    values = torch.stack([figure.to(device) for figure in figures.values()])
    average_([values])
    return dict(zip(figures, values.tolist()))


def pool_(mean: Tensor, variance: Tensor) -> None:
    """Make each rank's statistics those of all ranks' samples. Each must have seen as many."""
    if count() > 1:
        own = mean.clone()
        average_([mean])
        variance += (own - mean).square()
        average_([variance])


def copy_first_(module: nn.Module) -> None:
    if count() > 1:
        for tensor in module.state_dict().values():
            dist.broadcast(tensor, 0)


def on_any(holds: bool) -> bool:
    share = torch.tensor(float(holds))
    average_([share])
    return bool(share > 0)


def from_first(value: Any) -> Any:
    """Return rank 0's value on every rank."""
    values = [value]
    if count() > 1:
        dist.broadcast_object_list(values, 0)
    return values[0]


def gather(value: Any) -> list[Any]:
    """Return every rank's value on rank 0, and an empty list on the others."""
    if count() == 1:
        return [value]
    values = [None] * count() if index() == 0 else None
    dist.gather_object(value, values)
    return values or []

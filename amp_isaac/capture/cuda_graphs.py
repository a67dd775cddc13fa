"""Captures CUDA graphs. This is the only part of capturing that needs a GPU."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Callable

import torch


class CudaGraphs:
    """Makes graphs that share their memory, and so must be replayed in the order of their making.

    Args:
        generators: The random generators that the graphs draw from, beside the default one.
    """

    def __init__(self, device: torch.device, generators: Sequence[torch.Generator]) -> None:
        self._device = device
        self._generators = generators
        torch.cuda.empty_cache()  # gives back the memory of older graphs, as a capture cannot
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)

    def capture(self, launch: Callable[[], None]) -> Callable[[], None]:
        """Return a function that replays the kernels of `launch`, none of which runs now."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device):
            for generator in self._generators:
                graph.register_generator_state(generator)
            torch.cuda.synchronize()
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream), without_collection():
            # Other threads, such as NCCL's, may go on using the GPU.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                launch()
            finally:
                graph.capture_end()

        def replay() -> None:
            with torch.cuda.device(self._device):
                graph.replay()

        return replay


@contextmanager
def without_collection() -> Iterator[None]:
    """Hold off the garbage collector, as freeing an old graph during a capture spoils it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

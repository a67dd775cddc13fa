"""Shares a list of jobs between this process and workers on the other cores.

The workers are loky's: fresh interpreters that do not import the user's script. So they are safe
from a notebook, from a script with no `__main__` guard, and after torch has started its threads.
"""

from __future__ import annotations

import pickle
import signal
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, Callable, Generic, TypeVar, cast

import loky
import torch

from amp_isaac import ranks

Job = TypeVar("Job")
Result = TypeVar("Result")
MAX_PROCESSES = 16  # Each holds its own copy of torch.
HEAD_START_SECONDS = 0.25  # Work that ends sooner starts no worker.
_IDLE_SECONDS = 60  # after which a worker whose parent was killed ends
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def map_in_parallel(
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    if_crashed: Callable[[Job], Result],
    advance: Callable[[], None],
) -> list[Result]:
    """Return the function's result for each job. Jobs are begun in their order.

    This process works too, so no time is lost while the workers start.

    Args:
        function: It must pickle, as must its jobs and results.
        jobs: Best with the longest first.
        if_crashed: Gives the result of a job whose worker died.
        advance: Called after each job, from any thread.
    """
    cores = max(1, loky.cpu_count() // ranks.launched("LOCAL_WORLD_SIZE", 1))
    processes, own_threads = max(1, min(cores, MAX_PROCESSES, len(jobs))), torch.get_num_threads()
    threads = min(own_threads, cores // processes)
    queue = _Queue(jobs, if_crashed, advance)
    copies = [pickle.dumps(function)] * (processes - 1) if processes > 1 else []
    with ThreadPoolExecutor(processes) as pool:
        try:
            torch.set_num_threads(threads)
            feeders = [pool.submit(queue.feed_a_worker, copy, threads) for copy in copies]
            queue.drain(function)
            queue.emptied.set_result(None)
            for feeder in feeders:
                feeder.result()
        finally:
            queue.abandon()
            torch.set_num_threads(own_threads)
    return [queue.results[index] for index in range(len(jobs))]


class _Queue(Generic[Job, Result]):
    """The jobs that are not yet begun, from which each process takes one at a time."""

    def __init__(
        self,
        jobs: Sequence[Job],
        if_crashed: Callable[[Job], Result],
        advance: Callable[[], None],
    ) -> None:
        self._if_crashed, self._advance = if_crashed, advance
        self._waiting = deque(enumerate(jobs))
        self._abandoned: Future[None] = Future()
        self.emptied: Future[None] = Future()
        self.results: dict[int, Result] = {}

    def drain(self, run: Callable[[Job], Result]) -> None:
        while True:
            try:
                index, job = self._waiting.popleft()
            except IndexError:
                return
            try:
                self.results[index] = run(job)
            except loky.BrokenProcessPool:
                self.results[index] = self._if_crashed(job)
                return
            finally:
                self._advance()

    def abandon(self) -> None:
        """Stop every worker at once, as after Ctrl-C."""
        self._waiting.clear()
        self._abandoned.set_result(None)

    def feed_a_worker(self, function: bytes, threads: int) -> None:
        """Run the pickled function in a new worker. If none can start, leave the jobs to others."""
        ends = [self.emptied, self._abandoned]
        if wait(ends, HEAD_START_SECONDS, FIRST_COMPLETED).done or not self._waiting:
            return
        with ExitStack() as stack:
            try:
                worker = loky.ProcessPoolExecutor(
                    max_workers=1,
                    timeout=_IDLE_SECONDS,
                    initializer=signal.signal,  # Ctrl-C is for the parent to handle.
                    initargs=(signal.SIGINT, signal.SIG_IGN),
                    env=dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                )
                stack.callback(worker.shutdown, kill_workers=True)
                ready = worker.submit(_prepare, function)
            except (AssertionError, NotImplementedError, OSError):
                return  # A daemon may start no process, and a container may have no semaphores.

            def run(job: Job) -> Result:
                result = worker.submit(_call, function, job)
                wait([result, self._abandoned], return_when=FIRST_COMPLETED)
                return cast(Result, result.result(timeout=0))

            wait([ready, *ends], return_when=FIRST_COMPLETED)
            if ready.done() and not ready.exception():
                self.drain(run)


_unpickled = lru_cache(1)(pickle.loads)  # so that a worker builds its function once


def _prepare(function: bytes) -> None:
    _unpickled(function)


def _call(function: bytes, job: Any) -> Any:
    return _unpickled(function)(job)

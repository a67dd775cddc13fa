"""Starts a process for each further GPU of this machine, beside the caller's, which is rank 0.

The ranks find each other through a file and then talk over loopback, so no port is open to the
network. Each other rank runs this module.
"""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from amp_isaac.config.reading import Request
from amp_isaac.errors import ConfigError, UserError
from amp_isaac.isaac_import import import_isaac_gym
from amp_isaac.results import Callback, Interrupted, Run

if TYPE_CHECKING:
    from torch.distributed.elastic.multiprocessing import PContext

_POLL_SECONDS = 0.1
_EXIT_SECONDS = 10


def train_on_all_gpus(request: Request, callbacks: Sequence[Callback]) -> Run:
    """Train with one rank for each GPU that torch sees."""
    import torch

    from amp_isaac.engines.cuda import torch_problem
    from amp_isaac.run import experiment, loop

    count = torch.cuda.device_count()
    if not count:
        raise ConfigError(
            f"multi_gpu=True starts a process for each GPU, and {torch_problem()}. For ranks on "
            "CPUs: torchrun --nproc_per_node=N train.py ..."
        )
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(_environment(_variables(0, count, folder)))
        own = experiment.training_experiment(request)  # A mistake is reported once, by this rank.
        others = _start(request, count, folder)
        stack.callback(others.close, signal.SIGKILL)
        while len(list(folder.glob("ready_*"))) < count - 1:
            if others.wait(_POLL_SECONDS, _POLL_SECONDS):
                raise UserError("another rank could not start. Its own message is above")
        has_returned = threading.Event()
        watch = threading.Thread(target=_watch, args=(others, has_returned), daemon=True)
        watch.start()
        try:
            return loop.train(own, callbacks)
        finally:
            has_returned.set()
            watch.join(_EXIT_SECONDS)  # A rank that has failed is still to say why.


def _watch(others: PContext, has_returned: threading.Event) -> None:
    """End this process if another rank fails and this one goes on waiting, as it does in NCCL."""
    result = others.wait(period=_POLL_SECONDS)
    if result and result.is_failed() and not has_returned.wait(_EXIT_SECONDS):
        print("error: another rank has died. Resume from the run's nn/last.pth", file=sys.stderr)
        os._exit(1)


def _variables(rank: int, count: int, folder: Path) -> dict[str, str]:
    """Return the environment variables that torchrun would give a rank, with a file for a port."""
    from amp_isaac.ranks import RENDEZVOUS

    numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    return {**{k: str(n) for k, n in numbers.items()}, RENDEZVOUS: f"file://{folder / 'store'}"}


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _start(request: Request, count: int, folder: Path) -> PContext:
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, start_processes

    (folder / "request.json").write_text(json.dumps(asdict(request)), "utf-8")
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").setLevel(logging.CRITICAL)
    modules = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}  # for a user's task
    # The launcher takes over some signals, which are to save the run.
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    others = start_processes(
        "rank",
        sys.executable,
        args=dict.fromkeys(range(count - 1), ("-m", __name__, str(folder))),
        envs={i: {**_variables(i + 1, count, folder), **modules} for i in range(count - 1)},
        logs_specs=DefaultLogsSpecs(str(folder)),
    )
    for number, handler in handlers.items():
        if signal.getsignal(number) is not handler:
            signal.signal(number, handler)
    return others


def _be_other_rank(folder: Path) -> None:
    import_isaac_gym()
    from amp_isaac.run import experiment, loop

    logging.getLogger("amp_isaac").setLevel(logging.ERROR)
    request = Request(**json.loads((folder / "request.json").read_text("utf-8")))
    try:
        own = experiment.training_experiment(request)
        (folder / f"ready_{os.environ['RANK']}").touch()
        loop.train(own)
    except Interrupted:
        pass  # Rank 0 reports it.
    except UserError as error:
        sys.exit(f"error in rank {os.environ['RANK']}: {error}")


if __name__ == "__main__":
    _be_other_rank(Path(sys.argv[1]))

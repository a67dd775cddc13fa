"""Parses the command line, runs a command, and prints a user's mistake without a traceback."""

from __future__ import annotations

import importlib
import logging
import os
import re
import sys
from collections.abc import Sequence

from amp_isaac.cli.arguments import parser
from amp_isaac.cli.streams import stdout_to_stderr
from amp_isaac.errors import UserError, one_line
from amp_isaac.isaac_import import import_isaac_gym

# How torch on the CPU, CUDA and Warp each say that an allocation has failed.
_OUT_OF_MEMORY = re.compile(
    "can't allocate memory|not enough memory|out of memory|Failed to allocate"
)


def main(argv: Sequence[str] | None = None) -> int:
    options, overrides = parser().parse_known_args(argv)
    log = logging.getLogger("amp_isaac")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # a user's own task may be a file in the working directory
    with stdout_to_stderr():
        import_isaac_gym()  # before anything imports torch. A failure is reported where it matters.
    try:
        if options.command == "doctor":
            from amp_isaac.cli.doctor import doctor

            return doctor(options.engine, options.rig, overrides)
        if options.command == "bench":
            from amp_isaac.cli.bench import bench

            bench(options, overrides)
            return 0
        if options.command in ("motion", "character", "sim2sim"):
            if overrides:
                raise UserError(f"cannot read {overrides[0]!r}. --help lists the options")
            module = importlib.import_module(f"amp_isaac.cli.{options.command}")
            return getattr(module, options.run)(options) or 0
        from amp_isaac.cli import commands

        return getattr(commands, options.run)(options, overrides) or 0
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        print(f"error: out of memory; lower num_envs ({one_line(error)})", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130

"""The command `bench`."""

from __future__ import annotations

import json
import subprocess
import sys
from argparse import Namespace

from amp_isaac import api
from amp_isaac.cli.overrides import parse_overrides
from amp_isaac.cli.streams import stdout_to_stderr
from amp_isaac.errors import ConfigError, UserError

SWEEP = (64, 256, 1024, 4096, 16384)


def bench(options: Namespace, overrides: list[str]) -> None:
    settings = parse_overrides(overrides)
    if options.sweep and "num_envs" in settings:
        raise ConfigError("--sweep chooses num_envs itself. Give one or the other")
    if options.sweep:
        rows = [_in_new_process([*overrides, f"num_envs={count}"]) for count in SWEEP]
    else:
        with stdout_to_stderr():
            rows = [api.benchmark(settings)]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    if options.json:
        print(json.dumps(columns if options.sweep else rows[0]))
        return
    for name, values in columns.items():
        style = "10.0%" if name.endswith(("_share", "_over_physics")) else "10,.0f"
        print(f"{name:20}", *(format(value, style) for value in values))


def _in_new_process(overrides: list[str]) -> dict[str, float]:
    """Run one benchmark in its own process, as peak memory never falls within a process."""
    command = [sys.executable, "-m", "amp_isaac", "bench", "--json", *overrides]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        raise UserError(f"the sweep failed at {overrides[-1]}")
    print(overrides[-1], result.stdout, end="", file=sys.stderr)
    figures: dict[str, float] = json.loads(result.stdout)
    return figures

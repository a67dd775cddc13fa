"""Adversarial Motion Priors for simulated characters.

The names here are the Python API, which docs/python.md describes. Importing this package does not
import torch, because Isaac Gym has to be imported first.
"""

from amp_isaac.api import (
    benchmark,
    evaluate,
    export,
    load_policy,
    make_env,
    play,
    record,
    register_rl_games,
    sim2sim,
    train,
)
from amp_isaac.errors import UserError
from amp_isaac.results import Interrupted, Iteration, Run
from amp_isaac.version import __version__

__all__ = [
    "Interrupted",
    "Iteration",
    "Run",
    "UserError",
    "__version__",
    "benchmark",
    "evaluate",
    "export",
    "load_policy",
    "make_env",
    "play",
    "record",
    "register_rl_games",
    "sim2sim",
    "train",
]

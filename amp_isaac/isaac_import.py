"""Imports Isaac Gym, which has to happen before torch is imported, and explains a failure."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import sysconfig

from amp_isaac.errors import one_line

DOWNLOAD = "https://developer.nvidia.com/isaac-gym"
_failure: str | None = None  # a second attempt would only complain that torch came first


def is_installed() -> bool:
    return "isaacgym" in sys.modules or importlib.util.find_spec("isaacgym") is not None


def import_isaac_gym() -> str | None:
    """None once it is imported. Otherwise the reason that it is not, with the remedy."""
    global _failure
    if not is_installed():
        meanwhile = "engine=mujoco or engine=mujoco_warp"
        if sys.version_info < (3, 11):
            meanwhile += " on Python 3.11 or later"
        return (
            f"Isaac Gym is not installed. NVIDIA offers it, for Python 3.8, at {DOWNLOAD}. "
            f"Meanwhile, use {meanwhile}"
        )
    if _failure is None:
        try:
            importlib.import_module("isaacgym.gymapi")
        except Exception as error:  # its loader raises RuntimeError and OSError too
            _failure = f"Isaac Gym does not import ({one_line(error)[:160]}). {_remedy(error)}"
    return _failure


def _remedy(error: Exception) -> str:
    if "libpython" in str(error):
        return (
            f"Run `export LD_LIBRARY_PATH={sysconfig.get_config_var('LIBDIR')}:$LD_LIBRARY_PATH` "
            "or, for the system's Python, install libpython3.8"
        )
    if "imported before" in str(error):
        return "In your own script, import isaacgym before torch and amp_isaac's modules"
    if sys.version_info[:2] != (3, 8):
        here = ".".join(map(str, sys.version_info[:2]))
        return f"It needs Python 3.8, and this is {here}: install both in a 3.8 environment"
    return f"Reinstall it from {DOWNLOAD}"

"""Whether this process can open a window."""

from __future__ import annotations

import os
import sys
import warnings

import glfw


def display_is_named() -> bool:
    named = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform != "linux" or bool(named)


def has_display() -> bool:
    """Ask before opening a window: with no display, MuJoCo's viewer ends the process."""
    if not display_is_named():
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glfw.GLFWError)
        return bool(glfw.init())


def can_open_window() -> bool:
    """On macOS, MuJoCo's window works only under its own Python launcher."""
    return sys.platform != "darwin" and has_display()

"""The controls that all viewers share, and their keys."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from amp_isaac.viewing.stage import Frame

KEYS = {
    "pause": "Space",
    "ghost": "G",
    "up": "Up",
    "down": "Down",
    "left": "Left",
    "right": "Right",
    "enter": "Enter",
    "push": "P",
    "reset": "R",
}
WATCHING: Mapping[str, str] = {"pause": "pause or go on"}


class Controlled:
    """The base of the viewers. It pauses and hides the ghost, and leaves other keys to `play`.

    Attributes:
        controls: What each control that the viewer offers does, by its name in `KEYS`.
        keys: The other controls, as the user presses them.
    """

    def __init__(self, controls: Mapping[str, str]) -> None:
        self.controls = controls
        self.keys: deque[str] = deque()
        self.paused, self.shows_ghost = False, True

    def press(self, name: str) -> None:
        if name == "pause":
            self.paused = not self.paused
        elif name == "ghost":
            self.shows_ghost = not self.shows_ghost
        elif name in self.controls:
            self.keys.append(name)

    def visible(self, frame: Frame) -> Frame:
        """Return the frame without its ghost, if the user has hidden that."""
        return frame if self.shows_ghost else replace(frame, ghost=None)

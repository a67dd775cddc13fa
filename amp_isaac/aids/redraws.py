"""New draws of the randomised physics during a run."""

from __future__ import annotations

from amp_isaac.env.aid import EpisodeAid
from amp_isaac.env.environment import Environment


class Redraws(EpisodeAid):
    """Draws every world's physics again at even intervals, `draws` times in all.

    A policy that meets only a few dozen worlds learns to tell them apart, and not to cope with any.
    """

    name = "redraws"

    def __init__(self, env: Environment, draws: int) -> None:
        self._env = env
        self._draws = draws

    def set_progress(self, progress: float) -> None:
        self._env.set_draw(min(int(progress * self._draws), self._draws - 1))

"""Longer physics steps early in a run, while the policy is too clumsy to depend on them."""

from __future__ import annotations

from amp_isaac.config.values import round_up
from amp_isaac.env.aid import EpisodeAid
from amp_isaac.env.environment import Environment


class CoarsePhysics(EpisodeAid):
    """Simulates at a lower rate, which is cheaper, and then goes back to the environment's own.

    Args:
        physics_hz: The lower rate. It is rounded up to a multiple of the control rate.
        until: The share of the run for which it acts.
    """

    name = "coarse_physics"

    def __init__(self, env: Environment, physics_hz: int, until: float) -> None:
        self._env = env
        self._final_hz = env.engine.settings.physics_hz
        self._coarse_hz = round_up(physics_hz, env.control_hz)
        self._until = until

    def set_progress(self, progress: float) -> None:
        self._env.set_physics_hz(self._coarse_hz if progress < self._until else self._final_hz)

"""The plugin's player."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl_games.algos_torch.players import PpoPlayerContinuous

from amp_isaac.errors import CheckpointError
from amp_isaac.files import SCRATCH_PREFIX
from amp_isaac.learn.rl_games import checkpoints

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0


class AmpPlayer(PpoPlayerContinuous):
    """rl-games' continuous player. It needs no prior, and loading its checkpoint runs no code.

    With `evaluation` and `dir_to_monitor`, it keeps playing that folder's newest checkpoint. It
    looks there itself: rl-games' watcher calls `torch.load`, misses a file that is renamed into
    place, and fails with recent versions of watchdog.
    """

    def __init__(self, params: dict[str, Any]) -> None:
        config = dict(params["config"])
        given = config.get("player") or {}
        # rl-games would look for a single environment, and for a GPU whatever the agent's device.
        config["player"] = {"use_vecenv": True, **given, "evaluation": False}
        config.setdefault("device_name", config.get("device", "cuda"))
        config["env_config"] = dict(config.get("env_config", {}))  # rl-games removes its seed.
        super().__init__({**params, "config": config})
        self.evaluation = bool(given.get("evaluation") and self.dir_to_monitor)
        self._last_tried: tuple[int, Path] | None = None

    def restore(self, path: str) -> None:
        with checkpoints.restoring(path) as state:
            self.model.load_state_dict(state["model"])
        if self.env is not None and state.get("env_state") is not None:
            self.env.set_env_state(state["env_state"])

    def wait_for_checkpoint(self) -> None:
        if self.evaluation:
            print(f"Evaluation: looking for checkpoints in {self.dir_to_monitor}")
            while self._newest() is None:
                time.sleep(_POLL_SECONDS)

    def maybe_load_new_checkpoint(self) -> None:
        newest = self._newest()
        if newest is None or newest == self._last_tried:
            return
        self._last_tried = _, path = newest
        print(f"Evaluation: loading {path}")
        try:
            self.restore(str(path))
        except CheckpointError as error:
            _log.warning("Evaluation: %s", error)

    def _newest(self) -> tuple[int, Path] | None:
        """Return the time of change and the path of the folder's newest finished checkpoint."""
        found = []
        for path in Path(self.dir_to_monitor).glob("*.pth"):
            if not path.name.startswith(SCRATCH_PREFIX):
                with suppress(FileNotFoundError):  # It has just been deleted.
                    found.append((path.stat().st_mtime_ns, path))
        return max(found, default=None)

"""Mirrors a run to Weights & Biases. Nothing that fails here ends training."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from amp_isaac.config.layers import as_layer
from amp_isaac.config.schema import Config
from amp_isaac.errors import one_line
from amp_isaac.run.folder import RunFolder

_log = logging.getLogger(__name__)
_PATIENCE = {"login_timeout": 60, "finish_timeout": 600}  # seconds. wandb would wait for ever.


class Tracker:
    """A run on wandb. Without `wandb_activate` it does nothing.

    Attributes:
        run_id: The wandb run's id. Given one, it continues that run.
        destination: The project and the entity that wandb has settled on, as settings.
    """

    def __init__(self, config: Config, folder: RunFolder, run_id: str | None) -> None:
        self.run_id = run_id
        self.destination: dict[str, Any] = {}
        self._folder = folder
        self._uploads_best = config.wandb_upload_best
        self._run: Any = None
        self._failed: set[str] = set()
        if config.wandb_activate:
            with self._tolerating("start. It will log offline, for `wandb sync`"):
                self._start(config)
        if config.wandb_activate and self._run is None:
            with self._tolerating("start offline"):
                self._start(config, mode="offline")

    def log(self, samples: int, row: Mapping[str, Any]) -> None:
        if self._run:
            with self._tolerating("log"):
                self._run.log({k: v for k, v in row.items() if v is not None}, samples, commit=True)

    def add_video(self, samples: int, path: Path) -> None:
        """Add a video. It goes out with the row of the same `samples`."""
        if self._run:
            with self._tolerating("take a video"):
                video = self._wandb.Video(str(path), format="mp4")
                self._run.log({"eval/video": video}, samples, commit=False)

    def summarise(self, values: Mapping[str, Any]) -> None:
        if self._run:
            with self._tolerating("update its summary"):
                self._run.summary.update(dict(values))

    def finish(self, complete: bool) -> None:
        if self._run and self._uploads_best and self._folder.best.exists():
            with self._tolerating("take best.pth"):
                self._run.log_artifact(str(self._folder.best), f"best-{self.run_id}", "model")
        if self._run:
            with self._tolerating("finish"):
                self._run.finish(exit_code=int(not complete))

    def _start(self, config: Config, **options: Any) -> None:
        import wandb  # slow

        # The wandb of Python 3.8 lacks some settings.
        patience = {
            key: value for key, value in _PATIENCE.items() if hasattr(wandb.Settings(), key)
        }
        self._wandb = wandb
        self._run = wandb.init(
            project=config.wandb_project,
            entity=config.wandb_entity,
            group=config.wandb_group,
            name=config.wandb_name or config.experiment,
            tags=config.wandb_tags or None,
            id=self.run_id,
            resume="allow" if self.run_id else None,
            dir=str(self._folder.path),
            config=as_layer(config),  # the names that a sweep's parameters have
            settings={"console": "off", **patience},
            **options,
        )
        # A sweep has its own id and project, and a resume must find them again.
        self.run_id = self._run.id
        entity = self._run.entity or None
        self.destination = {"wandb_project": self._run.project, "wandb_entity": entity}

    @contextmanager
    def _tolerating(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the network, the disk and wandb each fail in many ways
            if action not in self._failed:
                _log.warning("wandb could not %s (%s).", action, one_line(error))
            self._failed.add(action)

"""A run's folder."""

from __future__ import annotations

import itertools
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import yaml

from amp_isaac import files
from amp_isaac.errors import UserError, one_line, require


@dataclass(frozen=True)
class RunFolder:
    """The folder under runs/ that holds one run's settings, logs and checkpoints."""

    path: Path

    @staticmethod
    def create(name: str) -> RunFolder:
        """Make a folder under runs/ that nothing has used: `name`, else `name_2`, and so on."""
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        require(inside and bool(Path(name).name), "experiment", name, "a folder name within runs/")
        return RunFolder(files.unused_folder(Path("runs", name)))

    @staticmethod
    def holding(checkpoint: Path) -> RunFolder | None:
        """Return the run that a checkpoint lies in, if it has not been copied out of it."""
        nn = checkpoint.resolve().parent
        return (
            RunFolder(nn.parent)
            if nn.name == "nn" and (nn.parent / "config.yaml").is_file()
            else None
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that writes here. The system frees the lock if that process dies."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise UserError(
                f"{self.path} is in use by a run that is still going. Stop that one first, or "
                "add experiment=NAME to branch off into a new folder"
            ) from error
        try:
            yield
        finally:
            lock.release()

    @property
    def last(self) -> Path:
        return self.path / "nn" / "last.pth"

    @property
    def best(self) -> Path:
        return self.path / "nn" / "best.pth"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def diagnosis(self) -> Path:
        return self.path / "diagnosis.json"

    def rows(self) -> list[dict[str, Any]]:
        """Return the log, less a last line that a kill cut short."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        try:
            rows = [json.loads(line) for line in lines if line.strip()]
            return [{**row, "samples": int(row["samples"])} for row in rows]
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{self.metrics}: a line is damaged ({one_line(error)})") from error

    def rewind(self, samples: int) -> None:
        """Drop the rows after `samples`, and the files that a kill left half written."""
        for scratch in self.path.rglob(f"{files.SCRATCH_PREFIX}*"):
            scratch.unlink()
        kept = [json.dumps(row) + "\n" for row in self.rows() if row["samples"] <= samples]
        with files.atomic_write(self.metrics) as scratch:
            scratch.write_text("".join(kept), "utf-8")

    def video(self, samples: int) -> Path:
        return self.path / "videos" / f"{samples:010d}.mp4"

    def write_config(self, config: Mapping[str, Any]) -> None:
        with files.atomic_write(self.path / "config.yaml") as scratch:
            scratch.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "utf-8")

    def set_last_aside(self) -> Path:
        """Keep last.pth and its log, which going on from an earlier checkpoint would lose."""
        kept = _unused_name(self.last)
        if self.metrics.exists():
            shutil.copy(self.metrics, kept.with_suffix(".jsonl"))
        return self.last.rename(kept)

    def keep_copy(self, checkpoint: Path) -> Path:
        """Copy a checkpoint that is about to be replaced, and return the copy's path."""
        kept = _unused_name(checkpoint)
        with files.atomic_write(kept) as scratch:
            shutil.copyfile(checkpoint, scratch)
        return kept


def _unused_name(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}_{number}{path.suffix}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())

"""A run's folder."""

from __future__ import annotations

import itertools
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from amp_isaac import files
from amp_isaac.errors import UserError, one_line, require


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @staticmethod
    def create(name: str) -> RunFolder:
        """A folder under runs/ that nothing has used: `name`, else `name_2`, and so on."""
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        require(inside and bool(Path(name).name), "experiment", name, "a folder name within runs/")
        return RunFolder(files.unused_folder(Path("runs", name)))

    @staticmethod
    def holding(checkpoint: Path) -> RunFolder | None:
        """The run that a checkpoint lies in, if it has not been copied out of it."""
        nn = checkpoint.resolve().parent
        return (
            RunFolder(nn.parent)
            if nn.name == "nn" and (nn.parent / "config.yaml").is_file()
            else None
        )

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
        """The log, less a last line that a kill cut short."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        try:
            return [json.loads(line) for line in lines if line.strip()]
        except ValueError as error:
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
        names = (self.last.with_name(f"last_{number}.pth") for number in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        if self.metrics.exists():
            shutil.copy(self.metrics, kept.with_suffix(".jsonl"))
        return self.last.rename(kept)

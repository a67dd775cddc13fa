"""A run's folder."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from amp_isaac import files
from amp_isaac.errors import require


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @staticmethod
    def create(name: str) -> RunFolder:
        """A folder under runs/ that nothing has used: `name`, else `name_2`, and so on."""
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        require(inside and bool(Path(name).name), "experiment", name, "a folder name within runs/")
        first = Path("runs", name)
        first.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            path = first if number == 1 else first.with_name(f"{first.name}_{number}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
        return RunFolder(path)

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

    def video(self, samples: int) -> Path:
        return self.path / "videos" / f"{samples:010d}.mp4"

    def write_config(self, config: Mapping[str, Any]) -> None:
        with files.atomic_write(self.path / "config.yaml") as scratch:
            scratch.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "utf-8")

    def set_last_aside(self) -> Path:
        """Rename last.pth, so that going on from an earlier checkpoint does not lose it."""
        names = (self.last.with_name(f"last_{number}.pth") for number in itertools.count(1))
        return self.last.rename(next(name for name in names if not name.exists()))

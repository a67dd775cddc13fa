"""The checkpoint format: tensors and plain data, so that loading one runs no code."""

from __future__ import annotations

import io
import os
import pickle
import warnings
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from amp_isaac import files
from amp_isaac.character.model import CharacterSource
from amp_isaac.errors import CheckpointError, ClipError, one_line
from amp_isaac.motion.clip import Clip

FORMAT = "amp_isaac"
VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """Self-contained: copied alone to another machine, it plays and evaluates."""

    config: dict[str, Any]
    character: CharacterSource
    clips: list[Clip]
    model: dict[str, Tensor]  # actor, critic and their normalisers
    samples: int
    training: dict[str, Any] | None  # what a resume needs. Shipped policies leave it out.
    starts_only: bool = False  # `clips` are the policy's own motion, in place of a third party's

    def save(self, path: Path) -> None:
        data = {
            "format": FORMAT,
            "version": VERSION,
            **vars(self),
            "character": asdict(self.character),
            "clips": [vars(clip) for clip in self.clips],
        }
        if not all(weights.isfinite().all() for weights in self.model.values()):
            raise CheckpointError(f"{path} was left as it was, since the weights are not finite")
        content = io.BytesIO()
        torch.save(data, content)
        with files.atomic_write(path) as scratch:
            scratch.write_bytes(content.getbuffer())


def find_checkpoint(policy: str) -> Path:
    """The path of a shipped policy's name, or of a file."""
    shipped = files.bundled(files.POLICIES, ".pth")
    path = shipped.get(policy, Path(os.path.expanduser(policy)))
    if not path.is_file():
        raise CheckpointError(
            f"{policy}: no such checkpoint file. Give a path such as runs/walk/nn/best.pth, "
            f"or a shipped policy: {', '.join(shipped)}"
        )
    return path


def load_checkpoint(path: Path) -> Checkpoint:
    data = _read(path)
    if not isinstance(data, dict) or data.pop("format", None) != FORMAT:
        raise CheckpointError(f"{path}: not an amp_isaac checkpoint")
    version = data.pop("version", None)
    if version != VERSION:
        raise CheckpointError(
            f"{path}: its format version is {version}, and this amp_isaac reads {VERSION}: upgrade"
        )
    try:
        data["character"] = CharacterSource(**data["character"])
        data["clips"] = [Clip(**clip) for clip in data["clips"]]
        checkpoint = Checkpoint(**data)
        finite = all(weights.isfinite().all() for weights in checkpoint.model.values())
    except (AttributeError, KeyError, TypeError, ClipError) as error:
        raise CheckpointError(f"{path}: the checkpoint is damaged ({one_line(error)})") from error
    if not finite:
        raise CheckpointError(f"{path}: the checkpoint is damaged (its weights are not finite)")
    return checkpoint


def _read(path: Path) -> object:
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not verify the archive's checksums
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum does not match")
            # Before torch 2.6, `weights_only` did not cover TorchScript or its older formats.
            is_script = any(name.endswith("/constants.pkl") for name in archive.namelist())
            if is_script or min(info.header_offset for info in archive.infolist()) != 0:
                raise pickle.UnpicklingError
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise CheckpointError(
            f"{path}: it holds more than tensors and plain data, and could run code, "
            "so it was not loaded"
        ) from error
    except Exception as error:  # zipfile and torch each fail in many ways on damaged input
        raise CheckpointError(
            f"{path}: the file is truncated, damaged or not a checkpoint ({one_line(error)})"
        ) from error

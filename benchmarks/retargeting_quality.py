"""How well the human clips in a folder keep to their sources, once retargeted and repaired.

python benchmarks/retargeting_quality.py FOLDER [--character humanoid] [--all]
"""

from __future__ import annotations

import argparse
import json
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from scipy.ndimage import maximum_filter1d
from torch import Tensor

from amp_isaac import rotations
from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap import formats
from amp_isaac.mocap.load import Treatment, load_entry
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.retarget.correspondence import Correspondence
from amp_isaac.mocap.sets import Entry
from amp_isaac.mocap.support import clip_poses, runs_of, speed_span
from amp_isaac.motion.clip import Clip

FAR, LONG = math.radians(30), 0.2  # a bone must not be this far off for longer, in seconds
# A hinge jumps if it is this fast, in rad/s, and this many times as fast as its source.
FAST, RATIO = 10.0, 3.0


def source_speed(match: Correspondence, character: Character, body: int, span: int) -> Tensor:
    """The fastest turn of the source's joints that stand for a body, its parent or its children."""
    parents, quat = character.body_parent, match.take.quat

    def driven(below: int) -> int:
        return next(b for b in character.path_to(parents[below])[::-1] if b in match.joints)

    own = next((b for b in sorted(match.joints) if body in character.path_to(b)), None)
    speed = torch.zeros(len(quat) - span)
    for other in match.joints:
        if other and own and (own in (other, driven(other)) or other == driven(own)):
            above = rotations.inverse(quat[:, match.joints[driven(other)]])
            local = rotations.multiply(above, quat[:, match.joints[other]])
            speed = speed.maximum(rotations.difference(local[:-span], local[span:]).norm(dim=-1))
    return torch.from_numpy(maximum_filter1d(speed.numpy(), 2 * span + 1)) * match.take.fps / span


def measure(clip: Clip, match: Correspondence, character: Character) -> dict[str, Any]:
    errors, span = (
        match.bone_errors(*clip_poses(clip, character)),
        speed_span(clip.fps, len(clip.root_pos)),
    )
    strays = [
        ((run.stop - run.start) / clip.fps, character.body_names[bone.body], run.start)
        for bone, column in zip(match.bones, errors.T)
        for run in runs_of(column > FAR)
    ]
    speeds = (clip.joint_pos[span:] - clip.joint_pos[:-span]).abs() * clip.fps / span
    sources = {b: source_speed(match, character, b, span) for b in set(character.joint_body)}
    allowed = (RATIO * torch.stack([sources[b] for b in character.joint_body], 1)).clamp(min=FAST)
    frame, joint = divmod(int((speeds / allowed).argmax()), speeds.shape[1])
    return {
        "mean_deg": round(math.degrees(errors.mean()), 1),
        "worst_deg": round(math.degrees(errors.max()), 1),
        "longest_stray": max(strays, default=(0.0,)),
        "jumps": int((speeds > allowed).any(-1).sum()),
        "fastest": (character.joint_names[joint], frame, round(float(speeds[frame, joint]), 1)),
    }


def rows_of(folder: Path, character: Character) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Yield the name and figures of each motion in a folder, or why it is passed over and None."""
    for path in sorted(p for p in folder.rglob("*") if p.suffix.lower() in formats.suffixes()):
        animations: list[str | None] = [None]
        with suppress(ClipError):  # Loading the file says the same.
            animations = [*formats.animations(path)] or animations
        for animation in animations:
            entry = Entry(path, ClipOptions(animation=animation))
            try:
                imported, loaded = load_entry(entry, character, Treatment())
            except ClipError as error:
                yield str(error), None
                continue
            name, match = f"{path.parent.name}/{loaded.clip.name}", imported.fitted.correspondence
            if not match.bones:
                yield f"{name}: no bone is matched by its direction", None
                continue
            is_reported = "off_source_deg" in loaded.audit.faults
            yield name, {**measure(loaded.clip, match, character), "is_reported": is_reported}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--character", default="humanoid")
    parser.add_argument("--all", action="store_true", help="list the good clips too")
    options, rows, passed_over = parser.parse_args(), [], 0
    logging.disable(logging.WARNING)
    for name, row in rows_of(options.folder, load_character(options.character)):
        if row is None:
            passed_over += 1
            print(f"Passed over {name}")
            continue
        rows.append(row)
        if options.all or row["jumps"] or row["longest_stray"][0]:
            print(f"{name}: {json.dumps(row)}")
    strays = [row for row in rows if row["longest_stray"][0] > LONG + 1e-6]
    summary = {
        "clips": len(rows),
        "passed_over": passed_over,
        "mean_deg": round(sum(row["mean_deg"] for row in rows) / max(1, len(rows)), 2),
        "longest_stray_s": round(max((row["longest_stray"][0] for row in rows), default=0), 3),
        "clips_that_stray": len(strays),
        "of_those_unreported": sum(not row["is_reported"] for row in strays),
        "clips_that_jump": sum(row["jumps"] > 0 for row in rows),
    }
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()

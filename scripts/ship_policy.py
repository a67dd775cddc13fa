"""Make a checkpoint a shipped policy: drop its training state, and embed bundled clips only.

python scripts/ship_policy.py runs/walk/nn/best.pth humanoid_walk --motion walk
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from amp_isaac import files
from amp_isaac.character.model import Character
from amp_isaac.motion.loading import load_clips
from amp_isaac.run.checkpoint import load_checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("name")
    parser.add_argument("--motion", required=True, choices=files.bundled(files.MOTIONS, ".npz"))
    options = parser.parse_args()

    checkpoint = load_checkpoint(options.checkpoint)
    clips = load_clips(options.motion, Character(checkpoint.character))
    config = {**checkpoint.config, "motion": options.motion, "experiment": None, "checkpoint": None}
    shipped = replace(checkpoint, config=config, clips=clips, training=None)
    shipped.save(files.POLICIES / f"{options.name}.pth")


if __name__ == "__main__":
    main()

"""Make a checkpoint a shipped policy: drop its training state, and embed bundled clips only.

python scripts/ship_policy.py runs/walk/nn/best.pth humanoid_walk
"""

from __future__ import annotations

import argparse
from dataclasses import asdict, replace
from pathlib import Path

from amp_isaac import files
from amp_isaac.cli.compose import compose
from amp_isaac.run.checkpoint import load_checkpoint
from amp_isaac.run.setup import Setup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("recipe", choices=files.bundled(files.CONFIGS / "recipe", ".yaml"))
    options = parser.parse_args()

    checkpoint, recipe = load_checkpoint(options.checkpoint), compose([f"recipe={options.recipe}"])
    setup = Setup(
        compose([f"character={recipe.character}", f"motion={recipe.motion}"], checkpoint.config)
    )
    own = {
        "config": asdict(setup.config),
        "character": setup.character.source,
        "clips": setup.clips,
    }
    replace(checkpoint, **own, training=None).save(files.POLICIES / f"{options.recipe}.pth")


if __name__ == "__main__":
    main()

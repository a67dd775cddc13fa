"""Make a checkpoint a shipped policy: drop its training state, and embed bundled clips only.

python scripts/ship_policy.py runs/walk/nn/best.pth humanoid_walk

Its samples then include those of the policy that the recipe starts from. A vendor's robot is
stored without its model, which loading takes from the [robots] extra.
"""

from __future__ import annotations

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import amp_isaac
from amp_isaac import files
from amp_isaac.character.model import Character, load_character
from amp_isaac.config.layers import SETTINGS
from amp_isaac.config.reading import read_recipe
from amp_isaac.mocap.load import import_file, load_clips
from amp_isaac.mocap.sets import needs_extra
from amp_isaac.motion.clip import Clip
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.tasks import task_class

RECORDED_SECONDS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("recipe", choices=files.bundled(files.CONFIGS / "recipe", ".yaml"))
    options = parser.parse_args()

    checkpoint, recipe = (
        load_checkpoint(find_checkpoint(options.checkpoint)),
        read_recipe(options.recipe),
    )
    named = {key: recipe[key] for key in ("character", "motion")}
    character, starts_only = load_character(named["character"]), needs_extra(named["motion"])
    if starts_only and checkpoint.inputs.actor["style"]:
        raise SystemExit("a policy with several styles ships only with the project's own clips")
    if starts_only:
        clips = [start_states(options.checkpoint, character, checkpoint.settings["task.name"])]
    else:
        clips = load_clips(named["motion"], character)
    start = recipe.get("initial_weights")
    earlier_samples = load_checkpoint(find_checkpoint(start)).samples if start else 0
    private = [k for k, s in SETTINGS.items() if s.about.per_launch or k.startswith("wandb_")]
    settings = {key: value for key, value in checkpoint.settings.items() if key not in private}
    replace(
        checkpoint,
        settings={**settings, **named},
        character=character.source,
        clips=clips,
        starts_only=starts_only,
        samples=checkpoint.samples + earlier_samples,
        training=None,
        evaluation=None,
    ).save(files.POLICIES / f"{options.recipe}.pth", shipped=True)


def start_states(policy: Path, character: Character, task: str) -> Clip:
    """Return a second of the policy's own motion, once it has left the clip that it started in."""
    with tempfile.TemporaryDirectory() as folder:
        path = amp_isaac.record(policy, Path(folder, "start states.npz"), seconds=RECORDED_SECONDS)
        clip = import_file(path, character).fitted.clip
    if len(clip.root_pos) < RECORDED_SECONDS * clip.fps:
        raise SystemExit("the policy fell")
    if terrain := task_class(task).terrain():  # A clip's heights are from the ground under it.
        clip.root_pos[:, 2] -= terrain.level(clip.root_pos)
    return clip.cut(slice(-round(clip.fps), None))


if __name__ == "__main__":
    main()

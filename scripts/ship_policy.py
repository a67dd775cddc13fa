"""Make a checkpoint a shipped policy: drop its training state, and embed bundled clips only.

python scripts/ship_policy.py runs/walk/nn/best.pth humanoid_walk

Its samples then include those of the policy that the recipe starts from.
"""

from __future__ import annotations

import argparse
from dataclasses import asdict, replace
from pathlib import Path

from amp_isaac import files
from amp_isaac.cli.compose import compose
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.recording import as_clip
from amp_isaac.mocap.sets import needs_extra
from amp_isaac.motion.clip import Clip
from amp_isaac.run.checkpoint import Checkpoint, find_checkpoint, load_checkpoint
from amp_isaac.run.setup import Setup
from amp_isaac.world.scene import CONTROL_HZ


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("recipe", choices=files.bundled(files.CONFIGS / "recipe", ".yaml"))
    options = parser.parse_args()

    checkpoint, recipe = load_checkpoint(options.checkpoint), compose([f"recipe={options.recipe}"])
    named = [f"character={recipe.character}", f"motion={recipe.motion}"]
    setup = Setup(compose(named, checkpoint.config))
    starts_only = needs_extra(recipe.motion)
    start = recipe.initial_weights
    replace(
        checkpoint,
        config=asdict(setup.config),
        character=setup.character.source,
        clips=start_states(setup, checkpoint) if starts_only else setup.clips,
        starts_only=starts_only,
        samples=checkpoint.samples
        + (load_checkpoint(find_checkpoint(start)).samples if start else 0),
        training=None,
    ).save(files.POLICIES / f"{options.recipe}.pth")


def start_states(setup: Setup, checkpoint: Checkpoint) -> list[Clip]:
    """A second of the policy's own motion, once it has left the clip that it started in."""
    setup.checkpoint = checkpoint
    env = setup.environment(1, seconds=4)
    if len(env.styles.names) > 1:
        raise SystemExit("a policy with several styles ships only with the project's own clips")
    episodes = run_episodes(env, setup.policy(env))
    if not episodes.alive.all():
        raise SystemExit("the policy fell")
    return [as_clip(episodes, "start states").cut(slice(-CONTROL_HZ, None))]


if __name__ == "__main__":
    main()

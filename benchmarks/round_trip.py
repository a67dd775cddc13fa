"""Measures how far a recording that is written with `--skeleton` imports from what was recorded.

    python benchmarks/round_trip.py POLICY SOURCE... [--perform] [--seconds N]

The error is the distance in the world between a body of the recorded character and the same body
of the imported clip, with default options and no alignment. The last column is the mean error of
the character's own BVH, which is what repair alone changes.
"""

from __future__ import annotations

import argparse
import logging
import tempfile
from pathlib import Path

import torch

from amp_isaac.character.model import Character
from amp_isaac.config.reading import read_request
from amp_isaac.env.direction.director import Direction
from amp_isaac.mocap.formats.writers import write_clip
from amp_isaac.mocap.load import load_clips
from amp_isaac.mocap.support import clip_poses
from amp_isaac.mocap.user_skeleton import Followed
from amp_isaac.motion.clip import Clip
from amp_isaac.run import playing
from amp_isaac.run.experiment import playing_experiment


def errors_cm(recorded: Clip, path: Path, character: Character) -> torch.Tensor:
    """Return the error [frames, bodies] of a file that holds the recording."""
    (imported,) = load_clips(str(path), character)
    then = recorded.sample(torch.arange(len(imported.root_pos)).double() / imported.fps)
    wanted = Clip("", imported.fps, False, then.root_pos, then.root_quat, then.joint_pos)
    return 100 * (clip_poses(imported, character)[0] - clip_poses(wanted, character)[0]).norm(
        dim=-1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--perform", action="store_true", help="track each source's own take")
    parser.add_argument("--seconds", type=float)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print(f"{'source':36}{'seconds':>8}{'mean cm':>9}{'worst cm':>9}{'own BVH':>9}")
    for source in options.sources:
        settings = {"motion": source} if options.perform else {}
        experiment = playing_experiment(read_request(settings, options.policy))
        made = playing.perform(experiment, Direction(), options.seconds).recording("recorded")
        followed = made.start and Followed(made.start.clip, made.start.seconds)
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "theirs.bvh"), Path(folder, "own.bvh")
            skeleton = playing.user_skeleton(experiment, source)
            skeleton.write(paths[0], made.clip, made.scene, followed=followed)
            write_clip(paths[1], made.clip, made.scene)
            theirs, own = (errors_cm(made.clip, path, experiment.character) for path in paths)
        figures = (
            f"{made.clip.duration:8.1f}{theirs.mean():9.2f}{theirs.max():9.1f}{own.mean():9.2f}"
        )
        print(f"{Path(source).name:36}{figures}", flush=True)


if __name__ == "__main__":
    main()

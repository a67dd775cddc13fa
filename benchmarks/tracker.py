"""Counts the takes that a tracker performs from their first frame to their last, at 960 Hz.

    python benchmarks/tracker.py ../shared/mocap [POLICY]

The folder holds the third-party files that are named below. A take counts as completed if the
character neither falls nor strays from it, and performs at least 80% of it (`clip_coverage`).
"""

import argparse
import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import skills

from amp_isaac.config.reading import read_request
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.evaluation.metrics import measure
from amp_isaac.run.experiment import playing_experiment
from amp_isaac.run.playing import playing

LEAST_COVERAGE = 0.8
LOOP_SECONDS = 10
DEEPMIMIC = [
    "walk",
    "jog",
    "run",
    "zombie_walk",
    "long_walk3",
    "dance_a",
    "dance_b",
    "spin",
    "kick",
    "punch",
    "jump",
]
ANIMATIONS = ("Dance Body Roll", "Dance Charleston", "Dance Reach Hip", "Run Anime")
FROM_G1 = {"motion_mapping": "from_g1.yaml"}
# Every walk, run and dance in the folder from a source that the tracker did not train on.
UNSEEN = [
    ("poselib/amp_humanoid_walk.npy", {}),
    ("poselib/amp_humanoid_run.npy", {}),
    ("poselib/amp_humanoid_dance.npy", {}),
    ("bvh/cmu_05_20.bvh", {}),
    ("fbx/cmu_07_01.fbx", {}),
    ("bvh/bandai_walk.bvh", {}),
    ("smpl/walk.npz", {}),
    ("g1/walk1_subject1.csv", FROM_G1),
    ("g1/dance1_subject2.csv", FROM_G1),
    ("gmr/g1_walk.pkl", FROM_G1),
    *(("gltf/human.glb", {"motion_animation": name}) for name in ANIMATIONS),
]


def completes(policy, path, settings):
    """Perform one take, print how it went, and return whether it was completed."""
    settings = {"motion": str(path), "engine.physics_hz": 960, "num_threads": 1, **settings}
    experiment = playing_experiment(read_request(settings, policy), needs_real_clips=True)
    (clip,) = experiment.clips
    seconds = LOOP_SECONDS if clip.loop else clip.duration + 1
    with playing(experiment, 1, seconds) as (env, actor):
        episodes = run_episodes(env, actor)
    found = measure(episodes, experiment.character, [clip], has_goal=True)
    is_completed = found["survival"] == 1 and found["clip_coverage"] >= LEAST_COVERAGE
    played = int(episodes.alive.sum()) / episodes.control_hz
    print(
        f"{'ok    ' if is_completed else 'FAILED'} {clip.name:36} {played:5.1f} s of "
        f"{clip.duration:5.1f}, coverage {found['clip_coverage']:.2f}, "
        f"joints {found['joint_error_deg'] or 0:.1f}°, path {found['path_error_m'] or 0:.2f} m"
    )
    return is_completed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("policy", nargs="?", default="humanoid_tracker")
    parser.add_argument("--only", choices=["trained", "unseen"])
    options = parser.parse_args()
    policy = os.path.abspath(options.policy) if os.path.isfile(options.policy) else options.policy
    trained = [*sorted(options.folder.glob("accad/*.bvh"))]
    trained += [f"deepmimic/humanoid3d_{name}.txt" for name in DEEPMIMIC]
    lists = {"trained": [(path, {}) for path in trained], "unseen": UNSEEN}
    logging.getLogger("amp_isaac").setLevel(logging.ERROR)
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        skills.write_g1()
        Path(FROM_G1["motion_mapping"]).write_text("character: g1.yaml")
        for name in [options.only] if options.only else lists:
            done = [completes(policy, options.folder / path, more) for path, more in lists[name]]
            print(f"{name}: {sum(done)} of {len(done)} completed")


if __name__ == "__main__":
    main()

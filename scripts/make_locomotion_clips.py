"""Write the bundled set `locomotion`, as recordings of `humanoid_tracker` on ACCAD's takes.

python scripts/make_locomotion_clips.py ../shared/mocap/accad [POLICY]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import amp_isaac
from amp_isaac import files
from amp_isaac.character.model import load_character
from amp_isaac.mocap.load import load_clips

TAKES = {
    "stand": "A1_Stand",
    "stand_to_walk": "B1_StandToWalk",
    "walk": "B3_Walk",
    "walk_to_stand": "B2_WalkToStand",
    "walk_turn_45": "B10_WalkTurnLeft45",
    "walk_turn_90": "B9_WalkToTurnLeft90",
    "walk_turn_135": "B11_WalkTurnLeft135",
    "walk_turn_around": "B15_WalkTurnAround",
    "side_step": "B22_SideStepLeft",
    "quick_side_step": "C24_QuickSideStepLeft",
    "stand_to_backward": "B4_StandToWalkBack",
    "backward": "B6_WalkBackwards",
    "backward_to_stand": "B5_WalkBackToStand",
    "backward_to_forward": "B8_WalkBackToForward",
    "stand_to_run": "C01_StandToRun",
    "walk_to_run": "C05_WalkToRun",
    "run": "C03_Run",
    "run_turn_45": "C12_RunTurnLeft45",
    "run_turn_90": "C11_RunTurnLeft90",
    "run_to_walk": "C04_RunToWalk",
    "run_to_stand": "C02_RunToStand",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("accad", type=Path, help="the folder of Male 1's BVH files")
    parser.add_argument("policy", nargs="?", default="humanoid_tracker")
    options = parser.parse_args()
    character = load_character("humanoid")
    for name, take in TAKES.items():
        source = str(options.accad / f"Male1_{take}.bvh")
        output = files.MOTIONS / "locomotion" / f"{name}.npz"
        amp_isaac.record(options.policy, output, {"motion": source}, force=True)
        (wanted,), (recorded,) = (load_clips(str(path), character) for path in (source, output))
        if len(recorded.root_pos) < len(wanted.root_pos):
            raise SystemExit(f"the tracker did not complete {take}")


if __name__ == "__main__":
    main()

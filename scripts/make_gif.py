"""A small GIF for the docs, of one policy or of several side by side.

python scripts/make_gif.py docs/gallery/run.gif 4 humanoid_run "runs/track/nn/best.pth seed=3"
"""

from __future__ import annotations

import argparse
import shlex
import subprocess
import tempfile

import imageio_ffmpeg

import amp_isaac
from amp_isaac.cli.overrides import parse_overrides

_SMALL = "fps=15,scale=-1:210:flags=area,split[a][b];[a]palettegen=32[p];[b][p]paletteuse=none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("seconds", type=float)
    parser.add_argument("policies", nargs="+", help="each with its settings")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for index, policy in enumerate(options.policies):
            video = f"{folder}/{index}.mp4"
            name, *overrides = shlex.split(policy)
            amp_isaac.record(name, video, parse_overrides(overrides), seconds=options.seconds)
            inputs += ["-i", video]
        stack = f"hstack={len(options.policies)}," if len(options.policies) > 1 else ""
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", *inputs]
        subprocess.run([*command, "-filter_complex", stack + _SMALL, options.output], check=True)


if __name__ == "__main__":
    main()

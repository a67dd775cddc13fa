"""Renders an episode to a video file, with or without a display."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile

import imageio_ffmpeg
import mujoco
import numpy as np

from amp_isaac import files
from amp_isaac.env.environment import Environment
from amp_isaac.errors import ViewerError, one_line
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.progress import progress
from amp_isaac.viewing.display import has_display
from amp_isaac.viewing.stage import HEIGHT, WIDTH, Frame, Stage, require_stage

_GIF = "fps=25,scale=480:-1:flags=lanczos,split[a][b];[a]palettegen=64[p];[b][p]paletteuse=none"
ENCODINGS = {".mp4": ["-c:v", "libx264", "-pix_fmt", "yuv420p"], ".gif": ["-vf", _GIF]}


@contextmanager
def _opengl() -> Iterator[None]:
    """EGL is loaded only here: chosen through `MUJOCO_GL`, its absence would break training too."""
    try:
        use_egl = sys.platform == "linux" and not os.environ.get("MUJOCO_GL") and not has_display()
        backend = importlib.import_module("mujoco.egl") if use_egl else mujoco
        context = backend.GLContext(WIDTH, HEIGHT)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library in several ways
        raise ViewerError(
            f"cannot render a video, as OpenGL did not start ({one_line(error)}). "
            "On Debian or Ubuntu: apt install libegl1 libgl1-mesa-dri"
        ) from error
    try:
        yield
    finally:
        context.free()


def check_rendering() -> None:
    """Raise `ViewerError` now if a video would fail later."""
    require_stage()
    with _opengl():
        pass


def render(stage: Stage, frames: Iterable[Frame]) -> Iterator[np.ndarray]:
    """One image [height, width, 3] for each frame."""
    model, camera, viewport = stage.model, mujoco.MjvCamera(), mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
    scene, options = mujoco.MjvScene(model, maxgeom=model.ngeom + 100), mujoco.MjvOption()
    with _opengl():
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        try:
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
            for frame in frames:
                stage.pose(frame)
                stage.aim(camera)
                mujoco.mjv_updateScene(
                    model, stage.data, options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene
                )
                mujoco.mjr_render(viewport, scene, context)
                image = np.empty((HEIGHT, WIDTH, 3), np.uint8)
                mujoco.mjr_readPixels(image, None, viewport, context)
                yield image[::-1]
        finally:
            context.free()


def write_video(path: Path, env: Environment, episodes: Episodes) -> None:
    """Render the first episode, up to and including a fall."""
    steps = min(int(episodes.alive[:, 0].sum()) + 1, len(episodes.alive))
    frames = (
        Frame(
            episodes.coordinates.map(itemgetter((step, 0))),
            episodes.markers[step, 0],
            episodes.props[step, 0],
        )
        for step in range(steps)
    )
    write_frames(path, Stage.of(env), frames, env.control_hz, steps)


def write_frames(path: Path, stage: Stage, frames: Iterable[Frame], fps: int, count: int) -> None:
    """Render frames to a video file. Their `count` is for the progress bar."""
    images = render(stage, frames)
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{WIDTH}x{HEIGHT}", "-r", str(fps)]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", *raw, "-i", "-"]
    with files.atomic_write(path) as scratch, TemporaryFile() as messages:
        # imageio-ffmpeg's own writer does not report a failure at the end, such as a full disk.
        command += [*ENCODINGS[path.suffix.lower()], f"file:{scratch}"]
        with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stderr=messages) as ffmpeg:
            assert ffmpeg.stdin
            with progress("Rendering", count, "frames") as advance:
                with suppress(BrokenPipeError):
                    for image in images:
                        ffmpeg.stdin.write(image.tobytes())
                        advance()
                ffmpeg.communicate()  # A GIF is encoded only now.
        if ffmpeg.returncode:
            messages.seek(0)
            cause = " ".join(messages.read().decode(errors="replace").split())[-160:]
            raise ViewerError(f"{path} was not written, as ffmpeg failed. {cause}")

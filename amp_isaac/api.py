"""The Python API. `amp_isaac` exports all of it, and the command line is a client of it.

Settings are a dict with the command line's keys, dotted or nested: `{"train.discount": 0.98}`.
A mistake in them raises `amp_isaac.UserError`. A policy is the path of a checkpoint, or the name
of a shipped policy.

Each function imports what it needs only after it has checked the settings. A mistyped key is
therefore refused at once, and Isaac Gym is imported before torch, as it must be.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional, Union

from amp_isaac import files
from amp_isaac.config.reading import Request, read_request
from amp_isaac.config.recording import MAX_RECORD_SECONDS
from amp_isaac.deploy import conventions
from amp_isaac.deploy.sim2sim import trials
from amp_isaac.errors import ConfigError, require
from amp_isaac.isaac_import import import_isaac_gym
from amp_isaac.results import Callback, Run

if TYPE_CHECKING:
    from amp_isaac.deploy.policy import TrainedPolicy
    from amp_isaac.env.direction.held import Command
    from amp_isaac.env.direction.rows import Source as Rows
    from amp_isaac.env.environment import Environment
    from amp_isaac.run.experiment import Experiment

PathLike = Union[str, "os.PathLike[str]"]
Settings = Optional["Mapping[str, Any]"]


def train(settings: Settings = None, callbacks: Sequence[Callback] = ()) -> Run:
    """Train a policy in a new folder under runs/, or with `checkpoint` resume a run.

    Args:
        settings: As for `train.py`, but no viewer opens unless `headless` is False.
        callbacks: Each is called with an `Iteration` after every iteration. If one returns True,
            the run is evaluated, saved and stopped.

    Raises:
        Interrupted: Ctrl-C or another signal stopped the run. It was saved first.
    """
    request = _request(settings)
    are_functions = isinstance(callbacks, Sequence) and all(map(callable, callbacks))
    require(are_functions, "callbacks", callbacks, "a list of functions")
    chosen, launched = request.chosen, int(os.environ.get("WORLD_SIZE", 1)) > 1
    require(not chosen.get("test"), "test", True, "false here. To play, call `play` or `evaluate`")
    implied = {
        "headless": chosen.get("headless", True),
        **({"multi_gpu": True} if launched else {}),
    }
    request = request.with_settings(implied)
    from amp_isaac.run import experiment, launch, loop

    if chosen.get("multi_gpu") and not launched and "MASTER_PORT" not in os.environ:
        return launch.train_on_all_gpus(request, callbacks)
    return loop.train(experiment.training_experiment(request), callbacks)


def evaluate(
    policy: PathLike, settings: Settings = None, *, command: Command | None = None
) -> dict[str, Any]:
    """Measure a policy, and return the metrics as `amp-isaac eval --json` prints them.

    Args:
        settings: Changes to the policy's own, such as `{"engine.physics_hz": 960}`. `num_envs` is
            the number of episodes, and `seed` chooses other ones.
        command: The task's command, to hold through every episode in place of random ones. It is
            a timeline's row without the time, as in `{"forward": 1, "turn": 0.5}` or `(1, 0, 0.5)`.
    """
    experiment = _playing(policy, settings, needs_real_clips=True)
    from amp_isaac.run import playing

    return playing.evaluate(experiment, command)


def play(
    policy: PathLike,
    settings: Settings = None,
    *,
    browser: bool = False,
    seconds: float = math.inf,
    clip: str | None = None,
    start: int | None = None,
    style: str | None = None,
    commands: Rows | None = None,
    path: Rows | None = None,
) -> None:
    """Show a policy in a window or a browser, until that is closed or `seconds` have passed.

    The other arguments direct each episode, as in `record`.
    """
    experiment = _playing(policy, settings)
    from amp_isaac.env.direction.director import Direction
    from amp_isaac.run import playing

    playing.watch(experiment, Direction(clip, start, style, commands, path), browser, seconds)


def record(
    policy: PathLike,
    output: PathLike,
    settings: Settings = None,
    *,
    seconds: float | None = None,
    loop: bool = False,
    force: bool = False,
    skeleton: PathLike | None = None,
    ghost: bool = False,
    clip: str | None = None,
    start: int | None = None,
    style: str | None = None,
    commands: Rows | None = None,
    path: Rows | None = None,
) -> Path:
    """Write one episode of a policy to a file, and return that file's path.

    A tracker performs its take from the first frame to the last, in accurate physics.

    Args:
        output: A video (.mp4 or .gif), or a clip (.npz, .bvh or .glb).
        seconds: The episode's length: by default the whole of a tracker's take, a timeline or a
            path, and otherwise 10. A fall ends it sooner.
        loop: Keep only the cycle that closes best, as a looping clip.
        force: Replace `output` if it exists.
        skeleton: A motion file, on whose skeleton a .bvh or a .glb is written.
        ghost: Draw the clip in the video too.
        clip: The name of the clip to start in, if there are several.
        start: The frame to start in, by the numbers of the clip's file.
        style: The name of the style to keep to.
        commands: A timeline, as a CSV file or a list of rows. A row has a time, the task's command
            and any style, as in `{"time": 0, "speed": 1.5, "direction": 90}` or `(0, 1.5, 90)`.
        path: Waypoints to follow, given in the same way. A row has x, y and any speed and style.
    """
    rule = f"positive, and at most {MAX_RECORD_SECONDS}"
    require(seconds is None or 0 < seconds <= MAX_RECORD_SECONDS, "--seconds", seconds, rule)
    request = _request(settings, policy)
    from amp_isaac.env.direction.director import Direction
    from amp_isaac.mocap.formats.writers import CLIP_SUFFIXES
    from amp_isaac.mocap.user_skeleton import SKELETON_SUFFIXES
    from amp_isaac.run import experiment, playing
    from amp_isaac.viewing.video import ENCODINGS

    direction = Direction(clip, start, style, commands, path)
    source = None if skeleton is None else os.fspath(skeleton)
    suffixes = [*([] if loop else ENCODINGS), *CLIP_SUFFIXES]
    file = files.new_output(output, suffixes if source is None else SKELETON_SUFFIXES, force)
    rule = "a video, as --ghost is drawn only there"
    require(not ghost or file.suffix.lower() in ENCODINGS, "--output", file, rule)
    made = experiment.playing_experiment(request)
    playing.record(made, file, direction, seconds, loop, ghost, source)
    return file


def export(
    policy: PathLike,
    output: PathLike,
    settings: Settings = None,
    *,
    controller: str | None = None,
    force: bool = False,
) -> Path:
    """Write a policy for use outside amp_isaac, and return the path of the file or the folder.

    Args:
        output: An .onnx file or, for Unitree's controller, a folder.
        controller: What is to run it, as `--for`: "unitree" or "mjlab". By default it is a plain
            ONNX file that describes its own inputs.
        force: Replace the files if they exist.
    """
    known = conventions.CONTROLLERS
    require(controller in (None, *known), "--for", controller, " or ".join(known))
    if controller == "unitree":
        path = Path(os.path.expanduser(output))
        is_folder = path.is_dir() or not (path.exists() or path.suffix.lower() == ".onnx")
        require(is_folder, "--output", path, "a folder, as Unitree's controller reads two files")
        for file in (conventions.UNITREE_NETWORK, conventions.UNITREE_SETTINGS):
            files.new_output(path / file, [file.suffix], force)
    else:
        path = files.new_output(output, [".onnx"], force)
    experiment = _playing(policy, settings)
    from amp_isaac.deploy import mjlab_file, onnx_file, unitree_folder

    writers = {None: onnx_file.export, "mjlab": mjlab_file.export, "unitree": unitree_folder.export}
    writers[controller](experiment, path)
    return path


def sim2sim(
    export: PathLike,
    model: PathLike,
    *,
    commands: Sequence[Sequence[float]] | None = None,
    delays: Sequence[float] | None = None,
    seconds: float = trials.SECONDS,
    push: float = trials.PUSH,
    video: PathLike | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Drive an export on a robot's own model, and return what `amp-isaac sim2sim --json` prints.

    Args:
        export: A folder for Unitree's controller, or amp_isaac's ONNX file of a velocity policy.
        model: An MJCF scene, a bare MJCF robot or a URDF.
        commands: Each is forward and left in m/s, and turn in rad/s. By default there are seven.
        delays: The seconds until targets act. Each command is tried at each: by default 0 and 0.02.
        seconds: The length of a trial. Its figures leave out the first two.
        push: The sideways push in m/s, in more trials of the first three commands. 0 is for none.
        video: An .mp4 or .gif to write, of each command at the first delay.
        force: Replace `video` if it exists.
    """
    planned, film = trials.plan(commands, delays, seconds, push), None
    if video is not None:
        import_isaac_gym()
        from amp_isaac.viewing.video import ENCODINGS, check_rendering

        is_video = Path(video).suffix.lower() in ENCODINGS
        require(is_video, "--video", video, f"a {' or '.join(ENCODINGS)} file")
        film = files.new_output(video, ENCODINGS, force)
        check_rendering()
    from amp_isaac.deploy.sim2sim import running

    return running.run(Path(export).expanduser(), Path(model).expanduser(), planned, film)


def load_policy(policy: PathLike, device: str = "cpu") -> TrainedPolicy:
    """Load a policy as a function from observations to joint targets. It builds no simulator."""
    import_isaac_gym()
    from amp_isaac.deploy.policy import TrainedPolicy
    from amp_isaac.engines import checked_device
    from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint

    return TrainedPolicy.of(
        load_checkpoint(find_checkpoint(policy)), checked_device("device", str(device))
    )


def make_env(settings: Settings = None) -> Environment:
    """Build a vectorised environment, with `reset()` and `step(joint_targets)` on tensors.

    It is training's environment without the training aids. Call its `close()` when you are done.

    Args:
        settings: As for `train`. With `checkpoint`, the rest default to that policy's own.
    """
    return _environment(_for_environment(settings))


def benchmark(settings: Settings = None) -> dict[str, float]:
    """Time the start of a run, and return the figures of `amp-isaac bench`. It writes no files."""
    request = _request(settings)
    if any(request.chosen.get(key) for key in ("checkpoint", "multi_gpu", "test")):
        raise ConfigError("bench times a new run in one process: no checkpoint, test or multi_gpu")
    from amp_isaac.run import bench, experiment

    return bench.bench(experiment.training_experiment(request))


def register_rl_games(runner: Any) -> None:
    """Teach an rl-games `Runner` the algorithm `amp` and the environment `amp_isaac`.

    An ordinary rl-games YAML file can then name them. That environment's `env_config` holds
    settings as for `make_env`. See docs/rl_games.md.
    """
    from amp_isaac.learn.rl_games import plugin
    from amp_isaac.learn.rl_games.vecenv import AmpVecEnv

    def make_vec_env(settings: dict[str, Any], device: str) -> AmpVecEnv:
        experiment = _for_environment(settings, task="imitate")  # The plugin is AMP.
        return AmpVecEnv(_environment(experiment), experiment.config.rewards, device)

    plugin.register(runner, make_vec_env)


def _request(settings: Settings, policy: PathLike | None = None) -> Request:
    request = read_request({} if settings is None else settings, policy)
    import_isaac_gym()  # A failure is reported later, if that engine is wanted.
    return request


def _playing(policy: PathLike, settings: Settings, needs_real_clips: bool = False) -> Experiment:
    request = _request(settings, policy)
    from amp_isaac.run.experiment import playing_experiment

    return playing_experiment(request, needs_real_clips)


def _for_environment(settings: Settings, task: str | None = None) -> Experiment:
    request = _request(settings)
    if task and not {"task.name", "checkpoint"} & set(request.chosen):
        request = request.with_settings({"task.name": task})
    from amp_isaac.run.experiment import playing_experiment, training_experiment

    return (playing_experiment if request.chosen.get("checkpoint") else training_experiment)(
        request
    )


def _environment(experiment: Experiment) -> Environment:
    from amp_isaac.run.building import make_environment

    config = experiment.config
    seconds = config.train.episode_seconds
    return make_environment(experiment, config.num_envs, seconds, config.seed, training=True)

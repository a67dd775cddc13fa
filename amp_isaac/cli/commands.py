"""`train`, `play`, `eval`, `record`, `export` and `report`."""

from __future__ import annotations

import json
import logging
import math
import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from amp_isaac import ranks
from amp_isaac.cli.compose import compose, given, typed_keys
from amp_isaac.cli.motion import WRITERS
from amp_isaac.cli.multirun import multirun
from amp_isaac.cli.new_run import new_run
from amp_isaac.cli.outputs import new_output
from amp_isaac.cli.streams import stdout_to_stderr
from amp_isaac.errors import ConfigError, UserError, require
from amp_isaac.evaluation.episodes import SEED, run_episodes
from amp_isaac.evaluation.metrics import EPISODES
from amp_isaac.evaluation.recording import as_clip, one_cycle
from amp_isaac.evaluation.resemblance import CLIP_SHARES
from amp_isaac.run import training
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.run.folder import RunFolder
from amp_isaac.run.setup import Setup
from amp_isaac.viewing import live, video

_log = logging.getLogger(__name__)
_MAX_RECORD_SECONDS = 3600
_MODE_KEYS = ("test", "headless", "checkpoint", "multi_gpu")


def train(options: Namespace, overrides: list[str]) -> int:
    if options.multirun:
        return multirun(overrides)
    if options.headless:
        overrides = [*overrides, "headless=True"]
    launch = compose([o for o in overrides if o.split("=")[0] in _MODE_KEYS])
    if launch.test:
        if not launch.checkpoint:
            raise ConfigError("test=True needs checkpoint=<a file, or a shipped policy's name>")
        if given(overrides, "capture_video"):
            raise ConfigError("capture_video is for training. For a video, use `amp-isaac record`")
        shown = Namespace(policy=launch.checkpoint, json=False, browser=False, seconds=math.inf)
        (evaluate if launch.headless else play)(shown, overrides)
        return 0
    if ranks.launched("WORLD_SIZE", 1) > 1:
        overrides = [*overrides, "multi_gpu=True"]
        if ranks.launched("RANK", 0):
            logging.getLogger("amp_isaac").setLevel(logging.ERROR)
    elif launch.multi_gpu and "MASTER_PORT" not in os.environ:
        raise ConfigError(
            "multi_gpu=True needs a process for each GPU: torchrun --nproc_per_node=N train.py ..."
        )
    if not launch.checkpoint:
        return training.train(new_run(overrides))
    path = find_checkpoint(launch.checkpoint)
    checkpoint = load_checkpoint(path)
    if given(overrides, "max_samples") or given(overrides, "max_iterations"):
        overrides = ["max_samples=null", "max_iterations=null", *overrides]  # a new budget
    stored = checkpoint.config
    if RunFolder.holding(path) is None:  # it may be a stranger's, and so may its wandb account
        stored = {key: value for key, value in stored.items() if not key.startswith("wandb_")}
    config = compose(overrides, stored)
    return training.train(Setup(config, checkpoint, typed_keys(overrides)), path)


def play(options: Namespace, overrides: list[str]) -> None:
    setup = _trained(options.policy, overrides)
    env = setup.environment(1, seed=_seed(setup, overrides), watched=not options.browser)
    policy = setup.policy(env)
    viewer = live.open_viewer(env, options.browser)
    with closing(env.engine), closing(viewer), suppress(KeyboardInterrupt):
        live.play(env, policy, viewer, options.seconds)


def evaluate(options: Namespace, overrides: list[str]) -> None:
    with stdout_to_stderr():
        setup = _trained(options.policy, overrides, only_plays=False)
        env = setup.environment(EPISODES)
        with closing(env.engine):
            metrics = setup.measure(
                run_episodes(env, setup.policy(env), _seed(setup, overrides)), env
            )
    assert setup.checkpoint
    metrics["samples"] = setup.checkpoint.samples
    if options.json:
        names = [name for name in metrics if name.startswith(CLIP_SHARES)]
        shares = {name[len(CLIP_SHARES) :]: metrics.pop(name) for name in names}
        print(json.dumps({**metrics, "clip_shares": shares or None}))
        return
    for name, value in metrics.items():
        if value is not None:
            print(f"{name:20} {value:,}" if name == "samples" else f"{name:20} {value:.3f}")


def record(options: Namespace, overrides: list[str]) -> None:
    path = new_output(options, WRITERS if options.loop else [*video.ENCODINGS, *WRITERS])
    seconds, write = options.seconds, WRITERS.get(path.suffix.lower())
    require(seconds <= _MAX_RECORD_SECONDS, "--seconds", seconds, f"at most {_MAX_RECORD_SECONDS}")
    if write is None:
        video.check_rendering()
    setup = _trained(options.policy, overrides)
    env = setup.environment(1, seconds)
    with closing(env.engine):
        episodes = run_episodes(env, setup.policy(env), _seed(setup, overrides))
    if not episodes.alive[-1, 0]:
        _log.warning(
            "The character fell after %d steps, where the recording ends.", len(episodes.alive)
        )
    if write:
        clip = as_clip(episodes, path.stem)
        write(path, one_cycle(clip) if options.loop else clip, setup.character)
    else:
        video.write_video(path, env, episodes)
    _log.info("Wrote %s", path)


def export(options: Namespace, overrides: list[str]) -> None:
    from amp_isaac.run import export  # ONNX is slow to import

    path = new_output(options, [".onnx"])
    gap = export.export(_trained(options.policy, overrides), path)
    _log.info("Wrote %s. It is within %.1g rad of the torch policy.", path, gap)


def report(options: Namespace, more_runs: list[str]) -> None:
    from amp_isaac.report import page  # matplotlib is slow to import

    path = Path(os.path.expanduser(options.output))
    require(path.suffix.lower() in (".html", ".htm"), "--output", path, "an .html file")
    if path.exists() and not (options.force or page.is_report(path)):
        raise UserError(f"{path} exists, and is not a report. To replace it, add --force")
    page.write_report([*options.runs, *map(Path, more_runs)], path)
    _log.info("Wrote %s", path)


def _trained(policy: str, overrides: Sequence[str], only_plays: bool = True) -> Setup:
    """A checkpoint's setup, on this machine's engine unless the overrides name another."""
    checkpoint = load_checkpoint(find_checkpoint(policy))
    engine = [] if given(overrides, "engine") else ["engine=auto"]
    config = compose([*engine, *overrides], checkpoint.config)
    return Setup(config, checkpoint, typed_keys(overrides), only_plays)


def _seed(setup: Setup, overrides: Sequence[str]) -> int:
    """The fixed seed of evaluation, unless the user asks for other episodes."""
    return setup.config.seed if given(overrides, "seed") else SEED

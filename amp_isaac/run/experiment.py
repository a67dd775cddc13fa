"""Puts a request together with everything that it implies: settings, character and clips.

This is the one place that says which layers of settings there are, and in which order.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from amp_isaac import files
from amp_isaac.character.model import Character, load_character
from amp_isaac.config.layers import Layer, as_layer, merge, section, without_automatic
from amp_isaac.config.reading import Request, read_file
from amp_isaac.config.schema import DEFAULT_CONTROL_HZ, Config
from amp_isaac.config.values import round_up
from amp_isaac.engines import engine_class, engine_names
from amp_isaac.errors import require
from amp_isaac.mocap.load import load_clips
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.mocap.sets import has_extra
from amp_isaac.motion.clip import Clip
from amp_isaac.motion.repetition import repeats_itself
from amp_isaac.motion.styles import style_names
from amp_isaac.run import inheriting, machine
from amp_isaac.run.checkpoint import Checkpoint, find_checkpoint, load_checkpoint
from amp_isaac.tasks import derives_from, task_class, task_settings, tracks_frames

_log = logging.getLogger(__name__)
_DEFAULT_ITERATIONS = 300
_LEAST_DEFAULT_SAMPLES = 1_800_000
_TRACKING_ITERATIONS = (400, 5000)  # for clips of no length, and at most
_TRACKING_ITERATIONS_PER_SECOND = 20  # of the clips
_MOTION_KEYS = ["motion", "ground_clips", *(f"motion_{name}" for name in vars(ClipOptions()))]
# Weights are of little use with other values of these, so a run that starts from them takes theirs.
_KEYS_OF_WEIGHTS = ("train.hidden", "damping_factor", "control_hz", "actor_inputs", "actor_history")
# Whoever gives one of these has chosen a task, or is setting up AMP.
_KEYS_AGAINST_TRACKING = (
    "task.name",
    "style_weight",
    "empty_styles",
    "acrobatic",
    "train.guide_weight",
)
_TERM_KEYS = ("observations.actor", "observations.critic")


@dataclass(frozen=True)
class Stored:
    """A checkpoint, with the file that it was read from and that file's time of change."""

    checkpoint: Checkpoint
    path: Path
    changed_ns: int

    @staticmethod
    def load(policy: str) -> Stored:
        path = find_checkpoint(policy)
        changed_ns = path.stat().st_mtime_ns
        return Stored(load_checkpoint(path), path, changed_ns)


@dataclass(frozen=True)
class Experiment:
    """All that is needed to build environments and to train or play in them.

    Attributes:
        character: As its file describes it, before `damping_factor`.
        stored: The checkpoint that is resumed or played.
        initial_weights: The checkpoint that a new run takes its networks from.
    """

    request: Request
    config: Config
    character: Character
    clips: list[Clip]
    stored: Stored | None = None
    initial_weights: Checkpoint | None = None

    def is_unchanged(self) -> bool:
        """Whether the character, the clips and the task are those of the stored checkpoint."""
        if self.stored is None:
            return False
        then, task = self.stored.checkpoint, self.config.task
        return (
            then.character == self.character.source
            and then.settings["task.name"] == task["name"]
            and task_settings(merge(then.settings).task) == task
            and then.settings["empty_styles"] == self.config.empty_styles
            and len(then.clips) == len(self.clips)
            and all(map(Clip.matches, then.clips, self.clips))
        )


def training_experiment(request: Request) -> Experiment:
    """Prepare a new run, or with the setting `checkpoint` a resumed one."""
    policy = request.chosen.get("checkpoint")
    if not policy:
        return _assemble(request, {}, None)
    stored = Stored.load(policy)
    inherited = inheriting.for_resuming(stored.checkpoint.settings, request, stored.path)
    experiment = _assemble(request, inherited, stored)
    now, by_recipe = as_layer(experiment.config), set(request.recipe) - set(request.user)
    changed = [
        f"{k}={now[k]}" for k in now if k in by_recipe and inherited.get(k, now[k]) != now[k]
    ]
    if changed:
        _log.warning("The recipe changes the checkpoint's settings to: %s", ", ".join(changed))
    return experiment


def playing_experiment(request: Request, needs_real_clips: bool = False) -> Experiment:
    """Prepare to play the policy that the setting `checkpoint` names.

    Args:
        needs_real_clips: The metrics compare with the clips, so the start states that a shipped
            policy may hold in their place will not do.
    """
    stored = Stored.load(str(request.chosen.get("checkpoint")))
    inherited = inheriting.for_playing(stored.checkpoint.settings, request)
    return _assemble(request, inherited, stored, trains=False, starts_suffice=not needs_real_clips)


def check_request(request: Request) -> None:
    """Refuse the settings of a new run where that needs neither its machine nor its clips."""
    chosen = without_automatic(request.chosen)
    if "engine.name" in chosen:
        choices = ", ".join(engine_names())
        require(chosen["engine.name"] in engine_names(), "engine", chosen["engine.name"], choices)
    character = load_character(chosen.get("character", Config().character))
    weights = _weights_layer(_initial_weights(chosen))
    of_learner = _learner_layer({**as_layer(Config()), **chosen})
    merge(of_learner, _character_layer(character), weights, request.recipe, request.user)


def _assemble(
    request: Request,
    inherited: Layer,
    stored: Stored | None,
    trains: bool = True,
    starts_suffice: bool = False,
) -> Experiment:
    checkpoint, user = stored.checkpoint if stored else None, request.user
    if checkpoint:
        weights = user.get("initial_weights")
        require(not weights, "initial_weights", weights, "given without checkpoint=")
        user = {**user, "initial_weights": None}  # A recipe's were for the start of the run.
    task_name = {**as_layer(Config()), **inherited, **request.chosen}["task.name"]
    inherited = _beneath(user, inherited, task_name, kept=inheriting.FIXED_KEYS)
    recipe = _beneath(user, request.recipe, task_name)
    chosen = {**inherited, **without_automatic(recipe), **without_automatic(user)}
    wanted = {**as_layer(Config()), **chosen}

    character = _character(wanted, user, checkpoint)
    clips = _clips(wanted, user, checkpoint, character, starts_suffice)
    initial_weights = _initial_weights(chosen)
    devices = machine.choose_devices(chosen, trains)
    if checkpoint and checkpoint.settings["engine.name"] != devices["engine.name"]:
        # A physics rate that suited one engine may be too coarse for another.
        least = engine_class(devices["engine.name"]).least_physics_hz
        if inherited.get("engine.physics_hz", least) < least:
            del inherited["engine.physics_hz"]

    if not checkpoint and (reason := _reason_to_track(chosen, clips, character, initial_weights)):
        wanted["task.name"] = "track"
        _log.info("%s. For AMP, add task=imitate.", reason)
    of_task = _task_layer(chosen, wanted)
    wanted = {**wanted, **of_task, **chosen}
    of_clips = _clips_layer(chosen, wanted, clips)
    config = merge(
        machine.machine_defaults(devices, chosen),
        _learner_layer(wanted),
        of_task,
        _character_layer(character),
        of_clips,
        _weights_layer(initial_weights),
        inherited,
        _with_fixed_rate(recipe),
        _with_fixed_rate(user),
        devices,
    )
    if config.acrobatic and not checkpoint:
        taken = [f"{k}={v}" for k, v in of_clips.items() if as_layer(config).get(k) == v]
        typed = " ".join(text.replace(" ", "") for text in taken)
        _log.info("For acrobatics: %s. To do without, add acrobatic=False.", typed)
    config = _completed(config, machine.world_size(chosen))
    return Experiment(request, config, character, clips, stored, initial_weights)


def _beneath(user: Layer, layer: Layer, task_name: str, kept: Sequence[str] = ()) -> Layer:
    """Return a lower layer without what the user's own settings cancel.

    `auto` cancels a value, but for those `kept`. Another task cancels `task.*`, unless it derives
    from the layer's. A budget of either kind cancels the layer's whole budget.
    """
    cancelled = set(user) - set(without_automatic(user)) - set(kept)
    if any(user.get(key) for key in inheriting.BUDGET_KEYS):
        cancelled |= set(inheriting.BUDGET_KEYS)
    if not derives_from(task_name, layer.get("task.name", task_name)):
        cancelled |= {key for key in layer if key.startswith("task.")}
        # A weight of 0, as `imitate` and `track` have, would silence half of another's reward.
        if 0 in (layer.get("task_weight"), layer.get("style_weight")):
            cancelled |= {"task_weight", "style_weight"}
    return {key: value for key, value in layer.items() if key not in cancelled}


def _with_fixed_rate(layer: Layer) -> Layer:
    """A physics rate that is given holds for the whole run, unless the same layer says more."""
    if layer.get("engine.physics_hz") is None:
        return layer
    return {"train.coarse_physics_until": 0.0, **without_automatic(layer)}


def _is_as_stored(keys: list[str], wanted: Layer, user: Layer, checkpoint: Checkpoint) -> bool:
    """Whether the stored copy serves. A path that the user gives is always read again."""
    return all(key not in user and wanted[key] == checkpoint.settings[key] for key in keys)


def _character(wanted: Layer, user: Layer, checkpoint: Checkpoint | None) -> Character:
    if checkpoint and _is_as_stored(["character"], wanted, user, checkpoint):
        return Character(checkpoint.character)
    return load_character(wanted["character"])


def _clips(
    wanted: Layer,
    user: Layer,
    checkpoint: Checkpoint | None,
    character: Character,
    starts_suffice: bool,
) -> list[Clip]:
    if (
        checkpoint
        and _is_as_stored(_MOTION_KEYS, wanted, user, checkpoint)
        and Character(checkpoint.character).joint_names == character.joint_names
        # A shipped policy may hold only start states, and name clips of the [mocap] extra.
        and (not checkpoint.starts_only or (starts_suffice and not has_extra()))
    ):
        return checkpoint.clips
    options = ClipOptions(**section(wanted, "motion_"))
    return load_clips(wanted["motion"], character, wanted["ground_clips"], options)


def _initial_weights(chosen: Layer) -> Checkpoint | None:
    policy = chosen.get("initial_weights")
    return load_checkpoint(find_checkpoint(policy)) if policy else None


def _reason_to_track(
    chosen: Layer, clips: list[Clip], character: Character, weights: Checkpoint | None
) -> str | None:
    """Say why a new run is to track its motion, if it is, although no task was named."""
    if any(key in chosen for key in _KEYS_AGAINST_TRACKING):
        return None
    if weights and weights.load_actor().first_target is not None:
        return "The initial weights are a tracker's, so the motion is tracked"
    is_single = len(clips) == 1 + bool(chosen.get("motion_mirror"))
    if is_single and not repeats_itself(clips[0], character):
        return f"{clips[0].name} does not repeat itself, so it is tracked"
    return None


def _task_layer(chosen: Layer, wanted: Layer) -> Layer:
    task = task_class(wanted["task.name"])
    task_weight, style_weight = task.default_weights if task.has_goal else (0, 1)
    layer = {
        "task.name": wanted["task.name"],
        "task_weight": float(task_weight),
        "style_weight": float(style_weight),
    }
    if tracks_frames(wanted["task.name"], wanted.get("task.phase")):
        layer.update(read_file(files.CONFIGS / "task" / "track.yaml"))
        if chosen.get("learner", layer["learner"]) == "world_model":
            layer.update(read_file(files.CONFIGS / "task" / "track_world_model.yaml"))
    if derives_from(wanted["task.name"], "velocity") and wanted["learner"] == "world_model":
        layer.update(_read_defaults(files.CONFIGS / "task" / "velocity_world_model.yaml", wanted))
    return layer


def _character_layer(character: Character) -> Layer:
    return {"control_hz": character.source.control_hz or DEFAULT_CONTROL_HZ}


def _clips_layer(chosen: Layer, wanted: Layer, clips: list[Clip]) -> Layer:
    """Return the defaults that depend on the clips: tracking's budget, and those of acrobatics."""
    layer, is_acrobatic = {}, chosen.get("acrobatic")
    is_tracked = tracks_frames(wanted["task.name"], wanted.get("task.phase"))
    if is_tracked and wanted["learner"] == "world_model" and not wanted["max_samples"]:
        iterations = _TRACKING_ITERATIONS_PER_SECOND * sum(clip.duration for clip in clips)
        least, most = _TRACKING_ITERATIONS
        layer["max_iterations"] = min(least + round(iterations), most)
    if is_acrobatic is None and is_tracked:
        is_acrobatic = all(clip.turns_over() for clip in clips)
    elif is_acrobatic is None:
        # A goal or a change of style would lead away from the clip that is followed.
        is_acrobatic = (
            not task_class(wanted["task.name"]).has_goal
            and len(style_names(clips, wanted["empty_styles"])) == 1
            and any(clip.is_acrobatic() for clip in clips)
        )
    if not is_acrobatic:
        return layer
    return {**layer, "acrobatic": True, **_read_defaults(files.CONFIGS / "acrobatic.yaml", wanted)}


def _learner_layer(wanted: Layer) -> Layer:
    path = files.bundled(files.CONFIGS / "learner", ".yaml").get(wanted["learner"])
    return _read_defaults(path, wanted) if path else {}


def _read_defaults(path: Path, wanted: Layer) -> Layer:
    """Read a file of defaults. Its budget in iterations gives way to one in samples."""
    layer = read_file(path)
    if wanted["max_samples"]:
        del layer["max_iterations"]
    return layer


def _weights_layer(weights: Checkpoint | None) -> Layer:
    """Return the settings that come with initial weights, less any terms of their author's own."""
    if weights is None:
        return {}
    terms = {key: [t for t in weights.settings[key] if "." not in t] for key in _TERM_KEYS}
    return {**terms, **{key: weights.settings[key] for key in _KEYS_OF_WEIGHTS}}


def _completed(config: Config, world_size: int) -> Config:
    """Add what follows from the merged settings: the task's defaults, the budget and the rates."""
    task_counts = config.task_weight > 0 and task_class(config.task["name"]).has_goal
    is_rewarded = task_counts or config.style_weight > 0 or any(config.rewards.values())
    rule = "positive, or this task gives no reward at all"
    require(is_rewarded, "style_weight", config.style_weight, rule)
    max_samples = config.max_samples
    if max_samples is None and config.max_iterations is None:
        iteration = world_size * config.num_envs * config.train.horizon
        max_samples = max(_LEAST_DEFAULT_SAMPLES, _DEFAULT_ITERATIONS * iteration)
    train = config.train
    is_coarser = round_up(train.coarse_physics_hz, config.control_hz) < config.engine.physics_hz
    # Another rate needs another simulator.
    if engine_class(config.engine.name).one_per_process or not is_coarser:
        train = replace(train, coarse_physics_until=0.0)
    return replace(config, task=task_settings(config.task), max_samples=max_samples, train=train)

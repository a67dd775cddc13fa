"""Which of a checkpoint's settings are passed on when it is resumed or played.

They are data from a file, so they never import code and never say where anything is uploaded.
"""

from __future__ import annotations

from pathlib import Path

from amp_isaac import files
from amp_isaac.config.layers import SETTINGS, Layer, section, without_automatic
from amp_isaac.config.names import builtin_tasks
from amp_isaac.config.reading import Request, read_preset
from amp_isaac.errors import CheckpointError, require
from amp_isaac.run.folder import RunFolder

FIXED_KEYS = ("acrobatic", "control_hz", "learner")  # for the whole of a run
_COARSE_KEY = "train.coarse_physics_until"  # A run never goes back to coarser physics unasked.
BUDGET_KEYS = ("max_samples", "max_iterations")


def for_resuming(stored: Layer, request: Request, source: Path) -> Layer:
    """Return the settings that a resumed run keeps. `source` is the checkpoint's file."""
    chosen = request.chosen
    _require_named_code(stored, chosen, ["observations.actor", "observations.critic", "rewards"])
    _require_unchanged(stored, chosen, *FIXED_KEYS)
    kept = _inherited(stored, chosen)
    if any(key in request.user for key in BUDGET_KEYS):  # A new budget replaces the whole old one.
        kept.update(dict.fromkeys(BUDGET_KEYS))
    if chosen.get("train") == "default":  # It undoes the other presets.
        for name in files.bundled(files.CONFIGS / "train", ".yaml"):
            kept = _without(kept, *set(read_preset("train", name)) - {_COARSE_KEY})
    if RunFolder.holding(source) is None:  # It may be a stranger's, and so may its wandb account.
        kept = _without(kept, *(key for key in kept if key.startswith("wandb_")))
    return kept


def for_playing(stored: Layer, request: Request) -> Layer:
    """Return the settings with which a policy is played, on this machine's default engine.

    A user's own reward terms and critic's terms are left out, since only training needs them.
    """
    _require_named_code(stored, request.chosen, ["observations.actor"])
    _require_unchanged(stored, request.chosen, "control_hz")
    own_rewards = [f"rewards.{name}" for name in _own_terms(stored, "rewards")]
    kept = _without(_inherited(stored, request.chosen), "engine.name", *own_rewards)
    return {**kept, "observations.critic": []}


def _inherited(stored: Layer, chosen: Layer) -> Layer:
    kept = _without(stored, *(key for key, s in SETTINGS.items() if s.about.per_launch))
    if chosen.get("motion", stored["motion"]) != stored["motion"]:
        kept = _without(kept, *(key for key in kept if key.startswith("motion_")))
    if chosen.get("task.name", stored["task.name"]) != stored["task.name"]:
        kept = _without(kept, "task_weight", "style_weight")
    return kept


def _without(layer: Layer, *keys: str) -> Layer:
    return {key: value for key, value in layer.items() if key not in keys}


def _require_unchanged(stored: Layer, chosen: Layer, *keys: str) -> None:
    chosen = without_automatic(chosen)
    for key in keys:
        rule = f"{stored[key]}, as in the checkpoint. For a new run from it, use initial_weights="
        require(chosen.get(key, stored[key]) == stored[key], key, chosen.get(key), rule)


def _own_terms(stored: Layer, key: str) -> list[str]:
    names = section(stored, "rewards.") if key == "rewards" else stored[key]
    return [name for name in names if "." in name]


def _require_named_code(stored: Layer, chosen: Layer, term_keys: list[str]) -> None:
    """Refuse a checkpoint that names a user's own code, unless the user has named it again."""
    needed = {}
    if stored["task.name"] not in builtin_tasks():
        needed["task.name"] = f"task={stored['task.name']}"
    for key in term_keys:
        for name in _own_terms(stored, key):
            if key == "rewards":
                needed[f"rewards.{name}"] = f"rewards.{name}={stored[f'rewards.{name}']}"
            else:
                needed[key] = f"{key}=[{','.join(stored[key])}]"
    missing = [text for key, text in needed.items() if key not in chosen]
    if missing:
        raise CheckpointError(
            "the checkpoint was trained with code of its author's, and a checkpoint alone never "
            f"runs code. To import that code, add {' '.join(missing)}"
        )

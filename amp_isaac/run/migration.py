"""Turns the data of an older checkpoint into today's format. No other code knows the older ones.

When a stored name or a setting's key changes, raise `VERSION`, add a step to `_STEPS`, and keep
small files of the old version under tests/data.
"""

from __future__ import annotations

from typing import Any, Dict

import torch
from torch import Tensor

from amp_isaac.character.model import Character, CharacterSource
from amp_isaac.config.layers import dotted, section
from amp_isaac.config.names import builtin_tasks
from amp_isaac.env.inputs import Inputs, name_inputs
from amp_isaac.env.observations import BASE_TERMS, TERMS
from amp_isaac.tasks import Task, task_class

VERSION = 3
Data = Dict[str, Any]


def migrate(data: Data) -> Data:
    """Return a checkpoint's data as the present version lays it out."""
    for version in range(data["version"], VERSION):
        data = _STEPS[version](data)
    return data


# What was fixed in version 1, or is missing from its earliest files.
_SETTINGS_1 = {
    "control_hz": 30,
    "actor_history": 1,
    "actor_inputs": "full",
    "damping_factor": 1.0,
    "empty_styles": [],
    "learner": "ppo",
    "train.follow_weight": None,
}
_TASK_NAMES_1 = {"goes_on": "continues_clip", "lately": "recent_velocity", "set_off": "start_place"}


def _from_version_1(old: Data) -> Data:
    """Version 1 held rl-games' own model, whose one observation began with the critic's inputs."""
    settings = {**_SETTINGS_1, **dotted(old["config"])}
    if settings.get("acrobatic") is None:  # Only the effects of the automatic choice were stored.
        follows = settings["train.follow_weight"] is not None
        settings["acrobatic"] = follows and settings["task.name"] == "imitate"
    if settings["task.name"] == "track":  # Its policy saw only the phase.
        settings["task.phase"] = True
    model, training = old["model"], old["training"]
    actor, critic = _network(model, "actor_mlp", "mu"), _network(model, "critic_mlp", "value")
    critic.update(_normalizer(model, "value_mean_std", "value_normalizer", 1))
    inputs = _inputs(old, settings, len(actor["normalizer.mean"]))
    is_best = training and "metrics" in training
    return {
        "settings": settings,
        "character": old["character"],
        "clips": old["clips"],
        "inputs": vars(inputs),
        "actor": actor,
        "critic": critic,
        "samples": old["samples"],
        "starts_only": old.get("starts_only", False),
        "training": training and _training(training, inputs),
        "evaluation": _evaluation(training) if is_best else None,
    }


def _evaluation(training: Data) -> Data:
    metrics = {**training["metrics"], "clip_coverage": None}
    return {"metrics": metrics, "episode": training["episode"], "verdict": None}


def _network(model: Data, hidden: str, output: str) -> dict[str, Tensor]:
    layers = section(model, f"a2c_network.{hidden}.")
    last = len(layers)  # Each hidden layer has two tensors, and two places with its activation.
    layers.update({f"{last}.{k}": x for k, x in section(model, f"a2c_network.{output}.").items()})
    named = {f"layers.{name}": tensor for name, tensor in layers.items()}
    inputs = layers["0.weight"].shape[1]
    return {**_normalizer(model, "running_mean_std", "normalizer", inputs), **named}


def _normalizer(model: Data, old: str, new: str, size: int) -> dict[str, Tensor]:
    return {
        f"{new}.mean": model[f"{old}.running_mean"][-size:].float(),
        f"{new}.variance": model[f"{old}.running_var"][-size:].float(),
        f"{new}.count": model[f"{old}.count"],
    }


def _inputs(old: Data, settings: Data, actor_size: int) -> Inputs:
    """Name the inputs. A user's own task may not be imported here, so its goals are numbered."""
    character = Character(CharacterSource(**old["character"]))
    frame, privileged = (
        {term: [feature.label for feature in TERMS[term].describe(character)] for term in terms}
        for terms in BASE_TERMS[settings["actor_inputs"]]
    )
    of_clips = dict.fromkeys(clip.get("style") or "default" for clip in old["clips"])
    styles = [*of_clips, *settings["empty_styles"]]
    name = settings["task.name"]
    task = task_class(name) if name in builtin_tasks() else Task
    without_goal = name_inputs(frame, 1, privileged, task, 0, styles)
    goal_size = actor_size - len(without_goal.actor_names)
    return name_inputs(frame, 1, privileged, task, goal_size, styles)


def _training(old: Data, inputs: Inputs) -> Data:
    count = sum(key.startswith("prior_optimizer") for key in old)
    suffixes = [f"_{index}" if index else "" for index in range(count)]
    return {
        "iteration": old["iteration"],
        "progress": old["progress"],
        "learner": {
            "optimizer": old["optimizer"],
            "train.actor_learning_rate": old["learning_rate"],
        },
        "priors": [
            {"weights": old[f"prior{suffix}"], "optimizer": old[f"prior_optimizer{suffix}"]}
            for suffix in suffixes
        ],
        "ranks": [
            {
                "environment": _environment(rank["environment"], rank["agent"], inputs),
                "collector": _collector(rank["agent"], inputs),
                "replay": [rank[f"replay{suffix}"] for suffix in suffixes],
                "random": rank["random"],
            }
            for rank in old.get("ranks", [])
        ],
        "wandb_id": old["wandb_id"],
    }


def _split(observation: Tensor, inputs: Inputs) -> dict[str, Tensor]:
    terms = {**inputs.privileged, "observation": inputs.actor_names}
    *privileged, own = observation.split([len(names) for names in terms.values()], -1)
    return {"observation": own, "privileged": torch.cat([own[..., :0], *privileged], -1)}


def _environment(old: Data, agent: Data, inputs: Inputs) -> Data:
    def part(prefix: str) -> Data:
        return {name.lstrip("_"): tensor for name, tensor in section(old, prefix).items()}

    now = _split(agent["observation"], inputs)
    *frame, _goal, _style = now["observation"].split([*map(len, inputs.actor.values())], -1)
    following = part("follower.")
    task = {_TASK_NAMES_1.get(name, name): x for name, x in part("task.").items()}
    if "continues_clip" in task:  # task=velocity, which now keeps its place in that clip
        task["row"] = old["start_rows"][:, -1]
    return {
        **now,
        **{name.lstrip("_"): tensor for name, tensor in old.items() if "." not in name},
        "action": old["senses.last_targets"],
        "task": task,
        "styles": part("styles."),
        "observer": {"frames": torch.cat(frame, -1)[:, None]},
        "disturbances": part("disturbances."),
        "clip_following": following and {**following, "active": following["row"] >= 0},
    }


def _collector(agent: Data, inputs: Inputs) -> Data:
    old = section(agent, "rollout.")
    waiting = old and {
        **_split(old["obses"], inputs),
        "mean_action": old["mus"],
        "action": old["actions"],
        "noise": old["sigmas"].max(),
        "steps": {
            **_split(old["observation"], inputs),
            **{name: old[name].bool() for name in ("failed", "timed_out", "broken")},
            "window": old["window"],
            "style": old["style"].long(),
            "task_reward": old["task_reward"],
            "rewards": {},
            "aids": {
                "follow_reward": old["follow_reward"],
                "follow_row": old["followed"].long(),
                "follow_active": old["followed"] >= 0,
            },
        },
    }
    lengths, mean_length = agent["lengths"], agent["mean_length"].squeeze()
    return {"lengths": lengths, "mean_length": mean_length, "waiting": waiting or None}


# What was fixed up to version 2.
_SETTINGS_2 = {
    "engine.integrator": "discrete",
    "train.coarse_physics_until": 0.0,
    "train.averaged_iterations": 1,
}


def _from_version_2(old: Data) -> Data:
    """Version 2 saved the very actor that learned, and had no bounds on its targets."""
    *_, output = (bias for name, bias in old["actor"].items() if name.endswith(".bias"))
    unbounded = torch.tensor([-torch.inf, torch.inf]).repeat(len(output), 1)
    actor, training = {**old["actor"], "target_bounds": unbounded}, old["training"]
    ranks = training and [{**rank, "learner": {}} for rank in training["ranks"]]
    return {
        **old,
        "settings": {**old["settings"], **_SETTINGS_2},
        "actor": actor,
        "training": training and {**training, "actor": actor, "ranks": ranks},
    }


_STEPS = {1: _from_version_1, 2: _from_version_2}

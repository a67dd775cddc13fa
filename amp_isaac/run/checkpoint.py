"""The checkpoint format. It holds only tensors and plain data, so loading one runs no code."""

from __future__ import annotations

import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from amp_isaac import files, tensor_file
from amp_isaac.character.model import Character, CharacterSource
from amp_isaac.character.packages import MissingRobotsError
from amp_isaac.config.layers import Layer, as_layer
from amp_isaac.config.reading import read_layer
from amp_isaac.config.schema import Config
from amp_isaac.env.inputs import Inputs
from amp_isaac.errors import CheckpointError, ConfigError, UserError, one_line
from amp_isaac.evaluation.metrics import Metrics, score
from amp_isaac.evaluation.verdict import Verdict
from amp_isaac.learn.networks import Actor
from amp_isaac.motion.clip import Clip
from amp_isaac.run import shipping
from amp_isaac.run.migration import VERSION, migrate

FORMAT = "amp_isaac"


@dataclass(frozen=True)
class TrainingState:
    """What a resume needs beside the networks.

    Attributes:
        progress: How far the schedules have come, from 0 to 1.
        actor: The `state_dict` of the actor that learns. The policy is its moving average.
        learner: The learner's `state_dict`.
        priors: Each prior's weights and optimiser.
        ranks: Each process's episodes, replay buffers and random state. best.pth has none.
        wandb_id: The wandb run to continue.
    """

    iteration: int
    progress: float
    actor: dict[str, Tensor]
    learner: dict[str, Any]
    priors: list[dict[str, Any]]
    ranks: list[dict[str, Any]]
    wandb_id: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """The evaluation that made a checkpoint its run's best, with an episode for the report."""

    metrics: Metrics
    episode: dict[str, Any]
    verdict: Verdict | None  # None where the checkpoint is older than verdicts


@dataclass(frozen=True)
class Checkpoint:
    """A policy with all that it takes to play it. Copied alone to another machine, it evaluates.

    Attributes:
        settings: Every setting of the run, by its dotted key.
        inputs: The name of each input of the networks.
        actor: The `state_dict` of the actor, with its normaliser. `critic` is the same.
        samples: The control steps that it was trained on.
        starts_only: `clips` are the policy's own motion, in place of a third party's clips.
        training: None in a shipped policy, which cannot be resumed.
    """

    settings: Layer
    character: CharacterSource
    clips: list[Clip]
    inputs: Inputs
    actor: dict[str, Tensor]
    critic: dict[str, Tensor]
    samples: int
    starts_only: bool = False
    training: TrainingState | None = None
    evaluation: Evaluation | None = None

    def load_actor(self) -> Actor:
        """Return the actor, frozen and on the CPU."""
        return Actor.from_weights(self.actor)

    def has_finite_weights(self) -> bool:
        """A target bound may be infinite, as a joint may have no limits."""
        actor = [x.clamp(-1, 1) if k == "target_bounds" else x for k, x in self.actor.items()]
        return all(x.isfinite().all() for x in (*actor, *self.critic.values()))

    def save(self, path: Path, shipped: bool = False) -> None:
        """Write it. A `shipped` one leaves out what `amp_isaac.run.shipping` can put back."""
        if not self.has_finite_weights():
            raise CheckpointError(f"{path} was left as it was, since the weights are not finite")
        source = self.character
        clips = shipping.without_mirror_images(self.clips, source) if shipped else self.clips
        data = {
            "format": FORMAT,
            "version": VERSION,
            "settings": self.settings,
            "character": asdict(shipping.without_model(source) if shipped else source),
            "clips": [clip and vars(clip) for clip in clips],
            "inputs": vars(self.inputs),
            "actor": self.actor,
            "critic": self.critic,
            "samples": self.samples,
            "starts_only": self.starts_only,
            "training": self.training and vars(self.training),
            "evaluation": self.evaluation and asdict(self.evaluation),
        }
        tensor_file.write(path, data)


def find_checkpoint(policy: str | os.PathLike[str]) -> Path:
    """Return the path of a checkpoint file, or of a shipped policy by its name."""
    shipped = files.bundled(files.POLICIES, ".pth")
    path = shipped.get(str(policy), Path(os.path.expanduser(str(policy))))
    if not path.is_file():
        raise CheckpointError(
            f"{policy}: no such checkpoint file. Give a path such as runs/walk/nn/best.pth, "
            f"or a shipped policy: {', '.join(shipped)}"
        )
    return path


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint of this or any earlier format version."""
    data = tensor_file.read(path)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise CheckpointError(f"{path}: not an amp_isaac checkpoint")
    if type(data.get("version")) is not int or data["version"] not in range(1, VERSION + 1):
        raise CheckpointError(
            f"{path}: its format version is {data.get('version')}, and this amp_isaac reads up "
            f"to {VERSION}: upgrade"
        )
    try:
        data = migrate(data)
        character = shipping.with_model(CharacterSource(**data["character"]))
        clips = [None if clip is None else Clip(**clip) for clip in data["clips"]]
        checkpoint = Checkpoint(
            settings={**as_layer(Config()), **read_layer(data["settings"])},
            character=character,
            clips=shipping.with_mirror_images(clips, character),
            inputs=Inputs(**data["inputs"]),
            actor=data["actor"],
            critic=data["critic"],
            samples=int(data["samples"]),
            starts_only=data["starts_only"],
            training=data["training"] and TrainingState(**data["training"]),
            evaluation=data["evaluation"] and _evaluation(**data["evaluation"]),
        )
        _check_contents(checkpoint)
    except MissingRobotsError as error:
        raise CheckpointError(f"{path}: {error}") from error
    except ConfigError as error:
        raise CheckpointError(f"{path}: the checkpoint's settings are damaged: {error}") from error
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError, UserError) as error:
        raise CheckpointError(f"{path}: the checkpoint is damaged ({one_line(error)})") from error
    return checkpoint


def _evaluation(metrics: Metrics, episode: dict[str, Any], verdict: Any) -> Evaluation:
    return Evaluation(metrics, episode, verdict and Verdict(**verdict))


def _check_contents(checkpoint: Checkpoint) -> None:
    """Raise now for what would otherwise fail in the middle of a run or a report."""
    inputs, training, evaluation = checkpoint.inputs, checkpoint.training, checkpoint.evaluation
    if not checkpoint.has_finite_weights():
        raise ValueError("its weights are not finite")
    if not (checkpoint.clips and Character(checkpoint.character).joint_names):
        raise ValueError("it has no clips")
    if not isinstance(checkpoint.character.visuals, str):
        raise ValueError("its character's `visuals` is no name")
    if not (inputs.critic_names and {"goal", "style"} <= set(inputs.actor)):
        raise ValueError("its inputs have no names")
    if checkpoint.load_actor().inputs != len(inputs.actor_names):
        raise ValueError("its inputs do not match their names")
    if training and not (training.iteration >= 0 and 0 <= training.progress <= 1):
        raise ValueError("its counters are out of range")
    if evaluation and not (
        math.isfinite(score(evaluation.metrics))
        and {"policy", "clip", "clip_name"} <= set(evaluation.episode)
    ):
        raise ValueError("its evaluation is incomplete")

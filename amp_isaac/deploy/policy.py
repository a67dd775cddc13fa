"""A trained policy as a function, for a user's own Python code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.errors import UserError
from amp_isaac.learn.networks import Actor
from amp_isaac.run.checkpoint import Checkpoint


@dataclass(frozen=True)
class TrainedPolicy:
    """Call it with observations [..., inputs] to get PD targets [..., joints] in radians.

    Attributes:
        actor: The network, a torch module with its normaliser inside.
        input_names: Each input, in order, with its unit.
        joint_names: The order of the targets.
        control_hz: How many times a second it was trained to act.
    """

    actor: Actor = field(repr=False)
    input_names: list[str] = field(repr=False)
    joint_names: list[str] = field(repr=False)
    control_hz: int

    @staticmethod
    def of(checkpoint: Checkpoint, device: torch.device) -> TrainedPolicy:
        return TrainedPolicy(
            actor=checkpoint.load_actor().to(device),
            input_names=checkpoint.inputs.actor_names,
            joint_names=Character(checkpoint.character).joint_names,
            control_hz=checkpoint.settings["control_hz"],
        )

    def __call__(self, observation: Any) -> Tensor:
        """Take a tensor or an array, and return the targets on the device that it came from."""
        given = torch.as_tensor(observation)
        if given.shape[-1:] != (self.actor.inputs,):
            raise UserError(
                f"the observation has the shape {list(given.shape)}, and this policy takes "
                f"{self.actor.inputs} inputs. `make_env({{'checkpoint': ...}})` builds its "
                "environment"
            )
        targets: Tensor = self.actor(given.to(self.actor.normalizer.mean))
        return targets.to(given.device)

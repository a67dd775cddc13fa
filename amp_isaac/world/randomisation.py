"""Domain randomisation: how worlds differ from the model, so that a policy copes with a robot."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac.config.schema import Randomisation


class Variation(NamedTuple):
    """The physics that each world [envs] keeps for a whole run."""

    friction: Tensor  # a nominal 1 where it is not randomised
    added_mass: Tensor  # kg, at the root's centre of mass
    gain: Tensor  # a factor on the stiffness and the damping of every drive
    delay: Tensor  # seconds


def variation(settings: Randomisation, count: int) -> Variation:
    """Spread `count` worlds evenly over the ranges, so that even a few cover them."""
    spans = [settings.friction, settings.added_mass, settings.gains, settings.action_delay]
    nominal = (1, 0, 1, 0)
    low, high = torch.tensor([s or [n, n] for s, n in zip(spans, nominal)]).float().T
    shares = torch.quasirandom.SobolEngine(len(spans), scramble=True, seed=0).draw(count)
    return Variation(*low.lerp(high, shares).T)

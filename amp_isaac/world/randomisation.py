"""Domain randomisation: how worlds differ from the model, so that a policy copes with a robot."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from amp_isaac.character.kinematics import standing_height
from amp_isaac.character.model import Character
from amp_isaac.config.schema import Randomisation

_LEAST_TRUNK_SHARE = 0.5  # of its mass, which a negative payload leaves to the heaviest body
# The first columns of `Variation.packed`. Each joint's gain and each one's offset follow them.
SUMMARY = slice(0, 4)  # friction, added mass, mean gain factor and delay
DELAY = 3
CENTRE_SHIFT = slice(4, 7)


class Variation(NamedTuple):
    """The physics of each world."""

    friction: Tensor  # [envs]: a nominal 1 where it is not randomised
    added_mass: Tensor  # [envs, bodies]: kg, at each body's centre of mass
    mass_factor: Tensor  # [envs, bodies]: on each body's own mass and inertia
    centre_shift: Tensor  # [envs, bodies, 3]: of each centre of mass, in its body's frame
    gain: Tensor  # [envs, joints]: a factor on the stiffness and the damping of each drive
    encoder_offset: Tensor  # [envs, joints]: the measured angle less the true one
    delay: Tensor  # [envs]: seconds

    def masses(self, character: Character) -> Tensor:
        """Return each body's mass: [envs, bodies]."""
        return self.mass_factor * character.body_mass.cpu() + self.added_mass

    def packed(self, character: Character) -> Tensor:
        """Return what terms and learners are told of each world: [envs, 7 + 2 * joints]."""
        added = (self.masses(character) - character.body_mass.cpu()).sum(-1)
        summary = torch.stack([self.friction, added, self.gain.mean(-1), self.delay], -1)
        return torch.cat([summary, self.centre_shift.sum(1), self.gain, self.encoder_offset], -1)


def joint_variation(packed: Tensor) -> tuple[Tensor, ...]:
    """Return each joint's gain factor and its encoder's offset, from `Variation.packed`."""
    return packed[..., CENTRE_SHIFT.stop :].chunk(2, -1)


def variation(settings: Randomisation, character: Character, count: int, draw: int) -> Variation:
    """Return the physics of `count` worlds. Each `draw`, counted from 0, gives other ones.

    What a world has only one of is spread evenly over its range, so that even a few cover it.
    In the first draw, a world is the same whatever the count.
    """
    even = torch.quasirandom.SobolEngine(4, scramble=True, seed=0).fast_forward(draw * count)
    friction, mass, gain, delay = even.draw(count).T
    generator = torch.Generator().manual_seed(draw)
    own_mass, joints = character.body_mass.cpu(), len(character.joint_names)
    trunk, widths = trunk_of(character), [3, len(own_mass), joints, joints]
    shares = torch.rand(count, sum(widths), generator=generator)
    centre, link_mass, joint_gain, offset = shares.split(widths, -1)

    added, shift = torch.zeros(count, len(own_mass)), torch.zeros(count, len(own_mass), 3)
    payload = _within(settings.payload, mass, 0) * own_mass.sum()
    added[:, trunk] = payload.clamp(min=(_LEAST_TRUNK_SHARE - 1) * own_mass[trunk])
    added[:, 0] += _within(settings.added_mass, mass, 0)
    shift[:, trunk] = most_centre_shift(settings, character) * (2 * centre - 1)
    return Variation(
        friction=_within(settings.friction, friction, 1),
        added_mass=added,
        mass_factor=_within(settings.link_mass, link_mass, 1),
        centre_shift=shift,
        gain=_within(settings.gains, gain, 1)[:, None]
        * _within(settings.joint_gains, joint_gain, 1),
        encoder_offset=settings.encoder_offset * (2 * offset - 1),
        delay=_within(settings.action_delay, delay, 0),
    )


def trunk_of(character: Character) -> int:
    """Return the heaviest body, which takes the payload and the shift of its centre of mass."""
    return int(character.body_mass.argmax())


def most_centre_shift(settings: Randomisation, character: Character) -> float:
    """Return how far a centre of mass may be moved along each axis, in metres."""
    return settings.centre_of_mass * standing_height(character)


def _within(span: list[float] | None, shares: Tensor, nominal: float) -> Tensor:
    low, high = shares.new_tensor(span or [nominal, nominal])
    return low.lerp(high, shares)

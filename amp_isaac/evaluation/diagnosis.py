"""Which features give the policy away to the discriminator, and whether they always will.

The discriminator's own accuracy cannot tell: it is near 1 in every run. So each feature's
distribution in the clips is compared with that in the policy's recent windows.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from amp_isaac.character.model import Character
from amp_isaac.env.reference import Reference
from amp_isaac.motion.features import Feature, columns_of, described_features

# Over twice the gap that a well-trained walk leaves.
_TOLERANCE = {"m": 0.08, "rad": 0.15, "": 0.15, "m/s": 0.25, "rad/s": 1.0}
_HEIGHT_TOLERANCE = 0.03
_SPREAD_TOLERANCE = 0.25  # of the feature's deviation in the clips, added to the above
_SPEED_TOLERANCE = 0.35  # of a velocity's size. A good run is often a fifth slower than its clip.
_OVERLAP_FACTOR = 1.75  # on the tolerance, where the ranges overlap. A good sprint reaches 1.2.
_LEVELS = torch.linspace(0.1, 0.9, 17)
_SAMPLES = 8192
_EARLIEST = 100  # iterations
_LATE_ITERATION, _LATE_PROGRESS = 250, 0.75
_LISTED = 5


@dataclass(frozen=True)
class Diagnosis:
    features: list[str]  # the largest differences, in words
    cause: str | None  # None unless a difference is there for good

    def __str__(self) -> str:
        listed = "".join(f"\n  {feature}" for feature in self.features)
        return f"The discriminator has won. These give the policy away:{listed}\n{self.cause}"


@dataclass(frozen=True)
class RunStatus:
    """How far a run has come, which decides whether a difference can still go away."""

    iteration: int
    progress: float
    survival: float
    has_goal: bool


def diagnose(
    character: Character, reference: Reference, policy: Tensor, status: RunStatus, group: int = 0
) -> Diagnosis:
    """Compare the policy with the clips of a group, feature by feature.

    `policy` is what the group's prior sees [samples, features] of its recent states.
    """
    columns = columns_of(
        character, reference.groups[group].joints, reference.groups[group].has_root
    )
    everything = described_features(character)
    described = [everything[column] for column in columns]
    generator = torch.Generator(reference.features.device).manual_seed(0)
    clip = reference.sample_windows(_SAMPLES, group, generator)[:, -1, columns].cpu()
    policy = policy[:: max(1, len(policy) // _SAMPLES)].cpu()
    wanted, shown = clip.quantile(_LEVELS, 0), policy.quantile(_LEVELS, 0)
    gap = (wanted - shown).abs().mean(0)
    tolerance = torch.tensor([_HEIGHT_TOLERANCE, *(_TOLERANCE[f.unit] for f in everything[1:])])
    tolerance = tolerance[columns]
    size = gap / (tolerance + _SPREAD_TOLERANCE * clip.std(0))

    is_speed = torch.tensor([feature.unit.endswith("/s") for feature in described])
    large = (size >= 1) & (~is_speed | (gap > _SPEED_TOLERANCE * wanted.abs().mean(0)))
    apart = (shown[-1] < wanted[0]) | (shown[0] > wanted[-1])
    for index, feature in enumerate(described):
        if feature.joint is not None and feature.unit == "rad":
            low, high = character.joint_range[feature.joint].tolist()
            apart[index] |= not low - 0.1 <= clip[:, index].median() <= high + 0.1
    # Every episode starts in a pose of the clip, so one that is never seen cannot be held at all.
    lasting = large & apart & ~is_speed & (status.iteration >= _EARLIEST)
    if status.iteration >= _LATE_ITERATION and status.progress >= _LATE_PROGRESS:
        # With a goal or several clips, a policy is free to use only some of what they show.
        free = status.has_goal or len(reference.library.clips) > 1
        lasting |= large & (apart | ((size >= _OVERLAP_FACTOR) & (not free)))

    order = sorted(
        range(len(size)), key=lambda i: (not (lasting & apart)[i], not lasting[i], -size[i])
    )
    lines = [_in_words(described[i], wanted[:, i], shown[:, i]) for i in order[:_LISTED]]
    cause = None
    if lasting.any():
        culprits = [(described[i], wanted[:, i], shown[:, i]) for i in order if lasting[i]]
        cause = _clip_fault(character, culprits) or _learning_fault(culprits[0][0], status)
    return Diagnosis(lines, cause)


def _in_words(feature: Feature, clip: Tensor, policy: Tensor) -> str:
    """Describe a difference: by the means if they differ, and otherwise by the swing."""
    unit = f" {feature.unit}".rstrip()
    if (clip - policy).mean().abs() >= (clip - policy).abs().mean() / 2:
        return f"{feature.name}: clip {clip.mean():.2f}{unit}, policy {policy.mean():.2f}"
    wanted, shown = ((values[-1] - values[0]) / 2 for values in (clip, policy))
    return f"{feature.name}: clip swings by {wanted:.2f}{unit}, policy by {shown:.2f}"


def _clip_fault(character: Character, culprits: list[tuple[Feature, Tensor, Tensor]]) -> str | None:
    for feature, clip, _ in culprits:
        if feature.joint is not None and feature.unit == "rad":
            low, high = character.joint_range[feature.joint].tolist()
            if not low <= clip.median() <= high:
                return (
                    f"The clip's {feature.name} is outside the joint's range, {low:.2f} to "
                    f"{high:.2f} rad. Its sign or its axis is probably flipped."
                )
    feature, clip, policy = culprits[0]
    if feature.name == "root height" and (policy[-1] < clip[0] or policy[0] > clip[-1]):
        error = float(clip[-1] - policy[-1])
        return (
            f"The clip is probably about {100 * abs(error):.0f} cm too "
            f"{'high' if error > 0 else 'low'}. Use ground_clips=True, and check that it was made "
            "for legs of this length."
        )
    return None


def _learning_fault(feature: Feature, status: RunStatus) -> str:
    if status.has_goal:
        return "The task probably asks for what no clip shows. Add clips, or narrow its goals."
    if feature.unit.endswith("/s"):
        return (
            "The clip is probably faster than the character can move. Check its frame rate and "
            "units, and the drives' torque limits and damping. If they are right, train for longer."
        )
    if status.survival < 0.5:
        return "The policy has not found its balance. Train for longer, or raise gradient_penalty."
    return (
        "The character probably cannot hold this pose: check its drives, and whether its limbs "
        "collide. If it can, train for longer."
    )

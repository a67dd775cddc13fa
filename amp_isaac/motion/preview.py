"""What a tracking policy is shown of its clip: the present frame, and the frames to come."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import embedding

from amp_isaac.character.model import Character
from amp_isaac.motion.cursor import Cursor, Followed
from amp_isaac.motion.features import ROOT_SPIN, ROOT_VELOCITY, described_features, pd_targets
from amp_isaac.motion.library import MotionLibrary

# The drift is where the clip's root is, in the root's frame, and how far its heading is turned.
DRIFT_NAMES = (
    *(f"way to the clip's root ({axis}) [m]" for axis in ("forward", "left", "up")),
    "turn to the clip's heading [rad]",
)
_AHEAD_SECONDS = (0.2, 0.4)
_PLACE_WEIGHT = 5.0  # of the squared distance from the clip's path, in m²
_HEADING_WEIGHT = 4.0  # of the squared turn, in rad²
_PATH_SHARE = 0.2  # of the reward
# In the distance: the root's pose, hands and feet, the root's motion, the joints, and the path.
_DISTANCE_WEIGHTS = (0.4, 0.1, 0.3, 0.1, 0.3)  # The root comes first, as it shows a fall soonest.
_LEAST_ERROR = 0.01  # rounds off the point that a distance has at zero


class Preview:
    """The goal and the reward of `task=track`, as functions that also serve imagined steps.

    Args:
        features: [rows, features], of each row of the library.

    Attributes:
        names: The name of each column of the goal.
        first_target: The goal's column from which on it holds the clip's next PD targets.
    """

    def __init__(self, character: Character, library: MotionLibrary, features: Tensor) -> None:
        self.cursor = Cursor(character, library, features)
        described = described_features(character)
        of_root = sum(feature.joint is None for feature in described)  # with the hands and feet
        ahead = [library.later(round(seconds / library.spacing)) for seconds in _AHEAD_SECONDS]
        following = features[self.cursor.next_row(torch.arange(len(features)).to(ahead[0]))]
        self._features = features
        self._root_motion = following[:, ROOT_VELOCITY.start : ROOT_SPIN.stop].contiguous()
        self._coming = torch.cat(
            [pd_targets(character, following), *(features[rows, :of_root] for rows in ahead)], -1
        )
        self._drift_weights = features.new_tensor([*[_PLACE_WEIGHT] * 3, _HEADING_WEIGHT])
        self._distance_weights = features.new_tensor(_DISTANCE_WEIGHTS)
        self.names = [*DRIFT_NAMES, *(f"error in {feature.label}" for feature in described)]
        self.first_target = len(self.names)
        self.names += [f"clip's {j} target [rad]".replace("_", " ") for j in character.joint_names]
        for seconds in _AHEAD_SECONDS:
            self.names += [f"clip's {f.label}, in {seconds} s" for f in described[:of_root]]

    def goal(self, row: Tensor, features: Tensor, drift: Tensor) -> Tensor:
        """Return the goal [envs, any] of states that should be those of these rows [envs]."""
        error = features - embedding(row, self._features)
        return torch.cat([drift, error, embedding(row, self._coming)], -1)

    def score(self, row: Tensor, features: Tensor, drift: Tensor) -> Followed:
        """Return the tracking reward, with a share for keeping to the clip's path and heading."""
        followed = self.cursor.compare(row, features)
        on_path = torch.exp(-(drift.square() @ self._drift_weights))
        return followed._replace(reward=followed.reward.lerp(on_path, _PATH_SHARE))

    def distance(self, row: Tensor, features: Tensor, drift: Tensor) -> Tensor:
        """Return the reward's errors as one distance [...], whose slope stays, near or far."""
        off_path = drift.square() @ self._drift_weights
        errors = torch.cat([self.cursor.errors(row, features), off_path[..., None]], -1)
        return (errors + _LEAST_ERROR).sqrt() @ self._distance_weights

    def root_motion(self, row: Tensor) -> Tensor:
        """Return the clip's root velocities [..., 6] a step on, which decide the next drift."""
        return embedding(row, self._root_motion)

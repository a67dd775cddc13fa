"""Motion matching: the stretch of the clips that goes on from a state as a command asks.

A discriminator is content with any part of any clip. So a robot that is asked to step sideways
goes on standing, and one that walks shuffles with its arms still. The match names the steps to
take. It is only a loss in training, and the policy never sees it.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import embedding

from amp_isaac.aids.guide import nearest
from amp_isaac.character.loads import is_leg
from amp_isaac.env.reference import Reference
from amp_isaac.motion.cursor import error_weights, rounded_distance
from amp_isaac.motion.features import columns_of, joint_features
from amp_isaac.motion.library import ROWS_PER_STEP
from amp_isaac.tasks.velocity import asks_to_stand, joystick_velocity

_PACES = (3, 4, 5)  # rows in a step, of which 4 is the clip's own pace
_STARTS = 16384  # about how many rows of the clips a stretch may start in
# What a difference counts for in the search, beside 1 for a typical one in the state of the legs.
_COMMAND_SCALE = (5.0, 7.5, 3.5)  # per m/s forward, per m/s to the left, and per rad/s of turn
_STEPPING_SCALE = 4.0  # between taking steps and standing
_RULED_OUT = 100.0  # for another style, and for a stretch that runs past the end of its clip
_STEPPING_SPEED = 0.5  # of the legs' mean speed in the clips, from which they count as stepping
_LEAST_DEVIATION = 0.02


class MotionMatching:
    """Finds the best stretch for each of some states, and measures motion against it.

    The best one starts with the legs as they are, and goes on at the commanded velocity. The
    upper body has no say in that, so it is led to move in time with the legs.

    Args:
        reference: The clips, on the learner's device.
        steps: The length of a stretch, in control steps.
        styles: How many styles there are, with or without clips.
    """

    def __init__(self, reference: Reference, steps: int, styles: int) -> None:
        character, library, features = reference.character, reference.library, reference.features
        self._features = features
        legs = is_leg(character).nonzero()[0].tolist() or list(range(len(character.joint_names)))
        self._legs = library.clip_of_row.new_tensor(columns_of(character, legs, has_root=False))
        deviation = features[:, self._legs].std(0) + _LEAST_DEVIATION
        self._leg_scale = 1 / deviation / len(self._legs) ** 0.5
        self._command_scale = features.new_tensor(_COMMAND_SCALE)

        starts = library.starts()
        starts = starts[:: max(1, len(starts) // _STARTS)]
        self._paths = paths = torch.cat([library.paths(starts, steps, p) for p in _PACES], 1)
        speedup = features.new_tensor(_PACES).repeat_interleave(len(starts)) / ROWS_PER_STEP
        velocity = speedup[:, None] * joystick_velocity(features)[paths[1:]].mean(0)
        leg_speed = joint_features(features, len(character.joint_names))[1][:, legs].abs().mean(-1)
        stepping = leg_speed[paths[1:]].mean(0) / (_STEPPING_SPEED * leg_speed.mean() + 1e-6)
        style, is_cut = reference.style_of_row[paths[0]], paths[-1] == paths[-2]
        self._keys = self._key(features[paths[0]], velocity, stepping.clamp(max=1), style, is_cut)

        # A part of the body that has a prior of its own is left to that.
        self._columns_of_style = features.new_zeros(styles, features.shape[1])
        for group in (group for group in reference.groups if group.has_root):
            self._columns_of_style[group.style, columns_of(character, group.joints, True)] = 1
        root_pose, key_bodies, _, joints = error_weights(character, features)
        is_lower = torch.zeros_like(joints)
        is_lower[columns_of(character, legs, has_root=True)] = 1
        halves = torch.stack([is_lower, 1 - is_lower], -1)
        self._weights = (root_pose + key_bodies + joints)[:, None] * halves

    @torch.no_grad()
    def match(self, features: Tensor, command: Tensor, style: Tensor) -> Tensor:
        """Return the library's rows [steps, starts] that should follow these states [starts]."""
        stepping = ~asks_to_stand(command)
        key = self._key(features, command, stepping, style, torch.zeros_like(stepping))
        return self._paths[1:].index_select(1, nearest(key, self._keys))

    def distance(self, windows: Tensor, command: Tensor, style: Tensor) -> Tensor:
        """Return how far steps [steps, starts] are from their match: the lower and the upper body.

        Args:
            windows: [steps, starts, window, features], of consecutive steps.
            command: [starts, 3], which holds for all the steps. So does `style` [starts].
        """
        rows = self.match(windows[0, :, -2], command, style)[: len(windows)]
        gap = windows[:, :, -1] - embedding(rows, self._features)
        squares = gap.square() * embedding(style, self._columns_of_style)
        return rounded_distance(squares @ self._weights).sum(-1)

    def _key(
        self, features: Tensor, command: Tensor, stepping: Tensor, style: Tensor, is_cut: Tensor
    ) -> Tensor:
        legs = features.index_select(1, self._legs) * self._leg_scale
        rest = torch.stack(
            [_STEPPING_SCALE * stepping, _RULED_OUT * style, _RULED_OUT * is_cut], -1
        )
        return torch.cat([legs, command * self._command_scale, rest], -1)

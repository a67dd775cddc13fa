"""Forward kinematics for a CPU's inner loop: one flat batch, as a few matrix products.

It is several times faster there than `body_poses`, or than MuJoCo's position stage, which also
looks for collisions. The batch is the last axis throughout, so that every operation vectorises.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from amp_isaac import rotations
from amp_isaac.character.model import Character


class BatchPoses:
    """Forward kinematics of one character, prepared once and then called on batches of poses."""

    def __init__(self, character: Character) -> None:
        links, units = character.links, torch.eye(4)
        self._links, self._rest = links, character.joint_rest
        paths = [[0]]
        for link, parent in enumerate(links.parent[1:], 1):
            paths.append([*paths[parent], link])

        # A link's quaternion is its parent's times `cos * still + sin * turned`, of half its angle.
        turned = rotations.multiply(links.rotation, pad(links.axis, (1, 0)))
        factors = torch.stack([links.rotation, turned], 1)[:, :, None]
        products = rotations.multiply(units, factors).mT.flatten(1, 2)  # [links, 2 * 4, 4]
        depth, parents = torch.tensor([*map(len, paths)]), torch.tensor(links.parent)
        levels = [(depth == level).nonzero()[:, 0] for level in range(2, int(depth.max()) + 1)]
        self._levels = [(level, parents[level], products[level]) for level in levels]
        self._hinged = links.axis.any(-1, keepdim=True) / 2

        # A body's position is a sum of fixed arms, each turned by a link. That is linear in the
        # products of pairs of the link's quaternion's numbers.
        arms = torch.zeros(len(links.of_body), len(paths), 3)
        for body, own in enumerate(links.of_body.tolist()):
            arms[body, paths[own][:-1]] = links.offset[paths[own][1:]]
            arms[body, own] = links.body_origin[body]
        self._carriers = arms.any(-1).any(0).nonzero()[:, 0]
        terms = rotations.matrix_terms(units.device, units.dtype).view(16, 3, 3)
        weights = torch.einsum("pij,blj->bilp", terms, arms[:, self._carriers])
        self._weights = weights.flatten(2).flatten(0, 1)

    def __call__(
        self, root_pos: Tensor, root_quat: Tensor, joint_pos: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return world positions [batch, bodies, 3] and rotations [batch, bodies, 4]."""
        batch = len(root_pos)
        halves = (joint_pos - self._rest).T.contiguous().index_select(0, self._links.joint)
        halves *= self._hinged
        turns = torch.stack([halves.cos(), halves.sin()], 1)[:, :, None]
        quats = torch.empty(len(halves), 4, batch)
        quats[0] = root_quat.T
        for level, parents, products in self._levels:
            parts = (products @ quats.index_select(0, parents)).view(-1, 2, 4, batch)
            still, turned = parts.mul_(turns.index_select(0, level)).unbind(1)
            quats.index_copy_(0, level, still + turned)
        carriers = quats.index_select(0, self._carriers)
        pairs = (carriers[:, :, None] * carriers[:, None]).view(-1, batch)
        pos = (self._weights @ pairs).view(-1, 3, batch) + root_pos.T.contiguous()
        return pos.permute(2, 0, 1), quats.index_select(0, self._links.of_body).permute(2, 0, 1)

"""Walk rows down stored trees: in a compiled loop on the CPU, and level by level on a GPU."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, as_float32, constant_like, is_tensor
from mdrl_scale.backend.jit import kernel
from mdrl_scale.backend.row_runs import map_rows
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

_LANES = 16  # rows that descend a tree side by side


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, one after another. A row goes right if it is above the threshold."""

    roots: np.ndarray
    children: np.ndarray  # (nodes, 2), and -1 in a leaf
    columns: np.ndarray
    thresholds: np.ndarray
    shares: np.ndarray  # (nodes, classes), or any other scores of the leaves

    def mean_shares(self, points: Array) -> Array:
        """Return the class shares of the leaf that each row falls in, averaged over the trees."""
        points = as_float32(points)
        if self._columns_needed > points.shape[1]:
            raise _damaged()
        if is_tensor(points):
            return map_rows(self._by_levels, points, 8 * len(self.roots))
        # Long runs, as each one reads all the trees.
        return map_rows(self._compiled, points, max(points.shape[1] // 4, 32))

    @cached_property
    def _nodes(self) -> np.ndarray:
        """Each node in four int32: left child, right child, column, and the threshold's bits.

        A leaf is its own child, so that a row which has reached one stays there.
        """
        count, inner = len(self.children), self.children[:, 0] >= 0
        own = np.arange(count)[:, None]
        # The walks check no index, and these arrays may come from a file.
        if not (
            len(self.columns) == len(self.thresholds) == len(self.shares) == count
            and ((self.roots >= 0) & (self.roots < count)).all()
            and (((self.children > own) & (self.children < count)) | ~inner[:, None]).all()
            and (self.columns[inner] >= 0).all()
        ):
            raise _damaged()
        # Rounded down, a threshold parts float32 values just as it did.
        single = self.thresholds.astype(np.float32)
        single = np.where(single > self.thresholds, np.nextafter(single, -np.inf), single)
        nodes = np.empty((count, 4), np.int32)
        nodes[:, :2] = np.where(inner[:, None], self.children, own)
        nodes[:, 2], nodes[:, 3] = self.columns * inner, single.view(np.int32)
        return nodes

    @cached_property
    def _columns_needed(self) -> int:
        return int(self._nodes[:, 2].max()) + 1

    @cached_property
    def _for_kernel(self) -> list[np.ndarray]:
        """The arrays that `_walk` reads. A node of several classes has a `pure_class` of -1."""
        best = self.shares.argmax(axis=1)
        pure = (self.shares.max(axis=1) == 1) & (np.count_nonzero(self.shares, axis=1) == 1)
        pure_class = np.where(pure, best, -1).astype(np.int32)
        nodes, shares = self._nodes, np.require(self.shares, np.float32, ["C", "W", "E"])
        views = nodes.view(np.uint32).ravel(), nodes.view(np.float32).ravel()
        return [np.array(self.roots, np.uint32), *views, pure_class, shares]

    def _compiled(self, points: np.ndarray) -> np.ndarray:
        total = np.zeros((len(points), self.shares.shape[1]), np.float32)
        _walk(np.require(points, requirements=["C", "W", "E"]), *self._for_kernel, total)
        return total / len(self.roots)

    def _by_levels(self, points: Array) -> Array:
        import torch

        nodes, shares = constant_like(self._nodes, points), constant_like(self.shares, points)
        thresholds = nodes.view(torch.float32)[:, 3]
        at = constant_like(self.roots, points).int().repeat(len(points), 1)
        while True:
            right = points.gather(1, nodes[:, 2][at].long()) > thresholds[at]
            at, before = nodes.view(-1)[4 * at + right], at
            if torch.equal(at, before):
                return torch.nn.functional.embedding_bag(at, shares, mode="mean")


def joined_trees(trees: Iterable[tuple[Any, np.ndarray]]) -> Bundle:
    """Return a `Forest`'s arrays, given scikit-learn's trees and the scores of each one's nodes."""
    parts, start = [], 0
    for tree, values in trees:
        children = np.column_stack([tree.children_left, tree.children_right])
        children = np.where(children < 0, -1, children + start)
        parts.append(([start], children, tree.feature.clip(0), tree.threshold, values))
        start += tree.node_count
    roots, children, columns, thresholds, values = map(np.concatenate, zip(*parts, strict=True))
    return {
        "roots": roots.astype(np.int32),
        "children": children.astype(np.int32),
        "columns": columns.astype(np.int32),
        "thresholds": thresholds,
        "shares": values.astype(np.float32),
    }


def _damaged() -> InputError:
    return InputError("The model's trees are damaged. Copy the model folder again.")


@kernel
def _walk(
    points: np.ndarray,
    roots: np.ndarray,
    links: np.ndarray,
    thresholds: np.ndarray,
    pure_class: np.ndarray,
    shares: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add to `total` the shares of the leaf that each row reaches in each tree.

    Several rows descend side by side with no branch, so that their memory loads overlap. Indices
    are unsigned, or numba would test each one for a count from the end.
    """
    u = np.uint64
    cells, width, last = points.reshape(-1), points.shape[1], len(points) - 1
    at, starts = np.empty(_LANES, np.uint32), np.empty(_LANES, np.uint64)
    for root in roots:
        for first in range(0, len(points), _LANES):
            for lane in range(_LANES):
                at[lane], starts[lane] = root, min(first + lane, last) * width
            moving = True
            while moving:
                moving = False
                for lane in range(_LANES):
                    node = u(4) * at[lane]
                    right = cells[starts[lane] + links[node + u(2)]] > thresholds[node + u(3)]
                    below = links[node + u(right)]
                    moving |= below != at[lane]
                    at[lane] = below
            for lane in range(min(_LANES, len(points) - first)):
                row, leaf = u(first + lane), at[lane]
                if pure_class[leaf] >= 0:
                    total[row, u(pure_class[leaf])] += np.float32(1)
                else:
                    for code in range(shares.shape[1]):
                        total[row, code] += shares[leaf, code]

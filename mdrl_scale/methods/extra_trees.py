"""Extremely randomised trees, stored as flat arrays and walked by a compiled loop."""

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.errors import InputError
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.store import Bundle

_ARRAYS = ("roots", "children", "columns", "thresholds", "shares")
_TREES = 150
_MOST_LEAF_VALUES = 40_000_000


class ExtraTrees(Classifier):
    name = "extra_trees"
    slow_with_many_classes = True

    def fit(self, training: TrainingSet) -> Bundle:
        from sklearn import config_context
        from sklearn.tree import ExtraTreeClassifier

        points, y = np.asarray(training.points, np.float32), training.y
        classes, random = int(y.max()) + 1, np.random.RandomState(training.seed)
        count = int(np.clip(_MOST_LEAF_VALUES // (2 * len(y) * classes), 10, _TREES))
        most_leaves = _MOST_LEAF_VALUES // (2 * count * classes)
        limit = most_leaves if len(y) > most_leaves else None
        # Trees one by one: on a few hundred rows, the ensemble's checks cost more than its trees.
        with config_context(skip_parameter_validation=True, assume_finite=True):
            trees = [
                ExtraTreeClassifier(random_state=random, max_leaf_nodes=limit)
                .fit(points, y, check_input=False)
                .tree_
                for _ in range(count)
            ]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
        children = np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None])
        return {
            "roots": roots.astype(np.int32),
            "children": children.astype(np.int32),
            "columns": np.concatenate([tree.feature for tree in trees]).astype(np.int32),
            "thresholds": np.concatenate([tree.threshold for tree in trees]),
            "shares": np.concatenate([tree.value[:, 0] for tree in trees]).astype(np.float32),
        }

    def scores(self, points: np.ndarray, fitted: Bundle) -> np.ndarray:
        """The class shares of the leaf that each row falls in, averaged over the trees."""
        roots, children, columns, thresholds, shares = arrays = [fitted[name] for name in _ARRAYS]
        # The compiled walk checks no index, and these arrays may come from a file.
        nodes, inner = len(children), np.flatnonzero(children[:, 0] >= 0)
        if not (
            len(columns) == len(thresholds) == len(shares) == nodes
            and ((roots >= 0) & (roots < nodes)).all()
            and ((children[inner] > inner[:, None]) & (children[inner] < nodes)).all()
            and ((columns[inner] >= 0) & (columns[inner] < points.shape[1])).all()
        ):
            raise InputError("The model's trees are damaged. Copy the model folder again.")
        total = np.zeros((len(points), shares.shape[1]), np.float32)
        _walk(*(np.require(one, requirements=["C", "W", "E"]) for one in (points, *arrays)), total)
        return total / len(roots)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return scores


@kernel
def _walk(
    points: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    shares: np.ndarray,
    total: np.ndarray,
) -> None:
    # Sixteen rows descend side by side, so that their memory loads overlap.
    nodes = np.empty(16, np.int32)
    for start in range(0, len(points), 16):
        count = min(16, len(points) - start)
        for root in roots:
            nodes[:] = root
            moving = True
            while moving:
                moving = False
                for lane in range(count):
                    node = nodes[lane]
                    if children[node, 0] >= 0:
                        right = points[start + lane, columns[node]] > thresholds[node]
                        nodes[lane] = children[node, np.int32(right)]
                        moving = True
            for lane in range(count):
                for code in range(shares.shape[1]):
                    total[start + lane, code] += shares[nodes[lane], code]

"""Supervised models that need no graph: fitted by scikit-learn, kept as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

CLASSIFIERS = ("extra_trees", "svm", "logistic", "discriminant", "density")

_MOST_KERNEL_ROWS = 4000
_TREES = 150
_MOST_LEAF_VALUES = 40_000_000


@dataclass(frozen=True)
class Classifier:
    name: str
    arrays: Bundle

    def scores(self, points: np.ndarray) -> np.ndarray:
        """(rows, classes): probabilities from trees, margins from the others."""
        return _SCORERS[self.name](np.asarray(points, np.float32), **self.arrays).astype(np.float32)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """This model's scores as rough, uncalibrated probabilities."""
        from scipy.special import softmax

        if self.name == "extra_trees":
            return scores
        return softmax(scores * (2 if self.name == "svm" else 1), axis=1)

    def state(self) -> Bundle:
        return {"name": self.name, "arrays": self.arrays}


def fit_classifier(
    name: str, points: np.ndarray, y: np.ndarray, seed: int = 0, strength: float | None = None
) -> Classifier:
    """`y` holds every class from 0 up. `strength` is C, or the discriminant's shrinkage."""
    return Classifier(name, _FITTERS[name](points, y, seed, strength))


def fit_density(points: np.ndarray, y: np.ndarray, background: np.ndarray) -> Classifier:
    """Tell classes by how crowded a row's surroundings are, among `background` rows.

    Faults, junk and "other" are often just the rows that lie apart, which few labels cannot map.
    """
    gaps = _gaps(background, background)
    arrays = {"background": background, "floor": max(0.1 * float(gaps.mean()), 1e-12)}
    levels = np.log(_gaps(points, background) + arrays["floor"])[:, None]
    return Classifier("density", {**arrays, **_fit_logistic(levels, y, 0, None)})


def _gaps(points: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Each row's mean distance to its five nearest background rows, other than itself."""
    from mdrl_scale.graph import search

    distances = search(points, background, min(6, len(background)), Job())[0]
    itself = distances[:, 0] <= 1e-3 * distances[:, -1]
    return np.where(itself, distances[:, 1:].mean(axis=1), distances[:, :-1].mean(axis=1))


def _score_density(
    points: np.ndarray, background: np.ndarray, floor: float, **line: np.ndarray
) -> np.ndarray:
    return _score_linear(np.log(_gaps(points, background) + floor)[:, None], **line)


def _fit_trees(points: np.ndarray, y: np.ndarray, seed: int, _: float | None) -> Bundle:
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier

    classes = int(y.max()) + 1
    count = int(np.clip(_MOST_LEAF_VALUES // (2 * len(y) * classes), 10, _TREES))
    most_leaves = _MOST_LEAF_VALUES // (2 * count * classes)
    points, random = np.asarray(points, np.float32), np.random.RandomState(seed)
    # Trees one by one: on a few hundred rows, the ensemble's checks cost more than its trees.
    with config_context(skip_parameter_validation=True, assume_finite=True):
        trees = [
            ExtraTreeClassifier(
                random_state=random, max_leaf_nodes=most_leaves if len(y) > most_leaves else None
            )
            .fit(points, y, check_input=False)
            .tree_
            for _ in range(count)
        ]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = [np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees]
    return {
        "roots": roots.astype(np.int32),
        "children": np.concatenate(
            [
                np.where(pair < 0, -1, pair + root)
                for pair, root in zip(children, roots, strict=True)
            ]
        ).astype(np.int32),
        "columns": np.concatenate([tree.feature for tree in trees]).astype(np.int32),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "shares": np.concatenate([tree.value[:, 0] for tree in trees]).astype(np.float32),
    }


def _score_trees(points: np.ndarray, **forest: np.ndarray) -> np.ndarray:
    from mdrl_scale.propagate.forest import mean_leaf_shares

    return mean_leaf_shares(points, **forest)


def _fit_svm(points: np.ndarray, y: np.ndarray, seed: int, strength: float | None) -> Bundle:
    from sklearn.svm import SVC

    # A seeded subset bounds the kernel; each class's first row keeps every class in it.
    kept = np.random.default_rng(seed).permutation(len(y))[:_MOST_KERNEL_ROWS]
    kept = np.union1d(kept, np.unique(y, return_index=True)[1])
    points, y = points[kept], y[kept]
    gamma = 1 / max(float(points.var(axis=0, dtype=np.float64).sum()), 1e-12)
    kernel = _gaussian_kernel(points, points, gamma).astype(np.float64)
    weights = np.zeros((len(y), int(y.max()) + 1), np.float32)
    offsets = np.zeros(weights.shape[1], np.float32)
    for code in range(weights.shape[1]):
        machine = SVC(C=strength or 5.0, kernel="precomputed").fit(kernel, y == code)
        weights[machine.support_, code] = machine.dual_coef_[0]
        offsets[code] = machine.intercept_[0]
    used = weights.any(axis=1)
    return {"support": points[used], "weights": weights[used], "offsets": offsets, "gamma": gamma}


def _score_svm(
    points: np.ndarray, support: np.ndarray, weights: np.ndarray, offsets: np.ndarray, gamma: float
) -> np.ndarray:
    blocks = np.array_split(points, 1 + len(points) * len(support) // 2**21)
    return offsets + np.vstack([_gaussian_kernel(b, support, gamma) @ weights for b in blocks])


def _gaussian_kernel(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    exponent = left @ (2 * gamma * right.T)
    exponent -= gamma * np.einsum("ij,ij->i", left, left)[:, None]
    exponent -= gamma * np.einsum("ij,ij->i", right, right)
    return np.exp(np.clip(exponent, -60, 0, out=exponent), out=exponent)


def _fit_logistic(points: np.ndarray, y: np.ndarray, _: int, strength: float | None) -> Bundle:
    import warnings

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    spread = max(float(np.sqrt(points.var(axis=0, dtype=np.float64).mean())), 1e-12)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # held-out labels judge the result
        model = LogisticRegression(C=strength or 1.0, max_iter=200).fit(points / spread, y)
    weights, offsets = model.coef_.T / spread, model.intercept_
    if weights.shape[1] == 1:
        weights, offsets = np.hstack([-weights, weights]) / 2, np.r_[-offsets, offsets] / 2
    return {"weights": weights.astype(np.float32), "offsets": offsets.astype(np.float32)}


def _score_linear(points: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return points @ weights + offsets


def _fit_discriminant(points: np.ndarray, y: np.ndarray, _: int, strength: float | None) -> Bundle:
    """A Gaussian for each class, its covariance drawn towards the pooled one (Friedman 1989)."""
    points, counts = points.astype(np.float64), np.bincount(y)
    width = points.shape[1]
    means = np.stack([points[y == code].mean(axis=0) for code in range(len(counts))])
    residuals = points - means[y]
    pooled = residuals.T @ residuals / max(len(y) - len(counts), 1)
    ridge = (strength or 0.01) * width / len(y) * max(points.var(axis=0).mean(), 1e-12)
    pooled += ridge * np.eye(width)
    whiteners, offsets = [], []
    for code, count in enumerate(counts):
        own = residuals[y == code]
        factor = np.linalg.cholesky((own.T @ own + width * pooled) / (count - 1 + width))
        whiteners.append(np.linalg.inv(factor).T)
        offsets.append(np.log(count) - np.log(np.diag(factor)).sum())
    return {"means": means, "whiteners": np.stack(whiteners), "offsets": np.array(offsets)}


def _score_discriminant(
    points: np.ndarray, means: np.ndarray, whiteners: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    squares = np.stack(
        [np.square((points - m) @ w).sum(axis=1) for m, w in zip(means, whiteners, strict=True)], 1
    )
    # Student's tails, so that one far-out row does not get a boundless margin.
    freedom = 8
    return offsets - (freedom + points.shape[1]) / 2 * np.log1p(squares / freedom)


_FITTERS: dict[str, Callable[..., Bundle]] = {
    "extra_trees": _fit_trees,
    "svm": _fit_svm,
    "logistic": _fit_logistic,
    "discriminant": _fit_discriminant,
}
_SCORERS: dict[str, Callable[..., np.ndarray]] = {
    "extra_trees": _score_trees,
    "svm": _score_svm,
    "logistic": _score_linear,
    "discriminant": _score_discriminant,
    "density": _score_density,
}

"""A forest that scores how much a row resembles the labelled rows rather than the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from mdrl_scale.backend.arrays import Array, constant_like, namespace, to_device
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.methods.extra_trees.forest import Forest, joined_trees
from mdrl_scale.store import Bundle

_COLUMNS = 10  # that differ most, and that the forest reads
_TREES, _LABELS_A_LEAF = 30, 3
_RIDGE = 0.1  # of the mean variance
_FOLDS = 5
_TILTS = np.outer([-1, 1], np.geomspace(0.1, 3, 12)).ravel()  # in log odds a standard deviation
_LEAST_ODDS = 0.05  # of the usual ones, so that one odd label costs little
_LEAST_Z = 3.0  # standard errors, by which some column or direction must differ to try a forest


@dataclass(frozen=True)
class Resemblance:
    """A forest that tells labelled rows from the others.

    It reads the columns in which they differ most, and the direction that parts them best.
    """

    scaling: Scaling
    direction: np.ndarray  # among the scaled features
    columns: np.ndarray  # of the features as they are
    forest: Forest

    @full_precision()
    def scores(self, block: Any, device: str) -> Array:
        """Return, on the device, each row's estimated chance of being a labelled one."""
        block = to_device(block, device)
        points = to_device(self.scaling.transform(block), device)
        inputs = [points @ constant_like(self.direction, points)]
        if len(self.columns):
            inputs.append(block[:, constant_like(self.columns, block)])
        return self.forest.mean_shares(namespace(points).column_stack(inputs))[:, 0]

    def state(self) -> Bundle:
        trees = ("roots", "children", "columns", "thresholds", "shares")
        forest = {name: getattr(self.forest, name) for name in trees}
        return {**vars(self), "scaling": self.scaling.state(), "forest": forest}

    @classmethod
    def from_state(cls, state: Bundle) -> "Resemblance":
        scaling, forest = Scaling.from_state(state["scaling"]), Forest(**state["forest"])
        return cls(scaling, state["direction"], state["columns"], forest)


class Sample:
    """Labelled and unlabelled rows, to fit a `Resemblance` to and to judge it on."""

    def __init__(
        self, rows: Any, labelled: np.ndarray, groups: np.ndarray, scaling: Scaling, seed: int
    ) -> None:
        """`labelled` is a mask over `rows`. Rows with the same number in `groups` share a fold."""
        from scipy.stats import rankdata

        self.rows, self.labelled, self.scaling, self.seed = rows, labelled, scaling, seed
        self.groups, self.points = groups, scaling.transform(rows)
        self.cells = np.empty((len(labelled), 0), np.float32) if sp.issparse(rows) else rows
        # A column can differ in where its labelled rows lie, or in how far from its middle.
        ranks = rankdata(self.cells, axis=0).astype(np.float32) / len(labelled)
        views = np.hstack([ranks, np.abs(ranks - np.median(ranks, axis=0))])
        self._views = (views - views.mean(axis=0)) / views.std(axis=0).clip(1e-6)
        kinds = np.unique(groups, return_inverse=True)[1]
        folds = np.random.default_rng(seed).permutation(kinds.max() + 1)[kinds] % _FOLDS
        self._folds = [folds == fold for fold in range(_FOLDS)]

    def held_out_scores(self) -> np.ndarray | None:
        """Score each row by a forest that never saw it, or return None if nothing differs."""
        if any(len(np.unique(self.labelled[~fold])) < 2 for fold in self._folds):
            return None
        errors = np.sqrt(self.labelled.sum() / (1 - self.labelled.mean()))
        if errors * np.abs(self._best_views[self.labelled].mean(axis=0)).max() < _LEAST_Z:
            return None
        scores = np.empty(len(self.labelled))
        for fold in filter(np.any, self._folds):
            scores[fold] = self.fit(~fold).scores(self.rows[fold], "cpu")
        return scores

    def best_odds(self, scores: np.ndarray) -> tuple[np.ndarray, float]:
        """Return each row's log odds of being picked for a label, and their gain for each label.

        The odds follow the forest's held-out `scores`, or rise steadily along one column or
        direction, whichever fits best. The gain is in log likelihood over picking at random, less
        what the search would gain by chance.
        """
        odds = scores / (1 - scores).clip(_LEAST_ODDS)
        tilts = (self._best_views[:, :, None] * _TILTS).reshape(len(scores), -1)
        logs = np.column_stack([np.log(odds + _LEAST_ODDS * odds.mean() + 1e-12), tilts])
        logs -= logsumexp(logs[~self.labelled], axis=0) - np.log(np.count_nonzero(~self.labelled))
        gains = logs[self.labelled].mean(axis=0)
        search = np.log((self._views.shape[1] + 1) * len(_TILTS)) / self.labelled.sum()
        return logs[:, gains.argmax()], max(float(gains.max() - search), 0)

    @cached_property
    def _best_views(self) -> np.ndarray:
        """Each row's place along a direction fitted without it, and in the best columns."""
        along = np.empty(len(self.labelled))
        for fold in self._folds:
            along[fold] = self.points[fold] @ self._direction(~fold)
        along = ((along - along.mean()) / max(along.std(), 1e-12)).clip(-3, 3)
        best = np.argsort(-np.abs(self._views[self.labelled].mean(axis=0)))[:_COLUMNS]
        return np.column_stack([along, self._views[:, best]])

    def separation(self, rows: np.ndarray) -> float:
        """Return the standard deviations between a mask's rows and the rest, by Fisher's LDA."""
        if rows.sum() < 2:
            return 0.0
        along = self.points @ self._discriminant(self.points, rows)
        spread = np.sqrt((along[rows].var() + along[~rows].var()) / 2)
        return float((along[rows].mean() - along[~rows].mean()) / max(spread, 1e-12))

    def fit(self, rows: np.ndarray) -> Resemblance:
        """Fit to the rows that a mask marks."""
        from sklearn.ensemble import RandomForestRegressor

        labelled, direction = self.labelled[rows], self._direction(rows)
        columns = np.argsort(-self._differences(rows), kind="stable")[:_COLUMNS]
        inputs = np.column_stack([self.points[rows] @ direction, self.cells[:, columns][rows]])
        rarer = min(labelled.mean(), 1 - labelled.mean())
        forest = RandomForestRegressor(
            _TREES,
            min_samples_leaf=int(np.ceil(_LABELS_A_LEAF / rarer / 2)),
            max_features=0.5,
            max_samples=0.7,
            random_state=self.seed,
        ).fit(inputs, labelled)
        trees = joined_trees((one.tree_, one.tree_.value[:, :, 0]) for one in forest.estimators_)
        return Resemblance(self.scaling, direction, columns, Forest(**trees))

    def _differences(self, rows: np.ndarray) -> np.ndarray:
        """Return how far each column's labelled rows lie from all, in standard deviations."""
        gaps = self._views[rows & self.labelled].mean(axis=0) - self._views[rows].mean(axis=0)
        return np.abs(gaps).reshape(2, -1).max(axis=0)

    def _direction(self, rows: np.ndarray) -> np.ndarray:
        return self._discriminant(self.points[rows], self.labelled[rows])

    @staticmethod
    def _discriminant(points: np.ndarray, marked: np.ndarray) -> np.ndarray:
        """Return Fisher's direction, from the other points to the marked ones."""
        points = points - points.mean(axis=0)
        covariance = (points.T @ points).astype(np.float64) / len(points)
        ridge = max(_RIDGE * covariance.diagonal().mean(), 1e-12) * np.eye(len(covariance))
        gap = points[marked].mean(axis=0)
        return np.linalg.solve(covariance + ridge, gap).astype(np.float32)

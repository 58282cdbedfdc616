"""A number a row, as a scikit-learn regressor."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from mdrl_scale.config import DataSettings
from mdrl_scale.estimator.base import MDRLEstimator
from mdrl_scale.labels.reading.kinds import read_in_memory
from mdrl_scale.predictions import Predictions


class MDRLRegressor(RegressorMixin, MDRLEstimator):
    """Give every row a value and a 90% interval from a few values, and then new rows too.

    The parameters are those of `MDRLClassifier`, less the ones about classes.

    Attributes
    ----------
    transduction_ : (rows,) array, the value of each row of `fit`
    intervals_ : (rows, 2) array, their `low` and `high`
    accept_, unknown_, novelty_, covered_, graph_, metrics_, feature_importances_
        As for `MDRLClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.where(np.arange(200) < 80, 10 * X[:, 0], np.nan)
    >>> MDRLRegressor(effort="fast").fit(X, y).predict([[0.5, 0.5]]).round().tolist()
    [5.0]
    """

    _targets = ("regression",)

    def __init__(
        self,
        embed: str | Mapping[str, Any] = "auto",
        graph: str | Mapping[str, Any] = "auto",
        propagate: str | Mapping[str, Any] = "auto",
        *,
        effort: str = "standard",
        rounds: int | None = None,
        device: str = "auto",
        unlabelled: Any = None,
        random_state: Any = None,
        categorical: Any = None,
        graph_rows: int | None = None,
        text: Any = None,
        image: Any = None,
        backbone: Mapping[str, Any] | None = None,
        accept: Mapping[str, Any] | None = None,
        estimators: Any = None,
    ) -> None:
        self.embed = embed
        self.graph = graph
        self.propagate = propagate
        self.effort = effort
        self.rounds = rounds
        self.device = device
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.categorical = categorical
        self.graph_rows = graph_rows
        self.text = text
        self.image = image
        self.backbone = backbone
        self.accept = accept
        self.estimators = estimators

    def fit(self, X: Any, y: Any, edges: Any = None, audit: Any = None, groups: Any = None) -> Self:
        """Give every row a value. `y` is NaN where there is none; see `MDRLClassifier.fit`."""
        return self._fit(X, y, edges, audit, groups, "regression")

    def predict_interval(self, X: Any) -> np.ndarray:
        """Return two columns, between which the true value lies for 90% of the rows."""
        return np.vstack([_intervals(found) for found in self._predictions(X)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on those rows of `X` that have a value in `y`."""
        predicted = self.predict(X)
        given = read_in_memory(y, DataSettings(unlabelled=self.unlabelled, target="regression"))
        weights = self._scored_rows(labelled := given.index >= 0, predicted, sample_weight)
        return float(r2_score(given.values, predicted[labelled], sample_weight=weights))

    def _keep_rows(self, found: Predictions) -> None:
        self.intervals_ = _intervals(found)


def _intervals(found: Predictions) -> np.ndarray:
    return np.column_stack(list(found.bounds.values()))

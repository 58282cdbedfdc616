"""One class a row, or several labels a row, as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import f1_score
from sklearn.utils.validation import check_is_fitted

from mdrl_scale.config import DataSettings
from mdrl_scale.config.data import TargetName
from mdrl_scale.estimator.base import MDRLEstimator
from mdrl_scale.labels.reading.classes import class_numbers, labels_in_memory
from mdrl_scale.labels.reading.kinds import has_several_labels, read_in_memory
from mdrl_scale.labels.reading.tags import Tags
from mdrl_scale.load.weak import holds_tags
from mdrl_scale.model import Model
from mdrl_scale.predictions import Predictions


class MDRLClassifier(ClassifierMixin, MDRLEstimator):
    """Label every row from a few labels, and then new rows too.

    With several labels a row, `classes_` names the columns of `y`, and predictions are tables
    of 0 and 1 with those columns.

    Parameters
    ----------
    embed, graph, propagate : str or dict
        An option of the group, as on the command line, or its settings: `{"name": "knn", "k": 15}`.
    effort, rounds, graph_rows, class_shares, device
        As on the command line.
    categorical : list or None
        Columns of numbers that are codes, not quantities: their names, positions, or a mask.
    text, image : str, list or None
        Columns of texts, and of images as paths, bytes or Pillow's. `X` may also be a plain list.
    backbone : dict or None
        The settings of that group: `{"text": "intfloat/e5-small-v2", "tune": False}`.
    objective, costs
        As on the command line. They move `predict`, and not `predict_proba`.
    accept : dict or None
        The settings of that group: `{"precision": 0.99}`.
    estimators : list or None
        Your own scikit-learn estimators, or pairs of a name and one, to join the blend. They are
        cloned, and the fitted model keeps only a small network that imitates each.
    classes : dict, list, path or None
        The classes: their descriptions by name, their names, or a file as for `data.classes`.
        Texts and images then need no labels.
    llm : dict or None
        The settings of that group: `{"url": URL, "model": NAME, "budget": 400}`.
    unlabelled : object
        The value of `y` that means "no label". None and NaN always do.
    random_state : int, RandomState or None
        None means 0: the global generator is never drawn from.

    Attributes
    ----------
    classes_ : (classes,) array
    transduction_ : (rows,) array, the label of each row of `fit`
    label_distributions_ : (rows, classes) array, their calibrated probabilities
    accept_, unknown_, novelty_, covered_ : (rows,) arrays, as the columns of `predictions.parquet`
    graph_ : scipy CSR matrix or None, the main graph, in the order of the rows
    metrics_ : dict, as in `metrics.json`
    feature_importances_ : (columns,) array, for a table: how far each moves the predictions

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) + np.tile([[0], [9]], (50, 1))
    >>> y = np.where(np.arange(100) < 40, np.arange(100) % 2, -1)
    >>> model = MDRLClassifier(effort="fast").fit(X, y)
    >>> model.transduction_[-4:].tolist(), model.predict([[9, 9]]).tolist()
    ([0, 1, 0, 1], [1])
    """

    _targets = "multiclass", "multilabel"
    _settings = "class_shares", "objective", "costs", "llm"

    def __init__(
        self,
        embed: str | Mapping[str, Any] = "auto",
        graph: str | Mapping[str, Any] = "auto",
        propagate: str | Mapping[str, Any] = "auto",
        *,
        effort: str = "standard",
        rounds: int | None = None,
        class_shares: str | Mapping[Any, float] = "estimate",
        device: str = "auto",
        unlabelled: Any = -1,
        random_state: Any = None,
        categorical: Any = None,
        graph_rows: int | None = None,
        text: Any = None,
        image: Any = None,
        backbone: Mapping[str, Any] | None = None,
        objective: str = "accuracy",
        costs: Mapping[Any, float] | None = None,
        accept: Mapping[str, Any] | None = None,
        estimators: Any = None,
        classes: Any = None,
        llm: Mapping[str, Any] | None = None,
    ) -> None:
        self.embed = embed
        self.graph = graph
        self.propagate = propagate
        self.effort = effort
        self.rounds = rounds
        self.class_shares = class_shares
        self.device = device
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.categorical = categorical
        self.graph_rows = graph_rows
        self.text = text
        self.image = image
        self.backbone = backbone
        self.objective = objective
        self.costs = costs
        self.accept = accept
        self.estimators = estimators
        self.classes = classes
        self.llm = llm

    def fit(
        self,
        X: Any,
        y: Any = None,
        edges: Any = None,
        audit: Any = None,
        groups: Any = None,
        weak: Any = None,
    ) -> Self:
        """Label every row of `X`, and learn to label new ones.

        Parameters
        ----------
        X : array, sparse matrix, data frame, or list of texts or images
            All rows, labelled or not.
        y : array, list or None
            A class for each row. For several labels a row, a list of tags for each row, or a table
            of 1, 0, and -1 for unknown. With `classes` or `weak` it may be left out.
        edges : square matrix or None
            The weights of your own graph over the rows of `X`.
        audit : array or None
            The numbers, or a mask, of labelled rows that were drawn at random.
        groups : array, str or None
            Each row's customer or patient, or that column's name. A group is held out together.
        weak : data frame, array, dict, list of names or None
            Doubtful labels, with a column for each source, or the names of such columns of `X`.
            None, NaN and -1 abstain.
        """
        several = y is not None and has_several_labels(y)
        if weak is not None and not several and (y is None or not labels_in_memory(y).values):
            several = holds_tags(X, weak)
        target: TargetName = "multilabel" if several else "multiclass"
        return self._fit(X, y, edges, audit, groups, target, classes=self.classes, weak=weak)

    @property
    def label_distributions_(self) -> np.ndarray:
        """The probabilities of the rows of `fit`. It is built on each call, to save memory."""
        return self._exact(self._probabilities[:])

    @property
    def thresholds_(self) -> np.ndarray:
        """The probability from which each tag is given, if a row has several labels."""
        if not hasattr(decision := self.model_.target.decision, "thresholds"):
            raise AttributeError("thresholds_ needs a fit with several labels a row.")
        return decision.thresholds

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's calibrated probabilities, in the order of `classes_`."""
        return np.vstack([self._exact(found.scores[:]) for found in self._predictions(X)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on those rows of `X` that have a label in `y`.

        With several labels a row it is micro-F1, over the cells that are known.
        """
        check_is_fitted(self)
        if self.model_.target.encoding.one_hot:
            codes, predicted = class_numbers(y, self.classes_, self.unlabelled), self._decided(X)
            weights = self._scored_rows(codes >= 0, predicted, sample_weight)
            return float(np.average((predicted == codes)[codes >= 0], weights=weights))
        given = read_in_memory(y, DataSettings(target="multilabel"))
        if given.columns == [str(place) for place in range(len(self.classes_))]:
            given = replace(given, columns=list(map(str, self.classes_)))  # as `predict` gives it
        cells = Tags.named(self.classes_, len(given.index), self.unlabelled).truth(given, "")
        known, predicted = cells >= 0, self._decided(X)
        rows = np.asarray(known.any(axis=1))
        weights = self._scored_rows(rows, predicted, sample_weight)
        weights = weights.repeat(known[rows].sum(axis=1))
        return float(f1_score(cells[known], predicted[known], sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _keep_rows(self, found: Predictions) -> None:
        self._probabilities = found.scores

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.classes_ = model.target.classes

    def _exact(self, probabilities: np.ndarray) -> np.ndarray:
        """Return them as float64, with classes that sum to 1 as scikit-learn's checks demand."""
        exact = probabilities.astype(np.float64)
        if self.model_.target.encoding.one_hot:
            exact /= exact.sum(axis=1, keepdims=True)
        return exact

"""The pipeline as a scikit-learn estimator."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from mdrl_scale.backend import resolve_device
from mdrl_scale.backend.unused_gpu import unused_gpu
from mdrl_scale.config import Config
from mdrl_scale.data import dataset_from_arrays
from mdrl_scale.data.answers import Answers
from mdrl_scale.data.featurisers.content import ContentFeaturiser
from mdrl_scale.data.formats.files import listed
from mdrl_scale.data.labels import class_numbers
from mdrl_scale.data.rows import Rows, blocks, stored_width
from mdrl_scale.errors import InputError, warn_in_python
from mdrl_scale.model import Model
from mdrl_scale.model.importance import column_importance, rows_to_shuffle
from mdrl_scale.pipeline import label_rows
from mdrl_scale.runtime.job import Job
from mdrl_scale.store.atomic import plain
from mdrl_scale.targets import Scores
from mdrl_scale.tasks.export import LaterGraph, main_graph
from mdrl_scale.tasks.facts import describe, device_facts

_GROUPS = ("embed", "graph", "propagate")


class MDRLClassifier(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator
):
    """Label every row from a few labels, and then new rows too.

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
    unlabelled : object
        The value of `y` that means "no label". None and NaN always do.
    random_state : int, RandomState or None
        None means 0: the global generator is never drawn from.

    Attributes
    ----------
    classes_ : (classes,) array
    transduction_ : (rows,) array, the label of each row of `fit`
    label_distributions_ : (rows, classes) array, their calibrated probabilities
    accept_, unknown_, novelty_ : (rows,) arrays, as the columns of `predictions.parquet`
    graph_ : scipy CSR matrix or None, the main graph, in the order of the rows
    metrics_ : dict, as in `metrics.json`
    feature_importances_ : (columns,) array, for a table: how far each moves the predictions
    """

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

    def fit(self, X: Any, y: Any, edges: Any = None, audit: Any = None) -> "MDRLClassifier":
        """`edges` is your own graph over the rows of `X`, as a square matrix of weights.

        `audit` has the numbers, or a mask, of labelled rows that were drawn at random.
        """
        config = self._config()
        if y is None:
            raise InputError("MDRLClassifier requires y to be passed, but the target y is None.")
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        columns = {"categorical": self.categorical, "text": self.text, "image": self.image}
        data = dataset_from_arrays(X, y, unlabelled=self.unlabelled, **columns)
        if edges is not None:
            data = replace(data, edges=_as_graph(edges, len(data.y)))
        if audit is not None:
            data = replace(data, answers=_as_answers(audit, data.y))
        job = Job(resolve_device(config.device), config.seed, logs_warnings=False)
        for message, advice in filter(None, [*data.warnings, unused_gpu(config.device)]):
            job.warn(message, advice)
        early = len(job.warnings)  # said before the long work
        _warn(job.warnings)
        result = label_rows(data, config, job)
        data = result.data
        metrics = plain(
            {**describe(data, result, job), **device_facts(job), "warnings": job.warnings}
        )
        about = {"config": config.to_dict(), "estimated_accuracy": metrics["estimated_accuracy"]}
        about["unknown_rows_share"] = metrics["unknown"]["flagged_share"]
        self._adopt(replace(result.model(), about=about))
        self._probabilities = result.predictions
        self.transduction_ = self.classes_[result.target.decide(result.predictions)[0]]
        flags = result.flags
        self.accept_, self.unknown_, self.novelty_ = flags.accept, flags.unknown, flags.novelty
        self.__dict__.pop("graph_", None)
        self._later_graph = None if result.plan.graph_rows is None else LaterGraph.of(result)
        if self._later_graph is None:
            self.graph_ = main_graph(result)
        self.__dict__.pop("feature_importances_", None)
        self._rows_to_shuffle = rows_to_shuffle(data, config.seed)
        self.metrics_ = metrics
        _warn(job.warnings[early:])
        return self

    @property
    def label_distributions_(self) -> np.ndarray:
        """Made when asked for: with many classes it dwarfs all else."""
        return _summing_to_one(self._probabilities[:])

    @cached_property
    def graph_(self) -> sp.csr_matrix | None:
        """If the fit's graphs held only some rows, this one is built when first asked for."""
        assert self._later_graph is not None
        return self._later_graph.build(self._job().device)

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """In the order of `feature_names_in_`, and measured when first asked for."""
        rows = getattr(self, "_rows_to_shuffle", None)
        if rows is None:
            raise AttributeError("feature_importances_ needs a fit on a table with named columns.")
        found = column_importance(self.model_, rows, self._job())
        return np.array([found.get(name, 0.0) for name in self.feature_names_in_])

    def predict_proba(self, X: Any) -> np.ndarray:
        features = self._features(X)
        return _summing_to_one(self.model_.probabilities(features, self._job()))

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.classes_[self._codes(X)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on those rows of `X` that have a label in `y`."""
        check_is_fitted(self)
        codes, predicted = class_numbers(y, self.classes_, self.unlabelled), self._codes(X)
        weights = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight)
        check_consistent_length(predicted, codes, weights)
        labelled = codes >= 0
        if not labelled.any():
            raise InputError(
                "y has no label to score against. In cross-validation, use fewer folds, or "
                "shuffle them, so that each holds labelled rows."
            )
        return float(np.average((predicted == codes)[labelled], weights=weights[labelled]))

    def transform(self, X: Any) -> np.ndarray:
        """The rows in the space of the main graph."""
        features = self._features(X)
        return self.model_.transform(features, self._job())

    def is_far(self, X: Any) -> np.ndarray:
        """True for rows unlike any seen in `fit`, whose predictions are guesses."""
        features = self._features(X)
        return self.model_.is_far(features, self._job())

    def novelty(self, X: Any) -> np.ndarray:
        """Higher for rows that are further from every label."""
        features = self._features(X)
        return self.model_.novelty_of(features, self._job())[0]

    def is_unknown(self, X: Any) -> np.ndarray:
        """True for rows that seem to belong to no class of `classes_`."""
        return self.novelty(X) > self.model_.novelty.cut

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder, for `load` or `task=predict`. It holds no pickle; see `load`."""
        check_is_fitted(self)
        self.model_.save(Path(folder))

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        trust_code: bool = True,
        backbone: Mapping[str, Any] | None = None,
    ) -> "MDRLClassifier":
        """From `save`'s folder or a run's. It predicts; the rows of `fit` are not stored.

        A model with its own encoder imports that class, after a warning, unless not `trust_code`.
        `backbone={"text": FOLDER}` says where its backbone is now, if that has moved.
        """
        model = Model.load(Path(folder), trust_code)
        config = model.about["config"]
        if backbone is not None:
            model = model.moved(Config.from_dict({"backbone": backbone}).backbone)
        shared = {name: config[name] for name in (*_GROUPS, "effort", "rounds", "class_shares")}
        shared |= {
            name: config[name] for name in ("objective", "costs", "accept") if config.get(name)
        }
        estimator = cls(**shared, random_state=config["seed"], graph_rows=config.get("graph_rows"))
        if isinstance(model.featuriser, ContentFeaturiser):
            estimator.set_params(backbone={**config["backbone"], **(backbone or {})})
            estimator.set_params(**model.featuriser.columns_by_kind)
        estimator._adopt(model)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _adopt(self, model: Model) -> None:
        self.model_, self.classes_ = model, model.classes
        self.n_features_in_ = model.featuriser.input_width
        self._n_features_out = model.examples.reference.points.shape[1]
        if model.featuriser.input_names is not None:
            self.feature_names_in_ = np.array(model.featuriser.input_names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _config(self) -> Config:
        seed = self.random_state or 0
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        groups = {name: getattr(self, name) for name in _GROUPS}
        return Config.from_dict(
            {
                **{name: {"name": v} if isinstance(v, str) else v for name, v in groups.items()},
                "backbone": {} if self.backbone is None else self.backbone,
                "effort": self.effort,
                "rounds": self.rounds,
                "graph_rows": self.graph_rows,
                "class_shares": self.class_shares,
                "objective": self.objective,
                "costs": self.costs,
                "accept": {} if self.accept is None else self.accept,
                "device": self.device,
                "seed": seed,
            }
        )

    def _job(self) -> Job:
        return Job(resolve_device(self.device))

    def _codes(self, X: Any) -> np.ndarray:
        features, job = self._features(X), self._job()
        spans = blocks(slice(0, features.shape[0]), max(stored_width(features), len(self.classes_)))
        target, found = (
            self.model_.target,
            (self.model_.probabilities(features[span], job) for span in spans),
        )
        return np.concatenate([target.decide(Scores(one, target.width))[0] for one in found])

    def _features(self, X: Any) -> Rows:
        check_is_fitted(self)
        if not isinstance(self.model_.featuriser, ContentFeaturiser):
            return self.model_.featuriser.transform(X)
        features = self.model_.ready(self._job().device).featuriser.transform(X)
        if lost := np.flatnonzero(self.model_.unreadable(features)).tolist():
            warn_in_python(
                f"{len(lost):,} rows have an empty text or an unreadable image: {listed(lost)}.",
                "They get low confidence.",
            )
        return features


def _warn(found: list[dict[str, str]]) -> None:
    for warning in found:
        warn_in_python(**warning)


def _summing_to_one(probabilities: np.ndarray) -> np.ndarray:
    exact = probabilities.astype(np.float64)
    exact /= exact.sum(axis=1, keepdims=True)
    return exact


def _as_answers(audit: Any, y: np.ndarray) -> Answers:
    """A row with no label was skipped."""
    try:
        rows = np.unique(np.arange(len(y))[np.asarray(audit) if np.size(audit) else []])
    except IndexError:
        raise InputError(
            f"audit must be row numbers below {len(y):,}, or a mask of that length."
        ) from None
    answered = rows[y[rows] >= 0]
    return Answers(audit=answered, confirmed=answered, skipped=rows[y[rows] < 0])


def _as_graph(edges: Any, rows: int) -> sp.csr_matrix:
    """As for `data.edges`: an edge counts in both directions, and loops are dropped."""
    weights = sp.csr_matrix(edges, dtype=np.float32)
    if weights.shape != (rows, rows):
        raise InputError(
            f"edges must be {rows} × {rows}, as X has {rows} rows, not {weights.shape}."
        )
    if not (np.isfinite(weights.data) & (weights.data >= 0)).all():
        raise InputError("edges has a weight that is negative, infinite or NaN.")
    upper = sp.triu(weights.maximum(weights.T), k=1)
    return (upper + upper.T).tocsr()

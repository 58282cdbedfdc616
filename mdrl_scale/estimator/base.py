"""What the classifier and the regressor share: all but the form of their labels."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from mdrl_scale.backend import resolve_device
from mdrl_scale.backend.unused_gpu import unused_gpu
from mdrl_scale.config import Config
from mdrl_scale.config.addresses import is_address, public_name
from mdrl_scale.config.data import TargetName
from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.rows import still_unembedded
from mdrl_scale.data.rows import Rows, blocks, stored_width
from mdrl_scale.errors import InputError, warn_in_python
from mdrl_scale.estimator.own_parameters import WithOwnEstimators
from mdrl_scale.labels.labels import Source
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.metrics.facts import describe, device_facts, model_facts
from mdrl_scale.model import Model
from mdrl_scale.model.importance import column_importance, rows_to_shuffle
from mdrl_scale.output.export import LaterGraph, main_graph
from mdrl_scale.pipeline import label_rows
from mdrl_scale.predictions import Assessment, Predictions
from mdrl_scale.remote.downloads import local_model
from mdrl_scale.runtime.job import Job
from mdrl_scale.store.atomic import plain
from mdrl_scale.text import listed

_GROUPS = ("embed", "graph", "propagate")
_OPTIONAL_GROUPS = ("backbone", "accept", "llm")  # None stands for their defaults
_SETTINGS = ("effort", "rounds", "graph_rows", "device", "backbone", "accept")


class MDRLEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, WithOwnEstimators):
    _targets: ClassVar[tuple[TargetName, ...]]  # of the models that it loads
    _settings: ClassVar[tuple[str, ...]] = ()  # its parameters beside those of all estimators

    # Parameters, which each subclass lists in its own `__init__`
    device: str
    unlabelled: Any
    random_state: Any
    categorical: Any
    text: Any
    image: Any
    accept: Mapping[str, Any] | None

    def _fit(
        self, X: Any, y: Any, edges: Any, audit: Any, groups: Any, target: TargetName, **hints: Any
    ) -> Self:
        """Run the job. The `hints` are the `classes` and `weak` of `dataset_from_arrays`."""
        config = self._config(target)
        if y is None and all(hint is None for hint in hints.values()):
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        columns = {"categorical": self.categorical, "text": self.text, "image": self.image}
        hints["has_llm"] = bool(config.llm.url)
        data = dataset_from_arrays(
            X,
            y,
            unlabelled=self.unlabelled,
            target=config.data.target,
            groups=groups,
            **columns,
            **hints,
        )
        if data.class_list:  # the choice of a backbone asks the settings
            config = replace(config, data=replace(config.data, classes=data.class_list.names))
        if edges is not None:
            data = replace(data, edges=_as_graph(edges, len(data)))
        if audit is not None:
            data = _with_audit(data, audit)
        job = Job(resolve_device(config.device), config.seed, logs_warnings=False)
        for message, advice in filter(None, [*data.warnings, unused_gpu(config.device)]):
            job.warn(message, advice)
        early = len(job.warnings)  # these are issued now, and the rest after the fit
        _warn(job.warnings)
        result = label_rows(data, config, job)
        data = result.data
        metrics = plain({**describe(result, job), **device_facts(job), "warnings": job.warnings})
        about = {"config": config.to_stored(), **model_facts(result, metrics)}
        if own := data.class_list:
            about["classes"] = dict(zip(own.names, own.descriptions, strict=True))
        self._adopt(replace(result.model, about=about))
        found = result.predictions
        self.transduction_ = found.target.display.as_array(found.values)
        self.accept_, self.unknown_, self.novelty_ = found.accept, found.unknown, found.novelty
        self.covered_ = found.covered
        self._keep_rows(found)
        self.__dict__.pop("graph_", None)
        self._later_graph = None if result.plan.graph_rows is None else LaterGraph.of(result)
        if self._later_graph is None:
            self.graph_ = main_graph(result)
        self.__dict__.pop("feature_importances_", None)
        self._rows_to_shuffle = rows_to_shuffle(data, config.seed)
        self.metrics_ = metrics
        _warn(job.warnings[early:])
        return self

    def _keep_rows(self, found: Predictions) -> None:
        """Set the subclass's own attributes for the rows of `fit`."""
        raise NotImplementedError

    @cached_property
    def graph_(self) -> sp.csr_matrix | None:
        """The main graph. If the fit's held only some rows, it is built when first asked for."""
        return self._later_graph and self._later_graph.build(self._job().device)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_later_graph") and self.model_.text_student:
            state["_later_graph"] = None  # it holds the texts themselves
        return state

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """How far each column moves the predictions. It is measured when first asked for."""
        rows = getattr(self, "_rows_to_shuffle", None)
        if rows is None:
            raise AttributeError("feature_importances_ needs a fit on a table with named columns.")
        found = column_importance(self.model_, rows, self._job())
        return np.array([found.get(name, 0.0) for name in self.feature_names_in_])

    def label(self, X: Any) -> pa.Table:
        """Label new rows, and say how far each label can be trusted. Each row is embedded once.

        Parameters
        ----------
        X : array, data frame or list
            New rows, in the form that `fit` had.

        Returns
        -------
        pyarrow.Table
            The columns that `task=predict` writes. `id` is the row's number.

        Examples
        --------
        >>> import numpy as np
        >>> from mdrl_scale import MDRLClassifier
        >>> X = np.random.default_rng(0).normal(size=(100, 2)) + np.tile([[0], [9]], (50, 1))
        >>> y = np.where(np.arange(100) < 40, np.arange(100) % 2, -1)
        >>> model = MDRLClassifier(effort="fast").fit(X, y)
        >>> model.label([[0, 0], [9, 9], [90, 0]]).select(["source", "far"]).to_pydict()
        {'source': ['predicted', 'predicted', 'unreached'], 'far': [False, False, True]}
        """
        accept = Config.from_dict({"accept": {} if self.accept is None else self.accept}).accept
        tables, first = [], 0
        for found in self._predictions(X, accept.precision):
            ids = pa.array(np.arange(first, first + len(found)))
            tables.append(found.table(ids, new_rows=True))
            first += len(found)
        return pa.concat_tables(tables)

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row of `X`."""
        values = self._decided(X)
        return self.model_.target.display.as_array(values)

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows of `X` in the space of the main graph."""
        features = self._features(X)
        featuriser = self.model_.featuriser
        features = features[:] if featuriser.embedders else features  # so it is embedded once
        _warn_of_unread(featuriser.unreadable(features), featuriser.partly_read(features))
        return self.model_.transform(features, self._job())

    def is_far(self, X: Any) -> np.ndarray:
        """Return True for rows unlike any seen in `fit`, whose predictions are guesses."""
        return self._doubts(X).far

    def is_covered(self, X: Any) -> np.ndarray:
        """Return True for rows like those that the labels came from. Others get less confidence."""
        return self._doubts(X).covered

    def novelty(self, X: Any) -> np.ndarray:
        """Return a number for each row, which is higher the further it is from every label."""
        return self._doubts(X).novelty

    def is_unknown(self, X: Any) -> np.ndarray:
        """Return True for rows that seem to belong to no known class, or are unlike all others."""
        return self.novelty(X) > self.model_.novelty.cut

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model to a folder, for `load` or `task=predict`. It holds no pickle."""
        check_is_fitted(self)
        if is_address(folder):
            raise InputError(
                f"{public_name(str(folder))}: `save` writes to a local folder. Copy that to the "
                "bucket afterwards."
            )
        self.model_.save(Path(folder))

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        trust_code: bool = False,
        backbone: Mapping[str, Any] | None = None,
    ) -> Self:
        """Open a saved model. It labels new rows, and knows nothing of the rows of its `fit`.

        Parameters
        ----------
        folder : path
            What `save` wrote, or the output folder of a run, which may be in a bucket.
        trust_code : bool
            A model with its own encoder needs True, since loading it imports that class.
        backbone : dict or None
            Where its backbone is now, if that has moved: `{"text": FOLDER}`.
        """
        with local_model(os.fspath(folder)) as local:
            model = Model.load(local, trust_code)
        config, target = model.about["config"], model.target.name
        if target not in cls._targets:
            other = "MDRLRegressor" if target == "regression" else "MDRLClassifier"
            raise InputError(f"{folder} is a {target} model. Open it with {other}.load.")
        if backbone is not None:
            settings = Config.from_dict({"backbone": backbone}).backbone
            model = model.with_backbones(settings)
        shared = {name: config[name] for name in (*_GROUPS, "effort", "rounds")}
        shared |= {name: config[name] for name in (*cls._settings, "accept") if config.get(name)}
        estimator = cls(**shared, random_state=config["seed"], graph_rows=config["graph_rows"])
        if described := model.about.get("classes"):  # by their names as text
            names = model.target.classes
            descriptions = (described[str(name)] for name in names)
            estimator.set_params(classes=dict(zip(names.tolist(), descriptions, strict=True)))
        elif classes := config.get("data", {}).get("classes"):
            estimator.set_params(classes=classes)
        if model.featuriser.embedders:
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
        """Keep the model, and set the fitted attributes that follow from it."""
        self.model_ = model
        self.n_features_in_ = model.featuriser.input_width
        self._n_features_out = model.examples.reference.points.shape[1]
        if model.featuriser.input_names is not None:
            self.feature_names_in_ = np.array(model.featuriser.input_names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _config(self, target: TargetName = "multiclass") -> Config:
        seed = self.random_state or 0
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        groups = {name: getattr(self, name) for name in _GROUPS}
        others = {name: getattr(self, name) for name in (*_SETTINGS, *self._settings)}
        return Config.from_dict(
            {
                **{name: {"name": v} if isinstance(v, str) else v for name, v in groups.items()},
                **others,
                **{name: {} for name in _OPTIONAL_GROUPS if others.get(name, {}) is None},
                "estimators": named_estimators(self.estimators) or None,
                "data": {"target": target},
                "seed": seed,
            }
        )

    def _job(self) -> Job:
        """Return a job for the fitted model, which may have moved to a machine with no GPU."""
        device = resolve_device("auto" if self.device == "cuda" else self.device)
        if self.device == "cuda" and device == "cpu":
            warn_in_python(
                "device is 'cuda', but no GPU can be used here, so the model runs on the CPU.",
                "To silence this, call set_params(device='cpu').",
            )
        return Job(device)

    def _predictions(self, X: Any, precision: float | None = None) -> Iterator[Predictions]:
        """Yield the predictions a block of rows at a time, accepted at that `precision`."""
        features, job = self._features(X), self._job()
        model = self.model_ if precision is None else replace(self.model_, precision=precision)
        width = max(stored_width(features), model.target.width)
        unread = np.zeros((2, features.shape[0]), bool)
        for span in blocks(slice(0, features.shape[0]), width):
            found = model.predict(still_unembedded(features, span), job)
            unread[:, span] = found.unreadable, found.partly_read
            yield found
        _warn_of_unread(*unread)

    def _decided(self, X: Any) -> np.ndarray:
        """Return each row's label as the target encodes it, such as a class number."""
        return np.concatenate([found.values for found in self._predictions(X)])

    def _doubts(self, X: Any) -> Assessment:
        features = self._features(X)
        found = self.model_.assess_all(features, self._job(), keep="none")
        _warn_of_unread(found.unreadable, found.partly_read)
        return found

    def _scored_rows(
        self, labelled: np.ndarray, predicted: np.ndarray, sample_weight: Any
    ) -> np.ndarray:
        """Check the arguments of `score`, and return the weights of the labelled rows."""
        weights = np.ones(len(labelled)) if sample_weight is None else np.asarray(sample_weight)
        check_consistent_length(predicted, labelled, weights)
        if not labelled.any():
            raise InputError(
                "y has no label to score against. In cross-validation, use fewer folds, or "
                "shuffle them, so that each holds labelled rows."
            )
        return weights[labelled]

    def _features(self, X: Any) -> Rows:
        check_is_fitted(self)
        return self.model_.featuriser.ready(self._job().device).transform(X)


def _warn_of_unread(unreadable: np.ndarray, partly_read: np.ndarray) -> None:
    """Warn of the new rows that could not be read whole, from a mask of each kind."""
    if lost := np.flatnonzero(unreadable).tolist():
        warn_in_python(
            f"{len(lost):,} rows have a text or image that cannot be read: {listed(lost)}.",
            "They get low confidence.",
        )
    if long := np.flatnonzero(partly_read).tolist():
        warn_in_python(
            f"Only the start of the text was read in {len(long):,} rows: {listed(long)}.",
            "To read on, fit again with a higher `max_tokens` in `backbone`.",
        )


def _warn(found: list[dict[str, str]]) -> None:
    for warning in found:
        warn_in_python(**warning)


def _with_audit(data: Dataset, audit: Any) -> Dataset:
    """Mark the rows that `audit` picks as drawn at random. One with no label was skipped."""
    labelled = data.labels.labelled
    try:
        rows = np.unique(np.arange(len(labelled))[np.asarray(audit) if np.size(audit) else []])
    except IndexError:
        raise InputError(
            f"audit must be row numbers below {len(labelled):,}, or a mask of that length."
        ) from None
    answered = rows[labelled[rows]]
    answers = replace(
        data.answers, audit=answered, confirmed=answered, skipped=rows[~labelled[rows]]
    )
    labels = data.labels.add(answered, data.labels.values[answered], Source.AUDIT)
    return replace(data, labels=labels, answers=answers)


def _as_graph(edges: Any, rows: int) -> sp.csr_matrix:
    """Read weights as `data.edges` does: an edge counts both ways, and loops are dropped."""
    weights = sp.csr_matrix(edges, dtype=np.float32)
    if weights.shape != (rows, rows):
        raise InputError(
            f"edges must be {rows} × {rows}, as X has {rows} rows, not {weights.shape}."
        )
    if not (np.isfinite(weights.data) & (weights.data >= 0)).all():
        raise InputError("edges has a weight that is negative, infinite or NaN.")
    upper = sp.triu(weights.maximum(weights.T), k=1)
    return (upper + upper.T).tocsr()

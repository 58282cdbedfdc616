"""Fit a user's estimator to any kind of label, and read its answers as a method's scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdrl_scale.errors import few_rows_a_class
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods.own_estimator.building import ANSWERS, blaming, parameters_of, tags_of

Teacher = Callable[[np.ndarray], np.ndarray]  # from rows to their scores

_SMOOTHING = 0.05  # shared by the classes before the logarithm, as a forest's vote may be 0


def fit_teacher(
    name: str, estimator: Any, points: np.ndarray, labels: Labels, seed: int
) -> Teacher:
    """Fit copies of `estimator` to the labelled rows, and return the function that asks them."""
    fit = {"multiclass": _classes, "multilabel": _tags, "regression": _numbers}[labels.target.name]
    with blaming(name, f"to fit {len(points):,} labelled rows"), few_rows_a_class():
        teacher = fit(_seeded(estimator, seed), points, labels)

    def checked(block: np.ndarray) -> np.ndarray:
        with blaming(name, "to predict"):
            scores = np.asarray(teacher(block), np.float32)
            if not np.isfinite(scores).all():
                raise ValueError("some of its answers are NaN or infinite")
        return scores

    return checked


def _seeded(estimator: Any, seed: int) -> Any:
    unset = {
        key: seed
        for key, value in parameters_of(estimator).items()
        if key.rpartition("__")[2] == "random_state" and value is None
    }
    if unset:
        estimator.set_params(**unset)
    return estimator


def _fitted(estimator: Any, points: np.ndarray, y: np.ndarray) -> Any:
    from sklearn.base import clone

    model = clone(estimator, safe=False)
    model.fit(points.copy(), y.copy())  # it may write to its input
    return model


def _ask(model: Any, block: np.ndarray) -> tuple[str, Any]:
    """Return the name of the model's most telling method, and its answer."""
    how = next(one for one in ANSWERS if hasattr(model, one))
    return how, getattr(model, how)(block.copy())


def _class_scores(how: str, answer: Any, rows: int, classes: int) -> np.ndarray:
    """Turn an answer into a column for each class, on a scale like that of logits."""
    found = np.asarray(answer, np.float64).reshape(rows, -1)
    if found.shape[1] == 1 and how == "predict":
        if not np.isin(found, range(classes)).all():
            raise ValueError("`predict` gave values that are not classes")
        found = found == np.arange(classes)
    elif found.shape[1] == 1 and classes == 2:
        found = np.hstack([1 - found, found] if how == "predict_proba" else [-found, found])
    if found.shape[1] != classes:
        raise ValueError(f"`{how}` gave {found.shape[1]} columns for {classes} classes")
    return found if how == "decision_function" else np.log(found + _SMOOTHING / classes)


def _classes(estimator: Any, points: np.ndarray, labels: Labels) -> Teacher:
    # Some estimators refuse gaps in the class numbers, which a fold may have.
    present, y = np.unique(labels.values, return_inverse=True)
    model, width = _fitted(estimator, points, y) if len(present) > 1 else None, labels.target.width

    def scores(block: np.ndarray) -> np.ndarray:
        found = np.zeros((len(block), 1))
        if model is not None:
            found = _class_scores(*_ask(model, block), len(block), len(present))
        whole = np.repeat(found.min(axis=1, keepdims=True) - 1, width, axis=1)
        whole[:, present] = found
        return whole - whole.mean(axis=1, keepdims=True)

    return scores


def _tags(estimator: Any, points: np.ndarray, labels: Labels) -> Teacher:
    """Fit all tags at once if the estimator can, or else a copy of it to each."""
    y, tags = labels.right_hand_side().astype(int), tags_of(estimator)
    varied = np.flatnonzero(np.ptp(y, axis=0))
    takes = tags and tags.target_tags
    together = takes and (not takes.single_output or (takes.multi_output and len(varied) > 1))
    models = [_fitted(estimator, points, y[:, own]) for own in ([varied] if together else varied)]

    def scores(block: np.ndarray) -> np.ndarray:
        answers = [_ask(model, block) for model in models]
        if together:  # the answer is a table for each tag, or one table with a column for each
            how, answer = answers[0]
            answers = [(how, one) for one in (answer if isinstance(answer, list) else answer.T)]
        found = np.zeros((len(block), y.shape[1]))
        for tag, (how, answer) in zip(varied, answers, strict=True):
            found[:, tag] = _class_scores(how, answer, len(block), 2) @ [-1, 1]
        return found

    return scores


def _numbers(estimator: Any, points: np.ndarray, labels: Labels) -> Teacher:
    """Fit in the user's own units, which the estimator's loss and parameters may rely on."""
    model, floor = (
        _fitted(estimator, points, labels.values),
        0 if labels.values.min() >= 0 else None,
    )

    def scores(block: np.ndarray) -> np.ndarray:
        values = np.asarray(model.predict(block.copy()), np.float64).reshape(len(block))
        # The scale may be a logarithm's, on which a value below 0 would lie far out.
        values = values if floor is None else np.maximum(values, floor)
        return labels.target.encoding.right_hand_side(values)

    return scores

"""Graph-regularised boosting for classes and for regression, with α chosen on held-out labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config import PropagateSettings
from mdrl_scale.errors import InputError
from mdrl_scale.job import Job
from mdrl_scale.propagate.boosted_trees import BoostedModel, Features, Grower, checked_features

__all__ = ["BoostedModel", "fit_boosted"]

# Candidates for α Σ D / |L|: the penalty's weight over the labels', whatever the graph's scale.
_STRENGTHS = (0.0, 0.3, 1.2, 5.0)
_UNTESTED_STRENGTH = 1.2  # when no label can be held out
_FOLDS = 4
_ENOUGH_HELD_OUT = 1000
_LEAST_SEARCH_TREES = 30


def fit_boosted(
    features: Features, y: np.ndarray, W: Any, classes: int, settings: PropagateSettings, job: Job
) -> BoostedModel:
    """Fit class numbers `y` (-1: unlabelled) in one process, which holds the whole graph."""
    columns = np.arange(1, 2) if classes == 2 else np.arange(classes)
    model = _fit(features, y[:, None] == columns, y >= 0, W, settings, job, codes=y)
    return replace(model, two_classes=classes == 2)


def _fit(
    features: Features,
    targets: np.ndarray,
    labelled: np.ndarray,
    W: Any,
    settings: PropagateSettings,
    job: Job,
    codes: np.ndarray | None = None,
) -> BoostedModel:
    features = checked_features(features)
    if hasattr(W, "degrees"):
        multiply, degrees = W.multiply, W.degrees
    else:
        multiply, degrees = W.__matmul__, np.asarray(W.sum(axis=1, dtype=np.float64)).ravel()
    if not features.shape[0] == len(targets) == len(degrees):
        raise InputError(
            f"The features have {features.shape[0]:,} rows, the labels {len(targets):,} and the "
            f"graph {len(degrees):,}. They must agree."
        )
    if not labelled.any():
        raise InputError("Boosting needs labels, and no row has one.")
    # XGBoost's thresholds on gain are absolute, so a regression's targets are brought to unit size.
    spread = targets[labelled].std(axis=0) * (codes is None)
    scale = np.where(spread > 0, spread, 1.0)

    task = _Task(Grower(features, multiply, degrees, job), targets / scale, codes)
    alpha = _choose_alpha(task, labelled, settings) if settings.alpha is None else settings.alpha
    rate = _rate(settings, alpha * task.grower.total_degree / labelled.sum())
    with job.watcher.progress("Boosting", settings.trees) as advance:
        chosen = replace(settings, alpha=alpha, learning_rate=rate)
        trees, sums, offset, slope = task.fit(labelled, chosen, advance)
    if np.ptp(sums, axis=0).max() == 0:
        job.warn(
            "Boosting found no split, so it gives every row the same answer.",
            "Check that the features vary, add labels, or lower propagate.alpha.",
        )
    return BoostedModel(trees, offset * scale, slope * scale, float(alpha), sp.issparse(features))


@dataclass(frozen=True)
class _Task:
    grower: Grower
    targets: np.ndarray
    codes: np.ndarray | None  # None in a regression

    def fit(
        self, labelled: np.ndarray, settings: PropagateSettings, advance: Callable[[int], None]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The trees, their sum for each row, and the offset and slope that make it a score."""
        mean = self.targets[labelled].mean(axis=0)
        centred = np.where(labelled[:, None], self.targets - mean, 0)
        trees, sums = self.grower.grow(centred, labelled, settings, advance)
        if self.codes is None or not settings.alpha:
            return trees, sums, mean, np.ones_like(mean)
        # The penalty shrinks scores towards the class shares, which would silence rare classes.
        # A straight line through the labelled rows stretches them back.
        middle = sums[labelled].mean(axis=0, dtype=np.float64)
        fitted = sums[labelled] - middle
        agreement, size = (fitted * centred[labelled]).sum(axis=0), (fitted**2).sum(axis=0)
        slope = np.divide(agreement, size, out=np.ones_like(mean), where=agreement > 1e-12)
        return trees, sums, mean - slope * middle, slope

    def losses(self, scores: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """Mistakes, and squared error to break their ties."""
        guess = scores[:, 0] > 0.5 if scores.shape[1] == 1 else scores.argmax(axis=1)
        mistakes = 0 if self.codes is None else np.sum(guess != self.codes[rows])
        return mistakes, np.sum((scores - self.targets[rows]) ** 2)


def _rate(settings: PropagateSettings, strength: float) -> float:
    """The penalty swells the Hessian by 1 + 2 × strength, and would shorten each step as much."""
    return min(1.0, settings.learning_rate * (1 + 2 * strength))


def _choose_alpha(task: _Task, labelled: np.ndarray, settings: PropagateSettings) -> float:
    """The candidate that best predicts held-out labels, whose rows stay in the graph."""
    job, total_degree = task.grower.job, task.grower.total_degree
    if total_degree <= 0:
        return 0.0
    folds = _held_out_folds(labelled, task.codes, job.seed)
    if not folds:
        return _UNTESTED_STRENGTH * labelled.sum() / total_degree

    # Fewer, longer steps cover the same distance at a fraction of the cost.
    trials = []
    for strength in _STRENGTHS:
        distance = settings.trees * _rate(settings, strength)
        trees = min(settings.trees, max(_LEAST_SEARCH_TREES, math.ceil(distance)))
        trials.append(replace(settings, trees=trees, learning_rate=distance / trees))
    losses = np.zeros((len(trials), 2))
    with job.watcher.progress("Choosing α", len(folds) * sum(t.trees for t in trials)) as advance:
        for held in folds:
            kept = labelled.copy()
            kept[held] = False
            for loss, strength, trial in zip(losses, _STRENGTHS, trials, strict=True):
                alpha = strength * kept.sum() / total_degree
                _, sums, offset, slope = task.fit(kept, replace(trial, alpha=alpha), advance)
                loss += task.losses(offset + slope * sums[held], held)
    return _STRENGTHS[np.lexsort(losses.T[::-1])[0]] * labelled.sum() / total_degree


def _held_out_folds(labelled: np.ndarray, codes: np.ndarray | None, seed: int) -> list[np.ndarray]:
    """Stratified folds, as many as it takes to judge. A class's only label is never held out."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labelled))
    groups = np.zeros(len(rows), int) if codes is None else codes[rows]
    order = np.argsort(groups, kind="stable")
    rows = rows[order][np.bincount(groups)[groups[order]] > 1]
    folds = [rows[fold::_FOLDS] for fold in range(min(_FOLDS, len(rows)))]
    return folds[: -(-_ENOUGH_HELD_OUT // len(folds[0]))] if folds else []

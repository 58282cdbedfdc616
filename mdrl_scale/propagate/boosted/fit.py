"""Fit graph-regularised trees to any targets, with α chosen on held-out labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend import LowRank, Operator, make_operator
from mdrl_scale.config import PropagateSettings
from mdrl_scale.errors import InputError
from mdrl_scale.propagate.boosted.trees import BoostedModel, Features, Grower, checked_features
from mdrl_scale.runtime.job import Job

# Candidates for α Σ D / |L|: the penalty's weight over the labels', whatever the graph's scale.
_STRENGTHS = (0.0, 0.3, 1.2, 5.0)
_UNTESTED_STRENGTH = 1.2  # when no label can be held out
_FOLDS = 4
_ENOUGH_HELD_OUT = 1000
_LEAST_SEARCH_TREES = 30


def fit_targets(
    features: Features,
    targets: np.ndarray,
    labelled: np.ndarray,
    W: Any,
    settings: PropagateSettings,
    job: Job,
    codes: np.ndarray | None = None,
) -> BoostedModel:
    """Fit trees to (rows, outputs) `targets`. `codes` are the rows' classes, if there are any."""
    features = checked_features(features)
    W = make_operator(W, device=job.device) if isinstance(W, LowRank) else W
    if isinstance(W, Operator):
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
    """Everything that stays the same between the fits that try different labels and α."""

    grower: Grower
    targets: np.ndarray
    codes: np.ndarray | None  # None in a regression

    def fit(
        self, labelled: np.ndarray, settings: PropagateSettings, advance: Callable[[int], None]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the trees, their sum for each row, and the offset and slope from sum to score."""
        mean = self.targets[labelled].mean(axis=0)
        centred = np.where(labelled[:, None], self.targets - mean, 0)
        trees, sums = self.grower.grow(centred, labelled, settings, advance)
        if self.codes is None or not settings.alpha:
            return trees, sums, mean, np.ones_like(mean)
        middle = sums[labelled].mean(axis=0, dtype=np.float64)
        slope = self._stretch(sums, centred[labelled], labelled)
        return trees, sums, mean - slope * middle, slope

    def _stretch(self, sums: np.ndarray, wanted: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """Undo the penalty's pull towards the class shares, which would silence rare classes.

        A labelled row's own sum is held near its label, so it understates that pull. The mean of
        its neighbours is what it would get unlabelled. But no honest score varies more than the
        labels do, which bounds the stretch where the graph says little.
        """
        neighbours = _slope(self.grower.neighbour_means(sums)[labelled], wanted)
        spread = (sums if labelled.all() else sums[~labelled]).std(axis=0)
        most = wanted.std(axis=0) / np.maximum(spread, 1e-12)
        slopes = np.maximum(_slope(sums[labelled], wanted), np.minimum(neighbours, most))
        # One for all classes: otherwise the least stretched wins each row that the trees miss.
        return np.full_like(slopes, slopes.mean())

    def losses(self, scores: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """Return the number of mistakes, and the squared error that breaks ties between them."""
        guess = scores[:, 0] > 0.5 if scores.shape[1] == 1 else scores.argmax(axis=1)
        mistakes = 0 if self.codes is None else np.sum(guess != self.codes[rows])
        return mistakes, np.sum((scores - self.targets[rows]) ** 2)


def _slope(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the slope of each column's least-squares line, or 1 where it does not rise."""
    given = given - given.mean(axis=0, dtype=np.float64)
    agreement, size = (given * wanted).sum(axis=0), (given**2).sum(axis=0)
    return np.divide(agreement, size, out=np.ones_like(size), where=agreement > 1e-12)


def _rate(settings: PropagateSettings, strength: float) -> float:
    """Return the learning rate, raised by as much as the penalty enlarges the Hessian."""
    return min(1.0, settings.learning_rate * (1 + 2 * strength))


def _choose_alpha(task: _Task, labelled: np.ndarray, settings: PropagateSettings) -> float:
    """Return the α that best predicts held-out labels, whose rows stay in the graph."""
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
    """Return enough stratified folds to judge by. A class's only label is never held out."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labelled))
    groups = np.zeros(len(rows), int) if codes is None else codes[rows]
    order = np.argsort(groups, kind="stable")
    rows = rows[order][np.bincount(groups)[groups[order]] > 1]
    folds = [rows[fold::_FOLDS] for fold in range(min(_FOLDS, len(rows)))]
    return folds[: math.ceil(_ENOUGH_HELD_OUT / len(folds[0]))] if folds else []

"""Measure how much label reaches each row, and test whether too many rows get little.

A row's *label mass* is (I − αS)⁻¹ 1_L over (I − αS)⁻¹ 1: how densely labels lie around it in the
graph. If every class has labels, a labelled row gets as much from the other labels as an unlabelled
row does. Rows of a class with no label get less than any.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp, ndtri, softmax

from mdrl_scale.backend import make_operator
from mdrl_scale.graph.neighbours import find_neighbours
from mdrl_scale.propagate.smoothing import smooth
from mdrl_scale.runtime.job import Job
from mdrl_scale.trust.shift_test import LEAST_EXCESS, SCARCER

_NEIGHBOURS, _SHARPNESS = 20, 1.5
_ALPHA, _STEPS = 0.96, 75
_FOLDS = 20
_CONFIDENCE_WEIGHT = 0.8  # in the novelty, where that of the mass is 1
_MOST_COLUMNS, _UNIT_FROM_COLUMNS = 256, 32
FEWEST_UNLABELLED = 30
# A row of which a share u of all rows have less mass is unknown with chance 1 / (1 + (u / c)^s).
_MIDPOINTS, _SLOPES = (
    one.reshape(-1, 1) for one in np.meshgrid(np.geomspace(0.01, 0.5, 30), [1.5, 2, 3, 6])
)
_COARSENESS, _SATURATED = 0.07, 0.9  # of those shares: half a step, and where they may end too soon
_LARGE_SHARE, _NONE = 0.3, 0.12  # of the rows; and of the usual density of labels, deep in a hole
_LABEL_NOISE = 1e-3  # the chance of a label even among unknown rows
_FLAGGED_FROM = 1 / 4  # as a missed unknown row costs more than a needless look


@dataclass(frozen=True)
class UnknownShare:
    """The share of the unlabelled rows that belong to classes with no label."""

    share: float = 0.0
    interval: tuple[float, float] = 0.0, 0.0
    cut: float = 1.0  # a row is called unknown from this novelty on
    unnoticed: float = 1.0  # where none is found, the share that the labels could still have missed
    uncovered_from: float | None = None  # the novelty beyond which labels are scarce, not absent


def shared_neighbour_graph(points: np.ndarray, job: Job) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return a graph weighted by shared neighbours, and each point's distance to its nearest.

    A link between two classes shares few. The graph of the denoised points is added, which parts
    classes that noise has mixed.
    """
    narrow = points
    if points.shape[1] > _MOST_COLUMNS:
        from sklearn.utils.extmath import randomized_svd

        narrow = points @ randomized_svd(points, _MOST_COLUMNS // 2, random_state=0)[2].T
    weights, nearest = _shared_neighbours(narrow, job)
    denoised = smooth(make_operator(weights), narrow - narrow.mean(axis=0), 3, 0.5, loop=0)
    if denoised.shape[1] >= _UNIT_FROM_COLUMNS:
        denoised /= np.linalg.norm(denoised, axis=1, keepdims=True).clip(1e-12)
    gaps = np.linalg.norm(points - points[nearest], axis=1)
    return weights + _shared_neighbours(denoised, job)[0], gaps


def label_mass(
    weights: sp.csr_matrix, strata: np.ndarray, counts: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's label mass, and each labelled point's held-out rank.

    A point stands for `counts` rows, and its stratum is -1 if it has no label. The rank is the
    share of the rows that have less mass once the labels of the point's fold are hidden, so by
    chance alone it is uniform. `groups` numbers the labelled points that must share a fold.
    """
    labelled = np.flatnonzero(strata >= 0)
    folds = np.argsort(np.argsort(strata[labelled], kind="stable")) % _FOLDS
    if groups is not None:
        folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    sources = np.zeros((len(strata), _FOLDS + 1), np.float32)
    sources[labelled, folds] = sources[:, -1] = 1
    spread = smooth(make_operator(weights), sources, _STEPS, 1 - _ALPHA, loop=0)
    by_fold, held_out = spread[:, :-1] / spread[:, -1:], np.empty(len(labelled))
    for fold in np.unique(folds):
        others = np.delete(by_fold, fold, axis=1).sum(axis=1)
        held_out[folds == fold] = _ranks(others, counts)[labelled[folds == fold]]
    return by_fold.sum(axis=1), held_out


def novelty_scores(mass: np.ndarray, confidence: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the share of the rows that have more mass and confidence than each point.

    Mass counts by its size, against the spread of the upper half, so a row that the labels hardly
    reach stays novel however sure the model is. Confidence counts only by its rank.
    """
    logs = np.log(mass.clip(1e-12))
    middle, upper = np.quantile(logs.repeat(counts), [0.5, 0.84])
    sureness = ndtri(_ranks(confidence, counts).clip(1e-4, 1 - 1e-4))
    density = (logs - middle) / max(upper - middle, 1e-6)
    return 1 - _ranks(density + _CONFIDENCE_WEIGHT * sureness, counts)


def unknown_share(
    ranks: np.ndarray,
    weights: np.ndarray,
    classes: int,
    unlabelled: int,
    groups: np.ndarray | None = None,
) -> UnknownShare:
    """Estimate the share from the labels' held-out ranks. It is zero unless too few are low.

    The fewer the classes, the more evidence it takes: yes and no leave no room for a third.
    Labels of one group count once.
    """
    if unlabelled < FEWEST_UNLABELLED:
        return UnknownShare()
    summed = weights if groups is None else np.bincount(groups, weights)
    effective = 1 / (summed @ summed / summed.sum() ** 2 + 1 / unlabelled)
    shares = 1 - _known((np.arange(1000) + 0.5) / 1000).mean(axis=1)
    gains = np.log((_known(ranks) + _LABEL_NOISE) / (1 - shares[:, None] + _LABEL_NOISE))
    likelihoods = effective * gains @ weights / weights.sum()
    bayes_factor = logsumexp(likelihoods) - np.log(len(likelihoods))
    belief, order = softmax(likelihoods), np.argsort(shares)
    low, high = shares[order][np.searchsorted(np.cumsum(belief[order]), [0.025, 0.975])].tolist()
    if bayes_factor < np.log(max(1.5, (12 / classes) ** 2.5)):
        return UnknownShare(unnoticed=high)
    share = float(belief @ shares)
    if share > _LARGE_SHARE and np.average(ranks < share / 2, weights=weights) > _NONE * share / 2:
        return UnknownShare(uncovered_from=_scarce_from(ranks, weights))
    # The shares that are tried lie on a grid, which many labels narrow down to a single point.
    error = 2 * np.sqrt(share * (1 - share) / effective) + _COARSENESS * share
    low = max(min(low, share - error), 0)
    high = 1 if share > _SATURATED * shares.max() else max(high, share + error)
    flagged = belief @ (_MIDPOINTS * (1 / _FLAGGED_FROM - 1) ** (1 / _SLOPES))[:, 0]
    return UnknownShare(share, (float(low), float(high)), 1 - float(flagged))


def _scarce_from(ranks: np.ndarray, weights: np.ndarray) -> float | None:
    """Return the novelty beyond which labels are several times scarcer than the rows, if any.

    A class with no label leaves a hole. Labels that merely thin out over much of the data were
    gathered unevenly.
    """
    order = np.argsort(ranks)
    excess = ranks[order] - SCARCER * (np.cumsum(weights[order]) - weights[order]) / weights.sum()
    return 1 - float(ranks[order][excess.argmax()]) if excess.max() >= LEAST_EXCESS else None


def _known(ranks: np.ndarray) -> np.ndarray:
    """Return the chance that a row of each rank has a known class, under each curve of the grid."""
    return 1 / (1 + (_MIDPOINTS / ranks.clip(1e-6)) ** _SLOPES)


def _ranks(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the share of the rows that have a lower value than each. Ties count by half."""
    _, places = np.unique(values, return_inverse=True)
    totals = np.bincount(places, counts)
    return ((np.cumsum(totals) - totals / 2) / totals.sum())[places]


def _shared_neighbours(points: np.ndarray, job: Job) -> tuple[sp.csr_matrix, np.ndarray]:
    size, k = len(points), min(_NEIGHBOURS, len(points) - 1)
    found = find_neighbours(np.ascontiguousarray(points, np.float32), size, k, 0.95, job)
    ids = np.empty((size, k), np.int64)
    ids[found.rows] = found.rows[found.ids]
    lists = sp.csr_matrix(
        (np.ones(ids.size, np.float32), ids.ravel(), k * np.arange(size + 1)), (size, size)
    )
    links, lists = (lists + lists.T).tocoo(), lists + sp.identity(size, np.float32)
    shared = np.asarray(lists[links.row].multiply(lists[links.col]).sum(axis=1)).ravel() / (k + 1)
    return sp.csr_matrix((shared**_SHARPNESS, links.coords), links.shape), ids[:, 0]

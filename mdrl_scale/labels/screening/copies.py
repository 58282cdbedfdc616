"""Find the labelled rows that repeat another one, exactly or nearly.

A copy of a held-out row would tell the model its label, and make cross-validation look perfect.
Equal or close rows can also be natural, as in a table of a few yes/no columns. The unlabelled rows
tell the two apart: what is natural is as common among them.
"""

import math

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from mdrl_scale.backend.arrays import distinct
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph.searcher import exact_nearest, search
from mdrl_scale.labels.splits import place_in_class
from mdrl_scale.runtime.job import Job

_DECIMALS = 4  # of scaled features, beyond which rows differ only by rounding
_BY_CHANCE = 1e-3
_MOST_REPEATS, _REPEATED_SHARE = 8, 0.75  # of a whole export, and of the rows that show it
_NATURAL_TWINS = 0.25  # labelled rows that chance alone would put so close to a row
_MOST_NEAR, _MOST_PASSES = 64, 4  # near copies of one row, and searches for them
_GAPS = np.array([0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])  # ratios of distances
_FALSE_COST = 4  # of taking a row for a near copy that is close by chance, in copies found
_PROBED_ROWS, _FEWEST_CONTROLS = 1000, 30


def equal_rows(points: np.ndarray) -> np.ndarray:
    """Return a number for each row that equal rows share, counted from 0 as they first occur."""
    return distinct(points.round(_DECIMALS))[1]


def copy_sets(
    labelled: np.ndarray, labels: np.ndarray, unlabelled: np.ndarray, job: Job
) -> np.ndarray:
    """Return, for each labelled row, the first row that it is a copy of, or else itself.

    `labelled` and `unlabelled` are scaled features, the second of a random sample. `labels` has
    one value or one line of values for each labelled row.
    """
    count = len(labelled)
    patterns = equal_rows(np.vstack([labelled, unlabelled]))
    own, others = patterns[:count], patterns[count:]
    firsts = np.unique(own, return_index=True)[1]
    natural = _natural(labelled, own, others)

    rows = np.arange(count)
    repeated = rows[:0] if twins_are_usual(own, others) else rows[~natural]
    links = [(repeated, firsts[own[repeated]]), _repeated_export(own, labels)]
    kinds, places = np.unique(others, return_index=True)
    around = unlabelled[np.sort(places[~np.isin(kinds, own)])]
    for _ in range(_MOST_PASSES):  # close copies can hide looser ones of the same row
        one, other = (firsts[side] for side in _near_pairs(labelled[firsts], around, job))
        copied = ~(natural[one] & natural[other])
        if not copied.any():
            break
        links.append((one[copied], other[copied]))
        firsts = np.intersect1d(firsts, first_connected(count, links))
    return first_connected(count, links)


def first_connected(count: int, links: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return, for each of `count` rows, the first row that the linked pairs connect it to."""
    one, other = map(np.concatenate, zip(*links, strict=True))
    graph = sp.coo_matrix((np.ones(len(one), bool), (one, other)), (count, count))
    sets = connected_components(graph, directed=False)[1]
    return np.unique(sets, return_index=True)[1][sets]


def twins_are_usual(own: np.ndarray, others: np.ndarray) -> bool:
    """Return whether an unlabelled row has a labelled twin about as often as a labelled row has.

    Then a held-out row is no better off than the rows that it stands for. Both arguments have the
    numbers of `equal_rows`.
    """
    if len(others) < _FEWEST_CONTROLS:
        return False
    counts = np.bincount(own, minlength=others.max() + 1)
    labelled, unlabelled = np.mean(counts[own] > 1), np.mean(counts[others] > 0)
    # Labelled twins come in pairs, so they count as half as many rows.
    variance = unlabelled * (1 - unlabelled) * (2 / len(own) + 1 / len(others))
    return bool(labelled <= unlabelled + 2 * np.sqrt(variance))


def _natural(labelled: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Mark the labelled rows whose values are so common that equal rows are to be expected."""
    size = max(own.max(), others.max(initial=0)) + 1
    among_labelled, among_others = (np.bincount(one, minlength=size)[own] for one in (own, others))
    natural = among_others >= np.maximum(among_labelled * min(1, len(others) / len(own) / 4), 1)
    if len(others) >= len(own) or (among_labelled == 1).all():
        return natural
    # With few unlabelled rows to ask, go by how often independent columns would give this row.
    expected = np.full(len(own), float(len(own)))
    for column in labelled.T:
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[values] / len(own)
    return natural | (expected >= _NATURAL_TWINS)


def _repeated_export(own: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Link each row to its repeats, if nearly every row occurs a multiple of some number of times.

    That finds an export that was appended twice even where equal rows are natural.
    """
    lines = np.column_stack([own, labels])
    _, kinds, counts = np.unique(lines, axis=0, return_inverse=True, return_counts=True)
    for times in range(_MOST_REPEATS, 1, -1):
        multiples = int((counts % times == 0).sum())
        unlikely = bdtrc(multiples - 1, len(counts), 1 / times) < _BY_CHANCE
        if unlikely and multiples >= _REPEATED_SHARE * len(counts):
            order = np.argsort(kinds, kind="stable")
            return order, order[np.arange(len(order)) - place_in_class(kinds)[order] % times]
    return own[:0], own[:0]


def _near_pairs(points: np.ndarray, around: np.ndarray, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Link distinct points that a gap sets apart from all others, if chance seldom leaves one.

    Chance is measured on samples of the unlabelled points `around` them.
    """
    nothing = np.empty(0, np.int64), np.empty(0, np.int64)
    if len(points) < 4:
        return nothing
    probes = points[draw_rows(len(points), _PROBED_ROWS, job.seed)]
    hits = (_gaps(probes, points, around, job)[0].min(axis=1)[:, None] <= _GAPS).sum(axis=0)
    if len(around) < max(len(points) / 2, _FEWEST_CONTROLS):
        rates = (2 * _GAPS) ** 2  # on a plane the chance is the gap's square, and on a grid more
    else:
        rates = _chance_of_gaps(around, len(points), job)
    rates = rates.clip(0, 0.99)
    # Close points come in pairs, so two of them are one piece of evidence.
    unlikely = bdtrc(hits // 2 - 1, len(probes) // 2, rates) < _BY_CHANCE
    gains = unlikely * (hits - _FALSE_COST * (len(probes) - hits) * rates / (1 - rates))
    if gains.max() <= 0:
        return nothing
    gaps, ids = _gaps(points, points, around, job)
    inside = np.arange(gaps.shape[1]) <= gaps.argmin(axis=1, keepdims=True)
    inside &= gaps.min(axis=1, keepdims=True) <= _GAPS[gains.argmax()]
    return np.nonzero(inside)[0], ids[inside]


def _gaps(
    queries: np.ndarray, points: np.ndarray, around: np.ndarray, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance to each neighbour among `points` over that to the next, and their ids.

    The ratio is 1 for a neighbour with a crowd of unlabelled points between, as that is no copy.
    """
    distances, ids = _nearest(queries, points, min(_MOST_NEAR, len(points) // 2) + 2, job)
    gaps = distances[:, 1:-1] / distances[:, 2:].clip(1e-30)  # the first is the query itself
    if len(around):
        crowd = int(np.clip(_NATURAL_TWINS * len(around) / len(points), 1, _MOST_NEAR))
        gaps[distances[:, 1:-1] >= _nearest(queries, around, crowd, job)[0][:, -1:]] = 1
    return gaps, ids[:, 1:-1]


def _chance_of_gaps(points: np.ndarray, size: int, job: Job) -> np.ndarray:
    """Return the share of the points that have each of `_GAPS`, in random samples of `size`."""
    size, found = min(size, len(points)), []
    for draw in range(math.ceil(_PROBED_ROWS / size) if size < len(points) else 1):
        sample = points[draw_rows(len(points), size, [job.seed, draw])]
        probes = sample[draw_rows(size, _PROBED_ROWS, job.seed)]
        found.append(_gaps(probes, sample, sample[:0], job)[0].min(axis=1))
    gaps = np.concatenate(found)
    return ((gaps[:, None] <= _GAPS).sum(axis=0) + 1) / (len(gaps) + 1)


def _nearest(
    queries: np.ndarray, points: np.ndarray, count: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    if len(queries) > _PROBED_ROWS:  # enough to pay for an index
        return search(queries, points, count, job)
    squared, ids = exact_nearest(queries, points, count, job)
    return np.sqrt(squared), ids

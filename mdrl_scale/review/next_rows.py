"""Which rows to label next."""

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among
from mdrl_scale.graph.picking import rows_to_label
from mdrl_scale.large_text.features import expect_reading
from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import UNREACHED
from mdrl_scale.runtime.job import Job

_POOL_ROWS = 10_000
_FIRST_HOPS = 12
_DISAGREEING_ROWS, _LEAST_DISAGREEMENT = 2000, 0.05


def draw_pool(data: Dataset, count: int, seed: int) -> np.ndarray:
    """Draw the random rows among which `count` will be picked."""
    return data.draw(max(_POOL_ROWS, 4 * count), seed)


def candidate_rows(result: Labelling, count: int, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """A collective: return the rows to pick `count` from: random ones, and some unreached ones."""
    data, ranks = result.data, job.ranks
    # A small part that no label reaches could be missed by the random pool.
    unreached = np.flatnonzero(result.predictions.sources == UNREACHED)
    lost = ranks.local_rows(len(data)).start + unreached
    lost = ranks.concatenate(draw_among(lost, 500 // ranks.size + 1, job.seed))
    drawn = draw_pool(data, count, job.seed)
    if data.unreadable is None:
        return drawn, lost
    return drawn[~data.unreadable[drawn]], lost[~data.unreadable[lost]]  # nobody could label those


def points_to_pick_by(result: Labelling, rows: np.ndarray) -> np.ndarray:
    """A collective: return the rows in the space of the blend's main member."""
    expect_reading(result.data, rows, result.fit.all_rows.job)
    return result.fit.all_rows.rows_in(result.fit.ensemble.main.space.without_graph).take(rows)


def next_rows(result: Labelling, count: int, asked: np.ndarray, job: Job) -> np.ndarray:
    """A collective: return the rows most worth a label, best first, but none already `asked`."""
    labels, found, ranks = result.labels, result.predictions, job.ranks
    pool = np.union1d(*candidate_rows(result, count, job))
    pooled = found.gather(pool, len(labels), ranks)
    # The model's own doubt means little where no label has tested it.
    confidence = labels.target.decision.likeliest(pooled.scores)[1] * pooled.covered
    settled = labels.take(pool).complete | np.isin(pool, asked)
    return _pick(result, pool, 1 - confidence, settled, count)


def disagreeing_rows(result: Labelling, count: int, asked: np.ndarray, job: Job) -> np.ndarray:
    """A collective: return varied rows on which the features contradict the weak sources."""
    if result.weak is None or not count:
        return np.empty(0, np.int64)
    data, disagreement = result.data, result.weak.disagreement
    first = job.ranks.local_rows(len(data)).start
    rows = first + np.flatnonzero(disagreement > _LEAST_DISAGREEMENT)
    rows = np.setdiff1d(rows[~result.labels.take(rows).complete], asked)
    if data.unreadable is not None:
        rows = rows[~data.unreadable[rows]]
    if data.embedded is not None:
        rows = np.intersect1d(rows, data.embedded)
    most = max(_DISAGREEING_ROWS, 4 * count)
    rows = rows[np.argsort(-disagreement[rows - first], kind="stable")[:most]]
    pool, doubt = job.ranks.concatenate(rows), job.ranks.concatenate(disagreement[rows - first])
    if not len(pool):
        return pool
    firmest = np.lexsort([pool, -doubt])[:most]
    firmest = firmest[np.argsort(pool[firmest])]  # the same pool on any number of ranks
    return _pick(result, pool[firmest], doubt[firmest], np.zeros(len(firmest), bool), count)


def _pick(
    result: Labelling, pool: np.ndarray, doubt: np.ndarray, settled: np.ndarray, count: int
) -> np.ndarray:
    return pool[rows_to_label(points_to_pick_by(result, pool), doubt, settled, count)]


def first_rows_to_label(points: np.ndarray, labelled: np.ndarray, count: int) -> np.ndarray:
    """Pick rows before there is a model. All are equally in doubt, and a label reaches further."""
    return rows_to_label(points, np.ones(len(points)), labelled, count, _FIRST_HOPS)

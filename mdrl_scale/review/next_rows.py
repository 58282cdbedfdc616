"""Which rows to label next."""

import numpy as np
import scipy.sparse as sp

from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among
from mdrl_scale.graph import knn_graph
from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import UNREACHED
from mdrl_scale.runtime.job import Job

_POOL_ROWS = 10_000
_SHADOW = 0.3  # a row that a choice reaches this strongly loses half its doubt
_FIRST_HOPS = 12
_DISAGREEING_ROWS, _LEAST_DISAGREEMENT = 2000, 0.05


def draw_pool(data: Dataset, count: int, seed: int) -> np.ndarray:
    """Draw the random rows among which `count` will be picked."""
    return data.draw(max(_POOL_ROWS, 4 * count), seed)


def next_rows(result: Labelling, count: int, asked: np.ndarray, job: Job) -> np.ndarray:
    """A collective: return the rows most worth a label, best first, but none already `asked`."""
    labels, found, ranks = result.labels, result.predictions, job.ranks
    # A small part that no label reaches could be missed by the random pool.
    lost = ranks.local_rows(len(labels)).start + np.flatnonzero(found.sources == UNREACHED)
    lost = ranks.concatenate(draw_among(lost, 500 // ranks.size + 1, job.seed))
    pool = np.union1d(draw_pool(result.data, count, job.seed), lost)
    if result.data.unreadable is not None:  # nobody could label them
        pool = pool[~result.data.unreadable[pool]]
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
    firmest = firmest[np.argsort(pool[firmest])]
    return _pick(result, pool[firmest], doubt[firmest], np.zeros(len(firmest), bool), count)


def _pick(
    result: Labelling, pool: np.ndarray, doubt: np.ndarray, settled: np.ndarray, count: int
) -> np.ndarray:
    points = result.fit.all_rows.rows_in(result.fit.ensemble.main.space.without_graph).take(pool)
    return pool[rows_to_label(points, doubt, settled, count).astype(np.int64)]


def rows_to_label(
    points: np.ndarray, doubt: np.ndarray, labelled: np.ndarray, count: int, hops: int = 2
) -> np.ndarray:
    """Pick greedily the row around which most doubt lies, and then lower the doubt around it.

    That favours rows that are uncertain and central, and keeps the choices apart.
    """
    count = min(count, int((~labelled).sum()))
    if count == 0 or len(points) < 2:
        return np.flatnonzero(~labelled)[:count]
    weights = knn_graph(points, k=min(10, len(points) - 1), device="cpu")
    weights = weights + sp.diags(np.asarray(weights.sum(axis=1)).ravel() * 0.25 + 1e-12)
    walk = (sp.diags(1 / np.asarray(weights.sum(axis=1)).ravel()) @ weights).tocsr()
    back = walk.T.tocsr()

    def spread(matrix: sp.csr_matrix, values: np.ndarray, hops: int) -> np.ndarray:
        for _ in range(hops):
            values = matrix @ values
        return values

    doubt = np.where(labelled, 0, doubt + 1e-6)
    open_rows, chosen = ~labelled, []
    for _ in range(count):
        row = int(np.where(open_rows, spread(back, doubt, hops) * doubt, -1).argmax())
        chosen.append(row)
        open_rows[row] = False
        reach = spread(walk, (np.arange(len(points)) == row).astype(float), 2 * hops)
        doubt = doubt / (1 + reach / (_SHADOW * reach.max()))
    return np.array(chosen)


def first_rows_to_label(points: np.ndarray, labelled: np.ndarray, count: int) -> np.ndarray:
    """Pick rows before there is a model. All are equally in doubt, and a label reaches further."""
    return rows_to_label(points, np.ones(len(points)), labelled, count, _FIRST_HOPS)

"""`review.csv`: what to label next, and which labels to check."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import ReviewSettings
from mdrl_scale.data import Dataset, read_table
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.data.write import write_csv
from mdrl_scale.errors import InputError
from mdrl_scale.model import Model
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job, log
from mdrl_scale.select.review import rows_to_label, suspect_labels
from mdrl_scale.select.settle import UNREACHED
from mdrl_scale.store import file_key
from mdrl_scale.tasks.writing import ids_of

POOL_ROWS = 10_000
_VOTERS = 10


def review_table(
    data: Dataset, result: Labelling, model: Model, settings: ReviewSettings, job: Job
) -> pa.Table:
    """A collective."""
    fresh, guesses = next_rows(data, result, settings.rows, job)
    suspects, better = _suspects(data, result, model, settings.suspects, job)
    suggested = pa.array(data.classes).take(np.concatenate([guesses, better]).astype(np.int64))
    return as_table(data, fresh, suspects, suggested)


def next_rows(data: Dataset, result: Labelling, count: int, job: Job) -> tuple[np.ndarray, ...]:
    """A collective: the rows most worth a label, best first, and the class each now has."""
    rows, ranks, bench = len(data.y), job.ranks, result.bench
    # A small part that no label reaches could be missed by the random pool.
    lost = bench.local.start + np.flatnonzero(result.sources == UNREACHED)
    lost = ranks.concatenate(lost[draw_rows(len(lost), 500 // ranks.size + 1, job.seed)])
    pool = np.union1d(draw_rows(rows, max(POOL_ROWS, 4 * count), job.seed), lost)
    likely = result.probabilities.moved(lambda array: ranks.take(array, pool, rows))
    codes, confidence = likely.best()
    points = bench.place(result.plan.recipes[-1].main.space, pool)
    chosen = rows_to_label(points, 1 - confidence, data.y[pool] >= 0, count)
    return pool[chosen], codes[chosen]


def as_table(
    data: Dataset, fresh: np.ndarray, suspects: np.ndarray, suggested: pa.Array
) -> pa.Table:
    """`label` is left empty for the user's answer."""
    rows = np.concatenate([fresh, suspects]).astype(np.int64)
    reasons = ["label_next"] * len(fresh) + ["suspect_label"] * len(suspects)
    return pa.table(
        {
            "id": ids_of(data, rows),
            "reason": pa.array(reasons, pa.string()),
            "label": pa.nulls(len(rows), pa.string()),
            "suggested": suggested,
        }
    )


def write_review(folder: Path, table: pa.Table, job: Job) -> None:
    """An earlier list that the user filled in where it lay is kept under another name."""
    path = folder / "review.csv"
    if path.exists() and _has_answers(path):
        kept = path.rename(folder / f"review-answered-{file_key(path)[:6]}.csv")
        job.warn(
            f"review.csv held your answers, so it is now {kept.name}.",
            "Name that file in data.labels from now on.",
        )
    write_csv(path, table)


def _has_answers(path: Path) -> bool:
    try:
        answers = read_table(path)["label"].to_pylist()
    except (InputError, KeyError) as error:
        log.debug("%s cannot be read: %s", path, error)
        return len(path.read_bytes().splitlines()) > 1  # it was edited, so it may hold answers
    return any(answer not in (None, "") for answer in answers)


def _suspects(
    data: Dataset, result: Labelling, model: Model, count: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """Labels that were never held out are judged by a vote of the nearest other labelled rows."""
    rows, probabilities = result.plan.rows, result.plan.held_out
    classes, examples = len(data.classes), model.examples
    others = np.setdiff1d(np.flatnonzero(data.y >= 0), rows)
    others = others[np.bincount(data.y[data.y >= 0])[data.y[others]] > _VOTERS]
    others = others[draw_rows(len(others), 20_000_000 // max(classes, 100), job.seed)]
    if len(others):
        points = result.bench.place(result.plan.recipes[-1].main.space.without_graph, others)
        voters = examples.codes[examples.reference.nearest(points, _VOTERS + 1, job)[1][:, 1:]]
        votes = np.full((len(others), classes), 0.5 / classes, np.float32)
        np.add.at(votes, (np.arange(len(others))[:, None], voters), 1)
        rows = np.concatenate([rows, others])
        probabilities = np.vstack([probabilities, votes / votes.sum(axis=1, keepdims=True)])
    places = suspect_labels(probabilities, data.y[rows], count)
    return rows[places], probabilities[places].argmax(axis=1)

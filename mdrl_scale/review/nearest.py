"""The labelled rows that are shown beside a question, because they are most like its row."""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.config import EmbedSettings
from mdrl_scale.data.rows import blocks, draw_among, stored_width
from mdrl_scale.embed.space import ScaledRows
from mdrl_scale.graph.searcher import exact_nearest
from mdrl_scale.large_text.features import expect_reading
from mdrl_scale.pipeline import Labelling
from mdrl_scale.review.questions import EXAMPLES, Question
from mdrl_scale.runtime.job import Job

_EXAMPLE_ROWS = 20_000


def with_examples(questions: list[Question], result: Labelling, job: Job) -> list[Question]:
    """A collective: give each question its nearest labelled rows."""
    if not questions or not result.labels.labelled.any():
        return questions
    labels, asked = result.labels, np.array([one.row for one in questions], np.int64)
    labelled = draw_among(np.flatnonzero(labels.labelled), _EXAMPLE_ROWS, job.seed)
    expect_reading(result.data, asked, job)
    queries, reference = (_points(rows, result, job) for rows in (asked, labelled))
    count = min(EXAMPLES + 1, len(labelled))  # a suspect finds itself
    nearest = labelled[exact_nearest(queries, reference, count, job)[1]]
    shown = labels.target.display.for_review(labels.values[nearest.ravel()], labels.target.decision)
    names = dict(zip(nearest.ravel(), shown, strict=True))
    return [
        replace(one, examples=[(row, names[row]) for row in rows if row != one.row][:EXAMPLES])
        for one, rows in zip(questions, nearest.tolist(), strict=True)
    ]


def _points(rows: np.ndarray, result: Labelling, job: Job) -> np.ndarray:
    """Return the rows in a space that no label has shaped.

    A learned space draws the rows of a class together however unlike they are, so a wrong label
    would be shown among rows that seem to confirm it.
    """
    features = result.fit.all_rows.features
    if result.data.content or features.scalings.is_signal(None):
        # Novelty reads the scaled features, without the vectors of a tuned backbone.
        spans = blocks(slice(0, len(rows)), stored_width(features.rows))
        parts = (result.model.novelty.points(features.rows[rows[span]], job) for span in spans)
        return np.vstack([to_host(part) for part in parts])
    standard = features.raw_space(EmbedSettings(scaling="standard"))
    return ScaledRows(features.rows, features.scalings.of(standard))[rows]

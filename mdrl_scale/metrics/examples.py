"""Pick a few texts or images of each class, for the report."""

from itertools import repeat

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.showing import shown_cells
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.pipeline import Labelling
from mdrl_scale.report.outcome import Example
from mdrl_scale.runtime.job import Job

_POOL_ROWS, _MOST_CLASSES = 20_000, 200
_PLACES = (0, 0.3, 0.6, 0.9)  # in a class's rows, from the surest down
_SIDE, _CHARACTERS = 96, 300


def class_examples(result: Labelling, job: Job) -> list[Example]:
    """A collective: return, on the first rank, rows of each class from the surest down."""
    data, labels = result.data, result.labels
    if data.unreadable is None:
        return []
    pool = draw_rows(len(labels), _POOL_ROWS, job.seed)
    pool = pool[~data.unreadable[pool]]
    found = result.predictions.gather(pool, len(labels), job.ranks)
    values, confidence = found.values, found.confidence
    codes = labels.target.encoding.strata(values)
    picked, given = [], labels.take(pool).labelled
    for code in np.unique(codes)[:_MOST_CLASSES]:
        own = np.flatnonzero(codes == code)
        own = own if given[own].all() else own[~given[own]]
        own = own[np.argsort(-confidence[own], kind="stable")]
        picked += own[np.unique(np.multiply(_PLACES, len(own)).astype(int))].tolist()
    rows = pool[picked if job.ranks.first else []]
    content = [one.borrowing(rows, job) for one in data.content]
    if not job.ranks.first:
        return []
    names, ids = labels.target.encoding.stratum_names, data.ids_of(rows).to_pylist()
    shown = [_shown(one, rows, data) for one in content]
    return [
        Example(
            names[codes[place]],
            str(name),
            float(confidence[place]),
            [cell[:_CHARACTERS] for cell in cells if isinstance(cell, str)],
            [cell for cell in cells if isinstance(cell, bytes)],
        )
        for place, name, *cells in zip(picked, ids, *shown, strict=True)
    ]


def _shown(content: Content, rows: np.ndarray, data: Dataset) -> list[str | bytes | None]:
    """Return a text or a JPEG of each row. A text with no display of its own is shown as it is."""
    cells = content.take(rows)
    shown = shown_cells(content, cells, repeat(_SIDE), data.featuriser)
    texts = (cell if isinstance(cell, str) else None for cell in cells)
    return [own or text for own, text in zip(shown, texts, strict=True)]

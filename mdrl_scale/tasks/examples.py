"""A few texts or images of each class, for the report."""

import numpy as np

from mdrl_scale.data.content.thumbnails import readings_of, thumbnail
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.pipeline import Labelling
from mdrl_scale.report.outcome import Example
from mdrl_scale.runtime.job import Job

_POOL_ROWS, _MOST_CLASSES = 20_000, 200
_PLACES = (0, 0.3, 0.6, 0.9)  # in a class's rows, from the surest down
_SIDE, _CHARACTERS = 96, 300


def class_examples(result: Labelling, job: Job) -> list[Example]:
    """A collective. Only the first rank gets them."""
    data, labels = result.data, result.labels
    if data.unreadable is None:
        return []
    pool = draw_rows(len(labels), _POOL_ROWS, job.seed)
    pool = pool[~data.unreadable[pool]]
    found = result.predictions.gather(pool, len(labels), job.ranks)
    if not job.ranks.first:
        return []
    values, confidence = found.values, found.confidence
    codes = labels.target.encoding.strata(values)
    picked, given = [], labels.take(pool).labelled
    for code in np.unique(codes)[:_MOST_CLASSES]:
        own = np.flatnonzero(codes == code)
        own = own if given[own].all() else own[~given[own]]
        own = own[np.argsort(-confidence[own], kind="stable")]
        picked += own[np.unique(np.multiply(_PLACES, len(own)).astype(int))].tolist()
    rows = pool[picked]
    names, ids = labels.target.encoding.stratum_names, data.ids_of(rows).to_pylist()
    texts = [one.take(rows) for one in data.content if one.kind == "text"]
    readings = readings_of(data)
    images = [(one.take(rows), readings[one.name]) for one in data.content if one.kind == "image"]
    return [
        Example(
            names[codes[place]],
            str(ids[n]),
            float(confidence[place]),
            [cells[n][:_CHARACTERS] for cells in texts if isinstance(cells[n], str)],
            [
                small
                for cells, reading in images
                if (small := thumbnail(cells[n], _SIDE, reading=reading))
            ],
        )
        for n, place in enumerate(picked)
    ]

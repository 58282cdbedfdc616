"""Which given labels to doubt."""

import numpy as np

from mdrl_scale.data.rows import draw_among
from mdrl_scale.model import Model
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import Scores

_VOTERS = 10


def suspect_labels(
    result: Labelling, model: Model, count: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """A collective: the rows that held-out predictions contradict most, and a better value.

    Labels that were never held out are judged by a vote of the nearest other labelled rows.
    """
    target, examples = result.target, model.examples
    rows, predictions = result.plan.held_out.rows, result.plan.held_out.predictions
    others = np.setdiff1d(np.flatnonzero(target.labelled), rows)
    sizes = np.bincount(target.groups[target.labelled])
    others = others[sizes[target.groups[others]] > _VOTERS]  # a smaller group would lose any vote
    others = draw_among(others, 20_000_000 // max(target.width, 100), job.seed)
    if len(others):
        points = result.stages.rows_in(result.ensemble.main.space.without_graph).take(others)
        voters = examples.reference.nearest(points, _VOTERS + 1, job)[1][:, 1:]
        rows = np.concatenate([rows, others])
        predictions = np.vstack([predictions, examples.labels.vote(voters)])
    places = target.take(rows).contradicted(predictions, count)
    return rows[places], target.decide(Scores(predictions[places], target.width))[0]

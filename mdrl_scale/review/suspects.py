"""Which given labels to doubt."""

import numpy as np

from mdrl_scale.data.rows import draw_among
from mdrl_scale.pipeline import Labelling
from mdrl_scale.review.questions import LIKELIEST, Question
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import Scores

_VOTERS = 10


def suspect_labels(result: Labelling, count: int, asked: np.ndarray, job: Job) -> list[Question]:
    """A collective: list unconfirmed labels that held-out predictions contradict, firmest first.

    Labels that were never held out are judged by a vote of the nearest other labelled rows. No
    row that is already `asked` is listed.
    """
    if not result.labels.labelled.any():
        return []
    labels, examples = result.labels, result.model.examples
    link, decision, display = labels.target.link, labels.target.decision, labels.target.display
    rows, predictions = result.plan.held_out.rows, result.plan.held_out.predictions
    confirmed = result.data.answers.confirmed
    others = np.setdiff1d(np.flatnonzero(labels.labelled), np.union1d(rows, confirmed))
    others = np.setdiff1d(others, result.screening.rows)
    others = others[labels.counts[labels.strata[others]] > _VOTERS]  # fewer would lose any vote
    others = draw_among(others, 20_000_000 // max(labels.target.width, 100), job.seed)
    if len(others):
        space = result.fit.ensemble.main.space.without_graph
        points = result.fit.all_rows.rows_in(space).take(others)
        voters = examples.reference.nearest(points, _VOTERS + 1, job)[1][:, 1:]
        rows = np.concatenate([rows, others])
        predictions = np.vstack([predictions, link.vote(examples.labels.values, voters)])
    wild = result.screening.wild
    rows, predictions = np.append(rows, wild), np.vstack([predictions, result.instead_of_wild])
    scores, firm = link.suspicion(labels.values[rows], predictions)
    # Those that were not spread are listed whatever their score, so that they can be confirmed.
    listed = (firm | np.isin(rows, result.plan.left_out)) & ~np.isin(rows, confirmed)
    places = np.flatnonzero((listed | np.isin(rows, wild)) & ~np.isin(rows, asked))
    places = places[np.argsort(-scores[places], kind="stable")[:count]]
    suspects, found = labels.take(rows[places]), Scores.dense(predictions[places])
    better = decision.likeliest(found)[0]
    suggested, given = (display.for_review(one, decision) for one in (better, suspects.values))
    chances = decision.chance(suspects, found.values)
    likeliest = display.likeliest(found, LIKELIEST)
    return [
        Question(
            int(rows[place]),
            "suspect_label",
            suggested=suggested[n],
            current=given[n],
            confidence=float(chances[n]),
            score=float(scores[place]),
            likeliest=likeliest[n],
        )
        for n, place in enumerate(places)
    ]

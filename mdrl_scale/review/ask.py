"""Which rows to ask the user about after a run, and what to show beside them."""

from dataclasses import replace

import numpy as np

from mdrl_scale.config import ReviewSettings
from mdrl_scale.labels.answers import draw_note
from mdrl_scale.pipeline import Labelling
from mdrl_scale.review.nearest import with_examples
from mdrl_scale.review.next_rows import next_rows
from mdrl_scale.review.questions import LIKELIEST, Question
from mdrl_scale.review.suspects import suspect_labels
from mdrl_scale.review.unknown_groups import unknown_groups
from mdrl_scale.runtime.job import Job
from mdrl_scale.trust.coverage import open_rows


def ask(result: Labelling, settings: ReviewSettings, job: Job) -> list[Question]:
    """A collective: return the questions. Unknown groups take up to half of `review.rows`."""
    groups = unknown_groups(result, (settings.rows + 1) // 2, job)
    questions = [
        Question(row, "unknown_group", group=number)
        for number, rows in enumerate(groups, start=1)
        for row in rows.tolist()
    ]
    fresh = next_rows(result, settings.rows - len(questions), _rows(questions), job)
    questions += [Question(row, "label_next") for row in fresh.tolist()]
    audit = _draw_audit(result, settings.audit, _rows(questions), job.seed)
    questions = _with_predictions(questions, result, job)
    questions += suspect_labels(result, settings.suspects, job)
    return with_examples(questions, result, job) + audit


def _draw_audit(result: Labelling, count: int, asked: np.ndarray, seed: int) -> list[Question]:
    """Draw the audit's rows in random order, so that the first few are a fair sample too."""
    rows = open_rows(result.data, result.labels)
    random = np.random.default_rng([seed, len(rows)])  # each pass draws afresh
    drawn = random.choice(rows, min(count + len(asked), len(rows)), replace=False)
    drawn = drawn[~np.isin(drawn, asked)][:count]
    sizes = len(drawn), len(result.labels), int(result.labels.labelled.sum())
    places = enumerate(drawn.tolist(), start=1)
    return [Question(row, "audit", draw=draw_note(place, *sizes)) for place, row in places]


def _rows(questions: list[Question]) -> np.ndarray:
    return np.array([one.row for one in questions], np.int64)


def _with_predictions(questions: list[Question], result: Labelling, job: Job) -> list[Question]:
    found = result.predictions.gather(_rows(questions), len(result.labels), job.ranks)
    labels = found.target.display.for_review(found.values, found.target.decision)
    likeliest = found.target.display.likeliest(found.scores, LIKELIEST)
    return [
        replace(
            one,
            suggested=None if one.group else labels[place],
            current=labels[place],
            confidence=float(found.confidence[place]),
            score=float(found.novelty[place]) if one.group else None,
            likeliest=likeliest[place],
        )
        for place, one in enumerate(questions)
    ]

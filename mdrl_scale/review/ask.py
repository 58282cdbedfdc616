"""Which rows to ask the user about after a run, and what to show beside them."""

import math
from dataclasses import replace

import numpy as np

from mdrl_scale.config import ReviewSettings
from mdrl_scale.labels.answers import draw_note
from mdrl_scale.pipeline import Labelling
from mdrl_scale.predictions import GIVEN
from mdrl_scale.review.disputes import disputed_rows, disputes
from mdrl_scale.review.nearest import with_examples
from mdrl_scale.review.next_rows import disagreeing_rows, next_rows
from mdrl_scale.review.questions import LIKELIEST, Question
from mdrl_scale.review.said import with_votes
from mdrl_scale.review.suspects import suspect_labels
from mdrl_scale.review.unknown_groups import unknown_groups
from mdrl_scale.runtime.job import Job
from mdrl_scale.trust.coverage import open_rows


def ask(
    result: Labelling, settings: ReviewSettings, job: Job, checksum: str = ""
) -> list[Question]:
    """A collective: return the questions. Disputed answers come first, and the audit last.

    By the `checksum` of the rows, a later run can tell them from rows that were added.
    """
    answers, again = result.data.answers, disputes(result.data, job)
    disputed = disputed_rows(answers)
    hard = _hard_rows(result, settings.rows, disputed, job)
    asked = np.append(disputed, _rows(hard))
    audit = _draw_audit(result, settings.audit, asked, checksum, job.seed)
    questions = _with_predictions(again + hard, result, job)
    questions += suspect_labels(result, settings.suspects, disputed, job)
    questions = with_votes(with_examples(questions, result, job), result.data)
    # The answer to a disputed audit row still judges the model, so the model must not sway it.
    audited = {*answers.audit.tolist(), *answers.skipped.tolist()}
    unhinted = {one.row: one for one in again if one.row in audited}
    return [unhinted.get(one.row, one) for one in questions] + audit


def _hard_rows(result: Labelling, count: int, asked: np.ndarray, job: Job) -> list[Question]:
    """A collective: pick `count` rows to learn from, none of which is already `asked`.

    Unknown groups take up to half of them, and rows with disagreeing sources up to a quarter.
    """
    groups = unknown_groups(result, (count + 1) // 2, job)
    unknown = [
        Question(row, "unknown_group", group=number)
        for number, rows in enumerate(groups, start=1)
        for row in rows[~np.isin(rows, asked)].tolist()
    ]
    asked = np.append(asked, _rows(unknown))
    contested = disagreeing_rows(result, count // 4, asked, job)
    left = count - len(unknown) - len(contested)
    fresh = next_rows(result, left, np.append(asked, contested), job)
    return [
        *unknown,
        *(Question(row, "label_next") for row in fresh.tolist()),
        *(Question(row, "sources_disagree") for row in contested.tolist()),
    ]


def _draw_audit(
    result: Labelling, count: int, asked: np.ndarray, checksum: str, seed: int
) -> list[Question]:
    """Draw the audit's rows in random order, so that the first few are a fair sample too.

    If new rows lack their share of an audit, just that share is drawn, from them alone.
    """
    rows, beyond = open_rows(result.data, result.labels), None
    if (top_up := result.data.answers.top_up) and not np.isin(top_up.rows, asked).all():
        rows, beyond = top_up.rows, top_up.beyond
        count = min(count, math.ceil(top_up.rate * len(rows)))
    random = np.random.default_rng([seed, len(rows)])  # each pass draws afresh
    drawn = random.choice(rows, min(count + len(asked), len(rows)), replace=False)
    drawn = drawn[~np.isin(drawn, asked)][:count]
    sizes = len(drawn), len(result.labels), int(result.labels.labelled.sum())
    facts = *sizes, len(result.data.answers.suggested) + len(asked), checksum, beyond
    places = enumerate(drawn.tolist(), start=1)
    return [Question(row, "audit", draw=draw_note(place, *facts)) for place, row in places]


def _rows(questions: list[Question]) -> np.ndarray:
    return np.array([one.row for one in questions], np.int64)


def _with_predictions(questions: list[Question], result: Labelling, job: Job) -> list[Question]:
    found = result.predictions.gather(_rows(questions), len(result.labels), job.ranks)
    labels = found.target.display.for_review(found.values, found.target.decision)
    likeliest = found.target.display.likeliest(found.scores, LIKELIEST)

    def completed(place: int, one: Question) -> Question:
        if one.suggested is None and not one.group:
            one = replace(one, suggested=labels[place])
        if found.sources[place] == GIVEN:  # its certainty is that of a disputed answer
            return replace(one, current=labels[place])
        return replace(
            one,
            current=labels[place],
            confidence=float(found.confidence[place]),
            score=float(found.novelty[place]) if one.group else None,
            likeliest=likeliest[place],
        )

    return [completed(place, one) for place, one in enumerate(questions)]

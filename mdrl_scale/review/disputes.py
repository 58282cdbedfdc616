"""The answers that need a second look: those that conflict, and those outside the class list."""

import difflib

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.data.formats.lists import split_tags
from mdrl_scale.labels.answers import Answers
from mdrl_scale.report.words import counted
from mdrl_scale.review.questions import Label, Question, Said
from mdrl_scale.review.said import label_of
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import Target
from mdrl_scale.text import folded

_MOST_ASKED = 1000  # of each kind, so that the page stays light
_LEAST_ALIKE = 0.75  # difflib's ratio, which one slip in a word of four letters still reaches


def disputed_rows(answers: Answers) -> np.ndarray:
    """Return all the rows in dispute, whether this review has room for them or not."""
    return np.array(sorted({*answers.conflicts, *answers.unlisted}), np.int64)


def disputes(data: Dataset, job: Job) -> list[Question]:
    """Return a question for each conflict, and then for each answer that is not listed."""
    answers, target = data.answers, data.labels.target
    names = _Names(target)
    unlisted = sorted(answers.unlisted.keys() - answers.conflicts.keys())

    def said(row: int) -> list[Said]:
        by_file = answers.conflicts.get(row, {}).items()
        found = [Said(who, text, names.label(text, 1)) for who, text in by_file]
        if row in answers.unlisted and all(one.text != answers.unlisted[row] for one in found):
            found.append(Said("not listed", answers.unlisted[row]))
        return found

    questions = [
        Question(row, "conflict", said=said(row)) for row in sorted(answers.conflicts)[:_MOST_ASKED]
    ]
    questions += [
        Question(row, "unlisted_label", names.label(answers.unlisted[row]), said=said(row))
        for row in unlisted[:_MOST_ASKED]
    ]
    if waiting := len(disputed_rows(answers)) - len(questions):
        job.warn(
            f"The review has no room for {counted(waiting, 'more row')} whose answers conflict or "
            "are not listed.",
            "Later passes ask about them. For many doubtful labels, use data.weak instead.",
        )
    return questions


class _Names:
    """Finds the classes or tags that an answer's text names."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._exact = {str(name): code for code, name in enumerate(target.classes)}
        self._folded = {folded(name): code for name, code in self._exact.items()}

    def label(self, text: str, least_alike: float = _LEAST_ALIKE) -> Label | None:
        """Return the label that is spelt most like `text`, or None if a part of it has no match."""
        if not self._exact:
            return None
        parts = [text] if self._target.encoding.one_hot else split_tags(text, ";")
        codes = [code for part in parts if (code := self._code(part, least_alike)) is not None]
        return label_of(codes, self._target) if len(codes) == len(parts) else None

    def _code(self, name: str, least_alike: float) -> int | None:
        if name in self._exact:
            return self._exact[name]
        near = difflib.get_close_matches(folded(name), self._folded, 1, least_alike)
        return self._folded[near[0]] if near else None

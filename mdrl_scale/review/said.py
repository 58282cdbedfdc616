"""What weak sources and people said of a row, to show beside its question."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.review.questions import Label, Question, Said
from mdrl_scale.targets import Target


def with_votes(questions: list[Question], data: Dataset) -> list[Question]:
    """Add to each question what the sources that did not abstain said of its row."""
    if data.votes is None:
        return questions
    votes, target = (
        data.votes.take(np.array([one.row for one in questions], int)),
        data.labels.target,
    )

    def said(place: int) -> list[Said]:
        sources, codes = np.divmod(np.sort(votes.named[[place]].nonzero()[1]), votes.width)
        cast = np.sort(votes.cast[[place]].nonzero()[1])
        labels = (label_of(codes[sources == source].tolist(), target) for source in cast)
        return [
            Said(votes.sources[source], _spelt(label, target), label)
            for source, label in zip(cast, labels, strict=True)
        ]

    return [replace(one, said=one.said + said(place)) for place, one in enumerate(questions)]


def label_of(codes: Sequence[int], target: Target) -> Label:
    """Return the label, as the review holds it, of a row with these classes or tags."""
    values = codes if target.encoding.one_hot else [np.isin(np.arange(target.width), codes)]
    return target.display.for_review(np.array(values, np.int32), target.decision)[0]


def _spelt(label: Label, target: Target) -> str:
    return label if isinstance(label, str) else target.encoding.stratum_names[label]

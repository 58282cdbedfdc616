"""What weak sources and people said of a row, to show beside its question."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.labels.votes import Votes
from mdrl_scale.review.questions import Label, Question, Said
from mdrl_scale.targets import Target


def with_votes(questions: list[Question], data: Dataset) -> list[Question]:
    """Add to each question what the sources that did not abstain said of its row."""
    if data.votes is None:
        return questions
    votes, target = data.votes, data.labels.target
    return [replace(one, said=one.said + votes_on(one.row, votes, target)) for one in questions]


def votes_on(row: int, votes: Votes, target: Target) -> list[Said]:
    """Return what each source that did not abstain said of a row."""
    sources, codes = np.divmod(np.sort(votes.named[[row]].nonzero()[1]), votes.width)
    cast = np.sort(votes.cast[[row]].nonzero()[1])
    labels = (label_of(codes[sources == source].tolist(), target) for source in cast)
    return [
        Said(votes.sources[source], _spelt(label, target), label)
        for source, label in zip(cast, labels, strict=True)
    ]


def label_of(codes: Sequence[int], target: Target) -> Label:
    """Return the label, as the review holds it, of a row with these classes or tags."""
    return target.display.for_review(values_of([codes], target), target.decision)[0]


def values_of(codes: Sequence[Sequence[int]], target: Target) -> np.ndarray:
    """Return the values of rows that have these classes or tags."""
    flat = np.fromiter(chain.from_iterable(codes), np.int32)
    if target.encoding.one_hot:
        return flat
    values = np.zeros((len(codes), target.width), np.int8)
    values[np.repeat(np.arange(len(codes)), np.fromiter(map(len, codes), int)), flat] = 1
    return values


def _spelt(label: Label, target: Target) -> str:
    return label if isinstance(label, str) else target.encoding.stratum_names[label]
